"""Lets both clients share code that mixes calls with slow work on files.

That code is written once, blocking. The asyncio client runs it in a thread, whose calls come back
to the loop to be sent.
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from myriad.client.rpc import Call, Page
from myriad.client.transport import AsyncTransport

P = ParamSpec("P")
T = TypeVar("T")


class Sender(Protocol):
    def send(self, call: Call[T], timeout_s: float | None = None) -> T: ...

    def collect(self, page_call: Callable[[str], Call[Page[T]]]) -> list[T]: ...


class _Bridge:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self.abandoned = False

    def send(self, call: Call[T], timeout_s: float | None = None) -> T:
        return self._on_loop(lambda: self._transport.send(call, timeout_s))

    def collect(self, page_call: Callable[[str], Call[Page[T]]]) -> list[T]:
        return self._on_loop(lambda: self._transport.collect(page_call))

    def _on_loop(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if self.abandoned:
            raise CancelledError
        return asyncio.run_coroutine_threadsafe(start(), self._loop).result()


async def in_thread(transport: AsyncTransport, work: Callable[[Sender], T]) -> T:
    """If the caller is cancelled, the work stops at its next call."""
    bridge = _Bridge(transport)
    try:
        return await asyncio.to_thread(work, bridge)
    finally:
        bridge.abandoned = True


class AsyncTwin:
    """Offers a blocking class's methods as coroutines, each declared with `awaitable`."""

    _blocking: Callable[[Sender], Any]

    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport


def awaitable(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[AsyncTwin, P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def run(twin: AsyncTwin, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await in_thread(
            twin._transport, lambda sender: method(twin._blocking(sender), *args, **kwargs)
        )

    return run
