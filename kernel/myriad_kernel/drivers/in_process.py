"""Trays as one plain object in the server. With these, only tasks' workers need Ray."""

import asyncio
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from myriad_hwsim.rack.survey import Survey
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.kernel import DriverEvent
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.simulated.faults import Faults
from myriad_kernel.drivers.simulated.host import TrayHost
from myriad_kernel.drivers.simulated.racks import Racks


class InProcessTrays:
    """They report on a later turn of the event loop, as trays in actors do."""

    needs_recovery, unreachable = False, 0

    def __init__(self, faults: list[m.Inject]) -> None:
        self.on_report: Callable[[DriverEvent], None] = lambda report: None
        self._faults = Faults(faults)
        self._unsent: list[m.Report] = []
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_ready(self) -> bool:
        return not self._unsent

    async def start(self, state: ClusterState, now_s: float) -> None:
        """There is nothing to take over."""

    def recover(self, state: ClusterState, clock: Clock, orders: Iterable[m.Order]) -> None:
        inventory = state.inventory
        self._inventory, self._clock = inventory, clock
        self._faults.keep_within(inventory)
        self._host = TrayHost(inventory.simulated, partial(Racks, inventory))
        self._unsent = [self._host.boot(self.unrepaired(), clock.now_s)]
        self.send(orders)

    def send(self, orders: Iterable[m.Order | m.Physics]) -> None:
        for order in orders:
            self._host.obey(order, self._clock.now_s)
        self._plan_report()

    async def ready(self) -> None:
        self._report()

    def confirmed_s(self, epochs: Iterable[int]) -> float:
        return self._clock.now_s

    def simulate(self, change: m.Inject | m.Repair) -> None:
        self._faults.note(change)
        self.send([change])

    def unrepaired(self) -> list[m.Inject]:
        return self._faults.unrepaired(self._clock.now_s)

    async def read(self, part: str, chips: ChipSet) -> dict[str, Any]:
        self._report()
        return self._host.racks.read(part, chips & -chips, self._clock.now_s)

    async def survey(self) -> list[dict[str, Survey]]:
        self._report()
        return [self._host.racks.survey(self._inventory.simulated, self._clock.now_s)]

    async def check(self, chips: ChipSet) -> None:
        """No simulated fault can have ended a real process."""

    async def probe(self, chips: ChipSet) -> None:
        self._report()
        self._host.probe(chips, self._clock.now_s)
        self._report()

    def _report(self) -> None:
        reports, self._unsent = [*self._unsent, *self._host.reports(self._clock.now_s)], []
        for report in reports:
            self.on_report(report)
        self._plan_report()

    def _plan_report(self) -> None:
        if self._timer:
            self._timer.cancel()
        wall_s = 0.0 if self._unsent else self._clock.wall_s_until(self._host.next_report_s)
        if wall_s < math.inf:
            self._timer = asyncio.get_running_loop().call_later(wall_s, self._report)
