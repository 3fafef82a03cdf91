"""The hidden truth about one pool's hardware, which shows only as speeds, alarms and readings."""

import math
from collections import deque
from dataclasses import dataclass, replace

from myriad_hwsim.fabric.masks import bits
from myriad_hwsim.faults.alarms import Alarm, Event
from myriad_hwsim.faults.fault import Fault, FaultKind
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.faults.timings import SENSOR_S, detection_s
from myriad_hwsim.rack import links, reports, symptoms
from myriad_hwsim.rack.climate import CLIMATE_KINDS, Climate, LoadHistory
from myriad_hwsim.rack.log import EventLog, Symptom
from myriad_hwsim.rack.power import budget_of
from myriad_hwsim.rack.probe import verdict
from myriad_hwsim.rack.snapshot import NOTICED_AFTER, Snapshot
from myriad_hwsim.rack.speeds import Brakes, Speed
from myriad_hwsim.rack.survey import Activity, Survey, survey
from myriad_hwsim.topology import Pool

Change = Speed | Alarm

_REMEMBERED_LOAD_CHANGES = 64
_SILENT_KINDS = {Event.CHIP_STALLED: FaultKind.HANG, Event.CHIP_SLOW: FaultKind.SLOW_CHIP}


@dataclass(eq=False)
class _Case:
    """One injection, from then until its repair."""

    fault: Fault
    since_s: float
    warned: bool = False
    struck: bool = False


class Plant:
    """Nothing ticks: call `advance` at `next_change_s`, which any other call may bring forward.

    Chips have the pool's own numbers, and sets of them are bitmasks. Time never runs backwards
    here: a call with an earlier time than one before it takes effect at that later time.
    """

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self._parts = Parts(pool)
        self._now_s = -math.inf
        self._busy = 0
        self._history: LoadHistory = deque(maxlen=_REMEMBERED_LOAD_CHANGES)
        self._cases: list[_Case] = []
        self._climates: dict[int, Climate] = {}
        self._watched = 0  # The chips of those cabinets.
        self._timers: dict[_Case | Climate, float] = {}
        self._brakes = Brakes()
        self._log = EventLog()
        self._changes: list[Change] = []

    @property
    def next_change_s(self) -> float:
        """When `advance` may next have something to say; infinite if never."""
        if self._changes:
            return self._changes[0].time_s
        return min(self._log.next_s, *self._timers.values()) if self._timers else self._log.next_s

    @property
    def faults(self) -> list[Fault]:
        """Those not yet repaired, oldest first. For the injector, never for the kernel."""
        return [case.fault for case in self._cases]

    @property
    def crashed_chips(self) -> int:
        """Where `speed_of` is 0 because ranks would crash, and not because they would hang."""
        return self._brakes.crashed

    def speed_of(self, chips: int) -> float:
        """The speed of the slowest, as of the latest call that gave a time."""
        return self._brakes.slowest(chips)

    def active_alarms(self) -> list[Alarm]:
        """Those logged and not yet cleared, oldest first. Power entries give the present budget."""
        return [self._with_budget(alarm) for alarm in self._log.active.values()]

    def set_load(self, chips: int, busy: bool, now_s: float) -> None:
        watched = chips & self._watched
        if watched or self._timers:
            self._run_until(now_s)
        elif now_s > self._now_s:
            self._now_s = now_s  # Pending log entries do not depend on load, so they can wait.
        before = self._busy
        self._history.append((self._now_s, before))
        self._busy = before | chips if busy else before ^ before & chips
        if watched:
            for climate in [it for it in self._climates.values() if it.chips & chips]:
                self._refresh_climate(climate.cabinet)

    def inject(self, fault: Fault, now_s: float) -> None:
        """Break a part, at once or after the fault's warning. It may be broken already."""
        fault = self._parts.checked(fault)
        self._run_until(now_s)
        case = _Case(fault, self._now_s)
        self._cases.append(case)
        if fault.warning_s:
            noticed_s = max(fault.warning_s * NOTICED_AFTER, detection_s(fault.kind))
            self._timers[case] = self._now_s + min(noticed_s, fault.warning_s)
        else:
            self._strike(case)

    def repair(self, fault: Fault, now_s: float) -> bool:
        """Undo the oldest injection of this fault. False if none is left to undo."""
        fault = self._parts.checked(fault)
        self._run_until(now_s)
        case = next((case for case in self._cases if case.fault == fault), None)
        if case:
            self._close(case)
        return case is not None

    def advance(self, now_s: float) -> list[Change]:
        """Everything that has happened since the last call, in order."""
        self._run_until(now_s)
        changes, self._changes = self._changes, []
        return changes

    def probe(self, chips: int, now_s: float) -> list[Alarm]:
        """Check these chips against their peers, and return an alarm for each that stands out.

        The alarms become active, and `advance` does not repeat them; it does report their clearing.
        """
        self._run_until(now_s)
        silent = [case for case in self._cases if case.fault.kind in _SILENT_KINDS.values()]
        # Every other chip reads the same as its peers, so reading it would change nothing.
        suspects = {self._parts.chip_of(case.fault) for case in silent}
        alarms = []
        for chip in sorted(chip for chip in suspects if chips >> chip & 1):
            reading = self._snapshot(self.pool.cabinet_of(chip)).reading(chip)
            if alarm := verdict(reading, self._parts.card_name(chip), chip, self._now_s):
                alarms.append(alarm)
                cause = alarm.origin, _SILENT_KINDS[alarm.message_id]
                for case in silent:
                    if (case.fault.part, case.fault.kind) == cause:
                        self._log.adopt(case, alarm)
        return alarms

    def tray_report(self, tray: int, now_s: float) -> reports.Document:
        """The BMC's sensors and assets."""
        self._parts.require("tray", tray)
        self._run_until(now_s)
        return reports.tray_document(self._snapshot(self._parts.cabinet_of(tray)), tray)

    def cabinet_report(self, cabinet: int, now_s: float) -> reports.Document:
        """The RMC's sensors and assets."""
        self._parts.require("cabinet", cabinet)
        self._run_until(now_s)
        return reports.cabinet_document(self._snapshot(cabinet))

    def survey(self, chips: int, now_s: float) -> Survey:
        """The power and temperature of each tray, from the first of these chips to the last."""
        self._run_until(now_s)
        faulty = (self._parts.cabinet_of(case.fault.tray) for case in self._cases)
        troubled = map(self._snapshot, {*self._climates, *faulty})
        load = Activity(self._busy, self._brakes.crashed, self._history)
        return survey(self._parts, chips, load, troubled, self._now_s)

    def _run_until(self, now_s: float) -> None:
        now_s = max(now_s, self._now_s)
        while True:
            timer_s = min(self._timers.values(), default=math.inf)
            due_s = min(self._log.next_s, timer_s)
            if due_s > now_s or due_s == math.inf:
                break
            self._now_s = max(due_s, self._now_s)
            if self._log.next_s <= timer_s:
                if alarm := self._log.pop():
                    self._changes.append(self._with_budget(alarm))
            else:
                self._wake(min(self._timers, key=self._timers.__getitem__))
        if now_s < math.inf:
            self._now_s = now_s

    def _wake(self, sleeper: _Case | Climate) -> None:
        del self._timers[sleeper]
        if isinstance(sleeper, Climate):
            self._refresh_climate(sleeper.cabinet)
        elif sleeper.struck:
            self._close(sleeper)
        elif sleeper.warned:
            self._strike(sleeper)
        else:
            sleeper.warned = True
            self._log.hold(sleeper, [symptoms.warning_of(self._parts, sleeper.fault)], self._now_s)
            self._timers[sleeper] = sleeper.since_s + sleeper.fault.warning_s

    def _strike(self, case: _Case) -> None:
        fault, now_s = case.fault, self._now_s
        case.struck = True
        self._changes += self._brakes.apply(case, symptoms.brakes_of(self._parts, fault), now_s)
        shown = symptoms.symptoms_of(self._parts, fault, now_s, self._busy)
        if case.warned:
            shown.append(symptoms.warning_of(self._parts, fault))
        self._log.hold(case, shown, now_s)
        self._refresh_around(fault)
        if fault.clears_itself:
            self._timers[case] = now_s + detection_s(fault.kind)

    def _close(self, case: _Case) -> None:
        self._cases.remove(case)
        self._timers.pop(case, None)
        self._log.hold(case, [], self._now_s)
        self._refresh_around(case.fault)
        self._changes += self._brakes.apply(case, [], self._now_s)

    def _refresh_around(self, fault: Fault) -> None:
        if fault.kind in CLIMATE_KINDS:
            self._refresh_climate(self._parts.cabinet_of(fault.tray))
        elif fault.kind in links.FABRIC_KINDS:
            self._refresh_fabric(links.domain_of(self._parts, fault))

    def _refresh_fabric(self, domain: int) -> None:
        faults = [
            case.fault
            for case in self._cases
            if case.struck
            and case.fault.kind in links.FABRIC_KINDS
            and links.domain_of(self._parts, case.fault) == domain
        ]
        brakes = links.fabric_brakes(self._parts, domain, faults)
        cut_off = [chip for brake in brakes if brake.crashed for chip in bits(brake.chips)]
        shown = [symptoms.isolation_of(self._parts, chip) for chip in cut_off]
        self._changes += self._brakes.apply(("domain", domain), brakes, self._now_s)
        self._log.hold(("domain", domain), shown, self._now_s)

    def _refresh_climate(self, cabinet: int) -> None:
        climate, now_s = self._climate(cabinet), self._now_s
        cases = self._cases_in(cabinet)
        climate.update(
            [it.fault for it in cases if it.fault.kind in CLIMATE_KINDS], self._busy, now_s
        )
        self._changes += self._brakes.apply(climate, climate.brakes(), now_s)
        self._log.hold(climate, [Symptom(SENSOR_S, alarm) for alarm in climate.alarms()], now_s)
        self._timers.pop(climate, None)
        if climate.settled:
            del self._climates[cabinet]
            self._watched &= ~climate.chips
            return
        self._climates[cabinet] = climate
        self._watched |= climate.chips
        if climate.wake_s < math.inf:
            self._timers[climate] = climate.wake_s

    def _climate(self, cabinet: int) -> Climate:
        return self._climates.get(cabinet) or Climate(
            self._parts, cabinet, self._busy, self._history, self._now_s
        )

    def _cases_in(self, cabinet: int) -> list[_Case]:
        trays = self._parts.trays_in(cabinet)
        return [case for case in self._cases if case.fault.tray in trays]

    def _with_budget(self, alarm: Alarm) -> Alarm:
        """The RMC adds the budget as it logs, so the latest entry is never out of date."""
        from_shelves = "/shelf-" in alarm.origin or alarm.origin.endswith("/power")
        if not from_shelves:
            return alarm
        cabinet = int(alarm.source.removeprefix("cabinet-"))
        budget = budget_of(self._parts, cabinet, [case.fault for case in self._cases_in(cabinet)])
        return replace(alarm, admitted_chips=budget.admitted_chips, admitted_watts=budget.watts)

    def _snapshot(self, cabinet: int) -> Snapshot:
        climate, cases = self._climate(cabinet), self._cases_in(cabinet)
        return Snapshot(
            parts=self._parts,
            climate=climate,
            now_s=self._now_s,
            busy=self._busy,
            crashed=self._brakes.crashed,
            struck=[case.fault for case in cases if case.struck],
            warnings=[(case.fault, case.since_s) for case in cases if case.fault.warning_s],
            alarms=[alarm for alarm in self._log.active.values() if alarm.chips & climate.chips],
        )
