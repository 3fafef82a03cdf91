"""The server's end of one worker actor."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from myriad.errors import MyriadError
from myriad.units import format_bytes, format_duration
from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.ray_cluster.embedded import delete_logs_of
from myriad_kernel.drivers.node.supervision import processes
from myriad_kernel.drivers.tasks.actor import End, WorkerActor
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_kernel.drivers.tasks.relay import FLUSH_WALL_S, Relay

_START_WALL_S = 120.0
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
        self._relay: Relay | None = None
        self._capping: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None

    @property
    def pid(self) -> int:
        return self._birth.pid if self._birth else 0

    async def open(
        self, allocation: Allocation, secrets: set[str], log: Callable[[str], None]
    ) -> None:
        """`secrets` gains those that an earlier server gave it, before any output is logged."""
        environment = {
            processes.MARK_VARIABLE: self._mark,
            "OMP_NUM_THREADS": str(allocation.threads),
            "MKL_NUM_THREADS": str(allocation.threads),
            "TOKENIZERS_PARALLELISM": "false",
            # Models come from the registry's folders, never from a hub.
            "HF_HUB_OFFLINE": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        try:
            async with asyncio.timeout(_START_WALL_S):
                self._birth = await self._retry("open", environment, allocation)
                secrets |= await self._retry("remember", list(secrets))
        except TimeoutError:
            limit = format_duration(_START_WALL_S)
            raise WorkerLost(f"its worker did not start within {limit}.") from None
        self._relay = Relay(lambda done: self._retry("output", done), log)
        if allocation.memory_bytes:
            self._capping = asyncio.create_task(self._cap(allocation.memory_bytes))

    async def build(self, target: str, arguments: tuple[object, ...]) -> bool:
        """False if an earlier server made it host something else."""
        return await self._retry("build", target, arguments) is not None

    async def call(self, method: str, *arguments: object) -> Any:
        return await self._answer(self._actor.send("call", method, arguments))

    async def stream(self, method: str, *arguments: object) -> AsyncGenerator[Any, None]:
        # Ray passes on the number once it is known, so closing needs no wait even if cancelled.
        actor, done = self._actor, 0
        opened = actor.send("open_stream", method, arguments)
        try:
            number = await self._answer(opened)
            while True:
                items, done = await self._answer(actor.send("pull", number, done))
                for item in items:
                    if _is_end(item):
                        return
                    yield item
        finally:
            actor.send("close_stream", opened)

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
            async with asyncio.timeout(FLUSH_WALL_S):
                return float(await self._retry("idle_wall_s"))
        return 0.0

    async def watch(self) -> None:
        assert self._relay is not None
        await asyncio.wait([self._relay.task])
        raise WorkerLost(self._how_lost)

    async def stop(self) -> None:
        await asyncio.shield(self.begin_to_stop(0.0))

    def begin_to_stop(self, grace_wall_s: float) -> asyncio.Task[None]:
        """A model's worker has no grace period."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())
        return self._stopping

    async def _stop(self) -> None:
        await self._on_node(processes.kill_offspring, self._birth, self._mark)
        if self._relay and not self._relay.task.done():
            self._actor.send("flush")
            await self._relay.finish()
        self._actor.kill()
        if self._birth:
            await self._on_node(processes.ensure_gone, self._birth)
        if self._birth and self._node.ray_id is None:
            await self._on_node(delete_logs_of, self._birth.pid)

    async def _cap(self, memory_bytes: int) -> None:
        with suppress(WorkerLost):
            await self._retry("outgrow", memory_bytes)
            self._how_lost = (
                f"its worker was killed for using more than the {format_bytes(memory_bytes)} of "
                "memory that come with its chips."
            )
            self._actor.kill()

    async def _on_node(self, function: Callable[..., None], *arguments: object) -> None:
        with suppress(NodeLost, MyriadError):
            await self._node.call(function, *arguments)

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
