"""The server's end of one rank of a command, which its node's agent runs."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import structlog

from myriad.errors import MyriadError
from myriad_kernel.drivers.node.agent import RankId, Unknown
from myriad_kernel.drivers.node.launch import Allocation, Ending, Launch
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.ranks.report_file import Item
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_kernel.drivers.tasks.relay import FLUSH_WALL_S, Relay

log = structlog.get_logger()

_DIED = "its worker's process died, perhaps for want of memory."


@dataclass(frozen=True)
class LeftRank:
    """One that an earlier server left with an agent."""

    rank: int
    node: str


class AgentProgram:
    def __init__(
        self, job_id: str, id: RankId, node: Node, namespace: str, is_adopted: bool
    ) -> None:
        self._job_id, self._id, self._node, self._is_adopted = job_id, id, node, is_adopted
        self._mark = f"{namespace}/{id.epoch}/{id.rank}"
        self._opening: asyncio.Future[None] | None = None
        self.has_started = False
        self._relay: Relay | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._stops: dict[float, asyncio.Task[None]] = {}
        self._last_reader: tuple[int, Callable[[Sequence[Item]], None]] | None = None

    async def open(
        self, allocation: Allocation, secrets: set[str], write: Callable[[str], None]
    ) -> None:
        """`secrets` gains those that an earlier server gave it, before any output is logged."""
        if not self._is_adopted:
            self._opening = asyncio.ensure_future(
                self._node.ask("open", self._id, self._mark, allocation)
            )
            await asyncio.shield(self._opening)
        secrets |= await self._node.ask("remember", self._id, list(secrets))
        self._relay = Relay(lambda done: self.ask("read", done), write)

    async def port(self, address: str) -> int:
        return int(await self.ask("port", address))

    async def run(self, prepare: Callable[[], Awaitable[Launch]]) -> Ending:
        event = "worker_adopted"
        if not self._is_adopted or (pid := await self.ask("start", None)) is None:
            event, pid = "worker_up", await self.ask("start", await prepare())
        self.has_started = bool(pid)
        log.info(event, job=self._job_id, pid=pid, node=self._node.name)
        if (ending := await self.ask("wait")) is None:
            raise WorkerLost(_DIED)
        assert isinstance(ending, Ending)
        if ending.error and self._node.outlives_server:
            return replace(ending, error=f"On node {self._node.name}: {ending.error}")
        return ending

    async def reports(self, done: int) -> tuple[Sequence[Item], int]:
        items, done = await self.ask("reports", done)
        return items, done

    def read_once_stopped(self, done: int, reader: Callable[[Sequence[Item]], None]) -> None:
        self._last_reader = done, reader

    async def service(self, method: str, *arguments: object) -> Any:
        return await self.ask("service", method, *arguments)

    async def stop(self) -> None:
        await asyncio.shield(self.begin_to_stop(0.0))

    @property
    def has_stopped(self) -> bool:
        return self._stopping is not None and self._stopping.done()

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call a method of its `Rank`."""
        try:
            answer = await self._node.ask("ask", self._id, method, *arguments)
        except NodeLost:
            raise WorkerLost(_DIED) from None
        if isinstance(answer, Unknown):
            raise WorkerLost(_DIED)
        return answer

    async def idle_wall_s(self) -> float:
        with suppress(WorkerLost, TimeoutError):
            async with asyncio.timeout(FLUSH_WALL_S):
                return float(await self.ask("idle_wall_s"))
        return 0.0

    def begin_to_stop(self, grace_wall_s: float) -> asyncio.Task[None]:
        """Its processes get SIGTERM, and later SIGKILL. Another call can only hasten that."""
        if grace_wall_s not in self._stops:
            self._stops[grace_wall_s] = asyncio.create_task(self._stop(grace_wall_s))
        self._stopping = self._stopping or asyncio.create_task(
            self._clear_up(self._stops[grace_wall_s])
        )
        return self._stopping

    async def _stop(self, grace_wall_s: float) -> None:
        with suppress(WorkerLost, NodeLost, MyriadError):
            if self._opening:
                await self._opening
            await self.ask("stop", grace_wall_s)

    async def _clear_up(self, stopping: asyncio.Task[None]) -> None:
        await stopping
        if self._relay:
            await self._relay.finish()
        if self._last_reader:
            await self._read_rest(*self._last_reader)
        with suppress(NodeLost, MyriadError):
            await self._node.ask("forget", self._id)

    async def _read_rest(self, done: int, reader: Callable[[Sequence[Item]], None]) -> None:
        with suppress(WorkerLost, MyriadError, TimeoutError):
            async with asyncio.timeout(FLUSH_WALL_S):
                while (read := await self.reports(done))[0]:
                    items, done = read
                    reader(items)
