"""A replay's figures beyond its summary. Their size does not grow with the number of jobs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeVar

import numpy as np

from myriad.resources import JobState
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.whatif.replay.engine import Observer
from myriad_modelbuilder.whatif.replay.results import ReplayResult, run_replay
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Scenario
from myriad_modelbuilder.whatif.replay.timeline import Recorder, Timeline

T = TypeVar("T")
Key = TypeVar("Key", int, str)


@dataclass(frozen=True)
class Waits:
    """From submission to first start. The times cover the jobs that started, if any did."""

    jobs: int
    started: int
    mean_s: float | None = None
    median_s: float | None = None
    p95_s: float | None = None
    max_s: float | None = None

    @classmethod
    def of(cls, waits_s: Sequence[float | None]) -> "Waits":
        known = [wait_s for wait_s in waits_s if wait_s is not None]
        if not known:
            return cls(len(waits_s), 0)
        median_s, p95_s, max_s = np.percentile(known, (50, 95, 100)).tolist()
        return cls(len(waits_s), len(known), fmean(known), median_s, p95_s, max_s)


@dataclass(frozen=True)
class PairOfWaits:
    recorded: Waits
    replayed: Waits


@dataclass(frozen=True)
class AgainstRecord:
    """For the jobs that have a recorded wait and that started in the replay, from eligibility."""

    overall: PairOfWaits
    by_size: dict[str, PairOfWaits]
    # The 0th to the 100th percentile.
    recorded_percentiles_s: list[float]
    replayed_percentiles_s: list[float]


@dataclass(frozen=True)
class Metrics:
    # Stranded over installed chip-seconds.
    fragmentation: float
    # From submission to the end, over the jobs that succeeded.
    mean_turnaround_s: float | None
    # The jobs' progress at the end, weighted by their chips.
    work_done: float | None
    waits: Waits
    waits_by_size: dict[str, Waits]
    waits_by_tenant: dict[str, Waits]
    against_record: AgainstRecord | None
    timeline: Timeline


def measured_replay(
    scenario: Scenario, seed: int = 0, *observers: Observer
) -> tuple[ReplayResult, Metrics]:
    recorder = Recorder()
    result = run_replay(scenario, seed, recorder, *observers)
    replay = result.replay
    jobs, timeline = [job for job, _ in replay.jobs], recorder.timeline(replay.now_s)
    turnarounds_s = [
        job.end_s - job.submit_s
        for job in jobs
        if job.state is JobState.SUCCEEDED and job.end_s is not None
    ]
    progress = [job.progress_at(replay.now_s) for job in jobs]
    by_size, by_tenant = _grouped(jobs, _size_class), _grouped(jobs, lambda job: job.tenant)
    return result, Metrics(
        fragmentation=fmean(timeline.stranded or [0]) / replay.state.inventory.count,
        mean_turnaround_s=fmean(turnarounds_s) if turnarounds_s else None,
        work_done=fmean(progress, [_chips(job) for job in jobs]) if jobs else None,
        waits=_waits(jobs),
        waits_by_size={_size_label(size): _waits(group) for size, group in by_size},
        waits_by_tenant={tenant: _waits(group) for tenant, group in by_tenant},
        against_record=_against_record(replay.jobs),
        timeline=timeline,
    )


def _waits(jobs: Sequence[JobRecord]) -> Waits:
    return Waits.of([None if job.start_s is None else job.start_s - job.submit_s for job in jobs])


def _against_record(jobs: Sequence[tuple[JobRecord, JobArrival]]) -> AgainstRecord | None:
    known = [
        (_size_class(job), recorded_s, job.start_s - job.queued_s)
        for job, arrival in jobs
        if arrival.recorded and job.start_s is not None
        if (recorded_s := arrival.recorded.queued_for_s) is not None
    ]
    if not known:
        return None

    def pair(rows: Sequence[tuple[int, float, float]]) -> PairOfWaits:
        return PairOfWaits(Waits.of([row[1] for row in rows]), Waits.of([row[2] for row in rows]))

    _, recorded_s, replayed_s = np.percentile(known, range(101), axis=0).T.tolist()
    by_size = {_size_label(size): pair(rows) for size, rows in _grouped(known, lambda row: row[0])}
    return AgainstRecord(pair(known), by_size, recorded_s, replayed_s)


def _grouped(items: Sequence[T], key: Callable[[T], Key]) -> list[tuple[Key, list[T]]]:
    groups: defaultdict[Key, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return sorted(groups.items())


def _chips(job: JobRecord) -> int:
    return job.chips * job.spec.gangs


def _size_class(job: JobRecord) -> int:
    """The most chips in the job's class: 1, 8, 32, 128 and on, so that there are few to read."""
    chips, most = _chips(job), 8
    while most < chips:
        most *= 4
    return most if chips > 1 else 1


def _size_label(most: int) -> str:
    return {1: "1", 8: "2–8"}.get(most, f"{most // 4 + 1}–{most}")
