"""A provider's stream of events, however the network splits it."""

import asyncio
import itertools
import json
import random
import re
from codecs import BOM_UTF8
from types import SimpleNamespace

import pytest

from myriad import MyriadError
from myriad_modelbuilder.models.serving import event_streams
from myriad_modelbuilder.models.serving.provider_client import Known, ProviderClient
from myriad_modelbuilder.models.serving.provider_replies import Completion, ReplyReader
from tests.ops.serving.provider import chunk


def documents(chunks):
    async def body():
        for each in chunks:
            yield each

    async def read():
        response = event_streams.Response(200, "text/event-stream", body())
        return [each async for arrived in event_streams.documents_in(response) for each in arrived]

    return asyncio.run(read())


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_may_be_split_anywhere_and_the_last_needs_no_blank_line(newline):
    text = ": ping\n\nid: 1\ndata:é\u2028\ndata: b\n\n\ndata: [DONE]\n"
    sent = text.replace("\n", newline).encode()
    for at in range(len(sent)):
        assert documents([sent[:at], sent[at:]]) == ["é\u2028\nb".encode(), event_streams.STOPPED]


@pytest.mark.parametrize("first", ["", "\n", ": ping\n"])
def test_a_byte_order_mark_loses_no_event(first):
    sent = f"\ufeff{first}data: a\n\ndata: b\n\n".encode()
    assert documents([bytes([byte]) for byte in sent]) == documents([sent]) == [b"a", b"b"]


def by_the_standard(sent):
    """The parsing in HTML's section on server-sent events, on the whole text at once."""
    found, data = [], []
    for line in re.split(rb"\r\n|\r|\n", sent.removeprefix(BOM_UTF8))[:-1]:
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value)
        elif not line:
            found, data = [*found, b"\n".join(data)], []
    return [*found, b"\n".join(data)]


def test_any_bytes_in_any_pieces_are_read_as_the_standard_says():
    def words(events):
        """Space around a line means nothing in JSON, and empty events are dropped."""
        return [each.split() for each in events if each.split()]

    draw = random.Random(0)
    pieces = [b"data:", b"data: ", b"\n", b"\n", b"\r", b"\r\n"] * 3 + [b"data", b":", b" ", b"{}"]
    pieces += [BOM_UTF8, b"event: e", b"id:1", b"\xff", b"\0", b"\x0b", b"\x1c", b"\xc2\x85", b"x"]
    for _ in range(3000):
        sent = b"".join(draw.choices(pieces, k=draw.randrange(25)))
        cuts = sorted(draw.choices(range(len(sent) + 1), k=draw.randrange(12)))
        reader = event_streams._Events()
        chunks = [sent[start:end] for start, end in itertools.pairwise([0, *cuts, len(sent)])]
        found = [each for part in chunks for each in reader.add(part)] + reader.end()
        assert words(found) == words(by_the_standard(sent)), chunks


def test_an_event_that_breaks_off_is_dropped():
    assert documents([b'data: {}\n\ndata: {"cho']) == [b"{}"]


def test_a_line_without_end_meets_the_limit_on_size(monkeypatch):
    monkeypatch.setattr(event_streams, "_LARGEST_REPLY_BYTES", 1000)
    with pytest.raises(MyriadError, match="too large"):
        documents(itertools.chain([b"data: "], itertools.repeat(b"x" * 100, 1000)))


def test_the_quick_way_to_read_a_chunk_agrees_with_the_whole_one():
    draw, quick_reads = random.Random(0), 0

    def some(**fields):
        return {k: draw.choice([None, v]) for k, v in fields.items() if draw.random() < 0.15}

    for _ in range(100):
        quick, whole = ReplyReader(True), ReplyReader(True)
        for _ in range(6):
            said = {"content": draw.choice(["a", "", None, 7])} | some(role="assistant", mood="x")
            choice = {"delta": said} | some(index=0, finish_reason="stop", token_ids=[1])
            usage = {"completion_tokens": 2, "details": {"cached": 1}}
            sent = json.dumps({"choices": [choice]} | some(id="x", usage=usage, timings={"n": 1}))
            completion, text = Completion.model_validate_json(sent), quick.plain_text(sent.encode())
            read = quick.read(completion) if text is None else quick.read_texts([text] * bool(text))
            assert read == whole.read(completion)
            quick_reads += text is not None
        assert quick.end() == whole.end()
    assert quick_reads > 100


@pytest.mark.parametrize(
    ("role", "texts"), [("engine", ["a", "bc", "d", "e"]), ("provider", [*"abcde"])]
)
def test_only_an_engines_later_tokens_are_joined_and_all_keep_their_order(role, texts):
    sent = [chunk(role="assistant"), *(chunk(content=text) for text in "abc")]
    sent += [chunk(content="d", mood="calm"), chunk(content="e")]
    client, reader = (
        ProviderClient(SimpleNamespace(role=role), "m", None, None, Known()),
        ReplyReader(True),
    )
    deltas = list(client._deltas(reader, [json.dumps(each).encode() for each in sent]))
    assert [delta.text for delta in deltas] == texts and deltas[-1].usage.output_tokens == 5
