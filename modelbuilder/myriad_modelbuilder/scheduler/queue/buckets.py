"""Waiting jobs, in buckets of interchangeable jobs, so that a cycle's cost ignores their number."""

import math
from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple, Self

from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.queue.demand import Demand

# Backfill takes the oldest among this many of a bucket's shortest jobs.
_BACKFILL_LOOKS_AT = 256
# A tenant and one of its users. The jobs of a line go by priority, and then by age.
Line = tuple[str, str]


class JobProfile(NamedTuple):
    """What the jobs of one bucket share. If its oldest cannot start, only a shorter can."""

    tenant: str
    priority: int
    preemptible: bool
    demand: Demand
    owner: str = ""
    may_preempt_colleagues: bool = True
    # One that may not is kept off chips that are only lent, and must not hold up those that may.
    may_rerun: bool = True

    @property
    def line(self) -> Line:
        return self.tenant, self.owner

    def may_preempt_own(self, job: JobRecord) -> bool:
        """Whether that is a job of its own tenant against which its priority counts."""
        is_own = self.may_preempt_colleagues or job.owner == self.owner
        return is_own and job.tenant == self.tenant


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
        # While there is an index: the buckets that have changed since it last looked.
        self.touched: dict[Bucket, None] | None = None

    def find(self, number: int) -> PendingJob | None:
        return self._bucket_of[number].jobs[number] if number in self._bucket_of else None

    def find_all(self, numbers: Iterable[int]) -> list[PendingJob]:
        return [bucket.jobs[n] for n in numbers if (bucket := self._bucket_of.get(n))]

    def add(self, pending: PendingJob) -> bool:
        """Whether the job might start where the others of its bucket could not."""
        number = pending.job.number
        if (bucket := self.buckets.get(pending.profile)) is None:
            bucket = self.buckets[pending.profile] = Bucket(pending.profile)
        self._bucket_of[number] = bucket
        bucket.jobs[number] = pending
        insort(bucket.by_age, number)
        insort(bucket.by_length, (pending.expected_s, number))
        is_hopeful = number in (bucket.by_age[0], bucket.by_length[0][1])
        if is_hopeful and self.touched is not None:
            self.touched[bucket] = None
        return is_hopeful

    def discard(self, number: int) -> bool:
        if (bucket := self._bucket_of.pop(number, None)) is None:
            return False
        if self.touched is not None:
            self.touched[bucket] = None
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

    def __init__(self, priorities: list[int], bars: list[float], step_s: float) -> None:
        """From the highest priority down. A job that is less late than a bar is lifted to it."""
        self._priorities, self._bars, self._step_s = priorities, bars, step_s

    @classmethod
    def of(cls, queue: Queue, step_s: float) -> Self:
        priorities = {profile.priority for profile in queue.buckets}
        if len(priorities) < 2:
            return cls([], [], step_s)
        oldest = dict.fromkeys(sorted(priorities, reverse=True), math.inf)
        for profile, bucket in queue.buckets.items():
            oldest[profile.priority] = min(oldest[profile.priority], lateness(bucket.head, step_s))
        return cls(list(oldest), list(accumulate(oldest.values(), max)), step_s)

    def level(self, pending: PendingJob) -> int:
        if len(self._bars) < 2:
            return pending.profile.priority
        passed = bisect_right(self._bars, lateness(pending, self._step_s))
        if passed == len(self._bars):
            return pending.profile.priority
        return max(pending.profile.priority, self._priorities[passed])


def lateness(pending: PendingJob, step_s: float) -> float:
    return pending.job.queued_s / step_s - pending.profile.priority
