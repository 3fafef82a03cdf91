"""The power and heat of one cabinet: load sets power, power sets temperature, and both can slow."""

import math
from collections import deque
from collections.abc import Iterator

from myriad_hwsim.faults.alarms import Action, Alarm, Event, Severity
from myriad_hwsim.faults.fault import Fault, FaultKind
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.rack import thermal
from myriad_hwsim.rack.power import IDLE_DRAW, broken, budget_of
from myriad_hwsim.rack.speeds import Brake, crash
from myriad_hwsim.rack.thermal import Zone

CLIMATE_KINDS = frozenset(
    (FaultKind.FAN, FaultKind.SUPPLY, FaultKind.FEED, FaultKind.PUMP, FaultKind.LEAK)
)
_SETTLING_S = 6 * thermal.LAG_S

LoadHistory = deque[tuple[float, int]]
"""Recent changes of load, each as its time and the chips that were busy until then."""


class Climate:
    """A healthy cabinet can neither throttle nor be capped, so one is modelled only on demand."""

    def __init__(
        self, parts: Parts, cabinet: int, busy: int, history: LoadHistory, now_s: float
    ) -> None:
        self._parts = parts
        self.cabinet = cabinet
        self.chips = parts.cabinet_chips(cabinet)
        self.cooling = thermal.LIQUID if parts.design.liquid else thermal.AIR
        self.zones = {
            tray: Zone(self.cooling, now_s, self._healthy_c(tray, busy, history, now_s))
            for tray in parts.trays_in(cabinet)
        }
        self.faults: list[Fault] = []
        self._mended_s = -math.inf
        self.update([], busy, now_s)

    def update(self, faults: list[Fault], busy: int, now_s: float) -> None:
        """Take in the cabinet's faults and the load as they are from now."""
        if self.faults and not faults:
            self._mended_s = now_s
        self.faults = faults
        design = self._parts.design
        self.budget = budget_of(self._parts, self.cabinet, faults)
        self.leaking = bool(broken(faults, FaultKind.LEAK))
        self.powered = self.budget.watts > 0 and not self.leaking
        self.cap = self.budget.clock((busy & self.chips).bit_count()) if self.powered else 1.0
        self.flow = 1 - len(broken(faults, FaultKind.PUMP)) / (design.pumps or 1)
        for tray, zone in self.zones.items():
            flow = self.flow if design.liquid else self.airflow(tray)
            zone.steer(
                now_s, flow, bool(busy & self._parts.tray_chips(tray)), self.cap, self.powered
            )
        self.settled = not faults and now_s >= self._mended_s + _SETTLING_S
        self.wake_s = min(
            math.inf if faults else self._mended_s + _SETTLING_S,
            *(zone.next_crossing_s for zone in self.zones.values()),
        )

    def airflow(self, tray: int) -> float:
        stopped = broken((it for it in self.faults if it.tray == tray), FaultKind.FAN)
        return 1 - len(stopped) / self._parts.design.fans_per_tray

    def is_on(self, tray: int) -> bool:
        return self.powered and not self.zones[tray].tripped

    def allowed_clock(self, tray: int) -> float:
        return min(self.cap, self.zones[tray].clock)

    def brakes(self) -> list[Brake]:
        brakes = []
        for tray in self.zones:
            if not self.is_on(tray):
                brakes.append(crash(self._parts.tray_chips(tray)))
            elif (clock := self.allowed_clock(tray)) < 1:
                brakes.append(Brake(self._parts.tray_chips(tray), clock))
        return brakes

    def alarms(self) -> Iterator[Alarm]:
        """What the sensors call for in the present state."""
        yield from self._power_alarms()
        if self.flow < 1:
            throttles = self.cooling.steady_c(1, self.flow) > thermal.THROTTLE_C
            action = Action.DRAIN if throttles else Action.NONE
            yield self._own(Event.FLOW_LOW, "cdu/flow", "Coolant flow is below design", action)
        for tray in self.zones:
            yield from self._tray_alarms(tray)

    def _power_alarms(self) -> Iterator[Alarm]:
        needed = self._parts.design.needed_supplies
        for shelf, working in enumerate(self.budget.working_supplies):
            if working <= needed:
                yield self._own(Event.SHELF_WARNING, f"shelf-{shelf}", "No spare supply is left")
            if working < needed:
                message = f"Fewer than {needed} supplies work"
                yield self._own(Event.SHELF_CRITICAL, f"shelf-{shelf}", message)
        if self.cap < 1:
            yield self._own(Event.POWER_CAPPED, "power", "Demand exceeds supply; clocks are capped")

    def _own(self, event: Event, sensor: str, message: str, action: Action = Action.NONE) -> Alarm:
        return Alarm(
            message_id=event,
            severity=Severity.WARNING if event is Event.SHELF_WARNING else Severity.CRITICAL,
            origin=f"cabinet-{self.cabinet}/{sensor}",
            message=message,
            chips=self.chips,
            action=action,
        )

    def _tray_alarms(self, tray: int) -> Iterator[Alarm]:
        zone = self.zones[tray]
        for shows, event, action, limit_c, outcome in (
            (zone.warm, Event.WARM, Action.NONE, thermal.CAUTION_C, ""),
            (zone.clock < 1, Event.HOT, Action.DRAIN, thermal.THROTTLE_C, " and are throttling"),
            (zone.tripped, Event.OVERHEATED, Action.TAKE_OUT, thermal.TRIP_C, " and switched off"),
        ):
            if shows:
                yield Alarm(
                    message_id=event,
                    severity=Severity.CRITICAL if outcome else Severity.WARNING,
                    origin=f"tray-{tray}/card-temperature",
                    message=f"Cards reached {limit_c:g} °C{outcome}",
                    chips=self._parts.tray_chips(tray),
                    action=action,
                )
        if not self.powered:
            yield Alarm(
                message_id=Event.POWERED_OFF,
                severity=Severity.CRITICAL,
                origin=f"tray-{tray}",
                message="The tray lost power",
                chips=self._parts.tray_chips(tray),
                action=Action.TAKE_OUT,
            )

    def _healthy_c(self, tray: int, busy: int, history: LoadHistory, now_s: float) -> float:
        """Where recent load has left a tray that was steady before it."""
        chips = self._parts.tray_chips(tray)
        celsius, since_s = 0.0, -math.inf
        for until_s, was_busy in (*history, (now_s, busy)):
            steady_c = self.cooling.steady_c(1.0 if was_busy & chips else IDLE_DRAW)
            celsius, since_s = thermal.lagged(celsius, steady_c, until_s - since_s), until_s
        return celsius
