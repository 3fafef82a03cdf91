"""Jobs, tallied as their changes are stored, so that a scrape costs the same for 20 or 20,000."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from itertools import islice, product
from typing import Any

from prometheus_client import Metric

from myriad.resources import EventType, JobState
from myriad_kernel.core.lost_time import lost_time
from myriad_kernel.core.records import JobRecord, LostTime
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.writes import Writes
from myriad_ops.monitoring.families import counter, gauge

_UNENDED = [state for state in JobState if not state.ended]
_ENDED = [state for state in JobState if state.ended]
_SETBACKS = (EventType.PREEMPTED, EventType.INTERRUPTED)
# More started jobs than this take turns at having their lost time brought up to date.
_MOST_ACCOUNTS_IN_SCRAPE = 200


class JobMetrics:
    def __init__(self, state: ClusterState, now_s: float) -> None:
        self._states: dict[int, JobState] = {}
        self._counts: Counter[tuple[str, JobState]] = Counter()
        # Since when each tenant's pending jobs have waited, the longest first.
        self._waits: dict[str, OrderedDict[int, float]] = defaultdict(OrderedDict)
        self._ended: Counter[tuple[str, JobState]] = Counter()
        self._setbacks: Counter[tuple[str, EventType]] = Counter()
        self._time = _ChipTime(state, now_s)
        for job in sorted(state.jobs.values(), key=lambda job: _queued_s(job, now_s)):
            self._move(job, now_s)

    def note(self, writes: Writes, now_s: float) -> None:
        for job in writes.jobs.values():
            self._move(job, now_s)
            if job.attempt:
                self._time.note(job)
        for event in writes.events:
            if event.type is EventType.ENDED:
                self._ended[writes.jobs[event.job].tenant, event.state] += 1
            elif event.type in _SETBACKS:
                self._setbacks[writes.jobs[event.job].tenant, event.type] += 1

    def collect(self, state: ClusterState, now_s: float) -> Iterator[Metric]:
        tenants = list(state.accounts)
        jobs = {key: self._counts[key] for key in product(tenants, _UNENDED)}
        totals = {its: sum(jobs[tenant, its] for tenant in tenants) for its in _UNENDED}
        yield gauge("jobs", "Jobs that have not ended.", "tenant state", jobs)
        yield gauge("cluster_jobs", "The same, over all tenants.", "state", totals)

        waits = {name: now_s - next(iter(self._waits[name].values()), now_s) for name in tenants}
        longest = {(): max(waits.values(), default=0.0)}
        meaning = "How long a job has been pending, in cluster time."
        yield gauge("longest_wait_seconds", meaning, "tenant", waits)
        yield gauge("cluster_longest_wait_seconds", "The same, over all tenants.", "", longest)

        # Prometheus sees no increase in a series that first appears at 1, so all begin at 0.
        ended = {key: self._ended[key] for key in product(tenants, _ENDED)}
        setbacks = {key: self._setbacks[key] for key in product(tenants, _SETBACKS)}
        yield counter("jobs_ended", "Jobs that have ended.", "tenant state", ended)
        yield counter("job_setbacks", "Preemptions, and faults' events.", "tenant kind", setbacks)
        yield from self._time.collect(state, now_s)

    def rename_tenant(self, old: str, new: str) -> None:
        """Its counts are moved and not dropped, since the cluster's totals must never fall."""
        _rename(self._ended, old, new)
        _rename(self._setbacks, old, new)
        self._time.rename_tenant(old, new)

    def _move(self, job: JobRecord, now_s: float) -> None:
        if (former := self._states.pop(job.number, None)) is not None:
            self._counts[job.tenant, former] -= 1
        if not job.state.ended:
            self._states[job.number] = job.state
            self._counts[job.tenant, job.state] += 1
        if job.state is JobState.PENDING and not job.is_blocked:
            self._waits[job.tenant].setdefault(job.number, _queued_s(job, now_s))
        else:
            self._waits[job.tenant].pop(job.number, None)


def _rename(counts: dict[tuple[str, Any], Any], old: str, new: str) -> None:
    for key in [key for key in counts if key[0] == old]:
        counts[new, key[1]] += counts.pop(key)


def _queued_s(job: JobRecord, now_s: float) -> float:
    """A job that was sent back keeps its age in the queue, but has not starved while it ran."""
    if job.attempt is None:
        return job.queued_s
    ends_s = (now_s if lease.end_s is None else lease.end_s for lease in job.attempt.leases)
    return max(ends_s, default=now_s)


class _ChipTime:
    """Started jobs' time, and what of it was lost, each weighted by the job's chips."""

    def __init__(self, state: ClusterState, now_s: float) -> None:
        self._elapsed_s: dict[str, float] = defaultdict(float)
        self._lost_s: dict[tuple[str, str], float] = defaultdict(float)
        # What has been counted of each job's account, the stalest first.
        self._counted = OrderedDict(
            (job.number, lost_time(job, now_s)) for job in state.jobs.values() if job.attempt
        )

    def note(self, job: JobRecord) -> None:
        self._count(job, job.lost)
        if job.is_settled:
            del self._counted[job.number]

    def collect(self, state: ClusterState, now_s: float) -> Iterator[Metric]:
        for number in list(islice(self._counted, _MOST_ACCOUNTS_IN_SCRAPE)):
            if job := state.jobs.get(number):
                self._count(job, lost_time(job, now_s))
        elapsed = {name: self._elapsed_s[name] for name in state.accounts}
        lost = dict(self._lost_s)
        totals = {(): sum(self._elapsed_s.values())}, {(): sum(lost.values())}
        yield counter("job_chip_seconds", "Time running or recovering.", "tenant", elapsed)
        yield counter("lost_chip_seconds", "What of it was lost.", "tenant cause", lost)
        yield counter("cluster_job_chip_seconds", "Over all tenants.", "", totals[0])
        yield counter("cluster_lost_chip_seconds", "Over all tenants.", "", totals[1])

    def rename_tenant(self, old: str, new: str) -> None:
        _rename(self._lost_s, old, new)
        self._elapsed_s[new] += self._elapsed_s.pop(old, 0.0)

    def _count(self, job: JobRecord, account: LostTime) -> None:
        """A stall is found late and rewrites the account, but a counter must never fall."""
        counted = self._counted.setdefault(job.number, LostTime())
        self._counted.move_to_end(job.number)
        chips = job.chips * job.spec.gangs
        if (more_s := account.elapsed_s - counted.elapsed_s) > 0:
            self._elapsed_s[job.tenant] += chips * more_s
            counted.elapsed_s = account.elapsed_s
        for cause, lost_s in account.by_cause_s.items():
            if (more_s := lost_s - counted.by_cause_s.get(cause, 0.0)) > 0:
                self._lost_s[job.tenant, cause] += chips * more_s
                counted.by_cause_s[cause] = lost_s
