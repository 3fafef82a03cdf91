"""Responses and Completions through the official client, with a provider that says what we like."""

import json

import httpx
import openai
import pytest
from pydantic import BaseModel

from tests.ops.serving.callers import COMPLETIONS, official, used
from tests.ops.serving.provider import USAGE, chunk, completion
from tests.sdk.fuzzing import changed_values
from tests.sdk.wording import assert_plain

TOOL = {"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": False}
SIGNED = {"extra_content": {"signature": "abc"}}
END = [{"choices": [], "usage": USAGE}, b"[DONE]"]


class Place(BaseModel):
    city: str


@pytest.fixture(autouse=True)
def provider(echo):
    echo.reset()
    return echo


def call(index, arguments, name=None):
    function = {"arguments": arguments} | ({"name": name} if name else {})
    return {"index": index, "function": function} | ({"id": f"call_{index}"} if name else {})


def heard(provider):
    return provider.heard[-1][2]


def test_a_response_is_asked_as_a_chat_and_counted(api, admin, provider):
    before = used(admin, "echo")
    picture = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "auto"}
    response = api.responses.create(
        model="echo",
        instructions="Be brief.",
        input=[{"role": "user", "content": [{"type": "input_text", "text": "Hi"}, picture]}],
        max_output_tokens=9,
        reasoning={"effort": "low", "summary": "auto"},
        metadata={"topic": "greeting"},
        extra_body={"top_k": 5},
    )
    assert (response.output_text, response.status) == ("Hello there", "completed")
    assert (response.usage.total_tokens, response.metadata) == (7, {"topic": "greeting"})
    body = heard(provider)
    assert (body["max_tokens"], body["reasoning_effort"], body["top_k"]) == (9, "low", 5)
    assert [message["role"] for message in body["messages"]] == ["system", "user"]
    assert body["messages"][1]["content"][1]["image_url"] == {"url": picture["image_url"]}
    assert used(admin, "echo") == (before[0] + 1, before[1] + 5, before[2] + 2)


def test_a_stream_of_thought_text_and_calls_adds_up_to_the_response(api, provider):
    provider.answer = [
        chunk(reasoning_content="Hm"),
        chunk(content="Let me "),
        chunk(content="look."),
        chunk(tool_calls=[call(0, '{"city":', "weather") | SIGNED, call(1, "{}", "weather")]),
        chunk(tool_calls=[call(0, '"Rome"}')]),
        chunk("tool_calls"),
        *END,
    ]
    with api.responses.stream(model="echo", input="Hi", tools=[TOOL]) as stream:
        events, response = list(stream), stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event.item.id for event in events if event.type == "response.output_item.done"]
    assert done == [item.id for item in response.output]
    thought, _, first, second = response.output
    assert (thought.content[0].text, response.output_text) == ("Hm", "Let me look.")
    assert (first.arguments, second.arguments) == ('{"city":"Rome"}', "{}")

    results = [
        {"type": "function_call_output", "call_id": each.call_id, "output": "Rain"}
        for each in (first, second)
    ]
    question, bodies = {"role": "user", "content": "Hi"}, []
    references = [{"type": "item_reference", "id": item.id} for item in response.output]
    provider.reset()
    for options in (
        {"input": results, "previous_response_id": response.id},
        {"input": [question, *response.output, *results]},
        {"input": [question, *references, *results]},
    ):
        api.responses.create(model="echo", tools=[TOOL], **options)
        bodies.append(heard(provider))
    assert bodies[0] == bodies[1] == bodies[2]
    _, turn, *answers = bodies[0]["messages"]
    assert (turn["content"], turn["reasoning_content"]) == ("Let me look.", "Hm")
    assert turn["tool_calls"][0]["extra_content"] == SIGNED["extra_content"]
    assert [each["tool_call_id"] for each in answers] == ["call_0", "call_1"]


def test_structured_output_and_a_reply_that_is_cut_short(api, provider):
    provider.answer = completion(content='{"city": "Rome"}')
    parsed = api.responses.parse(model="echo", input="Hi", text_format=Place).output_parsed
    assert parsed == Place(city="Rome")
    assert heard(provider)["response_format"]["json_schema"]["schema"]["required"] == ["city"]
    provider.answer = completion("length", content="")
    response = api.responses.create(model="echo", input="Hi")
    assert (response.status, response.output_text) == ("incomplete", "")
    assert response.incomplete_details.reason == "max_output_tokens"


def test_a_stream_that_breaks_off_is_an_error(api, provider):
    provider.answer = [chunk(content="Hel")]
    with pytest.raises(openai.APIError, match="broke off"):
        list(api.responses.create(model="echo", input="Hi", stream=True))


def test_a_conversation_outlives_its_start_and_leaves_instructions_behind(api, provider):
    first = api.responses.create(model="echo", input="One", instructions="Be brief.")
    second = api.responses.create(model="echo", input="Two", previous_response_id=first.id)
    api.responses.delete(first.id)
    api.responses.create(model="echo", input="Three", previous_response_id=second.id)
    said = [message["content"] for message in heard(provider)["messages"]]
    assert said == ["One", "Hello there", "Two", "Hello there", "Three"]
    assert api.responses.retrieve(second.id) == second
    listed = api.responses.input_items.list(second.id, order="asc", limit=2)
    assert [item.content[0].text for item in listed] == said[:3]
    unkept = api.responses.create(model="echo", input="Hi", store=False)
    for gone in (first.id, unkept.id, "nul\0"):
        with pytest.raises(openai.NotFoundError, match="store: false"):
            api.responses.create(model="echo", input="Hi", previous_response_id=gone)


def test_references_and_earlier_turns_count_towards_the_limits(api, provider):
    provider.answer = completion(content="a" * 2**20)
    long = api.responses.create(model="echo", input="Hi")
    # The limit is met before the last is looked for.
    references = [{"id": long.output[0].id}] * 17 + [{"id": "msg_0"}]
    with pytest.raises(openai.APIStatusError, match="over 16 MiB"):
        api.responses.create(model="echo", input=references)
    thoughts = {"input": [{"type": "reasoning"}] * 9999}
    with pytest.raises(openai.APIStatusError, match="over 10,000 items"):
        api.responses.create(model="echo", previous_response_id=long.id, extra_body=thoughts)


def test_nobody_else_reaches_a_stored_response(api, admin, colleague):
    mine = api.responses.create(model="echo", input="A secret")
    with official(admin, admin.tokens.create("default", "admin").token) as other_admin:
        for other in (colleague, other_admin):
            responses = other.responses
            for reach in (responses.retrieve, responses.delete, responses.input_items.list):
                with pytest.raises(openai.NotFoundError):
                    reach(mine.id)
            for options in ({"previous_response_id": mine.id}, {}):
                with pytest.raises(openai.NotFoundError):
                    responses.create(model="echo", input=[{"id": mine.output[0].id}], **options)
    assert api.responses.retrieve(mine.id).id == mine.id


@pytest.mark.parametrize(
    ("changes", "param", "words"),
    [
        ({"input": []}, "input", "should not be empty"),
        ({"input": [{"role": "user"}]}, "input[0].content", "missing"),
        ({"input": [{"type": "web_search_call"}]}, "input[0].type", "Choose from"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type", "only tools of the type"),
        ({"text": {"format": {"type": "json_schema"}}}, "text.format", "missing"),
        ({"background": True}, "background", "use a batch"),
        ({"max_output_tokens": 0}, "max_output_tokens", "at least 1"),
    ],
)
def test_a_bad_request_names_its_own_field(api, changes, param, words):
    with pytest.raises(openai.BadRequestError, match=words) as raised:
        api.responses.create(**{"model": "echo", "input": "Hi"} | changes)
    assert raised.value.param == param


@COMPLETIONS
def test_a_raw_prompt_goes_to_the_providers_completions(api, provider):
    logprobs = {"tokens": [" time"], "token_logprobs": [-0.5], "top_logprobs": [{" day": -1.0}]}
    choice = {"index": 0, "text": " time", "logprobs": logprobs, "finish_reason": "length"}
    provider.answer = {"choices": [choice], "usage": USAGE}
    (read,) = api.completions.create(model="echo", prompt="Once upon a", logprobs=1).choices
    assert (read.text, read.logprobs.top_logprobs) == (" time", [{" day": -1.0, " time": -0.5}])
    body = {"model": "any", "prompt": "Once upon a", "max_tokens": 16, "logprobs": 1}
    assert provider.heard == [("/v1/completions", None, body)]

    provider.answer = [{"choices": [{"text": " time"}]}, {"choices": [choice]}, *END]
    asked = {"prompt": ["A", "B"], "echo": True, "stream_options": {"include_usage": True}}
    # The client's own type for a chunk lacks the null that precedes a finish reason.
    with openai.OpenAI(base_url=api.base_url, api_key=api.api_key) as lenient:
        *chunks, last = lenient.completions.create(model="echo", stream=True, **asked)
    choices = [each.choices[0] for each in chunks]
    texts = ["".join(each.text for each in choices if each.index == at) for at in (0, 1)]
    assert (texts, last.usage.total_tokens) == (["A time time", "B time time"], 14)


@COMPLETIONS
@pytest.mark.parametrize(
    "changes",
    [{"prompt": [1, 2]}, {"suffix": "."}, {"best_of": 3}, {"echo": True, "logprobs": 1}],
)
def test_what_a_completion_cannot_hold_is_refused(api, changes):
    with pytest.raises(openai.BadRequestError) as raised:
        api.completions.create(**{"model": "echo", "prompt": "Hi"} | changes)
    assert raised.value.param == next(iter(changes))


def test_no_mangled_request_fails_inside_the_server(api):
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Hi"}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]},
        {"type": "function_call", "call_id": "c", "name": "weather", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "Rain"},
    ]
    choice = {"type": "allowed_tools", "mode": "auto", "tools": [TOOL]}
    text = {"format": {"type": "json_schema", "name": "n", "schema": {"type": "object"}}}
    bodies = {
        "responses": {"input": items, "tools": [TOOL], "tool_choice": choice, "text": text},
        "completions": {"prompt": ["Hi"], "logprobs": 1, "n": 1, "best_of": 1, "echo": False},
        "batches": {"input_file_id": "file-1", "endpoint": "/v1/responses", "metadata": {"a": "b"}},
    }
    headers = {"authorization": f"Bearer {api.api_key}"}
    with httpx.Client(base_url=str(api.base_url), headers=headers, trust_env=False) as raw:
        for path, body in bodies.items():
            model = {} if path == "batches" else {"model": "absent"}
            for mangled in changed_values([body | model], 80):
                refused = raw.post(path, content=json.dumps(mangled))
                assert refused.status_code in (400, 404), mangled
                assert_plain(refused.json()["error"]["message"])
