"""The server's end of one worker actor."""

import asyncio
import codecs
import math
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from myriad.errors import MyriadError
from myriad.units import format_bytes, format_duration
from myriad_kernel.drivers.node import processes
from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.embedded_ray import delete_logs_of
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.tasks.actor import End, WorkerActor
from myriad_kernel.drivers.tasks.contract import WorkerLost

_FLUSH_WALL_S = 5.0
_POLL_WALL_S = 0.25
_REDRAW_WALL_S = 3.0
_START_WALL_S = 120.0
_LONGEST_LINE = 2**16
_MOST_CALLS_AT_ONCE = 10_000


def start_actor(epoch: int, rank: int, node: Node) -> Actor:
    """It asks Ray for no resources, so that Ray cannot hold up what the kernel has granted."""
    options = {"max_concurrency": _MOST_CALLS_AT_ONCE}
    return Actor.start(WorkerActor, "worker", epoch, rank, node, **options)


class RayWorker:
    def __init__(
        self, actor: Actor, node: Node, namespace: str, stored: Callable[[], Awaitable[None]]
    ) -> None:
        """`stored` returns once all that has been reported is in the database."""
        self._actor, self._node, self._stored = actor, node, stored
        self._mark = f"{namespace}/{actor.number}/{actor.nonce}"
        self._how_lost = "its worker's process died, perhaps for want of memory."
        self._birth: processes.Birth | None = None
        self._relay: asyncio.Task[None] | None = None
        self._relayed_bytes = 0
        self._stopping: asyncio.Task[None] | None = None
        self._kill_at = math.inf

    @property
    def pid(self) -> int:
        return self._birth.pid if self._birth else 0

    async def open(
        self, threads: int, devices: Sequence[int], secrets: set[str], log: Callable[[str], None]
    ) -> None:
        """`secrets` gains those that an earlier server gave it, before any output is logged."""
        environment = {
            processes.MARK_VARIABLE: self._mark,
            "OMP_NUM_THREADS": str(threads),
            "MKL_NUM_THREADS": str(threads),
            "TOKENIZERS_PARALLELISM": "false",
            # Models come from the registry's folders, never from a hub.
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        try:
            async with asyncio.timeout(_START_WALL_S):
                self._birth = await self._retry("open", environment, devices)
                secrets |= await self._retry("remember", list(secrets))
        except TimeoutError:
            limit = format_duration(_START_WALL_S)
            raise WorkerLost(f"its worker did not start within {limit}.") from None
        self._relay = asyncio.create_task(self._relay_output(log))

    async def build(self, target: str, arguments: tuple[object, ...]) -> bool:
        """False if an earlier server made it host something else."""
        return await self._retry("build", target, arguments) is not None

    async def call(self, method: str, *arguments: object) -> Any:
        return await self._answer(self._actor.handle.call.remote(method, arguments))

    async def stream(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        # Ray passes on the number once it is known, so closing needs no wait even if cancelled.
        handle, done = self._actor.handle, 0
        opened = handle.open_stream.remote(method, arguments)
        try:
            number = await self._answer(opened)
            while True:
                items, done = await self._answer(handle.pull.remote(number, done))
                for item in items:
                    if _is_end(item):
                        return
                    yield item
        finally:
            handle.close_stream.remote(opened)

    async def follow(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        await self._retry("open_lasting_stream", method, arguments)
        done = 0
        while True:
            items, done = await self._retry("pull", method, done)
            for item in items:
                if _is_end(item):
                    return
                yield item
            await self._stored()  # The next pull lets the worker forget these.

    async def idle_wall_s(self) -> float:
        with suppress(WorkerLost, TimeoutError):
            async with asyncio.timeout(_FLUSH_WALL_S):
                return float(await self._retry("idle_wall_s"))
        return 0.0

    async def watch(self) -> None:
        assert self._relay is not None
        await asyncio.wait([self._relay])
        raise WorkerLost(self._how_lost)

    async def stop(self) -> None:
        await asyncio.shield(self.begin_to_stop(0.0))

    def begin_to_stop(self, grace_wall_s: float) -> asyncio.Task[None]:
        """What it started gets SIGTERM, and later SIGKILL. Another call can only hasten that."""
        self._kill_at = min(self._kill_at, time.monotonic() + grace_wall_s)
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        return self._stopping

    async def _stop(self) -> None:
        await self._end_offspring()
        await self._collect_output()
        self._actor.kill()
        if self._birth:
            await self._on_node(processes.ensure_gone, self._birth)
        if self._birth and self._node.ray_id is None:
            await self._on_node(delete_logs_of, self._birth.pid)

    async def _end_offspring(self) -> None:
        """By polling, since a node has only a few threads or processes for calls."""
        told: list[processes.Birth] = []
        whose, rest_wall_s = (self._birth, self._mark), 0.01
        with suppress(NodeLost, MyriadError):
            while told := await self._node.call(processes.terminate_offspring, *whose, told):
                if time.monotonic() >= self._kill_at:
                    break
                await asyncio.sleep(rest_wall_s)
                rest_wall_s = min(2 * rest_wall_s, _POLL_WALL_S)
        await self._on_node(processes.kill_offspring, *whose, told)

    async def _collect_output(self) -> None:
        """For as long as more arrives, since the end of a log matters most."""
        if self._relay and not self._relay.done():
            self._actor.handle.flush.remote()
            relayed = None
            while not self._relay.done() and relayed != self._relayed_bytes:
                relayed = self._relayed_bytes
                await asyncio.wait([self._relay], timeout=_FLUSH_WALL_S)

    async def _on_node(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(NodeLost, MyriadError):
            await self._node.call(function, *arguments)

    async def _relay_output(self, log: Callable[[str], None]) -> None:
        decoder, unfinished, done = codecs.getincrementaldecoder("utf-8")("replace"), "", 0
        logged_s = time.monotonic()
        with suppress(WorkerLost):
            while True:
                data, done = await self._retry("output", done)
                if not data:
                    break
                if self._relayed_bytes and (dropped := done - len(data) - self._relayed_bytes):
                    unfinished += f"\n[{format_bytes(dropped)} of output is left out here.]\n"
                self._relayed_bytes = done
                lines, _, unfinished = (unfinished + decoder.decode(data)).rpartition("\n")
                if lines:
                    log(lines)
                    logged_s = time.monotonic()
                # A progress bar redraws its line after each \r, and may not end it for hours.
                is_due = time.monotonic() - logged_s > _REDRAW_WALL_S
                if (is_due or len(unfinished) > _LONGEST_LINE) and "\r" in unfinished[1:-1]:
                    drawn = unfinished[:-1].rpartition("\r")[0]
                    log(drawn)
                    unfinished, logged_s = unfinished[len(drawn) :], time.monotonic()
                if len(unfinished) > _LONGEST_LINE:
                    log(unfinished)
                    unfinished = ""
        if unfinished:
            log(unfinished)

    async def _retry(self, method: str, *arguments: object) -> Any:
        return await self._answer(self._actor.retry(method, *arguments))

    async def _answer(self, reference: Awaitable[Any]) -> Any:
        import ray

        try:
            answer = await reference
        except ray.exceptions.ActorUnavailableError:
            # Its requests will go elsewhere, so it must be replaced rather than wake up unused.
            self._how_lost = "its worker stopped answering, and was ended."
            self._actor.kill()
            raise WorkerLost(self._how_lost) from None
        except (
            ray.exceptions.RayActorError,
            ray.exceptions.ActorUnschedulableError,
            ray.exceptions.ObjectLostError,  # A large answer waited on a node that has died.
        ):
            raise WorkerLost(self._how_lost) from None
        _is_end(answer)
        return answer


def _is_end(item: object) -> bool:
    """Raises the error of an end that has one."""
    if isinstance(item, End) and item.error:
        raise item.error
    return isinstance(item, End)
