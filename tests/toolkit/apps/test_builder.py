from typing import Literal

import pytest
import yaml
from pydantic import BaseModel

from myriad import InvalidInput
from myriad_toolkit import AgentBuilder, AppBuilder, WorkflowBuilder


class Verdict(BaseModel):
    stars: int


def shout(text: str) -> str:
    return text.upper()


def whisper(text: str) -> str:
    return text.lower()


EVERY_BLOCK = """
name: all
inputs: {text: string, "tone?": [dry, warm]}
blocks:
  found: {type: retrieve, knowledge: docs, query: "{{ text }}", limit: 2, retries: 1}
  size: {type: branch, cases: {many: found | length > 1}, otherwise: few}
  each:
    type: map
    over: "{{ found }}"
    each: passage
    blocks:
      loud: {type: tool, tool: shout, arguments: {text: "{{ passage.text }}"}, timeout: 5s}
    output: "{{ loud }}!"
    when: size == 'many'
  helped: {type: agent, agent: helper, prompt: "{{ each }}"}
  ok: {type: approval, question: "Fine?", details: "{{ helped }}"}
  last: {type: model, model: small, prompt: "{{ helped }}", returns: "list[string]", after: ok}
output: {words: "{{ last }}"}
tools:
  test_builder: {python: test_builder.py, only: [shout, whisper]}
agents:
  helper: {model: small, tools: [whisper]}
"""


def test_the_builder_gives_the_same_spec_as_yaml(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    inner = WorkflowBuilder().tool("loud", shout, {"text": "{{ passage.text }}"}, timeout="5s")
    source = (
        AppBuilder("all")
        .inputs(text=str, tone=Literal["dry", "warm"] | None)
        .retrieve("found", "docs", "{{ text }}", limit=2, retries=1)
        .branch("size", {"many": "found | length > 1"}, otherwise="few")
        .map(
            "each",
            "{{ found }}",
            inner.output("{{ loud }}!"),
            each="passage",
            when="size == 'many'",
        )
        .agent("helped", AgentBuilder("helper", "small").tool(whisper), "{{ each }}")
        .approval("ok", "Fine?", details="{{ helped }}")
        .model("last", "small", "{{ helped }}", returns=list[str], after="ok")
        .output({"words": "{{ last }}"})
        .build()
    )
    assert source.spec == yaml.safe_load(EVERY_BLOCK)
    assert list(source.files) == ["test_builder.py"]


def test_a_pydantic_class_is_checked_like_any_type():
    app = AppBuilder("rate").model("verdict", "small", "{{ text }}", returns=Verdict)
    with pytest.raises(InvalidInput, match=r"no field 'star'\. Did you mean 'stars'"):
        app.output("{{ verdict.star }}").build()


def test_a_name_is_given_once():
    with pytest.raises(InvalidInput, match="Two blocks are named 'a'"):
        AppBuilder("twice").template("a", "x").template("a", "y")


def test_fields_may_be_python_types():
    call = {"http": "https://shop.test/", "parameters": {"days": int | None}, "returns": [str]}
    for builder in (AppBuilder("a").template("t", "x"), AgentBuilder("a", "small")):
        entry = builder.toolset("shop", **call).build().spec["tools"]["shop"]
        assert (entry["parameters"], entry["returns"]) == ({"days?": "integer"}, ["string"])
