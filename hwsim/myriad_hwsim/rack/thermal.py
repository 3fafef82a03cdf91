"""The temperature of a tray's hottest card: a first-order lag. The constants are assumed."""

import math
from dataclasses import dataclass

from myriad_hwsim.rack.power import IDLE_DRAW, SLOWEST_CLOCK, clock_within, draw_at

LAG_S = 60.0
NORMAL_C, CAUTION_C, THROTTLE_C, TRIP_C = 81.0, 83.0, 87.0, 95.0
_LEAST_FLOW = 0.05  # Convection, when nothing turns.
_CLOSE_C = 1e-3  # A crossing computed ahead must count as reached, whatever the rounding.


@dataclass(frozen=True)
class Cooling:
    """Heat leaves through a resistance that grows as the flow of coolant or air falls."""

    base_c: float
    full_load_rise_c: float

    def steady_c(self, draw: float, flow: float = 1.0) -> float:
        return self.base_c + self.full_load_rise_c * draw / max(flow, _LEAST_FLOW)

    def draw_for(self, celsius: float, flow: float) -> float:
        return (celsius - self.base_c) * max(flow, _LEAST_FLOW) / self.full_load_rise_c


# Cards at 80 and 58 °C: cold plates are reported to run them more than 20 °C cooler.
AIR = Cooling(base_c=25.0, full_load_rise_c=55.0)
LIQUID = Cooling(base_c=18.0, full_load_rise_c=40.0)


def lagged(from_c: float, toward_c: float, elapsed_s: float) -> float:
    return toward_c + (from_c - toward_c) * math.exp(-max(elapsed_s, 0) / LAG_S)


@dataclass
class Zone:
    """One tray, on its way from `start_c` to `target_c` since `start_s`."""

    cooling: Cooling
    start_s: float
    start_c: float
    target_c: float = 0.0
    flow: float = 1.0
    warm: bool = False
    clock: float = 1.0
    """Below 1 while the cards hold themselves at the throttling temperature."""
    tripped: bool = False
    """Switched off by heat, until its cooling is mended."""

    def celsius(self, now_s: float) -> float:
        return lagged(self.start_c, self.target_c, now_s - self.start_s)

    def steer(self, now_s: float, flow: float, busy: bool, cap: float, powered: bool) -> None:
        """Set a new course from now. `cap` is the clock that the cabinet's power allows."""
        self.start_s, self.start_c = now_s, self.celsius(now_s)
        self.tripped &= flow <= self.flow
        self.flow, self.clock = flow, 1.0
        draw = draw_at(cap) if busy else IDLE_DRAW
        self.target_c = self.cooling.steady_c(draw if powered and not self.tripped else 0, flow)
        if busy and self._passing(THROTTLE_C):
            self.clock = clock_within(self.cooling.draw_for(THROTTLE_C, flow))
            lowest_c = self.cooling.steady_c(draw_at(SLOWEST_CLOCK), flow)
            self.target_c = max(THROTTLE_C, lowest_c)
        self.warm = self._passing(CAUTION_C) or (self.warm and self.start_c > NORMAL_C + _CLOSE_C)
        if self._passing(TRIP_C):
            self.tripped, self.clock, self.target_c = True, 1.0, self.cooling.base_c

    @property
    def next_crossing_s(self) -> float:
        """When the present course next reaches a temperature at which something happens."""
        limits = (CAUTION_C, THROTTLE_C, TRIP_C)
        ahead = [it for it in limits if self.start_c + _CLOSE_C < it < self.target_c]
        if self.warm and self.target_c < NORMAL_C:
            ahead = [NORMAL_C]
        if not ahead:
            return math.inf
        left = (ahead[0] - self.target_c) / (self.start_c - self.target_c)
        return self.start_s - LAG_S * math.log(left)

    def _passing(self, limit_c: float) -> bool:
        return self.start_c + _CLOSE_C >= limit_c and self.target_c > limit_c
