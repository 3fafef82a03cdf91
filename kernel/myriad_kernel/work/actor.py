"""What Ray runs for each worker. It hosts one object, and collects the process's output."""

import asyncio
import ctypes
import inspect
import os
import sys
import threading
import traceback
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import count
from pkgutil import resolve_name
from typing import Any

from myriad.errors import MyriadError

_PR_SET_CHILD_SUBREAPER = 36
_MOST_UNREAD_BYTES = 16 * 2**20
_MOST_UNREAD_ITEMS = 256


@dataclass(frozen=True, slots=True)
class End:
    """How a stream ended, or how a call failed."""

    error: MyriadError | None = None


class WorkerActor:
    async def open(self, environment: Mapping[str, str]) -> int:
        """Prepare the process, and return its id."""
        os.environ.update(environment)
        # Whatever it starts stays its descendant, even after a double fork.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._output = _Output()
        self._streams: dict[int, tuple[asyncio.Task[None], asyncio.Queue[Any]]] = {}
        self._stream_ids = count()
        return os.getpid()

    async def build(self, target: str, arguments: tuple[object, ...]) -> End:
        try:
            self._hosted = await asyncio.to_thread(lambda: resolve_name(target)(*arguments))
        except Exception as error:
            return _failure(error)
        return End()

    async def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        function = getattr(self._hosted, method)
        try:
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            return await asyncio.to_thread(function, *arguments)
        except Exception as error:
            return _failure(error)

    async def open_stream(self, method: str, arguments: tuple[object, ...]) -> int:
        number, items = next(self._stream_ids), asyncio.Queue[Any](_MOST_UNREAD_ITEMS)
        source = _generate(getattr(self._hosted, method), arguments)
        self._streams[number] = (asyncio.create_task(_pump(source, items)), items)
        return number

    async def pull(self, number: int) -> list[Any]:
        """All that the stream has yielded since the last pull, once there is any."""
        if number not in self._streams:
            return [End()]
        _, items = self._streams[number]
        return [await items.get(), *(items.get_nowait() for _ in range(items.qsize()))]

    async def close_stream(self, number: int) -> None:
        pump, items = self._streams.pop(number)
        pump.cancel()
        with suppress(asyncio.QueueFull):
            items.put_nowait(End())  # For a pull whose caller has gone.

    async def output(self) -> bytes:
        """Waits for some. Empty once `flush` has been called and there is no more."""
        return await self._output.read()

    async def flush(self) -> None:
        self._output.finish()


class _Output:
    """Takes over descriptors 1 and 2. A thread drains them, so that no writer ever blocks."""

    # No text holds this, so it marks how far the pipe had been written.
    _FINISH = b"\xff\xfe\xff"

    def __init__(self) -> None:
        self._loop, self._arrived = asyncio.get_running_loop(), asyncio.Event()
        self._unread = bytearray()
        self._is_finished = False
        source, self._sink = os.pipe()
        os.dup2(self._sink, 1)
        os.dup2(self._sink, 2)
        threading.Thread(target=self._drain, args=[source], daemon=True).start()

    async def read(self) -> bytes:
        while not (self._unread or self._is_finished):
            self._arrived.clear()
            await self._arrived.wait()
        data, self._unread = self._unread, bytearray()
        return bytes(data)

    def finish(self) -> None:
        sys.stdout.flush()
        os.write(self._sink, self._FINISH)

    def _drain(self, source: int) -> None:
        while data := os.read(source, 2**16):
            self._loop.call_soon_threadsafe(self._take, data)

    def _take(self, data: bytes) -> None:
        self._is_finished |= data.endswith(self._FINISH)
        if len(self._unread) < _MOST_UNREAD_BYTES:
            self._unread += data.removesuffix(self._FINISH)
        self._arrived.set()


async def _pump(source: AsyncGenerator[Any, None], items: asyncio.Queue[Any]) -> None:
    end = End()
    try:
        async with aclosing(source):
            async for item in source:
                await items.put(item)
    except Exception as error:
        end = _failure(error)
    await items.put(end)


async def _generate(
    function: Callable[..., Any], arguments: tuple[object, ...]
) -> AsyncGenerator[Any, None]:
    source, done = function(*arguments), object()
    if inspect.isasyncgen(source):
        async with aclosing(source):
            async for item in source:
                yield item
    else:
        while (item := await asyncio.to_thread(next, source, done)) is not done:
            yield item


def _failure(error: Exception) -> End:
    if isinstance(error, MyriadError):
        return End(error)
    traceback.print_exception(error)
    return End(MyriadError(f"{type(error).__name__}: {str(error)[:500]}", "WORKER_FAILED"))
