"""A copy of the cluster and of the scheduler's memory, which shares nothing with them."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.scheduler.solver import Solver

# The rest of the cache follows from the jobs.
_REMEMBERED = (
    "fair_share",
    "demands",
    "estimator",
    "nominations",
    "reservations",
    "rebalance_s",
    "sizing",
    "slurm",
)


def copy_job(job: JobRecord) -> bytes:
    return pickle.dumps(job)


@dataclass(frozen=True)
class ClusterSnapshot:
    now_s: float
    jobs: list[bytes]
    rest: bytes
    # Whether a cycle is unfinished, as it is while a solver works.
    is_cycle_due: bool

    @classmethod
    def of(
        cls,
        cache: SchedulerCache,
        now_s: float,
        copies: Mapping[int, bytes] | None = None,
        is_cycle_due: bool = False,
    ) -> Self:
        """`copies` are of jobs that have not changed since `copy_job` made them."""
        state, copies = cache.state, copies or {}
        # The order in which jobs took their chips breaks the scheduler's ties.
        numbers = state.chips_of | state.jobs
        jobs = [copies.get(number) or copy_job(state.jobs[number]) for number in numbers]
        cluster = (state.spec, list(state.holds.values()), state.counters, state.host)
        unstored = (state.health, state.backoffs)
        memory = {name: getattr(cache, name) for name in _REMEMBERED}
        rest = io.BytesIO()
        _Pickler(rest).dump((cluster, unstored, memory, list(cache.busy)))
        return cls(now_s, jobs, rest.getvalue(), is_cycle_due)

    def restore(self, solver: Solver) -> Scheduler:
        """A new scheduler, with a new state in its cache, that asks `solver` its questions."""
        unpickler = _Unpickler(io.BytesIO(self.rest), solver)
        (spec, holds, counters, host), unstored, memory, busy = unpickler.load()
        state = ClusterState(spec, map(pickle.loads, self.jobs), holds, counters, host)
        state.health, state.backoffs = unstored
        scheduler = Scheduler(state, self.now_s, searcher=solver, solver=solver)
        for name, value in memory.items():
            setattr(scheduler.cache, name, value)
        for number in filter(state.jobs.__contains__, busy):
            scheduler.cache.update(state.jobs[number], self.now_s)
        return scheduler


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> str | None:
        return "solver" if isinstance(value, Solver) else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, solver: Solver) -> None:
        super().__init__(file)
        self._solver = solver

    def persistent_load(self, _: str) -> Solver:
        return self._solver
