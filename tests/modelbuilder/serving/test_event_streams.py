"""A provider's stream of events, however the network splits it."""

import asyncio
import itertools

import httpx
import pytest

from myriad import MyriadError
from myriad_modelbuilder.models.serving import remote


def documents(chunks):
    async def body():
        for chunk in chunks:
            yield chunk

    async def read():
        headers = {"content-type": "text/event-stream"}
        response = httpx.Response(200, headers=headers, content=body())
        return [document async for document in remote._documents(response)]

    return asyncio.run(read())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_events_may_be_split_anywhere_and_the_last_needs_no_blank_line(newline):
    text = ": ping\n\nid: 1\ndata:é\u2028\ndata: b\n\n\ndata: [DONE]\n"
    sent = text.replace("\n", newline).encode()
    for at in range(len(sent)):
        assert documents([sent[:at], sent[at:]]) == ["é\u2028\nb".encode(), remote._STOPPED]


def test_an_event_that_breaks_off_is_dropped():
    assert documents([b'data: {}\n\ndata: {"cho']) == [b"{}"]


def test_a_line_without_end_meets_the_limit_on_size(monkeypatch):
    monkeypatch.setattr(remote, "_LARGEST_REPLY_BYTES", 1000)
    with pytest.raises(MyriadError, match="too large"):
        documents(itertools.chain([b"data: "], itertools.repeat(b"x" * 100, 1000)))
