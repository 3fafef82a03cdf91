"""Each provider gets the token limit and the temperature in a form that it accepts."""

import itertools

import openai
import pytest

import myriad
from tests.ops.serving import stand_ins as rules
from tests.ops.serving.callers import command, used, user
from tests.ops.serving.provider import providing
from tests.ops.serving.stand_ins import behind_a_silent_proxy, behind_a_wrapping_proxy, obeying

NUMBERS = itertools.count()
NEWER = {"max_completion_tokens": 512}
BOTH = NEWER | {"max_tokens": 512}
CALLED = [
    *user("Weather?"),
    {"role": "assistant", "tool_calls": [{"id": "c1", "name": "weather"}]},
    {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
]


@pytest.fixture(scope="module")
def provider(admin):
    with providing() as provider:
        yield provider


@pytest.fixture
def model_with(admin, provider):
    """Registers a model whose name and address say nothing of whose rules it has."""

    def register(its_rules):
        provider.reset()
        provider.answer, name = obeying(its_rules), f"unheard-of-{next(NUMBERS)}"
        admin.models.add_remote(name, name, base_url=provider.url)
        return name

    return register


def options_of(heard):
    unasked = ("model", "messages", "stream", "stream_options")
    return {name: value for name, value in heard[2].items() if name not in unasked}


@pytest.mark.parametrize(
    ("its_rules", "accepted"),
    [
        (rules.openai, NEWER | {"temperature": 0}),
        (rules.openai_reasoning, NEWER),
        (rules.qianfan, BOTH | {"temperature": 0.01}),
        (rules.qianfan_as_success, BOTH | {"temperature": 0.01}),
        (rules.deepseek, BOTH | {"temperature": 0}),
        (rules.mistral, {"max_tokens": 512, "temperature": 0}),
        (behind_a_wrapping_proxy(rules.openai_reasoning), NEWER),
        (behind_a_silent_proxy(rules.qianfan), BOTH | {"temperature": 0.01}),
    ],
)
def test_an_app_with_default_settings_works(admin, provider, model_with, its_rules, accepted):
    name = model_with(its_rules)
    block = {"type": "model", "model": name, "prompt": "{{ text }}"}
    admin.apps.deploy({"name": "plain", "inputs": {"text": "string"}, "blocks": {"ask": block}})
    try:
        assert admin.apps.run("plain", text="Hi").output == "Hello there"
        assert options_of(provider.heard[-1]) == accepted
        provider.heard.clear()
        assert admin.apps.run("plain", text="Again").output == "Hello there"
        assert list(map(options_of, provider.heard)) == [accepted]
    finally:
        admin.apps.delete("plain")
    assert used(admin, name) == (2, 10, 4)


def test_the_chat_command_and_a_route_work_on_a_reasoning_model(admin, server, model_with):
    name = model_with(rules.openai_reasoning)
    admin.routes.apply({"name": "via", "models": [name]})
    assert command(server, "chat", "via", "Hi", "--max-tokens", 9) == "Hello there\n"
    assert admin.routes.delete("via").models[0].failed == 0


@pytest.mark.parametrize("its_rules", [rules.openai, rules.openai_reasoning, rules.qianfan])
def test_a_temperature_of_one_is_sent_and_none_is_not(api, admin, provider, model_with, its_rules):
    name = model_with(its_rules)
    admin.chat(name, "Hi", temperature=0)
    provider.heard.clear()
    for options in ({"temperature": 1}, {}):
        admin.chat(name, "Hi", **options)
        api.chat.completions.create(model=name, messages=user("Hi"), **options)
    assert list(map(options_of, provider.heard)) == [{"temperature": 1}] * 2 + [{}] * 2


def test_a_temperature_moves_only_as_far_as_it_must(admin, provider, model_with):
    name = model_with(rules.qianfan)
    for asked, sent in (0, 0.01), (1.7, 1), (0.3, 0.3):
        admin.chat(name, "Hi", temperature=asked)
        assert options_of(provider.heard[-1]) == {"temperature": sent}


def test_what_thinking_forbids_is_still_sent_without_it(admin, provider, model_with):
    name = model_with(lambda body: "reasoning_effort" in body and rules.openai_reasoning(body))
    admin.chat(name, "Hi", temperature=0.3, extra_body={"reasoning_effort": "high"})
    assert options_of(provider.heard[-1]) == {"reasoning_effort": "high"}
    admin.chat(name, "Hi", temperature=0.3)
    assert options_of(provider.heard[-1]) == {"temperature": 0.3}


def test_a_model_that_changes_its_rules_is_followed(admin, provider, model_with):
    name = model_with(rules.mistral)
    admin.chat(name, "Hi", max_tokens=512, temperature=0)
    provider.answer = obeying(rules.openai_reasoning)
    admin.chat(name, "Hi", max_tokens=512, temperature=0)
    assert options_of(provider.heard[-1]) == NEWER


def test_a_limit_that_is_too_high_is_not_sent_under_an_ignored_name(admin, provider, model_with):
    with pytest.raises(myriad.InvalidInput, match=r"range of max_tokens is \[1, 8192\]"):
        admin.chat(model_with(rules.deepseek), "Hi", max_tokens=10_000)
    assert len(provider.heard) == 1


REFUSALS = {
    "no words": (400, b"Bad Request"),
    "422": (422, {"detail": "Validation failed"}),
    "vague": rules.refusal("参数错误"),
    "another name": rules.refusal("maxOutputTokens is out of bounds"),
    "only the name": rules.refusal("Invalid parameter", "max_tokens"),
    "its value": rules.refusal("Unsupported value: max_tokens does not support 10000"),
}


@pytest.mark.parametrize("refused", REFUSALS.values(), ids=REFUSALS)
@pytest.mark.parametrize("read", sorted(rules.LIMITS))
def test_an_unclear_refusal_costs_no_later_request_its_limit(
    admin, provider, model_with, read, refused
):
    name = model_with(lambda body: body.get(read, 0) > 8192 and refused)
    admin.chat(name, "Hi", max_tokens=10_000)
    admin.chat(name, "Hi", max_tokens=20)
    assert options_of(provider.heard[-1])[read] == 20


def test_a_refusal_that_does_not_recur_costs_no_later_request_its_limit(
    admin, provider, model_with
):
    refusals = iter([REFUSALS["no words"]])
    name = model_with(lambda body: next(refusals, None))
    for _ in range(2):
        admin.chat(name, "Hi", max_tokens=512)
    assert options_of(provider.heard[-1]) == BOTH


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wording", ["no words", "422", "vague"])
@pytest.mark.parametrize(
    ("its_rules", "accepted"),
    [
        (rules.openai_reasoning, NEWER),
        (rules.qianfan, BOTH | {"temperature": 0.01}),
        (rules.mistral, {"max_tokens": 512, "temperature": 0}),
    ],
)
def test_refusals_that_say_little_are_enough(
    admin, provider, model_with, its_rules, accepted, wording, stream
):
    name = model_with(lambda body: its_rules(body) and REFUSALS[wording])
    for _ in range(2):
        reply = admin.chat(name, "Hi", max_tokens=512, temperature=0, stream=stream)
        assert ("".join(reply) if stream else reply.text) == "Hello there"
        assert options_of(provider.heard[-1]) == accepted


def test_a_stream_is_asked_for_without_the_options_that_a_provider_refuses(admin, model_with):
    problem = {"loc": ["body", "stream_options"], "msg": "Extra inputs are not permitted"}
    name = model_with(lambda body: "stream_options" in body and (422, {"detail": [problem]}))
    assert "".join(admin.chat(name, "Hi", stream=True)) == "Hello there"


def test_a_refusal_may_explain_the_other_name(admin, provider, model_with):
    refused = rules.refusal("max_tokens is retired. Set the maximum as max_completion_tokens.")
    admin.chat(model_with(lambda body: "max_tokens" in body and refused), "Hi", max_tokens=512)
    assert options_of(provider.heard[-1]) == NEWER


def test_a_temperature_that_top_p_rules_out_is_still_sent_without_it(admin, provider, model_with):
    refused = rules.refusal("`temperature` and `top_p` cannot both be specified.")
    name = model_with(lambda body: body.keys() >= {"temperature", "top_p"} and refused)
    admin.chat(name, "Hi", temperature=0.3, top_p=0.5)
    admin.chat(name, "Hi", temperature=0.3)
    assert options_of(provider.heard[-1]) == {"temperature": 0.3}


def test_a_bad_request_gets_its_own_error_and_changes_nothing(admin, provider, model_with):
    def its_rules(body):
        is_rude = body["messages"][0]["content"] == "Rude"
        return rules.openai(body) or (is_rude and rules.refusal("That is against our policy."))

    name, options = model_with(its_rules), {"max_tokens": 512, "temperature": 0}
    for most_tries in 10, 1:
        provider.heard.clear()
        with pytest.raises(myriad.InvalidInput, match="against our policy"):
            admin.chat(name, "Rude", **options)
        assert len(provider.heard) <= most_tries
        admin.chat(name, "Hi", **options)
        assert options_of(provider.heard[-1]) == NEWER | {"temperature": 0}


def test_a_refused_hint_is_left_out_but_another_field_is_the_callers_error(api, model_with):
    ask = api.chat.completions.create
    assert ask(model=model_with(rules.openai), messages=user("Hi"), reasoning_effort="low").choices
    with pytest.raises(openai.BadRequestError, match=r"body\.top_k: Extra inputs"):
        ask(model=model_with(rules.mistral), messages=user("Hi"), extra_body={"top_k": 5})


def test_a_conversation_moves_between_thinking_and_other_models(admin, provider, model_with):
    admin.chat(model_with(rules.deepseek), CALLED)
    filled = provider.heard[-1][2]["messages"]
    assert filled[1]["reasoning_content"] == ""

    thought = [CALLED[0] | {"name": "asker"}, CALLED[1] | {"reasoning_content": "Hm"}, CALLED[2]]
    admin.chat(model_with(rules.mistral), thought)
    del filled[1]["reasoning_content"]
    assert provider.heard[-1][2]["messages"] == filled
