"""Runs a snapshot forward in virtual time, and notes when each waiting job starts."""

import heapq
import math
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import astuple, dataclass, replace
from itertools import count
from typing import TypeVar
from weakref import WeakKeyDictionary

from myriad.resources import JobState
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.decisions import NotReady
from myriad_kernel.core.progress import ProgressRate
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Order, Outcome, Report, RunEnded, StartRun
from myriad_modelbuilder.scheduler.forecast.snapshot import ClusterSnapshot
from myriad_modelbuilder.scheduler.forecast.virtual_cluster import VirtualCluster
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.order import jobs_in_order
from myriad_modelbuilder.scheduler.solver import Solver

T = TypeVar("T")

# About how many steps take as long as one question to a solver.
_STEPS_FOR_A_SOLVE = 10
_MOST_STEPS = 4_000
LONG_QUEUE_JOBS = 500
# A replay's result explains many jobs at one moment.
_latest: WeakKeyDictionary[ClusterState, tuple[object, "Forecast"]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Forecast:
    # For each job that was waiting. None if it had not started when the run ended.
    starts_s: dict[int, float | None]
    # Whether the run went on until nothing more could happen, or all of them had started.
    is_complete: bool = False
    assumptions: tuple[str, ...] = ()
    # If very many jobs were waiting, their numbers in the order of the queue.
    order: tuple[int, ...] = ()


def run_forward(
    snapshot: ClusterSnapshot, most_steps: float = math.inf, most_cpu_s: float = math.inf
) -> Forecast:
    """A step is a round of the trays' reports. Only a limit on steps makes the result repeat."""
    budget = _Budget(most_steps)
    simulation = _Simulation(snapshot, budget)
    order = simulation.order_if_long()
    budget.last_cpu_s = time.process_time() + most_cpu_s
    return replace(simulation.run(snapshot.is_cycle_due), order=order)


def forecast_in_process(cache: SchedulerCache, now_s: float) -> Forecast:
    """For a replay, which has no other process and must give the same result each time."""
    state = cache.state
    events = sum(job.events for job in state.jobs.values())
    hardware = (state.leased, state.health.unusable, state.host, *state.holds)
    moment = (now_s, astuple(state.counters), events, hardware)
    if state not in _latest or _latest[state][0] != moment:
        _latest[state] = moment, run_forward(ClusterSnapshot.of(cache, now_s), _MOST_STEPS)
    return _latest[state][1]


def wants_chips(job: JobRecord) -> bool:
    return job.state is JobState.PENDING or job.lacks_replicas


class _Budget(Solver):
    """Ends the run in the one way that the scheduler expects to be interrupted."""

    def __init__(self, steps: float) -> None:
        self.steps = steps
        self.last_cpu_s = math.inf

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0 or time.process_time() > self.last_cpu_s:
            raise NotReady(Future())

    def answer(self, key: Hashable, build: Callable[[], Callable[[], T]]) -> T:
        self.spend(_STEPS_FOR_A_SOLVE)
        return super().answer(key, build)


class _Simulation(VirtualCluster):
    def __init__(self, snapshot: ClusterSnapshot, budget: _Budget) -> None:
        scheduler = snapshot.restore(budget)
        super().__init__(scheduler.cache.state, scheduler, snapshot.now_s)
        self._budget = budget
        # A heap of the reports that are held back, by the end of their grace periods.
        self._stopping: list[tuple[float, int, RunEnded]] = []
        self._order = count()
        self._assumptions = self._assume()
        self._waiting = {job.number for job in self.state.jobs.values() if wants_chips(job)}
        self._starts_s: dict[int, float | None] = dict.fromkeys(self._waiting)
        self._last_old_epoch = self.state.counters.epoch
        self._resume_runs()

    def order_if_long(self) -> tuple[int, ...]:
        if len(self._waiting) <= LONG_QUEUE_JOBS:
            return ()
        for decision in self.scheduler.fill_queue(self.now_s):
            self.kernel.commit(decision, self.now_s)
        cache = self.scheduler.cache
        return tuple(it.job.number for it in jobs_in_order(cache, cache.ageing(), self.now_s))

    def run(self, is_due: bool) -> Forecast:
        """`is_due` says whether to begin with a cycle, rather than wait for the first event."""
        try:
            while self._waiting and self.now_s < math.inf:
                # A cycle that the real scheduler will not run could decide something else.
                if self._handle_tray_reports() or is_due:
                    self._schedule()
                self._note_starts()
                self.now_s, is_due = max(self._next_s(), self.now_s), True
        except NotReady:
            self._note_starts()
            return Forecast(self._starts_s, False, self._assumptions)
        return Forecast(self._starts_s, True, self._assumptions)

    def _resume_runs(self) -> None:
        """Trays that start afresh take every run for healthy, but a slowed one stays slow."""
        running = (job for job in self.state.holders(self.state.leased) if job.working_leases)
        slowed = {job: job.running.pace for job in running if 0 < job.running.speed < 1}
        for order in self.kernel.orders_in_force(self.now_s):
            if isinstance(order, StartRun) and (job := self.state.holder_of[order.epoch]) in slowed:
                job.running.pace = slowed[job]
                order = replace(order, pace=slowed[job])
            self._send(order)
        self.kernel.take_writes()

    def _note_starts(self) -> None:
        for epoch, (job, lease) in self.kernel.take_writes().leases.items():
            if epoch > self._last_old_epoch and job.number in self._waiting:
                self._waiting.remove(job.number)
                self._starts_s[job.number] = lease.start_s

    def _next_s(self) -> float:
        stop_s = self._stopping[0][0] if self._stopping else math.inf
        retries_s = (until_s for until_s, _ in self.state.backoffs.values())
        return min(super()._next_s(), stop_s, *retries_s)

    def _send(self, order: Order) -> None:
        if isinstance(order, StartRun) and (job := self.state.holder_of.get(order.epoch)):
            if job.has_exited:
                order = replace(order, deadline_s=self.now_s)
            elif (left_s := (job.measured_end_s or 0.0) - self.now_s) > 0:
                order = replace(order, pace=ProgressRate(self.now_s, 0.0, left_s))
            elif job.duration_hidden:
                order = replace(order, pace=replace(order.pace, whole_s=None))
        super()._send(order)

    def _reports(self) -> list[Report]:
        """The end of a real job's run is reported only once its grace period is over."""
        self._budget.spend(1)
        reports = []
        for report in super()._reports():
            if isinstance(report, RunEnded) and (stop_by_s := self._stop_by_s(report)):
                heapq.heappush(self._stopping, (stop_by_s, next(self._order), report))
            else:
                reports.append(report)
        while self._stopping and self._stopping[0][0] <= self.now_s:
            reports.append(heapq.heappop(self._stopping)[-1])
        return reports

    def _stop_by_s(self, report: RunEnded) -> float | None:
        if report.outcome is Outcome.FINISHED:
            return None
        self.kernel.handle(w.Stopping(epoch := report.epoch), self.now_s)
        job = self.state.holder_of.get(epoch)
        return job.lease(epoch).stop_by_s if job and not job.has_exited else None

    def _assume(self) -> tuple[str, ...]:
        jobs = self.state.jobs.values()
        has_real_jobs = bool(self.state.jobs_with_tasks)
        applying = {
            "No job is submitted, changed or cancelled.": True,
            "No hardware fails or is repaired, and holds keep to their times.": True,
            "Simulated jobs run at their present or predicted speed.": any(
                not (job.tasks.reports_progress or job.duration_hidden) for job in jobs
            ),
            "A real job that reports its steps keeps its measured pace.": any(
                job.measured_end_s for job in jobs
            ),
            "A job of unknown length runs until its time limit, or for ever if it has none.": (
                has_real_jobs or any(job.duration_hidden for job in jobs)
            ),
            "A real job that is stopped uses all of its grace period.": has_real_jobs,
        }
        return tuple(assumption for assumption, applies in applying.items() if applies)
