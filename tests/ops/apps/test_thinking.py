"""Apps with default settings answer on a model that thinks first, and others stay bounded."""

import json
import threading

import pytest

from myriad import MyriadError
from myriad_modelbuilder.models.routing.scorer import Scorer
from myriad_toolkit.drafting.outline import outline_by_model, outline_by_rules
from tests.apps import CutOff, app, ask
from tests.ops.serving import stand_ins
from tests.ops.serving.provider import chunk, completion, providing

ANSWER = "The office opens at nine."
RAN_OUT = "Could not finish the message because max_tokens or model output limit was reached."


def thinking(tokens=2000, manner="counted", text=ANSWER, most_tokens=100_000):
    """A provider's `answer`. A word is a token."""

    def answer(body):
        limit = body.get("max_completion_tokens", most_tokens)
        if limit > most_tokens:
            return stand_ins.refusal(f"The valid range of max_tokens is [1, {most_tokens}]")
        whole = text.split(" ")
        words, thought = whole[: max(limit - tokens, 0)], min(tokens, limit)
        if manner == "refused" and not words:
            return stand_ins.refusal(RAN_OUT)
        said = {"content": " ".join(words)}
        said |= {manner: "Hm " * thought} if manner.startswith("reasoning") else {}
        usage = {"prompt_tokens": 5, "completion_tokens": thought + len(words)}
        if manner == "counted":
            usage["completion_tokens_details"] = {"reasoning_tokens": thought}
        reason = "stop" if words == whole else "length"
        if body.get("stream"):
            return 200, [chunk(**said), chunk(reason) | {"usage": usage}, b"[DONE]"]
        return 200, completion(reason, **said) | {"usage": usage}

    return answer


@pytest.fixture(scope="module")
def _thinker(admin):
    with providing() as provider:
        admin.models.add_remote("thinker", "thinker", base_url=provider.url)
        yield provider


@pytest.fixture
def thinker(admin, _thinker):
    _thinker.reset()
    _thinker.answer = thinking()
    yield _thinker
    admin.apps.delete("demo")


def limits(heard):
    return [body.get("max_completion_tokens") for *_, body in heard]


def think(**fields):
    return ask(model="thinker", **fields)


def test_the_default_limit_gives_way_to_a_context_that_is_nearly_full(admin, thinker):
    full = 400, {"error": {"message": "Too long.", "code": "context_length_exceeded"}}
    thinker.answer = lambda body: full if "max_completion_tokens" in body else thinking(0)(body)
    admin.apps.deploy(app(answer=think()))
    assert admin.apps.run("demo", text="When?").output == ANSWER
    assert limits(thinker.heard) == [512, None]
    admin.apps.deploy(app(answer=think(max_tokens=512)))
    with pytest.raises(MyriadError, match="Too long"):
        admin.apps.run("demo", text="When?")


@pytest.mark.parametrize("manner", ["counted", "reasoning_content", "reasoning", "hidden"])
@pytest.mark.parametrize(
    "spec",
    [
        app(answer=think()),
        app(inner=think(), outer={"type": "template", "template": "{{ inner }}"}),
        {"name": "demo", "agents": {"desk": {"model": "thinker"}}},
    ],
    ids=["streamed", "whole", "agent"],
)
def test_a_default_app_answers_and_counts_both_calls(admin, thinker, spec, manner):
    thinker.answer = thinking(manner=manner)
    admin.apps.deploy(spec)

    first, second = (admin.apps.run("demo", text="When?") for _ in range(2))

    assert [(run.output, run.cut_off) for run in (first, second)] == [(ANSWER, "")] * 2
    assert (first.usage.output_tokens, second.usage.output_tokens) == (512 + 2005, 2005)
    assert limits(thinker.heard) == [512, 32_768, 32_768]


@pytest.mark.parametrize(
    "answer",
    [thinking(tokens=510), thinking(manner="refused"), thinking(most_tokens=8192)],
    ids=["half an answer", "400 for length", "a lower limit"],
)
def test_watchers_read_the_answer_once(admin, thinker, answer):
    watching = threading.Event()
    thinker.answer = lambda body: watching.wait(120) and answer(body)
    admin.apps.deploy(app(answer=think()))
    shown = ""
    for event in admin.apps.watch(admin.apps.start("demo", text="When?").id):
        watching.set()
        shown = "" if event.restart else shown + event.text
    assert shown == event.run.output == ANSWER


@pytest.mark.parametrize("manner", ["counted", "refused"])
def test_a_typed_answer_is_given(admin, thinker, manner):
    thinker.answer = thinking(manner=manner, text=json.dumps({"answer": "bug"}))
    admin.apps.deploy(app(answer=think(returns=["bug", "billing"])))
    assert [admin.apps.run("demo", text="It crashes").output for _ in range(2)] == ["bug"] * 2
    assert limits(thinker.heard) == [24, 512, 32_768, 32_768]


def test_a_route_starts_from_the_default_each_time(admin, thinker):
    admin.routes.apply({"name": "via", "models": ["thinker"]})
    admin.apps.deploy(app(answer=ask(model="via")))
    assert [admin.apps.run("demo", text="When?").output for _ in range(2)] == [ANSWER] * 2
    assert limits(thinker.heard) == [512, 32_768] * 2
    admin.routes.delete("via")


def test_a_given_limit_holds_and_an_empty_answer_is_an_error(admin, thinker):
    admin.apps.deploy(app(answer=think(max_tokens=512)))
    with pytest.raises(MyriadError, match=r"thinker used up its tokens by thinking\. Raise it"):
        admin.apps.run("demo", text="When?")
    assert limits(thinker.heard) == [512]


def test_a_model_that_only_talks_too_long_is_cut_off(admin, model):
    model.will_say(CutOff("And so on, and so"))
    admin.apps.deploy(app("talker"))
    assert admin.apps.run("talker", text="Go").cut_off == "length"
    assert [body["max_tokens"] for body in model.heard] == [512]


def test_route_training_does_not_score_it_as_wrong(admin, _thinker):
    _thinker.answer = thinking()
    scorer = Scorer(admin, ["thinker"], {"thinker": 1})
    row = [{"role": "user", "content": "When?"}, {"role": "assistant", "content": ANSWER}]
    with pytest.raises(MyriadError, match="--max-tokens: thinker used up 256 tokens by thinking"):
        list(scorer.results([row]))


def test_it_drafts_an_app(admin, _thinker):
    outline = outline_by_rules("Draft a reply")
    _thinker.answer = thinking(text=outline.model_dump_json())
    assert outline_by_model("Draft a reply", admin, "thinker") == outline
