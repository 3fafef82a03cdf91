"""Waiting jobs, in buckets of interchangeable jobs, so that a cycle's cost ignores their number."""

import heapq
import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.queue.demand import Demand

# Backfill takes the oldest among this many of a bucket's shortest jobs.
_BACKFILL_LOOKS_AT = 256


class JobProfile(NamedTuple):
    """What the jobs of one bucket share. If its oldest cannot start, only a shorter can."""

    tenant: str
    priority: int
    preemptible: bool
    demand: Demand


@dataclass(frozen=True, slots=True)
class PendingJob:
    job: JobRecord
    profile: JobProfile
    expected_s: float

    @property
    def is_current(self) -> bool:
        """A job that waited for a replica may have been preempted whole earlier in the cycle."""
        return self.job.is_waiting or self.job.lacks_replicas


@dataclass(slots=True, eq=False)
class Bucket:
    profile: JobProfile
    jobs: dict[int, PendingJob] = field(default_factory=dict)
    # Job numbers count up with submission, so they order by age, also after a preemption.
    by_age: list[int] = field(default_factory=list)
    by_length: list[tuple[float, int]] = field(default_factory=list)

    @property
    def head(self) -> PendingJob:
        return self.jobs[self.by_age[0]]

    def oldest_within(self, window_s: float) -> PendingJob | None:
        count = min(bisect_right(self.by_length, (window_s, math.inf)), _BACKFILL_LOOKS_AT)
        return self.jobs[min(n for _, n in self.by_length[:count])] if count else None


class Queue:
    def __init__(self) -> None:
        self.buckets: dict[JobProfile, Bucket] = {}
        self._bucket_of: dict[int, Bucket] = {}

    def find(self, number: int) -> PendingJob | None:
        return self._bucket_of[number].jobs[number] if number in self._bucket_of else None

    def add(self, pending: PendingJob) -> bool:
        """Whether the job might start where the others of its bucket could not."""
        number = pending.job.number
        bucket = self._bucket_of[number] = self.buckets.setdefault(
            pending.profile, Bucket(pending.profile)
        )
        bucket.jobs[number] = pending
        insort(bucket.by_age, number)
        insort(bucket.by_length, (pending.expected_s, number))
        return number in (bucket.by_age[0], bucket.by_length[0][1])

    def discard(self, number: int) -> bool:
        if (bucket := self._bucket_of.pop(number, None)) is None:
            return False
        pending = bucket.jobs.pop(number)
        del bucket.by_age[bisect_left(bucket.by_age, number)]
        del bucket.by_length[bisect_left(bucket.by_length, (pending.expected_s, number))]
        if not bucket.jobs:
            del self.buckets[bucket.profile]
        return True


class Ageing:
    """Lifts a job to the priority of any waiting job that it has out-waited.

    Waiting `step_s` longer is worth one step of priority. A job is lifted to a rival's level and
    never past it, so where priorities are equal, age does not override fair share.
    """

    def __init__(self, queue: Queue, step_s: float) -> None:
        self._step_s = step_s
        self._priorities = sorted({profile.priority for profile in queue.buckets}, reverse=True)
        self._bars: list[float] = []
        if len(self._priorities) > 1:
            oldest = dict.fromkeys(self._priorities, math.inf)
            for profile, bucket in queue.buckets.items():
                oldest[profile.priority] = min(
                    oldest[profile.priority], self._lateness(bucket.head)
                )
            self._bars = list(accumulate(oldest.values(), max))

    def level(self, pending: PendingJob) -> int:
        passed = bisect_right(self._bars, self._lateness(pending)) if self._bars else 0
        if passed == len(self._bars):
            return pending.profile.priority
        return max(pending.profile.priority, self._priorities[passed])

    def _lateness(self, pending: PendingJob) -> float:
        return pending.job.queued_s / self._step_s - pending.profile.priority


def buckets_in_order(
    queue: Queue,
    ageing: Ageing,
    sort_key: Callable[[PendingJob, int], tuple[float, ...]],
    matters: Callable[[Bucket], bool],
) -> Iterator[Bucket]:
    """Yield buckets in scheduling order, and a bucket again for as long as it gets shorter.

    Within a tenant the order is priority, then age, so a small job never overtakes a large one
    merely because it fits the quota. Tenants take turns by the `sort_key` of their next job,
    given its level, lowest first. Buckets that no longer matter are passed over.
    """
    own: dict[str, list[tuple[int, int, Bucket]]] = defaultdict(list)
    for profile, bucket in queue.buckets.items():
        own[profile.tenant].append((-ageing.level(bucket.head), bucket.by_age[0], bucket))
    turns: list[tuple[tuple[float, ...], int, str]] = []

    def enter(tenant: str) -> None:
        buckets = own[tenant]
        while buckets and not matters(buckets[0][2]):
            heapq.heappop(buckets)
        if buckets:
            negated_level, number, bucket = buckets[0]
            rank = sort_key(bucket.head, -negated_level) if len(own) > 1 else ()
            heapq.heappush(turns, (rank, number, tenant))

    for tenant, buckets in own.items():
        heapq.heapify(buckets)
        enter(tenant)
    while turns:
        tenant = heapq.heappop(turns)[2]
        bucket = heapq.heappop(own[tenant])[2]
        length = len(bucket.jobs)
        if matters(bucket):
            yield bucket
        if 0 < len(bucket.jobs) < length:
            heapq.heappush(own[tenant], (-ageing.level(bucket.head), bucket.by_age[0], bucket))
        enter(tenant)
