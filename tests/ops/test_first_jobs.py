"""The slips that people make in their first job files."""

import pytest

from myriad import InvalidInput
from myriad.client.job_inputs import publish
from myriad.specs.loading import load_job
from myriad_kernel.drivers.tasks.command import CommandRunner
from myriad_ops.cli.jobs.run import _further_fields
from myriad_ops.cli.jobs.unsent import warn_of_unsent_script


def test_a_program_gets_values_as_the_file_has_them(tmp_path):
    (file := tmp_path / "job.yaml").write_text(
        "kind: command\ncommand: [sleep, 0.50]\nenv: {V: 1.10, DEBUG: True, N: +5}\n"
        "sweep: {LR: [1e-3, 3.0e-4]}\nrequeue: false\ncpus: 1.5\n"
    )
    spec = load_job(file)
    assert (spec.command, spec.sweep) == (("sleep", "0.50"), {"LR": ("1e-3", "3.0e-4")})
    assert spec.env == {"V": "1.10", "DEBUG": "True", "N": "+5"}
    assert (spec.requeue, spec.cpus) == (False, 1.5)
    fields = _further_fields(["sweep={LR: [1e-3]}", "cpus=1.5"])
    assert fields == {"sweep": {"LR": ["1e-3"]}, "cpus": 1.5}


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"nodes": 2}, "Give the `chips`"),
        ({"kind": "train"}, "write `kind: command`"),
        ({"files": ["*.py"]}, "is a pattern"),
    ],
)
def test_a_wrong_guess_is_told_what_to_write(fields, advice):
    with pytest.raises(InvalidInput, match=advice):
        publish(None, load_job({"kind": "command", "command": "true"} | fields), True)


@pytest.mark.parametrize(
    ("line", "files", "is_warned"),
    [
        ("python src/train.py --lr 1", [], True),
        ("python ./src/train.py", ["src/train.py"], True),
        ("python src/train.py", ["src"], False),
        ("python src/train.py", ["."], False),
        ("python /data/src/train.py fetched.py", [], False),
    ],
)
def test_a_script_that_is_not_sent_is_named(line, files, is_warned, tmp_path, capsys):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/train.py").touch()
    warn_of_unsent_script(load_job({"kind": "command", "command": line, "files": files}), tmp_path)
    assert ("will not find src/train.py. Add src" in capsys.readouterr().err) == is_warned


def test_more_text_than_a_program_can_be_started_with_is_refused_at_once():
    env = {f"V{number}": "x" * 60_000 for number in range(40)}
    spec = load_job({"kind": "command", "command": "true", "env": env})
    with pytest.raises(InvalidInput, match="Move long text to `files`"):
        CommandRunner(None, None, None, None, ()).admit_program("default", spec)
