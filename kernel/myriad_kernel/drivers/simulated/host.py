"""A range of trays running their ranks. Ray hosts it in a server; a replay calls it directly.

Only this knows how fast a run really goes. The kernel hears of it when a real one would: from an
alarm, or once the run has been off its predicted pace for long enough.
"""

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.progress import ProgressRate

if TYPE_CHECKING:
    from myriad_kernel.drivers.simulated.racks import Racks

# A job that needs exactly its time limit finishes, whatever the rounding.
_GRACE_S = 1e-6


@dataclass(slots=True)
class _Run:
    order: m.StartRun
    started_s: float
    # On healthy chips, and as it really goes.
    whole_s: float | None
    pace: ProgressRate
    speed: float = 1.0
    # A crashed rank stays dead when its chip comes back.
    crashed: bool = False
    unreported: m.SpeedSeen | None = None
    probed_s: float = math.inf
    # The first of its times, as the heap has it.
    due_s: float = math.inf

    @property
    def end_s(self) -> float:
        return min(self.pace.finish_s, self.order.deadline_s)

    @property
    def notice_s(self) -> float:
        return self.unreported.since_s + self.order.watch_s if self.unreported else math.inf


class TrayHost:
    """`make_racks` is called only once a fault or a reading needs the physics."""

    def __init__(self, chips: ChipSet, make_racks: "Callable[[], Racks]") -> None:
        self._chips = chips
        self._make_racks = make_racks
        self._racks: Racks | None = None
        self._runs: dict[int, _Run] = {}
        self._busy: ChipSet = 0
        self._neighbours_busy: ChipSet = 0
        # (time, epoch). An entry is stale if its run has gone or changed since.
        self._due: list[tuple[float, int]] = []
        self._outbox: list[m.Report] = []

    @property
    def racks(self) -> "Racks":
        if self._racks is None:
            self._racks = self._make_racks()
            self._racks.set_load(self._neighbours_busy, True, 0.0)
            for run in self._runs.values():
                self._racks.set_load(run.order.chips, True, run.started_s)
        return self._racks

    @property
    def next_report_s(self) -> float:
        """When `reports` may next have something to say."""
        if self._outbox:
            return -math.inf
        run_s = self._next_run_s()
        return min(run_s, self._racks.next_change_s) if self._racks else run_s

    def boot(self, faults: list[m.Inject], now_s: float) -> m.TraysUp:
        """Start on hardware that may be broken already, with a health check."""
        if not faults:
            return m.TraysUp(self._chips)
        for fault in faults:
            self.racks.inject(fault)
        list(self.racks.advance(now_s))
        self.racks.probe(self._chips, now_s)
        return m.TraysUp(self._chips, tuple(filter(self._is_ours, self.racks.active_alarms())))

    def obey(self, order: m.Order | m.Physics, now_s: float) -> None:
        if self._racks:
            self._advance(now_s)
        match order:
            case m.StartRun():
                self._start(order, now_s)
            case m.StopRun(epoch):
                self._stop(epoch, now_s)
            case m.SetRate(epoch, whole_s) if run := self._runs.get(epoch):
                run.whole_s = whole_s
                self._repace(run, now_s)
            case m.SetDeadline(epoch, deadline_s) if run := self._runs.get(epoch):
                run.order = replace(run.order, deadline_s=deadline_s)
                self._watch(run)
            case m.Probe(epoch) if (run := self._runs.get(epoch)) and run.speed < 1:
                from myriad_hwsim.faults.timings import PROBE_S

                run.probed_s = min(run.probed_s, now_s + PROBE_S)
                self._watch(run)
            case m.Inject():
                self.racks.inject(order)
            case m.Repair(pool, fault):
                self.racks.repair(pool, fault, now_s)
            case m.NeighbourLoad(chips, busy):
                self._neighbours_busy = self._neighbours_busy & ~chips | chips * busy
                self._set_load(chips, busy, now_s)

    def probe(self, chips: ChipSet, now_s: float) -> None:
        self._outbox += self.racks.probe(chips & self._chips, now_s)

    def reports(self, now_s: float) -> list[m.Report]:
        """What has happened by `now_s`, in order. Each thing is reported once."""
        self._advance(now_s)
        reports, self._outbox = self._outbox, []
        return reports

    def _advance(self, now_s: float) -> None:
        while self._racks or (self._due and self._due[0][0] <= now_s):
            run_s = self._next_run_s()
            racks_s = self._racks.next_change_s if self._racks else math.inf
            if min(run_s, racks_s) > now_s:
                return
            if run_s <= racks_s:
                self._wake(self._runs[heapq.heappop(self._due)[1]], run_s)
            else:
                self._feel(racks_s)

    def _wake(self, run: _Run, at_s: float) -> None:
        epoch = run.order.epoch
        finish_s = run.pace.finish_s
        if at_s == min(finish_s, run.order.deadline_s):
            self._remove(epoch, at_s)
            finished = finish_s <= run.order.deadline_s + _GRACE_S
            outcome = m.Outcome.FINISHED if finished else m.Outcome.TIMED_OUT
            self._outbox.append(m.RunEnded(epoch, at_s, outcome))
        elif at_s == run.notice_s:
            self._report_speed(run)
        else:
            run.probed_s = math.inf
            self.probe(run.order.chips, at_s)
            self._outbox.append(m.Probed(epoch))
            self._watch(run)

    def _feel(self, at_s: float) -> None:
        for change in self.racks.advance(at_s):
            if isinstance(change, m.AlarmRaised):
                # An alarm makes the kernel look at the steps of the jobs on those chips.
                for run in self._runs_on(self.racks.chips_of(change)):
                    self._report_speed(run)
                if self._is_ours(change):
                    self._outbox.append(change)
            else:
                for run in self._runs_on(change.chips):
                    self._set_speed(run, at_s, change.crashed)

    def _runs_on(self, chips: ChipSet) -> list[_Run]:
        return [run for run in self._runs.values() if run.order.chips & chips]

    def _set_speed(self, run: _Run, at_s: float, crashed: bool = False) -> None:
        speed, crashes = self.racks.speed_of(run.order.chips)
        run.crashed |= crashed or crashes
        speed = 0.0 if run.crashed else speed
        if speed != run.speed:
            self._report_speed(run)
            run.speed, run.unreported = speed, m.SpeedSeen(run.order.epoch, at_s, speed)
            self._repace(run, at_s)

    def _report_speed(self, run: _Run) -> None:
        if run.unreported:
            self._outbox.append(run.unreported)
            run.unreported = None
            self._watch(run)

    def _repace(self, run: _Run, at_s: float) -> None:
        run.pace = run.pace.changed(at_s, run.whole_s, run.speed)
        self._watch(run)

    def _start(self, order: m.StartRun, now_s: float) -> None:
        if order.chips & self._busy:
            rivals = [run.order.epoch for run in self._runs_on(order.chips)]
            is_stale = max(rivals) > order.epoch
            for fenced in [order.epoch] if is_stale else rivals:
                self._stop(fenced, now_s)
            if is_stale:
                return
        run = self._runs[order.epoch] = _Run(order, now_s, order.pace.whole_s, order.pace)
        self._busy |= order.chips
        self._watch(run)
        if self._racks:
            self._set_load(order.chips, True, now_s)
            self._set_speed(run, now_s)

    def _stop(self, epoch: int, now_s: float) -> None:
        if epoch in self._runs:
            self._remove(epoch, now_s)
        self._outbox.append(m.RunEnded(epoch, now_s, m.Outcome.STOPPED))

    def _remove(self, epoch: int, now_s: float) -> None:
        chips = self._runs.pop(epoch).order.chips
        self._busy ^= chips
        self._set_load(chips, False, now_s)

    def _set_load(self, chips: ChipSet, busy: bool, now_s: float) -> None:
        if self._racks:
            self._racks.set_load(chips, busy, now_s)

    def _watch(self, run: _Run) -> None:
        run.due_s = min(run.end_s, run.notice_s, run.probed_s)
        heapq.heappush(self._due, (run.due_s, run.order.epoch))
        if len(self._due) > 2 * len(self._runs) + 64:
            self._due = sorted((run.due_s, epoch) for epoch, run in self._runs.items())

    def _next_run_s(self) -> float:
        while self._due:
            due_s, epoch = self._due[0]
            if epoch in self._runs and self._runs[epoch].due_s == due_s:
                return due_s
            heapq.heappop(self._due)
        return math.inf

    def _is_ours(self, raised: m.AlarmRaised) -> bool:
        """Of the actors that share a cabinet, the one with an alarm's first chip reports it."""
        chips = self.racks.chips_of(raised)
        return bool(chips & -chips & self._chips)
