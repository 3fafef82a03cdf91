"""What a history shows of the Slurm that ran it, which no field of `sacct` states."""

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.queue.slurm_rules import NO_LIMIT_S, SlurmSettings
from myriad_modelbuilder.whatif.importers.traces import TraceJob

_FEWEST_SAMPLES = 5
_MOST_STUDIED = 50_000
# `priority/basic` numbers jobs down from just under 2^32, and never ages them.
_BASIC_PRIORITY = 4e9


class Standing(NamedTuple):
    """A job's place among the others."""

    # Without what it had gained by waiting.
    priority: float
    qos_rank: int
    # Whether its QOS is one whose jobs were preempted.
    yields: bool


class Priorities:
    def __init__(self, jobs: Sequence[TraceJob]) -> None:
        self.gain_per_s = _gain_per_s(jobs[:_MOST_STUDIED])
        by_qos: defaultdict[str | None, list[float]] = defaultdict(list)
        for job in jobs:
            by_qos[job.qos].append(self._base(job))
        self.preempted = {job.qos for job in jobs if job.was_preempted}
        if self.preempted == set(by_qos):  # Nothing shows who preempted them.
            self.preempted = set()
        levels = {
            qos: (qos not in self.preempted, 0.0 if max(own) > _BASIC_PRIORITY else median(own))
            for qos, own in by_qos.items()
        }
        ranked = sorted(set(levels.values()))
        self._ranks = {qos: ranked.index(level) for qos, level in levels.items()}

    def of(self, job: TraceJob) -> Standing:
        return Standing(self._base(job), self._ranks[job.qos], job.qos in self.preempted)

    def _base(self, job: TraceJob) -> float:
        return (job.priority or 0.0) - self.gain_per_s * (job.queued_for_s or 0.0)


def _gain_per_s(jobs: Sequence[TraceJob]) -> float:
    """A recorded priority is the one at the start, so it holds what the job gained by waiting.

    Two like jobs that were submitted one after the other differ in little else.
    """
    alike: defaultdict[object, list[tuple[float, float]]] = defaultdict(list)
    for job in jobs:
        if job.priority is not None and job.queued_for_s is not None:
            if job.priority > _BASIC_PRIORITY:
                return 0.0
            key = (job.tenant, job.qos, job.partition, job.chips)
            alike[key].append((job.queued_for_s, job.priority))
    steps = [(b[0] - a[0], b[1] - a[1]) for own in alike.values() for a, b in pairwise(own)]
    # Slurm ages jobs only now and then, so the larger differences in wait say the most.
    steps = sorted((step for step in steps if step[0]), key=lambda step: abs(step[0]))
    gains = [gained / waited_s for waited_s, gained in steps[len(steps) // 2 :]]
    return max(median(gains), 0.0) if len(gains) >= _FEWEST_SAMPLES else 0.0


class _Run(NamedTuple):
    eligible_s: float
    start_s: float
    end_s: float
    order: tuple[float, ...]


def settings_of(
    jobs_by_pool: Mapping[str | None, Sequence[TraceJob]],
    priorities: Priorities,
    pools: Mapping[str, Pool],
    origin_s: float,
) -> SlurmSettings:
    """A job that started in its turn shows the main pass's delays, and any other the backfill's."""
    after_arrival, after_end, after_change, backfills_s = [], [], [], []
    for jobs in jobs_by_pool.values():
        runs = list(_runs(jobs[:_MOST_STUDIED], priorities))
        ends_s = sorted(run.end_s for run in runs)
        for run, is_in_turn in _turns(runs):
            ended = bisect_right(ends_s, run.start_s)
            changed_s = max(run.eligible_s, ends_s[ended - 1]) if ended else run.eligible_s
            if not is_in_turn:
                after_change.append(run.start_s - changed_s)
                backfills_s.append(run.start_s)
            elif changed_s > run.eligible_s:
                after_end.append(run.start_s - changed_s)
            else:
                after_arrival.append(run.start_s - changed_s)
    usual = SlurmSettings()
    interval_s = _interval_s(after_change, _spaced(backfills_s, 2), usual.backfill_interval_s)
    limits_s = (job.time_limit_s or 0.0 for jobs in jobs_by_pool.values() for job in jobs)
    return SlurmSettings(
        start_delay_s=_usual_s(after_arrival),
        cleanup_s=_usual_s(after_end),
        backfill_interval_s=interval_s,
        backfills_s=tuple(_spaced(backfills_s, 0.9 * interval_s)) if interval_s > 1 else (),
        # A site that plans more often than Slurm's default is taken to plan as finely.
        resolution_s=interval_s if interval_s < usual.backfill_interval_s else usual.resolution_s,
        # Slurm's documents advise a window as long as the longest limit.
        window_s=max(usual.window_s, *(s for s in limits_s if s < NO_LIMIT_S / 2), 0.0),
        origin_s=origin_s,
        node_chips=dict(_smaller_nodes(jobs_by_pool, pools)),
        preempts=bool(priorities.preempted),
    )


def _runs(jobs: Sequence[TraceJob], priorities: Priorities) -> Iterator[_Run]:
    for place, job in enumerate(jobs):
        if job.recorded_wait_s is not None:
            eligible_s, start_s = job.submit_s + job.held_s, job.submit_s + job.recorded_wait_s
            priority, _, yields = priorities.of(job)
            order = (yields, priorities.gain_per_s * eligible_s - priority, place)
            yield _Run(eligible_s, start_s, start_s + job.duration_s, order)


def _turns(runs: Sequence[_Run]) -> Iterator[tuple[_Run, bool]]:
    """Each run, and whether no job ahead of it went on waiting when it started."""
    arriving = sorted(runs, reverse=True)
    waiting: list[tuple[tuple[float, ...], float]] = []
    for run in sorted(runs, key=lambda run: run.start_s):
        while arriving and arriving[-1].eligible_s <= run.start_s:
            arrived = arriving.pop()
            heapq.heappush(waiting, (arrived.order, arrived.start_s))
        while waiting and waiting[0][1] <= run.start_s:
            heapq.heappop(waiting)
        yield run, not waiting or waiting[0][0] > run.order


def _usual_s(delays_s: Sequence[float]) -> float:
    """A mean, since times are whole seconds, without the jobs that something else held back."""
    if len(delays_s) < _FEWEST_SAMPLES:
        return 0.0
    most_s = 3 * sorted(delays_s)[len(delays_s) // 3] + 3
    return round(fmean(delay_s for delay_s in delays_s if delay_s <= most_s), 2)


def _interval_s(lags_s: Sequence[float], passes_s: Sequence[float], default_s: float) -> float:
    """Passes are at least an interval apart, and follow a change by a part of one."""
    if len(lags_s) > 1 and sorted(lags_s)[len(lags_s) * 4 // 5] <= 1:
        return 1.0
    if len(passes_s) < _FEWEST_SAMPLES:
        return default_s
    apart_s = sorted(b - a for a, b in pairwise(passes_s))
    interval_s = min(apart_s[len(apart_s) // 10], round(3 * fmean(lags_s)))
    return default_s if default_s / 3 < interval_s < default_s * 1.5 else max(float(interval_s), 1)


def _spaced(times_s: Iterable[float], least_s: float) -> list[float]:
    kept: list[float] = []
    for time_s in sorted(times_s):
        if not kept or time_s - kept[-1] >= least_s:
            kept.append(time_s)
    return kept


def _smaller_nodes(
    jobs_by_pool: Mapping[str | None, Sequence[TraceJob]], pools: Mapping[str, Pool]
) -> Iterator[tuple[str, int]]:
    """Jobs that span nodes fill them, so a node has no more chips than any job took of one."""
    for name, pool in pools.items():
        jobs = [job for own in (name, None) for job in jobs_by_pool.get(own, ()) if job.nodes]
        most = max((-(-job.chips // (job.nodes or 1)) for job in jobs), default=0)
        filling = sum(job.chips > most and job.chips == most * (job.nodes or 1) for job in jobs)
        tray = pool.system.chips_per_tray
        if filling >= _FEWEST_SAMPLES and most < tray and tray % most == 0:
            yield name, most
