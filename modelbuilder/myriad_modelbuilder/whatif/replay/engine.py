"""The server's control loop, with an event heap in place of its clock, database and Ray."""

import gc
import math
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from myriad.errors import InvalidInput
from myriad.specs.cluster import DEFAULT_TENANT
from myriad_kernel.core.dependencies import predecessors
from myriad_kernel.core.records import JobRecord, Submission, Writes
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import Inject
from myriad_modelbuilder.scheduler.forecast.virtual_cluster import VirtualCluster
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.whatif.replay.faults import FaultSchedule
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Scenario

_SUBMISSION = Submission("replay")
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


class Replay(VirtualCluster):
    """The same scenario and seed always give the same result."""

    def __init__(self, scenario: Scenario, seed: int = 0) -> None:
        self.scenario = scenario
        if real := [pool.name for pool in scenario.cluster.pools if not pool.is_simulated]:
            raise InvalidInput(
                f"Pool {real[0]} is real, and a replay simulates all hardware. In a copy of the "
                "cluster file, replace its `driver` and `nodes` with a number of `chips`.",
                "NOT_SIMULATED",
            )
        state = ClusterState(scenario.cluster)
        super().__init__(state, Scheduler(state))
        # Every job so far, with the arrival that made it.
        self.jobs: list[tuple[JobRecord, JobArrival]] = []
        self._faults = FaultSchedule(scenario, state, seed)
        self._arrivals = deque(sorted(scenario.arrivals, key=lambda arrival: arrival.at_s))
        for index, hold in enumerate(scenario.holds):
            try:
                self.kernel.add_hold(hold, 0.0)
            except InvalidInput as error:
                raise InvalidInput(f"holds[{index}]: {error}", error.reason) from None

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
        while self._arrivals and self._arrivals[0].at_s <= self.now_s:
            self._submit(self._arrivals.popleft())
        self._schedule()
        return self.kernel.take_writes()

    def _submit(self, arrival: JobArrival) -> None:
        tenant = arrival.spec.tenant or DEFAULT_TENANT
        try:
            admission = self.kernel.admit(tenant, arrival.spec)
            if after := arrival.spec.after:
                admission = replace(admission, after=predecessors(tenant, after, self._find))
        except InvalidInput as error:
            raise InvalidInput(f"{arrival.place}: {error}", error.reason) from None
        job = self.kernel.submit(tenant, admission, _SUBMISSION, self.now_s)
        job.duration_hidden = arrival.from_trace
        self.jobs.append((job, arrival))

    def _find(self, number: int) -> JobRecord | None:
        return self.jobs[number - 1][0] if 0 < number <= len(self.jobs) else None

    def _next_s(self) -> float:
        arrival_s = self._arrivals[0].at_s if self._arrivals else math.inf
        return min(arrival_s, self._faults.next_s, super()._next_s())

    def _is_over(self) -> bool:
        """For a replay with no end of its own. Random faults would go on for ever."""
        if self._arrivals:
            return False
        last_arrival_s = self.jobs[-1][0].submit_s if self.jobs else 0.0
        endless = self._faults.is_endless and self.now_s > last_arrival_s + _LONGEST_TAIL_S
        return endless or not self.state.jobs
