"""What the sensors of one cabinet would read at one moment."""

from dataclasses import dataclass

from myriad_hwsim.faults.alarms import Alarm
from myriad_hwsim.faults.fault import USUAL_SLOW_SPEED, Fault, FaultKind
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.rack.climate import Climate
from myriad_hwsim.rack.power import IDLE_DRAW, draw_at
from myriad_hwsim.rack.probe import Reading

ERROR_THRESHOLD = 100
NOTICED_AFTER = 0.25
"""Assumed: the share of a warning period after which correctable errors pass the threshold."""


@dataclass(frozen=True)
class Snapshot:
    parts: Parts
    climate: Climate
    now_s: float
    busy: int
    crashed: int
    struck: list[Fault]
    """The cabinet's faults that have struck."""
    warnings: list[tuple[Fault, float]]
    """Its faults that warn first, each with the time at which it began to."""
    alarms: list[Alarm]

    def reading(self, chip: int) -> Reading:
        tray, card = divmod(chip, self.parts.per_tray)
        own = [fault for fault in self.struck if (fault.tray, fault.index) == (tray, card)]
        hung = any(fault.kind is FaultKind.HANG for fault in own)
        slowed = [it.speed or USUAL_SLOW_SPEED for it in own if it.kind is FaultKind.SLOW_CHIP]
        allowed = self.climate.allowed_clock(tray)
        answers = not self.crashed >> chip & 1
        works = answers and not hung and self.busy >> chip & 1
        clock = min([allowed, *slowed]) if answers else 0.0
        return Reading(answers, int(hung), clock, allowed, float(works))

    def draw(self, chip: int) -> float:
        """The chip's share of its full power."""
        if not self.climate.is_on(chip // self.parts.per_tray):
            return 0.0
        reading = self.reading(chip)
        return draw_at(reading.clock) if reading.utilisation else IDLE_DRAW

    def card_c(self, chip: int) -> float:
        """The tray's model follows its hottest card; the others rise in proportion to power."""
        tray = chip // self.parts.per_tray
        hottest = max(map(self.draw, self.parts.cards_on(tray)))
        base_c = self.climate.cooling.base_c
        rise_c = self.climate.zones[tray].celsius(self.now_s) - base_c
        return base_c + rise_c * (self.draw(chip) / hottest if hottest else 1)

    def tray_watts(self, tray: int) -> float:
        return (
            sum(map(self.draw, self.parts.cards_on(tray))) * self.parts.pool.system.watts_per_chip
        )

    def stopped(self, part: str) -> bool:
        """Whether a fan, pump, supply or feed reads zero."""
        return any(fault.part == part for fault in self.climate.faults)

    def correctable_errors(self, part: str) -> int:
        """They grow with the square of time, until the fault strikes."""
        return sum(
            int(
                ERROR_THRESHOLD
                * (min((self.now_s - since_s) / it.warning_s, 1) / NOTICED_AFTER) ** 2
            )
            for it, since_s in self.warnings
            if it.part == part
        )
