"""The server's end of the calls to a rank that is an HTTP server."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Self

from myriad.errors import MyriadError
from myriad_kernel.drivers.node.ranks.service import End, Head, Part, Request
from myriad_kernel.drivers.tasks.contract import Program, WorkerLost

# Streams share their way here, so one whose reader has stalled cannot be slowed down by itself.
_MOST_UNREAD_BYTES = 32 * 2**20


class Broken(Exception):
    """A reply did not come whole, for this reason. The program may yet be running."""


class Reply:
    """Its head, and then its body as an iterator."""

    def __init__(self) -> None:
        self.has_ended = False
        self._parts, self._unread_bytes = deque[Part](), 0
        self._arrived = asyncio.Event()

    def add(self, part: Part) -> None:
        if self.has_ended or self._unread_bytes > _MOST_UNREAD_BYTES:
            return
        self.has_ended = isinstance(part, End)
        self._parts.append(part)
        self._unread_bytes += len(part) if isinstance(part, bytes) else 0
        self._arrived.set()

    async def head(self) -> Head:
        if not isinstance(part := await self._next(), Head):
            raise Broken((isinstance(part, End) and part.problem) or "It hung up")
        return part

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if isinstance(part := await self._next(), bytes):
            body = [part]
            while self._parts and isinstance(following := self._parts[0], bytes):
                body.append(following)
                self._parts.popleft()
            self._unread_bytes = 0
            return b"".join(body)
        assert isinstance(part, End)
        self._parts.append(part)
        raise Broken(part.problem) if part.problem else StopAsyncIteration

    async def _next(self) -> Part:
        while not self._parts:
            self._arrived.clear()
            await self._arrived.wait()
        if self._unread_bytes > _MOST_UNREAD_BYTES:
            raise MyriadError("The client fell too far behind the reply.", "CLIENT_TOO_SLOW")
        return self._parts.popleft()


class ServiceLink:
    """Make it after `attach`."""

    def __init__(self, program: Program) -> None:
        self._program, self._numbers = program, count()
        self._replies: dict[int, Reply] = {}
        self._calls: set[asyncio.Task[None]] = set()
        self._reading = asyncio.create_task(self._read())
        self._why_closed = ""

    @contextmanager
    def calling(self, request: Request) -> Iterator[Reply]:
        """Leaving hangs up."""
        if self._why_closed:
            raise Broken(self._why_closed)
        number = next(self._numbers)
        reply = self._replies[number] = Reply()
        self._tell("send", number, request)
        try:
            yield reply
        finally:
            del self._replies[number]
            if not reply.has_ended:
                self._tell("hang_up", number)

    def close(self, why: str = "It has stopped") -> None:
        self._why_closed = self._why_closed or why
        self._reading.cancel()
        for reply in self._replies.values():
            reply.add(End(self._why_closed))

    def _tell(self, method: str, *arguments: object) -> None:
        self._calls.add(call := asyncio.create_task(self._call(method, *arguments)))
        call.add_done_callback(self._calls.discard)

    async def _call(self, method: str, *arguments: object) -> None:
        try:
            await self._program.service(method, *arguments)
        except (WorkerLost, MyriadError):
            self.close("Its node did not answer")

    async def _read(self) -> None:
        done = 0
        with suppress(WorkerLost, MyriadError):
            while True:
                parts, done = await self._program.service("read", done)
                if not parts:
                    break
                for number, part in parts:
                    if reply := self._replies.get(number):
                        reply.add(part)
        self.close()
