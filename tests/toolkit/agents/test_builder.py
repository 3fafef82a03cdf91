"""What can be told of agents before anything runs."""

import runpy
from functools import partial
from pathlib import Path

import pytest

from myriad import InvalidInput
from myriad.specs.apps import load_app
from myriad.validation import validate
from myriad_toolkit import AgentBuilder, AppBuilder
from myriad_toolkit.tools.spec import Tool
from myriad_toolkit.workflows.spec import AgentSpec, agent_problems
from tests.manual import examples
from tests.toolkit.tools import shop

YAML = """
name: desk
agents:
  desk:
    model: small
    instructions: Be kind.
    tools: [order, weather]
    knowledge: [faq]
    passages: 2
    memory: 3
    handoffs: [billing]
    max_steps: 4
    max_cost: 0.5
  billing:
    model: large
    description: Refunds.
    tools: [refund, order]
    returns: [paid, refused]
    temperature: 0.5
tools:
  shop: {python: shop.py, only: [order, refund]}
  weather: {http: "https://weather.test/{city}", returns: string}
prices:
  small: {call_price: 0.1}
"""


def agent(name="a"):
    return AgentBuilder(name, "small")


def test_the_builder_gives_the_same_source_as_the_yaml(tmp_path, monkeypatch):
    (tmp_path / "app.yaml").write_text(YAML)
    (tmp_path / "shop.py").write_bytes(Path(shop.__file__).read_bytes())
    monkeypatch.chdir(tmp_path)
    billing = AgentBuilder("billing", "large", "Refunds.").tool(shop.refund, shop.order)
    desk = (
        agent("desk")
        .instructions("Be kind.")
        .tool(shop.order)
        .toolset("weather", http="https://weather.test/{city}", returns=str)
        .knowledge("faq", passages=2)
        .memory(3)
        .handoff(billing.returns(["paid", "refused"]).temperature(0.5))
        .limits(max_steps=4, max_cost=0.5)
        .price(call_price=0.1)
    )
    assert desk.build() == desk.build() == load_app(tmp_path)


def test_an_agent_in_a_workflow_shares_its_file_and_has_a_type():
    clerk = agent().tool(shop.order).returns({"number": "integer"})
    app = AppBuilder("flow").agent("found", clerk, "{{ text }}")
    app.tool("paid", shop.refund, {"number": "{{ found.number }}"})
    assert app.build().spec["tools"]["shop"]["only"] == ["order", "refund"]
    with pytest.raises(InvalidInput, match="numbr"):
        app.template("wrong", "{{ found.numbr }}").build()


def test_an_answer_may_have_the_type_of_any_agent_that_is_handed_off_to():
    first = agent().returns({"a": "string"}).handoff(agent("b").returns({"b": "string"}))
    app = AppBuilder("flow").agent("found", first, "{{ text }}").template("t", "{{ found.b }}")
    assert [*app.build().spec["agents"]] == ["a", "b"]


def test_only_a_function_at_the_top_of_a_file_can_be_shipped():
    def inner(): ...

    for function in (inner, lambda: 1, len, partial(shop.order, 1), Path.cwd, Path):
        with pytest.raises(InvalidInput, match="cannot be a tool"):
            agent().tool(function)


def test_two_different_agents_cannot_share_a_name():
    with pytest.raises(InvalidInput, match="Two different agents are named 'a'"):
        agent().handoff(agent().memory(0)).build()


def named(name, source="entry"):
    fields = {"description": "", "parameters": {}, "returns": {}, "changes_things": False}
    return Tool(name=name, source=source, **fields)


@pytest.mark.parametrize(
    ("fields", "place", "problem"),
    [
        ({"tools": "entri"}, "tools", "Did you mean 'entry'"),
        ({"handoffs": "biling"}, "handoffs", "Did you mean 'billing'"),
        ({"handoffs": "a"}, "handoffs", "to itself"),
        ({"handoffs": "billing", "tools": "entry"}, "handoffs", "which is taken"),
        ({"tools": "many"}, "tools", "the limit is 128"),
    ],
)
def test_problems_are_found_with_their_place(fields, place, problem):
    agents = {"a": {"model": "m"} | fields, "billing": {"model": "m"}}
    tools = [named("transfer_to_billing"), *(named(f"t{n}", "many") for n in range(129))]
    [(where, what)] = agent_problems(
        validate(dict[str, AgentSpec], agents), {tool.name: tool for tool in tools}
    )
    assert where == ("a", place)
    assert problem in what


def test_a_tools_name_does_not_bring_the_rest_of_an_entry_of_that_name():
    tools = {name: named(name, "weather") for name in ("weather", "delete_all")}
    assert [*AgentSpec(model="m", tools="weather").chosen_from(tools)] == ["weather"]


def test_the_manuals_examples(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text("\n".join(examples("agents.md", "python")[:2]))
    (tmp_path / "app.yaml").write_text(examples("agents.md", "yaml")[0])
    monkeypatch.chdir(tmp_path)
    assert runpy.run_path("shop.py")["desk"].build() == load_app(tmp_path)
