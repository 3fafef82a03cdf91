"""Reasoning, `strict` and providers' own fields pass through, in both directions."""

import json

import openai
import pytest

import myriad
from tests.model_files import model_folder
from tests.ops.serving.callers import image_part, user
from tests.ops.serving.provider import USAGE, chunk, completion, providing

SIGNED = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}} | SIGNED
DETAILS = [{"type": "reasoning.text", "text": "Look"}, {"type": "reasoning.encrypted", "data": "x"}]
THOUGHT = {"reasoning_content": "Look it up.", "reasoning_details": DETAILS}
SAID = {"role": "assistant", "content": None, "tool_calls": [CALL]} | THOUGHT
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "Rain"}
COUNTED = {"completion_tokens_details": {"reasoning_tokens": 1}}
SOURCES = {"search_results": [{"index": 2**60 + 1}]}
CACHED = {"cache_control": {"type": "ephemeral"}}


def thinking(body):
    usage = {"usage": USAGE | COUNTED}
    if not body.get("stream"):
        whole = completion("tool_calls", **SAID) | usage | SOURCES
        whole["choices"][0]["flag"] = 1
        return 200, whole
    ending = chunk("tool_calls")
    ending["choices"][0]["flag"] = 1
    return 200, [
        chunk(role="assistant", content="", reasoning_content="") | SOURCES,
        chunk(reasoning_content="Look ", reasoning_details=DETAILS[:1]),
        chunk(reasoning_content="it up."),
        chunk(reasoning_details=DETAILS[1:]),
        chunk(tool_calls=[CALL | {"index": 0, "function": {"name": "weather", "arguments": "{"}}]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": "}"}}]),
        ending,
        {"choices": []} | usage,
        b"[DONE]",
    ]


@pytest.fixture(scope="module")
def _provider(admin):
    with providing() as provider:
        admin.models.add_remote("thinker", "theirs", base_url=provider.url, task="vision")
        admin.routes.apply({"name": "thinkers", "models": ["thinker"], "cache": "1h"})
        yield provider
        admin.routes.delete("thinkers")


@pytest.fixture
def provider(_provider):
    _provider.reset()
    _provider.answer = thinking
    return _provider


@pytest.fixture(params=["thinker", "thinkers"])
def model(request):
    return request.param


@pytest.fixture
def asked(request):
    """A prompt that no other test has put into the route's cache."""
    return user(request.node.name)


@pytest.mark.parametrize("stream", [False, True])
def test_the_sdk_carries_a_thinking_models_tool_loop(admin, provider, model, asked, stream):
    reply = admin.chat(model, asked, stream=stream)
    reply = myriad.Reply.from_pieces(list(reply)) if stream else reply
    assert reply.reasoning_content == "Look it up."
    assert reply.extra_fields == myriad.ExtraFields(
        message={"reasoning_details": DETAILS}, choice={"flag": 1}, usage=COUNTED, body=SOURCES
    )
    admin.chat(model, [*asked, json.loads(json.dumps(reply.message)), RESULT])
    assert provider.heard[-1][2]["messages"] == [*asked, SAID, RESULT]


@pytest.mark.parametrize("stream", [False, True])
def test_openais_client_carries_it_too(api, admin, provider, model, asked, stream):
    if stream:
        usage = {"include_usage": True}
        chunks = list(
            api.chat.completions.create(
                model=model, messages=asked, stream=True, stream_options=usage
            )
        )
        deltas = [each.choices[0].delta.model_dump(exclude_none=True) for each in chunks[:-1]]
        assert "".join(each.get("reasoning_content", "") for each in deltas) == "Look it up."
        assert [item for each in deltas for item in each.get("reasoning_details", ())] == DETAILS
        assert deltas[4]["tool_calls"][0].items() >= SIGNED.items()
        assert [each.model_extra for each in chunks if each.model_extra] == [SOURCES]
        choice, usage = chunks[-2].choices[0], chunks[-1].usage
    else:
        reply = api.chat.completions.create(model=model, messages=asked)
        choice, usage = reply.choices[0], reply.usage
        assert reply.model_extra == SOURCES
        api.chat.completions.create(model=model, messages=[*asked, choice.message, RESULT])
        admin.chat("thinker", [*asked, choice.message, RESULT])
        assert [each[2]["messages"] for each in provider.heard[1:]] == [[*asked, SAID, RESULT]] * 2
    assert choice.flag == 1 and usage.completion_tokens_details.reasoning_tokens == 1


@pytest.mark.parametrize("strict", [True, False])
def test_a_requests_own_fields_arrive(api, admin, provider, model, asked, strict):
    image = image_part(b"\x89PNG")
    image["image_url"]["detail"] = "low"
    messages = [*asked, user({"type": "text", "text": "See"} | CACHED, image)[0] | {"name": "me"}]
    function = {"name": "f", "description": "", "parameters": {"type": "object"}, "strict": strict}
    tools = [{"type": "function", "function": function} | CACHED]
    schema = {"type": "object", "additionalProperties": strict}
    extra = {"enable_thinking": True, "top_k": 5, "reasoning_effort": "low", "big": 2**60 + 1}
    named = {"name": "reply", "schema": schema, "strict": strict}
    options = {"tools": tools, "response_format": {"type": "json_schema", "json_schema": named}}

    api.chat.completions.create(model=model, messages=messages, extra_body=extra, **options)
    admin.chat("thinker", messages, tools=tools, schema=schema, strict=strict, extra_body=extra)

    sent = {"model": "theirs", "messages": messages} | options | extra
    assert [body for *_, body in provider.heard] == [sent, sent]


def test_a_routes_cache_tells_them_apart_and_keeps_them(admin, provider, asked):
    variants = [
        (asked, {}),
        (asked, {"temperature": 1}),
        (asked, {"extra_body": {"enable_thinking": True}}),
        (asked, {"extra_body": {"enable_thinking": False}}),
        (asked, {"tools": [{"name": "f"}]}),
        (asked, {"tools": [{"name": "f", "strict": True}]}),
        ([*asked, SAID, RESULT], {}),
        ([*asked, SAID | {"reasoning_content": "Other"}, RESULT], {}),
        ([*asked, SAID | {"reasoning_details": []}, RESULT], {}),
    ]
    first = [admin.chat("thinkers", messages, **options) for messages, options in variants]
    again = [admin.chat("thinkers", messages, **options) for messages, options in variants]
    assert len(provider.heard) == len(variants)
    assert [reply.message for reply in again] == [reply.message for reply in first]
    assert again[0].extra_fields.body == SOURCES and not again[0].extra_fields.usage


@pytest.mark.parametrize("name", ["model", "messages", "stream", "n", "models"])
def test_an_extra_field_cannot_replace_the_gateways(api, admin, provider, name):
    with pytest.raises(myriad.InvalidInput, match=rf"extra_body\.{name}: "):
        admin.chat("thinker", "Hi", extra_body={name: "other"})
    with pytest.raises(openai.BadRequestError):
        nested = {"extra_body": {name: "other"}}
        api.chat.completions.create(model="thinker", messages=user("Hi"), extra_body=nested)
    assert not provider.heard


def test_the_engine_here_ignores_no_field_in_silence(admin, provider, asked, tmp_path):
    admin.models.add(model_folder(tmp_path), "local")
    # Too large to start, since only its name is needed.
    spec = {"kind": "serve", "model": "local", "chips": 128, "pool": "kunlun"}
    busy = admin.submit({"kind": "gang", "chips": 128, "pool": "kunlun", "duration": "100d"})
    job = admin.submit(spec)
    admin.routes.apply({"name": "mixed", "models": ["local", "thinker"]})
    options = {"extra_body": {"top_a": 5}}
    try:
        with pytest.raises(myriad.InvalidInput, match=r"top_a: unknown field\. local is served"):
            admin.chat("local", asked, **options)
        assert admin.chat("mixed", asked, **options).model == "thinker"
    finally:
        assert admin.routes.delete("mixed").models[0].failed == 0
        admin.cancel(job.id)
        admin.cancel(busy.id)


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_streamed_calls_that_share_an_index_stay_apart(admin, provider, index):
    provider.answer = [chunk(tool_calls=[CALL | index | {"id": id}]) for id in "ab"] + [b"[DONE]"]
    calls = admin.chat("thinker", "Hi").tool_calls
    assert [(call.id, call.arguments) for call in calls] == [("a", "{}"), ("b", "{}")]
