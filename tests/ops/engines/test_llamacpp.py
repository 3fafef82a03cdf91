"""A model is tuned, merged, exported and served by a real llama-server, on real drivers."""

import json
import shutil
import subprocess

import pytest

import myriad
from benchmarks.support import slurm_lab
from tests import servers
from tests.manual import ROOT
from tests.modelbuilder.registry.test_gguf import saved_model, trained_tokenizer
from tests.ops.engines import on_slurm
from tests.ops.engines.killing import engines_under
from tests.ops.engines.tuned import ANSWER, QUESTION, serve_merged
from tests.ops.nodes.machines import Lab
from tests.ops.serving.callers import official, ready

pytestmark = pytest.mark.skipif(
    not (shutil.which("llama-server") and shutil.which("bwrap")),
    reason="needs llama.cpp and bubblewrap",
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("llamacpp")


@pytest.fixture(scope="module")
def lab(folder):
    """One machine has joined, and has tuned `base` to `tuned`."""
    saved_model(folder / "base")
    (folder / "rows.jsonl").write_text(json.dumps({"prompt": QUESTION, "completion": ANSWER}))
    rows = dict.fromkeys(("data", "eval_data"), str(folder / "rows.jsonl"))
    with Lab(folder, {"pools": [{"name": "cores", "driver": "ray", "system": "cpu"}]}) as lab:
        lab.join("cpu01")
        lab.client.models.add(folder / "base", "base")
        job = {"kind": "finetune", "name": "tuned", "model": "base", **rows}
        job |= {"steps": 60, "learning_rate": 0.005, "global_batch": 1, "seq_len": 128}
        tuned = lab.client.wait(lab.client.submit(job).id)
        assert tuned.state == "succeeded", tuned.reason
        yield lab
    assert not servers.logged(lab.server, "runner_failed")


def test_on_a_machine_that_has_joined(lab):
    def engines():
        return engines_under(lab.machines[0].process.pid, "llama-server")

    id = serve_merged(lab.client, "cores", engines)
    (engine,) = engines()
    assert "--offline" in engine.cmdline() and not engine.net_connections("inet")
    assert engine.environ()["LLAMA_API_KEY"] not in " ".join(engine.cmdline())
    lab.stop_server()
    lab.start_server()
    ready(lab.client, id)
    assert lab.client.chat("merged", QUESTION, temperature=0).text == ANSWER
    assert engines() == [engine]
    lab.client.cancel(id)


def test_adapters_and_the_options_that_llama_cpp_names_otherwise(lab):
    client, greedy = lab.client, {"temperature": 0, "max_tokens": 8}
    job = {"kind": "serve", "model": "base", "adapters": {"lora": "tuned"}, "concurrency": 2}
    id = ready(client, client.submit(job | {"engine": {"name": "llamacpp"}}).id).id
    assert client.chat("lora", QUESTION, **greedy).text == ANSWER
    # llama.cpp fails a reply that is not UTF-8, as a random model's would be.
    tokenizer = trained_tokenizer("gpt-2")
    banned = {n: -100 for n in range(len(tokenizer)) if not tokenizer.decode([n]).isascii()}
    assert client.chat("base", QUESTION, **greedy, logit_bias=banned).text != ANSWER
    with official(client, client.tokens.create("default", "user").token) as api:
        raw = f"<s>user\n{QUESTION}</s>assistant\n"
        assert api.completions.create(model="lora", prompt=raw, **greedy).choices[0].text == ANSWER
    penalised = {"repetition_penalty": 1.01, "top_k": 1}
    assert client.chat("lora", QUESTION, max_tokens=8, extra_body=penalised).text == ANSWER
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
    schema["additionalProperties"] = False
    assert client.chat("lora", QUESTION, temperature=0, schema=schema).parsed == {"a": 1}
    with pytest.raises(myriad.InvalidInput, match="min_tokens"):
        client.chat("lora", QUESTION, extra_body={"min_tokens": 4})
    with pytest.raises(myriad.InvalidInput) as refusal:
        client.chat("lora", QUESTION * 200)
    assert refusal.value.reason == "CONTEXT_LENGTH_EXCEEDED"
    client.cancel(id)


def test_on_slurm(lab, folder, tmp_path):
    if problem := slurm_lab.problem():
        pytest.skip(problem)
    lab.client.models.pull("tuned", folder / "adapter")
    arguments = tmp_path, folder / "base", folder / "adapter"
    subprocess.run(slurm_lab.isolated(on_slurm.__name__, *arguments), check=True, cwd=ROOT)
