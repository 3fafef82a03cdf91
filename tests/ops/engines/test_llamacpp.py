"""A model is tuned, merged, exported and served by a real llama-server, on real drivers."""

import json
import shutil
import subprocess

import openai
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
from tests.ops.serving.callers import COMPLETIONS, official, ready, user
from tests.servers import eventually

pytestmark = pytest.mark.skipif(
    not (shutil.which("llama-server") and shutil.which("bwrap")),
    reason="needs llama.cpp and bubblewrap",
)

CLUSTER = {
    "pools": [{"name": "cores", "driver": "ray", "system": "cpu"}],
    "allow_commands": ["default"],
}
TOOLS_TEMPLATE = (
    "{% for t in tools or [] %}{{ t.function.name }}\n{% endfor %}"
    "{% for m in messages %}{{ m.role }}\n{{ m.content or '' }}{% for c in m.tool_calls or [] %}"
    '{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}'
    "{% endfor %}</s>{% endfor %}{% if add_generation_prompt %}assistant\n{% endif %}"
)
SCHEMA = {"type": "object", "properties": {"a": {"const": 1}}, "required": ["a"]}
SCHEMA["additionalProperties"] = False
TOOL = {"name": "pay", "parameters": SCHEMA}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("llamacpp")


@pytest.fixture(scope="module")
def lab(folder):
    """One machine has joined, and has tuned `base` to `tuned`."""
    saved_model(folder / "base")
    (folder / "rows.jsonl").write_text(json.dumps({"prompt": QUESTION, "completion": ANSWER}))
    rows = dict.fromkeys(("data", "eval_data"), str(folder / "rows.jsonl"))
    with Lab(folder, CLUSTER) as lab:
        lab.join("cpu01")
        lab.client.models.add(folder / "base", "base")
        job = {"kind": "finetune", "name": "tuned", "model": "base", **rows}
        job |= {"steps": 60, "learning_rate": 0.005, "global_batch": 1, "seq_len": 128}
        tuned = lab.client.wait(lab.client.submit(job).id)
        assert tuned.state == "succeeded", tuned.reason
        yield lab
    assert not servers.logged(lab.server, "runner_failed")


@pytest.fixture(autouse=True)
def no_engine_is_left(lab):
    yield
    for job in lab.client.jobs():
        if not job.state.ended:
            lab.client.cancel(job.id)
    eventually(lambda: not engines(lab))


@pytest.fixture
def api(lab):
    with official(lab.client, lab.client.tokens.create("default", "user").token) as api:
        yield api


def engines(lab):
    return engines_under(lab.machines[0].process.pid, "llama-server")


def test_on_a_machine_that_has_joined(lab):
    id = serve_merged(lab.client, "cores", lambda: engines(lab))
    (engine,) = engines(lab)
    assert "--offline" in engine.cmdline() and not engine.net_connections("inet")
    assert engine.environ()["LLAMA_API_KEY"] not in " ".join(engine.cmdline())
    lab.stop_server()
    lab.start_server()
    ready(lab.client, id)
    assert lab.client.chat("merged", QUESTION, temperature=0).text == ANSWER
    assert engines(lab) == [engine]


@COMPLETIONS
def test_adapters_and_the_options_that_llama_cpp_takes_otherwise(lab, api):
    client, greedy = lab.client, {"temperature": 0, "max_tokens": 8}
    job = {"kind": "serve", "model": "base", "adapters": {"lora": "tuned"}, "concurrency": 2}
    ready(client, client.submit(job | {"engine": {"name": "llamacpp"}}).id)
    assert client.chat("lora", QUESTION, **greedy).text == ANSWER
    # llama.cpp fails a reply that is not UTF-8, as a random model's would be.
    tokenizer = trained_tokenizer("gpt-2")
    is_text = [n < len(tokenizer) and tokenizer.decode([n]).isascii() for n in range(416)]
    banned = {n: -100 for n, allowed in enumerate(is_text) if not allowed}
    assert client.chat("base", QUESTION, **greedy, logit_bias=banned).text != ANSWER
    seeded = {"seed": -1, "temperature": 2, "max_tokens": 1, "logit_bias": banned}
    assert len({client.chat("base", QUESTION, **seeded).text for _ in range(3)}) == 1

    raw = f"<s>user\n{QUESTION}</s>assistant\n"
    (choice,) = api.completions.create(model="lora", prompt=raw, logprobs=0, **greedy).choices
    assert choice.text == "".join(choice.logprobs.tokens) == ANSWER
    assert api.responses.create(model="lora", input=QUESTION, temperature=0).output_text == ANSWER
    penalised = {"repetition_penalty": 1.01, "top_k": 1}
    assert client.chat("lora", QUESTION, max_tokens=8, extra_body=penalised).text == ANSWER
    assert client.chat("lora", QUESTION, temperature=0, schema=SCHEMA).parsed == {"a": 1}
    any_object = {"response_format": {"type": "json_object"}, "logit_bias": banned}
    reply = api.chat.completions.create(
        model="lora", messages=user(QUESTION), **greedy, **any_object
    )
    assert reply.choices[0].message.content.lstrip().startswith("{")

    for name in ("min_tokens", "n_cmpl", "n_predict"):
        with pytest.raises(myriad.InvalidInput, match=name):
            client.chat("lora", QUESTION, extra_body={name: 4})
    with pytest.raises(openai.BadRequestError, match="template has no place"):
        api.responses.create(model="lora", input=QUESTION, tools=[{"type": "function"} | TOOL])
    with pytest.raises(myriad.InvalidInput) as refusal:
        client.chat("lora", QUESTION * 200)
    assert refusal.value.reason == "CONTEXT_LENGTH_EXCEEDED"


def test_tools_where_the_template_has_them(lab, api):
    engine = {"name": "llamacpp", "args": ["--chat-template", TOOLS_TEMPLATE]}
    ready(lab.client, lab.client.submit({"kind": "serve", "model": "base", "engine": engine}).id)
    asked = {"model": "base", "temperature": 0, "tool_choice": "required"}
    # llama.cpp lets any text precede the call, and a random model would never begin it.
    opening = {trained_tokenizer("gpt-2").convert_tokens_to_ids("{"): 100}
    asked |= {"parallel_tool_calls": False, "logit_bias": opening}
    tools = [{"type": "function", "function": TOOL}]
    (choice,) = api.chat.completions.create(messages=user("Hi"), tools=tools, **asked).choices
    (call,) = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("pay", {"a": 1})
    assert choice.finish_reason == "tool_calls"


def test_on_slurm(lab, folder, tmp_path):
    if problem := slurm_lab.problem():
        pytest.skip(problem)
    lab.client.models.pull("tuned", folder / "adapter")
    arguments = tmp_path, folder / "base", folder / "adapter"
    subprocess.run(slurm_lab.isolated(on_slurm.__name__, *arguments), check=True, cwd=ROOT)
