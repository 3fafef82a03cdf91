"""The server's end of one tray actor: it carries orders and heartbeats, and replaces the dead."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from myriad_kernel.chipset import ChipSet
from myriad_kernel.clock import Clock
from myriad_kernel.trays.actor import Heartbeat, TrayActor
from myriad_kernel.trays.messages import Order, Report, TraysDown, TraysUp

log = structlog.get_logger()

_HEARTBEAT_WALL_S = 0.5
# Long, because an actor that is only slow to answer is still training. A dead one is known at once.
_SILENCE_WALL_S = 120.0
_RESTART_WALL_S = 1.0
_GATHER_WALL_S = 0.005


class TrayLink:
    def __init__(self, report: Callable[["TrayLink", Report], None]) -> None:
        self.chips: ChipSet = 0
        self.label = ""
        self.heard_s = 0.0
        self.is_down = False
        self.has_answered = asyncio.Event()
        self._clock = Clock(0.0, 1.0)
        self._report = report
        self._outbox: list[Order] = []
        self._forget = False
        self._wake = asyncio.Event()

    def assign(self, chips: ChipSet, label: str, clock: Clock) -> None:
        """Start afresh with these trays."""
        self.chips, self.label, self._clock = chips, label, clock
        self.heard_s = clock.now_s
        self._outbox, self._forget = [], True
        self._wake.set()

    def send(self, order: Order) -> None:
        self._outbox.append(order)
        self._wake.set()

    async def run(self) -> None:
        import ray

        while True:
            actor: Any = ray.remote(num_cpus=0)(TrayActor).remote()
            try:
                await self._converse(actor)
            except (ray.exceptions.RayError, TimeoutError) as error:
                ray.kill(actor)  # Its chips may be leased again only once it cannot be running.
                how = "fell silent" if isinstance(error, TimeoutError) else "died"
                log.warning("tray_actor_lost", trays=self.label, how=how)
                self._outbox, self.is_down = [], True
                cause = f"the actor for {self.label} {how}"
                self._report(self, TraysDown(self.chips, self.heard_s, cause))
            await asyncio.sleep(_RESTART_WALL_S)

    async def _converse(self, actor: Any) -> None:
        heartbeat = await self._exchange(actor)
        log.info("tray_actor_up", trays=self.label, pid=heartbeat.pid)
        self.has_answered.set()
        if self.is_down:
            self.is_down = False
            self._report(self, TraysUp(self.chips))
        while True:
            due_wall_s = self._clock.wall_s_until(heartbeat.next_report_s)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(due_wall_s, _HEARTBEAT_WALL_S)):
                    await self._wake.wait()
            # A call costs a millisecond or two: let the reply to the user go first, and more
            # orders gather.
            await asyncio.sleep(_GATHER_WALL_S)
            heartbeat = await self._exchange(actor)

    async def _exchange(self, actor: Any) -> Heartbeat:
        """One call at a time, so that orders arrive in order, and batch up under load."""
        self._wake.clear()
        orders, forget, self._outbox, self._forget = self._outbox, self._forget, [], False
        async with asyncio.timeout(_SILENCE_WALL_S):
            heartbeat: Heartbeat = await actor.exchange.remote(self._clock, orders, forget)
        if not self._forget:  # Otherwise it speaks of runs that have been reassigned meanwhile.
            self.heard_s = heartbeat.time_s
            for ended in heartbeat.ended:
                self._report(self, ended)
        return heartbeat
