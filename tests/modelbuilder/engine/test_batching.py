import asyncio
import random
import time

import pytest

from myriad.errors import InvalidInput, NotFound
from myriad_modelbuilder.models.serving.engine.batcher import PROMPT_TOKENS_PER_STEP
from myriad_modelbuilder.models.serving.engine.readers import BatchReader
from myriad_modelbuilder.models.serving.requests import Image
from tests.modelbuilder.engine.talking import (
    answer,
    ask,
    plain_greedy,
    replies,
    reply,
)

WORDS = ["card", "river", "seven", "blue", "why", "naïve", "猫", "late"]
ENDLESS = {"max_tokens": 1900, "logit_bias": {2: -100}}


@pytest.fixture
def steps(monkeypatch):
    """The number of tokens that each step reads for each of its sequences."""
    seen, read = [], BatchReader.read

    def spy(self, work):
        seen.append([count for _, count in work])
        return read(self, work)

    monkeypatch.setattr(BatchReader, "read", spy)
    return seen


async def idle():
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})


def test_replies_equal_plain_greedy_however_requests_overlap(replica, plain, tokenizer, steps):
    draw = random.Random(1)
    shared = " ".join(draw.choices(WORDS, k=40))
    cases = [
        (shared * draw.randint(0, 2) + " ".join(draw.choices(WORDS, k=draw.randint(1, 90))), n)
        for n in (140, 3, 9, 20, 14, 6, 17, 1)
    ]

    async def later(step, text, tokens):
        while len(steps) < step:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        return await reply(replica, ask(text, max_tokens=tokens))

    async def main():
        return await asyncio.gather(*(later(step, *case) for step, case in enumerate(cases)))

    got = [one.text for one in asyncio.run(main())]

    assert got == [plain_greedy(plain, tokenizer, *case) for case in cases]
    assert 1 < max(map(len, steps)) <= 4


def test_a_long_prompt_holds_up_neither_replies_nor_short_prompts(replica, steps):
    async def main():
        prepare = replica._model._prepare
        long, short = (
            replica._model._batcher.stream(prepare(request, [], None))
            for request in (ask("zebra " * 600, max_tokens=1), ask("Short", max_tokens=3))
        )
        waiting = asyncio.ensure_future(anext(long))
        await asyncio.sleep(0)
        assert [delta async for delta in short][-1].finish_reason
        assert not waiting.done()
        await waiting

    asyncio.run(main())

    assert max(map(sum, steps)) <= PROMPT_TOKENS_PER_STEP + 1


def test_a_shared_start_is_read_once_but_billed_twice(replica, steps):
    start = "An unusual preamble. " * 30
    first = answer(replica, ask(start + "One", max_tokens=1))
    steps.clear()
    second = answer(replica, ask(start + "Two", max_tokens=1))

    assert sum(map(sum, steps)) < 10
    assert second.usage.input_tokens == first.usage.input_tokens > 100


def test_closing_a_stream_stops_its_generation(replica, steps):
    async def main():
        stream = replica.chat(ask("Go on", **ENDLESS))
        await anext(stream)
        await stream.aclose()
        at_close = len(steps)
        await idle()
        return len(steps) - at_close

    assert asyncio.run(main()) <= 1


def test_a_slow_reader_gets_one_joined_delta(replica):
    request = ask("Slowly", max_tokens=30, top_logprobs=0)

    async def main():
        stream = replica.chat(request)
        first = await anext(stream)
        await idle()
        return [first, *[delta async for delta in stream]]

    deltas = asyncio.run(main())

    assert len(deltas) <= 2
    assert "".join(delta.text for delta in deltas) == answer(replica, request).text
    assert sum(len(delta.logprobs) for delta in deltas) == deltas[-1].usage.output_tokens == 30


def test_a_request_that_breaks_a_step_fails_alone(replica, tokenizer, monkeypatch):
    good = [ask(f"Question {n}") for n in range(3)]
    expected = [one.text for one in replies(replica, good)]
    [poison], read = tokenizer.encode(" poison"), BatchReader.read

    def fragile(self, work):
        if any(poison in context.tokens for context, _ in work):
            raise MemoryError
        return read(self, work)

    monkeypatch.setattr(BatchReader, "read", fragile)
    *others, failed = replies(replica, [*good, ask("Some poison")])

    assert isinstance(failed, MemoryError)
    assert [one.text for one in others] == expected


def test_requests_share_the_processor_time_that_was_spent(replica):
    before_s = time.process_time()
    short, long = replies(replica, [ask("Cost", max_tokens=n, seed=0) for n in (2, 60)])
    spent_s = time.process_time() - before_s

    assert 0 < short.usage.cpu_s < long.usage.cpu_s
    assert short.usage.cpu_s + long.usage.cpu_s <= spent_s


def test_without_max_tokens_a_reply_ends_with_the_context(replica):
    got = answer(replica, ask("a " * 2010, max_tokens=None, logit_bias={2: -100}))

    assert got.finish == "length"
    assert got.usage.input_tokens + got.usage.output_tokens == 2048


@pytest.mark.parametrize(
    "request_", [ask("word " * 3000), ask("word " * 3_000_000), ask("Hi", max_tokens=2040)]
)
def test_what_exceeds_the_context_is_refused(replica, request_):
    with pytest.raises(InvalidInput, match="2,048 tokens") as refusal:
        answer(replica, request_)

    assert refusal.value.reason == "CONTEXT_LENGTH_EXCEEDED"


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (ask("See", Image(b"")), "text only"),
        (ask("\ud83d"), "not valid Unicode"),
        (ask("Hi", logit_bias={10**6: 1}), "token 1000000"),
        (ask("Hi", json_schema={"type": "banana"}), "banana"),
        (ask("Hi", json_schema={"type": "integer", "minimum": 2, "maximum": 1}), "enforced"),
        (ask("Hi", json_schema={"$ref": "#/$defs/absent"}), "enforced"),
        (ask("Hi", json_schema={"properties": {}, "required": 3}), "malformed"),
    ],
)
def test_a_bad_request_is_refused_before_any_delta(replica, request_, cause):
    async def first():
        return await anext(replica.chat(request_))

    with pytest.raises(InvalidInput, match=cause):
        asyncio.run(first())


def test_a_chat_model_refuses_to_embed_and_to_use_an_unknown_adapter(replica):
    with pytest.raises(InvalidInput, match="no embeddings"):
        asyncio.run(replica.embed(["text"]))
    with pytest.raises(NotFound, match="absent"):
        answer(replica, ask("Hi"), "absent")
