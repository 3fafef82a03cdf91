"""An agent on SmolLM2-360M. `benchmarks/tools.py` has the rates; these are plain cases."""

import pytest

from myriad_toolkit import AgentBuilder
from tests.ops.serving.callers import ready
from tests.real_models import hub_folder
from tests.toolkit.tools.enquiries import get_weather, order_status


@pytest.fixture(scope="module")
def ask(admin):
    folder = hub_folder("HuggingFaceTB/SmolLM2-360M-Instruct")
    ready(admin, admin.submit({"kind": "serve", "name": "smol360", "model": str(folder)}).id)

    def run(text, returns=str, **limits):
        agent = AgentBuilder("real", "smol360").tool(get_weather, order_status).returns(returns)
        admin.apps.deploy(agent.limits(max_tokens=40, **limits))
        ended = admin.apps.run("real", text=text)
        return [step.input for step in ended.steps if step.type == "tool"], ended.output

    return run


def test_it_chooses_among_tools_and_answers_from_the_result(ask):
    calls, answer = ask("Where is order 1234?")
    assert calls == [{"tool": "order_status", "arguments": {"number": 1234}}]
    assert "shipped" in answer


def test_it_chooses_no_tool_where_none_fits(ask):
    calls, answer = ask("Hi, how are you?")
    assert answer
    assert not calls


def test_on_its_last_step_it_answers_in_words(ask):
    calls, answer = ask("What's the weather in Lima?", max_steps=2)
    assert calls == [{"tool": "get_weather", "arguments": {"city": "Lima"}}]
    assert "snow" in answer.lower()
    assert "tool_call" not in answer


def test_it_gives_a_typed_answer_from_a_result(ask):
    calls, answer = ask("Where is order 77?", returns={"state": ["lost", "shipped", "unknown"]})
    assert (calls[0]["arguments"], answer) == ({"number": 77}, {"state": "shipped"})
