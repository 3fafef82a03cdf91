"""The server's control loop, with an event heap in place of its clock, database and Ray."""

import gc
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache

from myriad.errors import Conflict, InvalidInput
from myriad.specs.cluster import DEFAULT_TENANT
from myriad.specs.jobs import GangSpec
from myriad_kernel.core.dependencies import predecessors
from myriad_kernel.core.records import JobRecord, Submission
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Inject, Order, Report, StartRun
from myriad_kernel.core.writes import Writes
from myriad_modelbuilder.scheduler.booking import reserve
from myriad_modelbuilder.scheduler.forecast.virtual_cluster import VirtualCluster
from myriad_modelbuilder.scheduler.queue.slurm_rules import (
    NO_LIMIT_S,
    SlurmJob,
    SlurmRules,
    SlurmSettings,
)
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.scheduler.solver import Solver
from myriad_modelbuilder.whatif.replay.faults import FaultSchedule
from myriad_modelbuilder.whatif.replay.scenario import (
    JobArrival,
    Scenario,
    SlurmSite,
    check_simulated,
)
from myriad_modelbuilder.whatif.replay.true_speed import TrueSpeeds

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_LONGEST_TAIL_S = 2 * 365 * 86400.0

# Called after each moment at which anything happened, with what the server would have stored.
Observer = Callable[["Replay", Writes], None]


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    """A replay keeps every job, so Python's usual collections walk a growing heap for nothing."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


@lru_cache(maxsize=1024)
def _submission_by(user: str) -> Submission:
    return Submission(user, may_preempt_colleagues=False)


class Replay(VirtualCluster):
    """The same scenario and seed always give the same result."""

    def __init__(self, scenario: Scenario, seed: int = 0, searcher: Solver | None = None) -> None:
        self.scenario = scenario
        check_simulated(scenario.cluster)
        state = ClusterState(scenario.cluster)
        super().__init__(state, Scheduler(state, searcher=searcher))
        self._site = scenario.slurm or SlurmSite(SlurmSettings(), 0.0)
        if scenario.rules == "slurm":
            self.scheduler.cache.slurm = SlurmRules(self._site.settings)
        # Every job so far, with the arrival that made it.
        self.jobs: list[tuple[JobRecord, JobArrival]] = []
        self._faults = FaultSchedule(scenario, state, seed)
        self._true_speeds = TrueSpeeds(seed) if scenario.prediction_errors else None
        self._arrivals = deque(sorted(scenario.arrivals, key=lambda arrival: arrival.eligible_s))
        for index, hold in enumerate(scenario.holds):
            try:
                self.kernel.add_hold(hold, 0.0)
            except InvalidInput as error:
                raise InvalidInput(f"holds[{index}]: {error}", error.reason) from None
        for index, reservation in enumerate(scenario.reservations):
            try:
                reserve(self.kernel, reservation, 0.0)
            except (Conflict, InvalidInput) as error:
                raise InvalidInput(f"reservations[{index}]: {error}", error.reason) from None

    @_collecting_rarely()
    def run(self, *observers: Observer, until_s: float | None = None) -> None:
        """Run until `until_s`, else the scenario's end, else until nothing more can happen."""
        end_s = next((s for s in (until_s, self.scenario.until_s) if s is not None), math.inf)
        next_s = self.now_s
        while next_s <= end_s and next_s < math.inf:
            self.now_s = next_s
            writes = self._step()
            for observer in observers:
                observer(self, writes)
            next_s = math.inf if end_s == math.inf and self._is_over() else self._next_s()
        if end_s < math.inf:
            self.now_s = end_s

    def inject(self, fault: Inject) -> None:
        self.trays.obey(fault, self.now_s)

    def _step(self) -> Writes:
        """One moment: completions, repairs, faults, arrivals, then scheduling until it rests."""
        self._handle_tray_reports()
        for fault in self._faults.due(self.now_s):
            self.inject(fault)
        while self._arrivals and self._arrivals[0].eligible_s <= self.now_s:
            self._submit(self._arrivals.popleft())
        self._schedule()
        return self.kernel.take_writes()

    def _submit(self, arrival: JobArrival) -> None:
        tenant = arrival.spec.tenant or DEFAULT_TENANT
        slurm = self.scheduler.cache.slurm
        try:
            spec = _as_slurm_runs_it(arrival) if slurm else arrival.spec
            if vars(spec).get("deadline_unix_s"):
                raise InvalidInput("deadline: a replay has no dates. Give a duration, such as 3d.")
            admission = self.kernel.admit(tenant, spec)
            if after := arrival.spec.after:
                admission = replace(admission, after=predecessors(tenant, after, self._find))
        except InvalidInput as error:
            raise InvalidInput(f"{arrival.place}: {error}", error.reason) from None
        job = self.kernel.submit(
            tenant, admission, _submission_by(arrival.user or "replay"), self.now_s
        )
        if recorded := arrival.recorded:
            job.duration_hidden, job.chip_share = True, recorded.chip_share
            if recorded.held_s:  # It joins the queue only now, but was submitted earlier.
                job.submit_s, job.released_s = arrival.at_s, self.now_s
        if slurm:
            slurm.jobs[job.number] = _slurm_job(arrival, self._site)
        self.jobs.append((job, arrival))

    def _send(self, order: Order) -> None:
        """A tray runs one job on a chip, so it only times those that share one."""
        if self.state.shared and isinstance(order, StartRun):
            job = self.state.holder_of.get(order.epoch)
            order = replace(order, chips=0) if job and job.chip_share < 1 else order
        if self._true_speeds:
            order = self._true_speeds.as_it_runs(order, self.state)
        self.trays.obey(order, self.now_s)

    def _reports(self) -> list[Report]:
        """Timings come alone, so that the kernel makes no order between one and its handling."""
        if self._true_speeds and (timed := self._true_speeds.reports(self.now_s)):
            return [*timed]
        return self.trays.reports(self.now_s)

    def _find(self, number: int) -> JobRecord | None:
        return self.jobs[number - 1][0] if 0 < number <= len(self.jobs) else None

    def _next_s(self) -> float:
        arrival_s = self._arrivals[0].eligible_s if self._arrivals else math.inf
        timed_s = self._true_speeds.next_report_s if self._true_speeds else math.inf
        return min(arrival_s, timed_s, self._faults.next_s, super()._next_s())

    def _is_over(self) -> bool:
        """For a replay with no end of its own. Random faults would go on for ever."""
        if self._arrivals:
            return False
        last_arrival_s = self.jobs[-1][0].queued_s if self.jobs else 0.0
        endless = self._faults.is_endless and self.now_s > last_arrival_s + _LONGEST_TAIL_S
        return endless or not self.state.jobs


def _as_slurm_runs_it(arrival: JobArrival) -> GangSpec:
    spec = arrival.spec
    if not isinstance(spec, GangSpec) or len(spec.named_pools) > 1:
        raise InvalidInput("Slurm's queue rules are for gangs that each run in one pool.")
    if arrival.recorded and spec.time_limit and spec.duration > spec.time_limit:
        # Slurm is late to stop a job, and the record shows by how much.
        return spec.model_copy(update={"time_limit": spec.duration, "duration": spec.duration + 1})
    return spec


def _slurm_job(arrival: JobArrival, site: SlurmSite) -> SlurmJob:
    """A priority that a scenario or a variant gives comes before the recorded one."""
    spec, (priority, qos_rank, yields) = arrival.spec, arrival.standing
    aged = site.gain_per_s * arrival.eligible_s - priority
    return SlurmJob(
        order=(qos_rank - spec.priority, yields, aged, arrival.at_s),
        limit_s=max(spec.time_limit - site.settings.cleanup_s, 0)
        if spec.time_limit
        else NO_LIMIT_S,
        nodes=arrival.recorded.nodes if arrival.recorded else None,
        yields=yields,
    )
