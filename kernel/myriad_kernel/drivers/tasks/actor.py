"""What Ray runs for each worker of a model. It hosts one object, and collects its output."""

import asyncio
import ctypes
import inspect
import os
import sys
import time
import traceback
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from itertools import count
from pkgutil import resolve_name
from typing import Any

import psutil

from myriad.errors import MyriadError
from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.node.ranks.backlog import Backlog
from myriad_kernel.drivers.node.ranks.output import Output
from myriad_kernel.drivers.node.supervision.processes import Birth
from myriad_kernel.drivers.node.supervision.supervisor_main import use_more_than
from myriad_kernel.drivers.node.terms import Fenced

_PR_SET_CHILD_SUBREAPER = 36
_MEASURE_EVERY_WALL_S = 1.0
_MOST_ITEMS_AT_ONCE = 256
# How far lasting work may run ahead while no server listens.
_MOST_UNREAD_ITEMS = 100_000


@dataclass(frozen=True, slots=True)
class End:
    """How a stream ended, or how a call failed."""

    error: MyriadError | None = None


class WorkerActor(Fenced):
    """It may outlive its server. The next one makes the same calls, and finds them done."""

    def __init__(self) -> None:
        self._output: Output | None = None
        self._built: tuple[object, asyncio.Task[End]] | None = None
        # By number, or by the method's name for one that lasts.
        self._streams: dict[int | str, tuple[asyncio.Task[None], Backlog[Any]]] = {}
        self._stream_ids = count()
        self._ended_wall_s: float | None = None

    async def open(self, environment: Mapping[str, str], allocation: Allocation) -> Birth:
        """Prepare the process, or end the requests of a server that has gone."""
        if self._output is None:
            os.environ.update({**allocation.site, **environment})
            # The parent is the node's Ray, which may have blanked the list of GPUs in this process.
            os.environ.update(allocation.device_variables(psutil.Process(os.getppid()).environ()))
            _keep_to(allocation.cores)
            # Whatever it starts stays its descendant, even after a double fork.
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            self._output = Output()
            for descriptor in (1, 2):
                os.dup2(self._output.sink, descriptor)
        for number in [key for key in self._streams if isinstance(key, int)]:
            await self.close_stream(number)
        return Birth.of(psutil.Process())

    async def remember(self, secrets: Sequence[str]) -> set[str]:
        assert self._output is not None
        return self._output.remember(secrets)

    async def outgrow(self, memory_bytes: int) -> None:
        """Return once it uses more, with all that it has started."""

        def is_over() -> bool:
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            return use_more_than([process.pid for process in family], memory_bytes)

        while not await asyncio.to_thread(is_over):  # noqa: ASYNC110
            await asyncio.sleep(_MEASURE_EVERY_WALL_S)

    async def build(self, target: str, arguments: tuple[object, ...]) -> End | None:
        """None if it already hosts something else."""
        recipe = (target, arguments)
        self._built = self._built or (recipe, asyncio.create_task(self._build(target, arguments)))
        return await asyncio.shield(self._built[1]) if self._built[0] == recipe else None

    async def call(self, method: str, arguments: tuple[object, ...]) -> Any:
        function = getattr(self._hosted, method)
        try:
            if inspect.iscoroutinefunction(function):
                return await function(*arguments)
            return await asyncio.to_thread(function, *arguments)
        except Exception as error:
            return _failure(error)

    async def open_stream(self, method: str, arguments: tuple[object, ...]) -> int:
        number = next(self._stream_ids)
        self._begin(number, method, arguments, _MOST_ITEMS_AT_ONCE)
        return number

    async def open_lasting_stream(self, method: str, arguments: tuple[object, ...]) -> None:
        if method not in self._streams:
            self._begin(method, method, arguments, _MOST_UNREAD_ITEMS)
            self._streams[method][0].add_done_callback(self._note_end)

    async def idle_wall_s(self) -> float:
        """How long ago its lasting work ended. A span, since nodes' clocks differ."""
        return time.monotonic() - self._ended_wall_s if self._ended_wall_s else 0.0

    async def pull(self, stream: int | str, done: int) -> tuple[Sequence[Any], int]:
        if stream not in self._streams:
            return [End()], done
        return await self._streams[stream][1].read(done, _MOST_ITEMS_AT_ONCE)

    async def close_stream(self, number: int) -> None:
        if number in self._streams:
            pump, backlog = self._streams.pop(number)
            pump.cancel()
            backlog.add([End()])  # For a pull whose caller has gone.

    async def output(self, done: int) -> tuple[bytes, int]:
        """Waits for some. Empty once `flush` has been called and there is no more."""
        assert self._output is not None
        return await self._output.read(done)

    async def flush(self) -> None:
        assert self._output is not None
        await asyncio.to_thread(sys.stdout.flush)
        await self._output.finish()

    def _note_end(self, _: object) -> None:
        self._ended_wall_s = time.monotonic()

    async def _build(self, target: str, arguments: tuple[object, ...]) -> End:
        try:
            self._hosted = await asyncio.to_thread(lambda: resolve_name(target)(*arguments))
        except Exception as error:
            return _failure(error)
        return End()

    def _begin(self, key: int | str, method: str, arguments: tuple[object, ...], most: int) -> None:
        source, backlog = (
            _generate(getattr(self._hosted, method), arguments),
            Backlog[Any]([], most),
        )
        self._streams[key] = (asyncio.create_task(_pump(source, backlog)), backlog)


def _keep_to(cores: Sequence[int]) -> None:
    """Each thread has an affinity of its own."""
    for thread in psutil.Process().threads() if cores else ():
        with suppress(OSError):
            os.sched_setaffinity(thread.id, cores)


async def _pump(source: AsyncGenerator[Any, None], items: Backlog[Any]) -> None:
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
