"""What Ray runs for each range of trays. It imports little, since there are many of it."""

import os
import pickle
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.tray_messages import Inject, Order, Physics, Report
from myriad_kernel.drivers.node.terms import Fence
from myriad_kernel.drivers.simulated.host import TrayHost

if TYPE_CHECKING:
    from myriad_hwsim.rack.survey import Survey
    from myriad_kernel.drivers.simulated.racks import Racks

# A simulated tray can wait: the reply to a user should go first.
_YIELDING_NICENESS = 10


@dataclass(frozen=True, slots=True)
class Briefing:
    """Makes an actor forget everything, and take on these trays with these faults."""

    chips: ChipSet
    # A pickled Inventory. Opening it loads the simulator, which most actors never need.
    inventory: bytes
    faults: list[Inject]


@dataclass(frozen=True, slots=True)
class Heartbeat:
    """Progress advances to `time_s` for every run of which it says nothing."""

    time_s: float
    reports: list[Report]
    next_report_s: float
    pid: int


class TrayActor(Fence):
    """It has no clock, since no two machines' clocks agree. Each exchange tells it the time."""

    def __init__(self) -> None:
        os.nice(_YIELDING_NICENESS)
        self._server, self._sequence = "", 0

    def in_term(self, term: int, method: str, *arguments: object) -> Any:
        self._admit(term)
        return getattr(self, method)(*arguments)

    def exchange(
        self,
        server: str,
        sequence: int,
        now_s: float,
        briefing: Briefing | None,
        orders: list[Order | Physics],
    ) -> Heartbeat:
        """A call that is repeated, because its answer was lost, gets that answer again.

        A server that adopts the actor briefs it, and from then on no other is obeyed.
        """
        if briefing and server != self._server:
            self._server, self._sequence = server, 0
        if server != self._server:
            raise RuntimeError("Another server has taken these trays over.")
        if sequence > self._sequence:
            self._sequence, self._now_s = sequence, now_s
            self._answer = self._obey(briefing, orders)
        return self._answer

    def _obey(self, briefing: Briefing | None, orders: list[Order | Physics]) -> Heartbeat:
        now_s = self._now_s
        reports: list[Report] = []
        if briefing:
            self._host = TrayHost(briefing.chips, partial(_racks, briefing.inventory))
            reports.append(self._host.boot(briefing.faults, now_s))
        for order in orders:
            self._host.obey(order, now_s)
        reports += self._host.reports(now_s)
        return Heartbeat(now_s, reports, self._host.next_report_s, os.getpid())

    def read(self, part: str, chip: ChipSet) -> dict[str, Any]:
        return self._host.racks.read(part, chip, self._now_s)

    def survey(self, chips: ChipSet) -> dict[str, "Survey"]:
        return self._host.racks.survey(chips, self._now_s)

    def probe(self, chips: ChipSet) -> None:
        """Whatever it finds comes with the next heartbeat."""
        self._host.probe(chips, self._now_s)


def _racks(inventory: bytes) -> "Racks":
    from myriad_kernel.drivers.simulated.racks import Racks

    return Racks(pickle.loads(inventory))
