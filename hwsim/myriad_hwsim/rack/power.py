"""What a cabinet draws, and what its shelves can deliver. The constants are assumed."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from myriad_hwsim.faults.fault import Fault, FaultKind
from myriad_hwsim.faults.parts import Parts

IDLE_DRAW = 0.25
"""Of a chip's power at the wall, with its share of hosts, switches and fans."""
SLOWEST_CLOCK = 0.3


def draw_at(clock: float) -> float:
    """A busy chip's share of its full power. Voltage falls with the clock, hence the square."""
    return IDLE_DRAW + (1 - IDLE_DRAW) * clock**2


def clock_within(draw: float) -> float:
    """The fastest clock that keeps to this share of full power, or else the slowest there is."""
    return min(max(math.sqrt(max(draw - IDLE_DRAW, 0) / (1 - IDLE_DRAW)), SLOWEST_CLOCK), 1.0)


@dataclass(frozen=True)
class Budget:
    """A cabinet's power after its failures. All shelves feed one bus bar."""

    working_supplies: tuple[int, ...]
    """On each shelf."""
    watts: float
    """0 when the cabinet is dark: no live feed, or too little power for its slowest clock."""
    chips: int
    watts_per_chip: float
    per_tray: int

    @property
    def admitted_chips(self) -> int:
        """The chips, in whole trays, that can run at full speed while the others idle."""
        if self.watts >= self.chips * self.watts_per_chip:
            return self.chips
        return int(max(self._spare_draw / (1 - IDLE_DRAW), 0) // self.per_tray) * self.per_tray

    def clock(self, busy_chips: int) -> float:
        """The cap on every chip's clock while so many are busy."""
        if busy_chips <= self.admitted_chips:
            return 1.0
        return clock_within(IDLE_DRAW + self._spare_draw / busy_chips)

    @property
    def _spare_draw(self) -> float:
        return self.watts / self.watts_per_chip - self.chips * IDLE_DRAW


def broken(faults: Iterable[Fault], kind: FaultKind) -> set[int]:
    """The indices of the parts that have this kind of fault, however many times."""
    return {fault.index for fault in faults if fault.kind is kind}


def budget_of(parts: Parts, cabinet: int, faults: list[Fault]) -> Budget:
    design, watts_per_chip = parts.design, parts.pool.system.watts_per_chip
    lost = Counter(it // design.supplies_per_shelf for it in broken(faults, FaultKind.SUPPLY))
    working = tuple(design.supplies_per_shelf - lost[shelf] for shelf in range(design.shelves))
    watts = sum(min(count, design.needed_supplies) for count in working) * design.supply_watts
    chips = len(parts.trays_in(cabinet)) * parts.per_tray
    no_feed = len(broken(faults, FaultKind.FEED)) == design.feeds
    if no_feed or watts < chips * watts_per_chip * draw_at(SLOWEST_CLOCK):
        watts = 0.0
    return Budget(working, watts, chips, watts_per_chip, parts.per_tray)
