"""Waiting jobs, in lines of interchangeable jobs, so that a cycle's cost ignores their number."""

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

# Backfill takes the oldest among this many of a line's shortest jobs.
_BACKFILL_LOOKS_AT = 256


class Profile(NamedTuple):
    """What the jobs of one line have in common. If its oldest cannot start, only a shorter can."""

    tenant: str
    priority: int
    preemptible: bool
    demand: Demand


@dataclass(frozen=True, slots=True)
class Waiter:
    job: JobRecord
    profile: Profile
    expected_s: float

    @property
    def is_current(self) -> bool:
        """A job that waited for a replica may have been preempted whole earlier in the cycle."""
        return self.job.is_waiting or self.job.lacks_replicas


@dataclass(slots=True, eq=False)
class Line:
    profile: Profile
    waiters: dict[int, Waiter] = field(default_factory=dict)
    # Job numbers count up with submission, so they order by age, also after a preemption.
    by_age: list[int] = field(default_factory=list)
    by_length: list[tuple[float, int]] = field(default_factory=list)

    @property
    def head(self) -> Waiter:
        return self.waiters[self.by_age[0]]

    def oldest_within(self, window_s: float) -> Waiter | None:
        count = min(bisect_right(self.by_length, (window_s, math.inf)), _BACKFILL_LOOKS_AT)
        return self.waiters[min(n for _, n in self.by_length[:count])] if count else None


class Queue:
    def __init__(self) -> None:
        self.lines: dict[Profile, Line] = {}
        self._line_of: dict[int, Line] = {}

    def find(self, number: int) -> Waiter | None:
        return self._line_of[number].waiters[number] if number in self._line_of else None

    def add(self, waiter: Waiter) -> bool:
        """Whether the job might start where the others of its line could not."""
        number = waiter.job.number
        line = self._line_of[number] = self.lines.setdefault(waiter.profile, Line(waiter.profile))
        line.waiters[number] = waiter
        insort(line.by_age, number)
        insort(line.by_length, (waiter.expected_s, number))
        return number in (line.by_age[0], line.by_length[0][1])

    def discard(self, number: int) -> bool:
        if (line := self._line_of.pop(number, None)) is None:
            return False
        waiter = line.waiters.pop(number)
        del line.by_age[bisect_left(line.by_age, number)]
        del line.by_length[bisect_left(line.by_length, (waiter.expected_s, number))]
        if not line.waiters:
            del self.lines[line.profile]
        return True


class Ageing:
    """Lifts a job to the priority of any waiting job that it has out-waited.

    Waiting `step_s` longer is worth one step of priority. A job is lifted to a rival's level and
    never past it, so where priorities are equal, age does not override fair share.
    """

    def __init__(self, queue: Queue, step_s: float) -> None:
        self._step_s = step_s
        self._priorities = sorted({profile.priority for profile in queue.lines}, reverse=True)
        self._bars: list[float] = []
        if len(self._priorities) > 1:
            oldest = dict.fromkeys(self._priorities, math.inf)
            for profile, line in queue.lines.items():
                oldest[profile.priority] = min(oldest[profile.priority], self._lateness(line.head))
            self._bars = list(accumulate(oldest.values(), max))

    def level(self, waiter: Waiter) -> int:
        passed = bisect_right(self._bars, self._lateness(waiter)) if self._bars else 0
        if passed == len(self._bars):
            return waiter.profile.priority
        return max(waiter.profile.priority, self._priorities[passed])

    def _lateness(self, waiter: Waiter) -> float:
        return waiter.job.submit_s / self._step_s - waiter.profile.priority


def in_turn(
    queue: Queue,
    ageing: Ageing,
    standing: Callable[[Waiter, int], tuple[float, ...]],
    matters: Callable[[Line], bool],
) -> Iterator[Line]:
    """Yield lines in scheduling order, and a line again for as long as it gets shorter.

    Within a tenant the order is priority, then age, so a small job never overtakes a large one
    merely because it fits the quota. Tenants take turns by the `standing` of their next job,
    given its level, lowest first. Lines that no longer matter are passed over.
    """
    own: dict[str, list[tuple[int, int, Line]]] = defaultdict(list)
    for profile, line in queue.lines.items():
        own[profile.tenant].append((-ageing.level(line.head), line.by_age[0], line))
    turns: list[tuple[tuple[float, ...], int, str]] = []

    def enter(tenant: str) -> None:
        lines = own[tenant]
        while lines and not matters(lines[0][2]):
            heapq.heappop(lines)
        if lines:
            negated_level, number, line = lines[0]
            rank = standing(line.head, -negated_level) if len(own) > 1 else ()
            heapq.heappush(turns, (rank, number, tenant))

    for tenant, lines in own.items():
        heapq.heapify(lines)
        enter(tenant)
    while turns:
        tenant = heapq.heappop(turns)[2]
        line = heapq.heappop(own[tenant])[2]
        length = len(line.waiters)
        if matters(line):
            yield line
        if 0 < len(line.waiters) < length:
            heapq.heappush(own[tenant], (-ageing.level(line.head), line.by_age[0], line))
        enter(tenant)


def every_waiter(
    queue: Queue, ageing: Ageing, standing: Callable[[Waiter, int], tuple[float, ...]]
) -> Iterator[Waiter]:
    """All waiting jobs, in the order that they would take if the tenants' standing stayed."""
    own: dict[str, list[Iterator[Waiter]]] = defaultdict(list)
    for profile, line in queue.lines.items():
        own[profile.tenant].append(map(line.waiters.__getitem__, line.by_age))
    by_tenant = (
        heapq.merge(*lines, key=lambda w: (-ageing.level(w), w.job.number))
        for lines in own.values()
    )
    return heapq.merge(*by_tenant, key=lambda w: (standing(w, ageing.level(w)), w.job.number))
