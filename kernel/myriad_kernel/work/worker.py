"""The server's end of one worker actor."""

import asyncio
import codecs
import secrets
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from typing import Any

import psutil

from myriad.specs.real_jobs import RealJobSpec
from myriad_kernel.work.actor import End, WorkerActor
from myriad_kernel.work.contract import MARK_VARIABLE, WorkerLost

_TERMINATE_WALL_S = 1.5
_FLUSH_WALL_S = 1.0
_LONGEST_LINE = 2**16
_MOST_CALLS_AT_ONCE = 10_000


class RayWorker:
    def __init__(self, spec: RealJobSpec, log: Callable[[str], None]) -> None:
        import ray

        self.pid = 0
        self._mark = secrets.token_hex(16)
        self._threads = max(int(spec.cpus), 1)
        self._log = log
        # The kernel counts cores and memory itself, and leaves Ray only the choice of a GPU.
        actor_class: Any = ray.remote(WorkerActor)
        self._actor = actor_class.options(
            num_cpus=0, num_gpus=spec.gpus or 0, max_concurrency=_MOST_CALLS_AT_ONCE
        ).remote()
        self._process: psutil.Process | None = None
        self._relay: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None

    async def open(self) -> None:
        environment = {
            MARK_VARIABLE: self._mark,
            "OMP_NUM_THREADS": str(self._threads),
            "MKL_NUM_THREADS": str(self._threads),
            "TOKENIZERS_PARALLELISM": "false",
            # Models come from the registry's folders, never from a hub.
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        self.pid = await self._answer(self._actor.open.remote(environment))
        with suppress(psutil.Error):
            self._process = psutil.Process(self.pid)
        self._relay = asyncio.create_task(self._relay_output())

    async def build(self, target: str, arguments: tuple[object, ...]) -> None:
        await self._answer(self._actor.build.remote(target, arguments))

    async def call(self, method: str, *arguments: object) -> Any:
        return await self._answer(self._actor.call.remote(method, arguments))

    async def stream(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        # Ray passes on the number once it is known, so closing needs no wait even if cancelled.
        opened = self._actor.open_stream.remote(method, arguments)
        try:
            number = await self._answer(opened)
            while True:
                for item in await self._answer(self._actor.pull.remote(number)):
                    if not isinstance(item, End):
                        yield item
                    elif item.error:
                        raise item.error
                    else:
                        return
        finally:
            self._actor.close_stream.remote(opened)

    async def watch(self) -> None:
        assert self._relay is not None
        await asyncio.wait([self._relay])
        raise self._lost()

    async def stop(self) -> None:
        await asyncio.shield(self.begin_to_stop())

    def begin_to_stop(self) -> asyncio.Task[None]:
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        return self._stopping

    async def _stop(self) -> None:
        import ray

        if children := await asyncio.to_thread(self._offspring):
            await _end(children, psutil.Process.terminate)
        if self._relay and not self._relay.done():
            self._actor.flush.remote()
            await asyncio.wait([self._relay], timeout=_FLUSH_WALL_S)
        # Again and again, since a process may fork between being seen and being killed.
        while children := await asyncio.to_thread(self._offspring):
            await _end(children, psutil.Process.kill)
        ray.kill(self._actor)
        own = [self._process] if self._process else []
        await _await_exit(own)  # Ray reports a worker that dies by any other hand as a fault.
        await _end(own, psutil.Process.kill)

    def _offspring(self) -> list[psutil.Process]:
        """Its descendants, which once it has died are known only by their mark."""
        with suppress(psutil.Error):
            if self._process and _is_alive(self._process):
                return list(filter(_is_alive, self._process.children(recursive=True)))
        return [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get(MARK_VARIABLE) == self._mark
        ]

    async def _relay_output(self) -> None:
        decoder, unfinished = codecs.getincrementaldecoder("utf-8")("replace"), ""
        with suppress(WorkerLost):
            while data := await self._answer(self._actor.output.remote()):
                lines, _, unfinished = (unfinished + decoder.decode(data)).rpartition("\n")
                if len(unfinished) > _LONGEST_LINE:
                    lines, unfinished = f"{lines}\n{unfinished}".lstrip("\n"), ""
                if lines:
                    self._log(lines)
        if unfinished:
            self._log(unfinished)

    async def _answer(self, reference: Awaitable[Any]) -> Any:
        import ray

        try:
            answer = await reference
        except ray.exceptions.RayActorError:
            raise self._lost() from None
        if isinstance(answer, End) and answer.error:
            raise answer.error
        return answer

    def _lost(self) -> WorkerLost:
        return WorkerLost("its worker's process died, perhaps for want of memory.")


async def _end(processes: list[psutil.Process], signal: Callable[[psutil.Process], None]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            signal(process)
    await _await_exit(processes)


async def _await_exit(processes: list[psutil.Process]) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(_TERMINATE_WALL_S):
            while any(map(_is_alive, processes)):  # noqa: ASYNC110 (they are not our children)
                await asyncio.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
