"""OpenAI's own client, and the SDK, against real workers.

One tiny model that sees does all the chat. The developers' guide has real weights.
"""

import json
from typing import Literal

import jsonschema
import numpy as np
import openai
import pytest
from pydantic import BaseModel

from tests.ops.serving.callers import COMPLETIONS, command, image_part, ready, together, used, user
from tests.real_models import EMBEDDING, hub_folder, picture_bytes, tiny_vision_model

QUESTION = "What is the capital of France?"
PROMPTS = [QUESTION, "Count to ten.", "Write a line about rain, and then one about snow.", "Hi"]
GREEDY = {"temperature": 0, "max_tokens": 8}
PLACE = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}, "large": {"type": "boolean"}},
    "required": ["city", "large"],
    "additionalProperties": False,
}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": PLACE}}
    for name in ("weather", "population")
]


class Place(BaseModel):
    city: Literal["Paris", "Rome"]


@pytest.fixture(scope="module", autouse=True)
def plain(admin, tmp_path_factory):
    """By prompt: the text, the prompt's length and the first log-probability, from transformers."""
    folder = tmp_path_factory.mktemp("vision")
    model, processor = tiny_vision_model(folder)
    served = {"tiny": folder, "vectors": hub_folder(EMBEDDING)}
    jobs = [admin.submit({"kind": "serve", "name": n, "model": str(f)}) for n, f in served.items()]
    expected = {}
    for prompt in PROMPTS:
        turns = [{"role": "user", "content": [{"type": "text", "text": prompt}]}]
        text = processor.apply_chat_template(turns, add_generation_prompt=True)
        inputs = processor(text=text, return_tensors="pt")
        details = {"output_logits": True, "return_dict_in_generate": True}
        output = model.generate(**inputs, do_sample=False, max_new_tokens=8, **details)
        length = inputs["input_ids"].shape[1]
        text = processor.decode(output.sequences[0, length:], skip_special_tokens=True)
        expected[prompt] = text, length, output.logits[0].log_softmax(-1).max().item()
    for job in jobs:
        ready(admin, job.id)
    return expected


def ask(api, prompt=QUESTION, **options):
    return api.chat.completions.create(model="tiny", messages=user(prompt), **GREEDY | options)


def test_the_names_are_listed(api, admin):
    tasks = {"tiny": "vision", "vectors": "embedding"}
    assert {model.id for model in api.models.list()} >= tasks.keys()
    assert {each.name: each.task for each in admin.endpoints()}.items() >= tasks.items()


def test_greedy_output_equals_plain_transformers_batched_or_not(api, admin, plain):
    before = used(admin, "tiny")
    replies = [ask(api), *together(lambda prompt: ask(api, prompt), PROMPTS * 2)]

    got = [(reply.choices[0].message.content, reply.usage.prompt_tokens) for reply in replies]
    assert got == [plain[prompt][:2] for prompt in [QUESTION, *PROMPTS * 2]]
    spent = np.sum([(1, r.usage.prompt_tokens, r.usage.completion_tokens) for r in replies], 0)
    assert used(admin, "tiny") == tuple(before + spent)


def test_a_stream_has_the_same_text_with_log_probabilities_and_usage(api, plain):
    text, length, first_logprob = plain[QUESTION]
    options = {"logprobs": True, "top_logprobs": 3, "stream_options": {"include_usage": True}}

    *chunks, last = ask(api, stream=True, **options)

    choices = [chunk.choices[0] for chunk in chunks]
    assert "".join(choice.delta.content or "" for choice in choices) == text
    assert choices[0].delta.role == "assistant" and choices[-1].finish_reason in ("stop", "length")
    assert (last.choices, last.usage.prompt_tokens) == ([], length)
    tokens = [token for choice in choices if choice.logprobs for token in choice.logprobs.content]
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == text
    assert tokens[0].logprob == pytest.approx(first_logprob, abs=1e-3)
    assert all(len(t.top_logprobs) == 3 and t.top_logprobs[0].token == t.token for t in tokens)


def test_several_choices_differ_repeat_with_a_seed_and_share_a_prompt(api, plain):
    options = {"n": 3, "temperature": 1.8, "seed": 1, "max_tokens": 4}
    first, second = together(lambda _: ask(api, **options), [1, 2])

    texts = [choice.message.content for choice in first.choices]
    assert texts == [choice.message.content for choice in second.choices]
    assert len(set(texts)) > 1 and [choice.index for choice in first.choices] == [0, 1, 2]
    assert first.usage.prompt_tokens == plain[QUESTION][1] and first.usage.completion_tokens > 4


def test_a_developers_message_is_a_systems_and_a_stop_text_ends_the_reply(api, plain):
    def told(role):
        messages = [{"role": role, "content": "Be brief."}, *user(QUESTION)]
        reply = api.chat.completions.create(model="tiny", messages=messages, **GREEDY)
        return reply.choices[0].message.content

    text = plain[QUESTION][0]
    assert told("developer") == told("system") != text
    (stopped,) = ask(api, stop=text[-5:]).choices
    assert (stopped.message.content, stopped.finish_reason) == (text[:-5], "stop")


def test_replies_keep_to_a_schema(api):
    parsed = api.chat.completions.parse(
        model="tiny", messages=user(QUESTION), response_format=Place, temperature=0
    )
    assert parsed.choices[0].message.parsed.city in ("Paris", "Rome")
    free = ask(api, response_format={"type": "json_object"}, max_tokens=2)
    assert free.choices[0].message.content.lstrip().startswith("{")
    broken = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": "colour"}}}
    with pytest.raises(openai.BadRequestError):
        ask(api, response_format=broken, stream=True)


def test_a_named_tool_is_called_and_its_result_is_read(api):
    named = {"type": "function", "function": {"name": "population"}}
    options = {"model": "tiny", "tools": TOOLS, "temperature": 0, "parallel_tool_calls": False}
    with api.chat.completions.stream(messages=user(QUESTION), tool_choice=named, **options) as got:
        choice = got.get_final_completion().choices[0]

    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "population")
    jsonschema.validate(json.loads(call.function.arguments), PLACE)
    result = {"role": "tool", "tool_call_id": call.id, "content": "Two million"}
    messages = [*user(QUESTION), choice.message, result]
    then = api.chat.completions.create(
        messages=messages, tool_choice="none", max_completion_tokens=2, **options
    )
    assert then.choices[0].message.content and then.usage.completion_tokens == 2


def test_responses_give_the_same_text_and_keep_to_schemas_and_tools(api, plain):
    asked = {"model": "tiny", "input": QUESTION, "temperature": 0}
    with api.responses.stream(**asked, max_output_tokens=8) as events:
        texts = [event.delta for event in events if event.type == "response.output_text.delta"]
    assert "".join(texts) == plain[QUESTION][0]
    assert api.responses.parse(**asked, text_format=Place).output_parsed.city in ("Paris", "Rome")
    tools = [{"type": "function"} | tool["function"] for tool in TOOLS]
    forced = {"tool_choice": {"type": "function", "name": "weather"}, "parallel_tool_calls": False}
    (call,) = api.responses.create(**asked, tools=tools, **forced).output
    assert call.name == "weather" and Place.model_validate_json(call.arguments)


@COMPLETIONS
def test_completions_continue_each_prompt_and_top_k_of_one_is_greedy(api):
    asked = {"model": "tiny", "prompt": ["Once upon a", "The end"], "max_tokens": 6, "logprobs": 2}
    greedy = api.completions.create(**asked, temperature=0)
    narrow = api.completions.create(**asked, temperature=2, n=2, extra_body={"top_k": 1})
    texts = [choice.text for choice in greedy.choices]
    assert [choice.text for choice in narrow.choices] == [texts[0]] * 2 + [texts[1]] * 2
    assert greedy.usage.completion_tokens == 12 == narrow.usage.completion_tokens / 2
    assert greedy.choices[0].logprobs.text_offset[0] == len("Once upon a")
    with pytest.raises(openai.BadRequestError, match="min_p: should be at most 1"):
        api.completions.create(**asked, extra_body={"min_p": 2})


@pytest.mark.parametrize("use_responses_api", [False, True])
def test_langchain_streams_calls_tools_and_gets_structured_output(api, use_responses_api):
    from langchain_core.messages import HumanMessage, ToolMessage
    from langchain_openai import ChatOpenAI

    server = {"base_url": str(api.base_url), "api_key": api.api_key, "max_retries": 0}
    model = ChatOpenAI(model="tiny", temperature=0, use_responses_api=use_responses_api, **server)
    brief = model.model_copy(update={"max_tokens": 8})
    assert (
        "".join(each.text for each in brief.stream(QUESTION)) == brief.invoke(QUESTION).text != ""
    )
    for method in ("json_schema", "function_calling"):
        assert isinstance(model.with_structured_output(Place, method=method).invoke("Hi"), Place)
    calling = model.bind_tools([Place], tool_choice="Place", parallel_tool_calls=False)
    first, *rest = calling.stream(QUESTION)
    (call,) = (called := sum(rest, first)).tool_calls
    assert call["name"] == "Place" and Place(**call["args"])
    turns = [HumanMessage(QUESTION), called, ToolMessage("Rain", tool_call_id=call["id"])]
    answer = brief.bind_tools([Place], tool_choice="none").invoke(turns)
    assert answer.usage_metadata["output_tokens"] == 8


def test_a_prompt_that_is_too_long_has_openais_code(api):
    with pytest.raises(openai.BadRequestError) as raised:
        ask(api, "word " * 9000)
    assert raised.value.code == "context_length_exceeded"


def test_an_image_changes_the_reply(api, admin):
    def shown(image):
        messages = user(image_part(image), {"type": "text", "text": "What?"})
        reply = api.chat.completions.create(model="tiny", messages=messages, **GREEDY)
        return reply.choices[0].message.content

    red = shown(picture_bytes("red"))
    assert red != shown(picture_bytes("blue"))
    assert admin.chat("tiny", "What?", images=[picture_bytes("red")], **GREEDY).text == red
    with pytest.raises(openai.BadRequestError, match="Image 1 is damaged"):
        shown(b"no picture")


def test_embeddings_agree_in_every_form(api, admin):
    texts = ["Where is my card?", "My card has not come yet.", "Lava flows downhill."]
    floats = api.embeddings.create(model="vectors", input=texts, encoding_format="float")
    vectors = np.array([each.embedding for each in floats.data])
    assert vectors.shape == (3, 384) and floats.usage.prompt_tokens > 15
    assert vectors[0] @ vectors[1] > 0.5 > vectors[0] @ vectors[2]

    # The client asks for base64 by itself, and decodes it only after its strict check.
    lenient = openai.OpenAI(base_url=api.base_url, api_key=api.api_key)
    packed = lenient.embeddings.create(model="vectors", input=texts[0], dimensions=32)
    short = vectors[0, :32] / np.linalg.norm(vectors[0, :32])
    np.testing.assert_allclose(packed.data[0].embedding, short, atol=1e-5)
    np.testing.assert_allclose(admin.embed("vectors", texts).vectors, vectors, atol=1e-5)
    with pytest.raises(openai.BadRequestError, match="only 384"):
        api.embeddings.create(model="vectors", input="Hi", dimensions=385)


def test_the_sdk_reaches_the_same(admin, plain):
    text, length, first_logprob = plain[QUESTION]
    pieces = list(admin.chat("tiny", QUESTION, stream=True, logprobs=True, **GREEDY))
    assert "".join(pieces) == "".join(piece.text for piece in pieces) == text
    assert pieces[0].logprobs[0].logprob == pytest.approx(first_logprob, abs=1e-3)
    assert pieces[-1].usage.input_tokens == length and pieces[-1].usage.cpu_s > 0
    assert isinstance(admin.chat("tiny", QUESTION, schema=Place, temperature=0).parsed, Place)

    options = {"tools": TOOLS, "temperature": 0, "parallel_tool_calls": False}
    called = admin.chat("tiny", QUESTION, tool_choice="population", **options)
    assert [call.name for call in called.tool_calls] == ["population"]
    result = {"role": "tool", "tool_call_id": called.tool_calls[0].id, "content": "Two million"}
    conversation = [*user(QUESTION), called.message, result]
    assert admin.chat("tiny", conversation, tool_choice="none", max_tokens=1, **options).text


def test_the_commands_ask_list_and_count(server, plain):
    printed = command(server, "chat", "tiny", QUESTION, "--max-tokens", 8)
    assert printed == f"{plain[QUESTION][0]}\n"
    assert "1/1" in command(server, "endpoints")
    assert "tiny" in command(server, "model-usage", "--last", "1h")
