"""The server's end of one tray actor: it carries orders and heartbeats, and replaces the dead."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from myriad.errors import Unavailable
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.tray_messages import Order, Physics, Report, StartRun, TraysDown
from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.node import Node
from myriad_kernel.drivers.node.registry import NodeRegistry
from myriad_kernel.drivers.simulated.actor import Briefing, Heartbeat, TrayActor

log = structlog.get_logger()

_HEARTBEAT_WALL_S = 0.5
# Long, because an actor that is only slow to answer is still training. A dead one is known at once.
SILENCE_WALL_S = 120.0
_RESTART_WALL_S = 1.0
_GATHER_WALL_S = 0.005
_GATHER_STARTS_WALL_S = 0.05
_QUESTION_WALL_S = 20.0


class TrayLink:
    def __init__(
        self,
        number: int,
        registry: NodeRegistry,
        node: Node,
        adopted: Actor | None,
        brief: Callable[["TrayLink"], Briefing],
        report: Callable[["TrayLink", Report], None],
    ) -> None:
        # Where its actor is, or its next one will be.
        self.node = node
        self.chips: ChipSet = 0
        # Every chip of the cabinets that its trays are in.
        self.cabinets: ChipSet = 0
        self.label = ""
        self.heard_s = 0.0
        self.is_down = False
        self.is_briefed = False
        self._brief = brief
        self._report = report
        self._number, self._registry, self._actor = number, registry, adopted
        self._server = secrets.token_hex(8)
        self._attending: asyncio.Task[None] | None = None
        self._clock = Clock(0.0, 1.0)
        self._needs_briefing = True
        self._sequence = 0
        self._outbox: list[Order | Physics] = []
        self._wake = asyncio.Event()
        self._gathering: asyncio.TimerHandle | None = None
        self._heard = asyncio.Event()

    def assign(self, chips: ChipSet, cabinets: ChipSet, label: str, clock: Clock) -> None:
        """Start afresh with these trays."""
        self.chips, self.cabinets, self.label = chips, cabinets, label
        self._clock, self.heard_s = clock, clock.now_s
        self._outbox, self._needs_briefing, self.is_briefed = [], True, False
        self._wake.set()

    def send(self, order: Order | Physics) -> None:
        self._outbox.append(order)
        # A start carries its own time, so it need arrive only before the run could end.
        ends_s = min(order.pace.finish_s, order.deadline_s) if isinstance(order, StartRun) else 0.0
        if self._clock.wall_s_until(ends_s) <= 2 * _GATHER_STARTS_WALL_S:
            self._wake.set()
        elif self._gathering is None:
            loop = asyncio.get_running_loop()
            self._gathering = loop.call_later(_GATHER_STARTS_WALL_S, self._wake.set)

    async def next_heartbeat(self) -> None:
        self._heard.clear()
        self._wake.set()
        await self._heard.wait()

    async def ask(self, method: str, *arguments: object) -> Any:
        """Call the actor, and return once what it has to report has been heard."""
        import ray

        try:
            async with asyncio.timeout(_QUESTION_WALL_S):
                await self.next_heartbeat()
                if self._actor is None:
                    raise TimeoutError
                answer = await self._actor.send(method, *arguments)
                await self.next_heartbeat()
        except (ray.exceptions.RayActorError, TimeoutError):
            raise Unavailable(f"The actor for {self.label} does not answer.") from None
        return answer

    def move(self, node: Node) -> None:
        """Only along with `assign`, since the new actor knows nothing."""
        self.node = node
        self._dismiss()

    def lose(self, cause: str, detail: str = "") -> None:
        log.warning("tray_actor_lost", trays=self.label, cause=cause, detail=detail[:2000])
        self._dismiss()  # Its chips may be leased again only once it cannot run.
        self._outbox, self._needs_briefing, self.is_down = [], True, True
        self._report(self, TraysDown(self.chips, self.heard_s, cause))

    async def run(self) -> None:
        while True:
            self._attending = asyncio.create_task(self._attend())
            try:
                await self._attending
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if task and task.cancelling():
                    raise
            await asyncio.sleep(_RESTART_WALL_S * self.is_down)

    def _dismiss(self) -> None:
        if self._attending:
            self._attending.cancel()
        if self._actor:
            self._actor.kill()
        self._actor = None

    async def _attend(self) -> None:
        """For the life of one actor."""
        import ray

        event = "tray_actor_adopted" if self._actor else "tray_actor_up"
        self._actor = self._actor or Actor.start(TrayActor, "trays", self._number, 0, self.node)
        try:
            await self._converse(event)
        except (ray.exceptions.RayError, TimeoutError) as error:
            await self._registry.refresh()
            if self._actor:  # Otherwise it has just been lost along with its node.
                how = "fell silent" if isinstance(error, TimeoutError) else "died"
                self.lose(f"the actor for {self.label} {how}", str(error))

    async def _converse(self, event: str) -> None:
        heartbeat = await self._exchange()
        log.info(event, trays=self.label, pid=heartbeat.pid, node=self.node.name)
        while True:
            due_wall_s = self._clock.wall_s_until(heartbeat.next_report_s)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(due_wall_s, _HEARTBEAT_WALL_S)):
                    await self._wake.wait()
            # A call costs a millisecond or two: let the reply to the user go first, and more
            # orders gather.
            await asyncio.sleep(_GATHER_WALL_S)
            heartbeat = await self._exchange()

    async def _exchange(self) -> Heartbeat:
        """One call at a time, so that orders arrive in order, and batch up under load."""
        self._wake.clear()
        if self._gathering:
            self._gathering.cancel()
            self._gathering = None
        briefing = self._brief(self) if self._needs_briefing else None
        orders, self._outbox, self._needs_briefing = self._outbox, [], False
        if briefing:
            orders = [order for order in orders if order not in briefing.faults]
        assert self._actor is not None
        self._sequence += 1
        call = (self._server, self._sequence, self._clock.now_s, briefing, orders)
        async with asyncio.timeout(SILENCE_WALL_S):
            heartbeat: Heartbeat = await self._actor.retry("exchange", *call)
        if not self._needs_briefing:  # Otherwise it speaks of trays that it has since lost.
            self.heard_s, self.is_down, self.is_briefed = heartbeat.time_s, False, True
            for report in heartbeat.reports:
                self._report(self, report)
            self._heard.set()
        return heartbeat
