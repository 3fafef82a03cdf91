"""The documents in a reply's body. Every token passes through here, so it works on bytes."""

from codecs import BOM_UTF8
from collections.abc import AsyncGenerator, AsyncIterator
from typing import NamedTuple

from myriad.errors import MyriadError

_LARGEST_REPLY_BYTES = 256 * 2**20
_DONE = b"[DONE]"
# What the end of a stream means, where no chunk has given a reason.
STOPPED = b'{"choices": [{"finish_reason": "stop"}]}'


class Response(NamedTuple):
    status: int
    content_type: str
    body: AsyncIterator[bytes]


async def whole_body(response: Response) -> bytes:
    body = bytearray()
    async for chunk in response.body:
        body += chunk
        _check_size(len(body))
    return bytes(body)


async def documents_in(response: Response) -> AsyncGenerator[list[bytes], None]:
    """A stream's events as they arrive, or else the one body: some stream only if they can."""
    if "text/event-stream" not in response.content_type.lower():
        yield [await whole_body(response)]
        return
    events, size_bytes = _Events(), 0
    async for chunk in response.body:
        _check_size(size_bytes := size_bytes + len(chunk))
        if _DONE in (documents := events.add(chunk)):
            break
        yield documents
    else:
        documents = events.end()
    yield [*documents[: documents.index(_DONE)], STOPPED] if _DONE in documents else documents


class _Events:
    """The data of server-sent events."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._data = bytearray()
        self._follows_return = False
        self._is_first_line = True

    def add(self, chunk: bytes) -> list[bytes]:
        lines = chunk.removeprefix(b"\n" * self._follows_return).splitlines(keepends=True)
        self._follows_return = chunk.endswith(b"\r") if chunk else self._follows_return
        found = []
        for line in lines:
            if not line.endswith((b"\n", b"\r")):
                self._unfinished += line
                continue
            if self._unfinished:
                line, self._unfinished = bytes(self._unfinished + line), bytearray()
            if self._is_first_line:
                line, self._is_first_line = line.removeprefix(BOM_UTF8), False
            if line.startswith(b"data:"):
                self._data += line[5:].strip() + b"\n"
            elif line[0] in b"\r\n":
                found += self.end()
        return found

    def end(self) -> list[bytes]:
        """Some providers leave out the blank line that ends their last event."""
        data, self._data = bytes(self._data).strip(), bytearray()
        return [data] if data else []


def _check_size(size_bytes: int) -> None:
    if size_bytes > _LARGEST_REPLY_BYTES:
        raise MyriadError("A provider's reply is too large.", "PROVIDER_FAILED")
