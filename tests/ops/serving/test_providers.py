"""Remote models, which need no worker and so also stand behind the tests of the protocol."""

import itertools
import json
import socket
import time

import openai
import pytest

import myriad
from tests.model_files import rows_file
from tests.ops.serving.callers import command, image_part, used, user
from tests.ops.serving.provider import USAGE, chunk, completion, providing
from tests.servers import eventually

KEY = "sk-very-secret"
WEATHER = {
    "type": "function",
    "function": {"name": "weather", "description": "Now.", "parameters": {"type": "object"}},
}
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}


@pytest.fixture(scope="module")
def _provider(admin):
    with providing() as provider:
        admin.models.add_remote("far", "their-model", base_url=provider.url, api_key=KEY)
        admin.models.add_remote("far-vectors", "theirs", base_url=provider.url, task="embedding")
        yield provider


@pytest.fixture(autouse=True)
def provider(_provider, server):
    _provider.reset()
    yield _provider
    assert KEY not in server.log.read_text()


def ask(api, **options):
    return api.chat.completions.create(model="far", messages=user("Hi"), **options)


def test_a_request_reaches_the_provider_as_it_was_meant(api, provider):
    messages = [
        {"role": "system", "content": "Be brief."},
        *user({"type": "text", "text": "Where?"}, image_part(b"\x89PNG")),
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "content": "Rain", "tool_call_id": "c1"},
    ]
    options = {"tools": [WEATHER], "temperature": 0, "stop": ["\n"], "seed": 3, "max_tokens": 9}
    options |= {"logit_bias": {"5": -1}, "response_format": {"type": "json_object"}}
    provider.answer = completion("tool_calls", content=None, tool_calls=[CALL])

    reply = api.chat.completions.create(model="far", messages=messages, user="me", **options)

    sent = {"model": "their-model", "messages": messages, **options, "max_completion_tokens": 9}
    assert provider.heard == [("/v1/chat/completions", f"Bearer {KEY}", sent)]
    assert reply.choices[0].message.tool_calls[0].model_dump() == CALL
    assert (reply.model, reply.system_fingerprint) == ("far", "far@1")
    assert reply.usage.model_dump(exclude_none=True) == USAGE


def test_a_stream_keeps_its_text_its_calls_in_parts_and_its_late_usage(api, admin, provider):
    begun = CALL | {"index": 0, "function": {"name": "weather", "arguments": '{"in": '}}
    provider.answer = [
        chunk(role="assistant", content=""),
        chunk(content="One\u2028line"),
        chunk(tool_calls=[begun]),
        chunk(tool_calls=[{"index": 0, "function": {"arguments": '"Oslo"}'}}]),
        chunk("tool_calls"),
        {"choices": [], "usage": USAGE},
        b"[DONE]",
    ]
    options = {"model": "far", "messages": user("Hi"), "stream_options": {"include_usage": True}}
    with api.chat.completions.stream(**options) as stream:
        final = stream.get_final_completion()

    message = final.choices[0].message
    assert message.content == "One\u2028line" and final.usage.total_tokens == 7
    assert message.tool_calls[0].function.arguments == '{"in": "Oslo"}'
    assert admin.chat("far", "Hi").tool_calls[0].arguments == '{"in": "Oslo"}'


def test_a_providers_quirks_are_evened_out(admin, provider):
    provider.answer = [b"", chunk(content="Hi", tool_calls=None), b"[DONE]"]
    reply = admin.chat("far", "Hi")
    assert (reply.text, reply.finish_reason) == ("Hi", "stop")
    provider.answer = completion("function_call", tool_calls=[CALL | {"index": 0}] * 2)
    reply = admin.chat("far", "Hi")
    assert (len(reply.tool_calls), reply.finish_reason) == (2, "tool_calls")


@pytest.mark.parametrize("ending", [[{"error": {"message": f"Broke {KEY}"}}], [b"<html>"], []])
def test_a_failure_in_the_middle_of_a_stream_is_an_error_event(api, admin, provider, ending):
    provider.answer = [chunk(content="Hel"), *ending]
    texts = []
    with pytest.raises(openai.APIError, match="The provider of far") as raised:
        texts.extend(each.choices[0].delta.content for each in ask(api, stream=True))
    assert texts == ["", "Hel"] and raised.value.code == "provider_failed"
    assert KEY not in raised.value.message
    with pytest.raises(myriad.MyriadError, match="The provider of far"):
        list(admin.chat("far", "Hi", stream=True))


@pytest.mark.parametrize(
    ("theirs", "ours", "words"),
    [
        (400, 400, "answered 400: No [key]"),
        (401, 502, "refused the key"),
        (404, 502, "answered 404"),
        (429, 429, "answered 429"),
        (500, 502, "answered 500"),
        (307, 502, "redirects"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_a_refusal_is_passed_on_without_the_key(api, provider, theirs, ours, words, stream):
    provider.status, provider.answer = theirs, {"error": {"message": f"No {KEY}", "code": theirs}}
    with pytest.raises(openai.APIStatusError) as raised:
        ask(api, stream=stream)
    assert raised.value.status_code == ours and words in raised.value.body["message"]
    assert KEY not in raised.value.response.text and len(provider.heard) == 1


def test_a_provider_that_is_down_is_named(api, admin):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        admin.models.add_remote("down", "any", base_url=url)
        with pytest.raises(openai.InternalServerError, match=f"did not answer at {url}"):
            api.chat.completions.create(model="down", messages=user("Hi"))


def test_hanging_up_hangs_up_on_the_provider_and_still_counts(api, admin, provider):
    provider.answer = (time.sleep(0.01) or chunk(content="On ") for _ in itertools.count())
    requests = used(admin, "far")[0]
    with ask(api, stream=True) as stream:
        next(stream)
    assert provider.hung_up.wait(180)
    eventually(lambda: used(admin, "far")[0] == requests + 1)


def test_embeddings_come_in_order(api, provider):
    data = [{"index": 1, "embedding": [0, 1, 0]}, {"index": 0, "embedding": [3, 4, 9]}]
    provider.answer = {"data": data, "usage": {"prompt_tokens": 4}}
    options = {"model": "far-vectors", "encoding_format": "float"}

    reply = api.embeddings.create(input=["a", "b"], dimensions=2, **options)

    assert [each.embedding for each in reply.data] == [[0.6, 0.8], [0, 1]]
    assert provider.heard[0][:2] == ("/v1/embeddings", None) and reply.usage.prompt_tokens == 4
    with pytest.raises(openai.InternalServerError, match="one vector for each text"):
        api.embeddings.create(input="a", **options)


def test_tuning_a_remote_model_is_refused_before_a_job_is_stored(admin, tmp_path):
    data = str(rows_file(tmp_path / "far-rows.jsonl"))
    with pytest.raises(myriad.InvalidInput, match="far@1 is at a remote provider"):
        admin.submit({"kind": "finetune", "name": "in-vain", "model": "far", "data": data})
    assert "in-vain" not in [job.name for job in admin.jobs()]
    admin.datasets.delete("far-rows", all_versions=True)


def test_serving_a_remote_model_needs_a_job_only_under_another_name(api, admin, server):
    jobs = len(admin.jobs())
    same = command(server, "serve", "far", "--wait")
    assert "/v1" in same and len(admin.jobs()) == jobs

    other = command(server, "serve", "far", "--name", "near", "--wait", "--json")
    assert json.loads(other)["ready_replicas"] == 1
    reply = api.chat.completions.create(model="near", messages=user("Hi"))
    assert (reply.model, reply.choices[0].message.content) == ("near", "Hello there")
