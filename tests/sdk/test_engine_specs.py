"""`engine`, as people write it."""

import pytest

from myriad import InvalidInput
from myriad.specs.any_job import TaggedJobSpec
from myriad.specs.loading import load_job
from myriad.specs.real_jobs import references_in
from myriad.v1 import job_spec_pb2 as pb
from myriad.wire.messages import from_message, to_message


def serving(engine):
    return load_job({"kind": "serve", "model": "m", "engine": engine})


@pytest.mark.parametrize(
    ("engine", "name", "needs_the_right"),
    [
        (None, "builtin", False),
        ("builtin", "builtin", False),
        ("vLLM", "vllm", False),
        ({"name": "llamacpp", "quantize": "Q8_0", "start_timeout": "5m"}, "llamacpp", False),
        ({"name": "llamacpp", "env": {"LD_PRELOAD": "x"}}, "llamacpp", True),
        ({"name": "vllm", "requirements": "vllm==0.36"}, "vllm", True),
        ({"command": "serve --port $PORT", "health": "/up"}, "command", True),
    ],
)
def test_each_form_survives_the_wire(engine, name, needs_the_right):
    spec = serving(engine)
    assert (spec.engine.name, spec.engine.runs_own_code) == (name, needs_the_right)
    assert from_message(TaggedJobSpec, to_message(pb.JobSpec, spec)) == spec


@pytest.mark.parametrize(
    ("engine", "message"),
    [
        ("llama.cpp", "llamacpp"),
        ("command", "engine: give the program as its `command`"),
        ({"quantize": "q8_0"}, "engine.quantize: the builtin engine has no settings"),
        ({"name": "vllm", "quantize": "q8_0"}, "only for llamacpp engines"),
        ({"name": "vllm", "command": "vllm"}, "only for command engines"),
        ({"command": "x", "health": "/a b\r\nHost: c"}, "engine.health"),
    ],
)
def test_a_wrong_one_is_named(engine, message):
    with pytest.raises(InvalidInput, match=message):
        serving(engine)


def test_its_files_lie_beside_the_jobs_file_and_count_as_in_use(tmp_path):
    (tmp_path / "app.py").touch()
    text = "{kind: serve, model: m, engine: {command: x, files: app.py, mounts: [{dataset: d}]}}"
    (tmp_path / "job.yaml").write_text(text)
    assert list(references_in(load_job(tmp_path / "job.yaml"))) == ["m", f"{tmp_path}/app.py", "d"]
