"""The server's end of one tray actor: it carries orders and heartbeats, and replaces the dead."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from myriad.errors import Unavailable
from myriad_kernel.chipset import ChipSet
from myriad_kernel.clock import Clock
from myriad_kernel.trays.actor import Briefing, Heartbeat, TrayActor
from myriad_kernel.trays.messages import Order, Physics, Report, TraysDown

log = structlog.get_logger()

_HEARTBEAT_WALL_S = 0.5
# Long, because an actor that is only slow to answer is still training. A dead one is known at once.
SILENCE_WALL_S = 120.0
_RESTART_WALL_S = 1.0
_GATHER_WALL_S = 0.005
_RETRY_WALL_S = 0.05
_QUESTION_WALL_S = 20.0


class TrayLink:
    def __init__(
        self, brief: Callable[["TrayLink"], Briefing], report: Callable[["TrayLink", Report], None]
    ) -> None:
        self.chips: ChipSet = 0
        # Every chip of the cabinets that its trays are in.
        self.cabinets: ChipSet = 0
        self.label = ""
        self.heard_s = 0.0
        self.is_down = False
        self.is_briefed = False
        self._brief = brief
        self._report = report
        self._actor: Any = None
        self._clock = Clock(0.0, 1.0)
        self._needs_briefing = True
        self._sequence = 0
        self._outbox: list[Order | Physics] = []
        self._wake = asyncio.Event()
        self._heard = asyncio.Event()

    def assign(self, chips: ChipSet, cabinets: ChipSet, label: str, clock: Clock) -> None:
        """Start afresh with these trays."""
        self.chips, self.cabinets, self.label = chips, cabinets, label
        self._clock, self.heard_s = clock, clock.now_s
        self._outbox, self._needs_briefing, self.is_briefed = [], True, False
        self._wake.set()

    def send(self, order: Order | Physics) -> None:
        self._outbox.append(order)
        self._wake.set()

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
                answer = await getattr(self._actor, method).remote(*arguments)
                await self.next_heartbeat()
        except (ray.exceptions.RayActorError, TimeoutError):
            raise Unavailable(f"The actor for {self.label} does not answer.") from None
        return answer

    async def run(self) -> None:
        import ray

        while True:
            self._actor = ray.remote(num_cpus=0)(TrayActor).remote()
            try:
                await self._converse()
            except (ray.exceptions.RayError, TimeoutError) as error:
                ray.kill(self._actor)  # Its chips may be leased again only once it cannot run.
                how = "fell silent" if isinstance(error, TimeoutError) else "died"
                log.warning("tray_actor_lost", trays=self.label, how=how, detail=str(error)[:2000])
                self._outbox, self._needs_briefing, self.is_down = [], True, True
                cause = f"the actor for {self.label} {how}"
                self._report(self, TraysDown(self.chips, self.heard_s, cause))
            await asyncio.sleep(_RESTART_WALL_S)

    async def _converse(self) -> None:
        heartbeat = await self._exchange()
        log.info("tray_actor_up", trays=self.label, pid=heartbeat.pid)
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
        briefing = self._brief(self) if self._needs_briefing else None
        orders, self._outbox, self._needs_briefing = self._outbox, [], False
        if briefing:
            orders = [order for order in orders if order not in briefing.faults]
        async with asyncio.timeout(SILENCE_WALL_S):
            heartbeat = await self._deliver(briefing, orders)
        if not self._needs_briefing:  # Otherwise it speaks of trays that it has since lost.
            self.heard_s, self.is_down, self.is_briefed = heartbeat.time_s, False, True
            for report in heartbeat.reports:
                self._report(self, report)
            self._heard.set()
        return heartbeat

    async def _deliver(self, briefing: Briefing | None, orders: list[Order | Physics]) -> Heartbeat:
        """Ray drops a connection after a minute's silence, which does not mean that it is dead."""
        import ray

        self._sequence += 1
        now_s = self._clock.now_s
        while True:
            with suppress(ray.exceptions.ActorUnavailableError):
                answer: Heartbeat = await self._actor.exchange.remote(
                    self._sequence, now_s, briefing, orders
                )
                return answer
            await asyncio.sleep(_RETRY_WALL_S)
