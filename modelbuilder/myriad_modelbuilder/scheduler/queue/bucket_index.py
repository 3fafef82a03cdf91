"""A deep queue's buckets as columns, so that a cycle sorts and skips them with no loop in Python.

A bucket that gets nowhere rules out all that are no easier to serve, until something changes.
"""

import math
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_modelbuilder.scheduler.placement.placer import Placer
from myriad_modelbuilder.scheduler.queue.buckets import (
    Ageing,
    Bucket,
    JobProfile,
    Line,
    Queue,
    lateness,
)

_NEVER = np.iinfo(np.int32).max


class _Columns:
    """One row for each bucket. An unused row has a tenant, a line and a lane of -1."""

    def __init__(self) -> None:
        # Numbered as they are first seen.
        self.tenant = np.zeros(0, np.int64)
        self.line = np.zeros(0, np.int64)
        self.lane = np.zeros(0, np.int32)
        self.priority_id = np.zeros(0, np.int64)
        self.priority = np.zeros(0, np.int32)
        self.chips = np.zeros(0, np.int32)
        self.shortest_s = np.zeros(0, np.float64)
        # Of its oldest job.
        self.number = np.zeros(0, np.int64)
        self.lateness = np.zeros(0, np.float64)
        self.is_endless = np.zeros(0, np.bool_)
        # How many claims the cycle had made when the bucket was ruled out, since the last change.
        self.failed_under = np.zeros(0, np.int32)
        # The same since a cycle last reached the end of the queue, whatever has changed.
        self.tried_under = np.zeros(0, np.int32)

    def extend(self, rows: int) -> None:
        for name, column in vars(self).items():
            setattr(self, name, np.append(column, np.zeros(rows, column.dtype)))
        self.blank(slice(-rows, None))

    def blank(self, rows: int | slice) -> None:
        self.tenant[rows] = self.line[rows] = self.lane[rows] = -1
        self.lateness[rows] = math.inf


class UserLimit(NamedTuple):
    """Which of a line's buckets its user's limit stops, so that none of them needs a try."""

    room: float
    # The job that the room is kept for. Those behind it must fit the room, and end in the window.
    priority: int = 0
    number: int = 0
    window_s: float = 0.0


def lane_of(profile: JobProfile, placer: Placer) -> Hashable:
    """Within a lane, what stops a job also stops any with more chips and no higher priority.

    Users share lanes, though their limits and their own running jobs can set them apart.
    """
    profile = profile._replace(owner="")
    demand, pools, shapes = profile.demand, placer.inventory.pools, []
    if demand.sizes:  # A larger size may end soon enough to backfill.
        return profile
    for option in demand.options:
        (name, want), *others = option.wants
        # These may hold out for better chips, need a size to be valid, or share a chip.
        if others or option.compact or pools[name].system.fabric.slice_sizes or want.chips == 1:
            return profile._replace(priority=0)
        # Replicas that each fill part of a tray pack in ways of their own.
        each = want.chips if option.gangs > 1 else None
        shapes.append((name, want.segment, each, option.workers and option.workers.each))
    others_shared = (v for k, v in profile._asdict().items() if k not in ("priority", "demand"))
    return (*others_shared, tuple(shapes))


class BucketIndex:
    def __init__(self, queue: Queue, placer: Placer, ageing_s: float) -> None:
        self._queue, self._placer, self._ageing_s = queue, placer, ageing_s
        self._columns = _Columns()
        self._buckets: list[Bucket | None] = []
        self._row_of: dict[Bucket, int] = {}
        self._unused_rows: list[int] = []
        self._tenants: dict[str, int] = {}
        self._line_ids: dict[Line, int] = {}
        # By a line's id: the lowest priority that its user runs, above which a job may preempt.
        self._lowest_running = np.zeros(0, np.float64)
        self._lanes: dict[Hashable, int] = {}
        self._priority_ids: dict[int, int] = {}
        # The priorities from the highest, and each id's place among them.
        self._priorities = self._place_of = np.zeros(0, np.int64)
        # All rows by line and then in the order of the queue, and each line's part of them.
        self._sorted = np.zeros(0, np.int64)
        self.lines: dict[Line, NDArray[np.int64]] = {}
        self.ageing = Ageing([], [], ageing_s)
        # Those that buckets were ruled out under, in the order in which they were made.
        self._claims: list[Hashable] = []
        self._nominated: Hashable = None
        # How often it has forgotten its failures since a cycle last reached the end of the queue.
        self.restarts = 0
        self._has_failures = False
        queue.touched = dict.fromkeys(queue.buckets.values())

    def refresh(self) -> None:
        """Take in what has joined or left the queue."""
        if touched := self._queue.touched:
            self._queue.touched = {}
            for bucket in touched:
                (self._write if bucket.jobs else self._erase)(bucket)
            self._sort()

    @property
    def is_wasteful(self) -> bool:
        """Whether most of what it holds is of buckets that have gone."""
        ids = max(len(self._lanes), len(self._line_ids), len(self._priority_ids))
        held = max(len(self._buckets), ids)
        return held > 4 * len(self._queue.buckets) + 1000

    def in_order(self, line: Line) -> Iterator[Bucket]:
        rows = self.lines[line]
        return (bucket for row in rows if (bucket := self._buckets[row]) and bucket.jobs)

    def highest_priority(self, tenant: str) -> int | None:
        priorities = self._columns.priority[self._columns.tenant == self._tenants.get(tenant, -2)]
        return int(priorities.max()) if len(priorities) else None

    def note_lowest_running(self, line: Line, priority: float) -> None:
        self._lowest_running[self._line_ids[line]] = priority

    def next_hopeful(
        self,
        line: NDArray[np.int64],
        start: int,
        claims: int,
        limit: UserLimit | None,
        *,
        untried: bool,
    ) -> tuple[int, Bucket] | None:
        """The first from this place in a line that is not ruled out, and its place."""
        failed, tried = self._columns.failed_under, self._columns.tried_under
        # The very next is often the one, and looking at a few costs less than at all.
        for first, stop in ((start, start + 64), (start + 64, len(line))):
            if not len(rows := line[first:stop]):
                break
            hopeful = failed[rows] > claims
            if untried:
                hopeful &= tried[rows] > claims
            if limit and hopeful.any():
                hopeful &= ~self._stopped_by(limit, rows)
            for place in hopeful.nonzero()[0]:
                if (bucket := self._buckets[rows[place]]) and bucket.jobs:
                    return first + int(place), bucket
        return None

    def _stopped_by(self, limit: UserLimit, rows: NDArray[np.int64]) -> NDArray[np.bool_]:
        columns = self._columns
        priority = columns.priority[rows]
        stopped: NDArray[np.bool_] = priority <= self._lowest_running[columns.line[rows[0]]]
        if limit.room > 0:
            stopped &= priority + (columns.number[rows] < limit.number) <= limit.priority
            stopped &= (columns.chips[rows] > limit.room) | (
                columns.shortest_s[rows] > limit.window_s
            )
        return stopped

    def is_ruled_out(self, bucket: Bucket, claims: float = _NEVER - 1) -> bool:
        row = self._row_of.get(bucket)
        return row is not None and bool(self._columns.failed_under[row] <= claims)

    def was_tried(self, bucket: Bucket, claims: int) -> bool:
        row = self._row_of.get(bucket)
        return row is not None and bool(self._columns.tried_under[row] <= claims)

    def rule_out(self, bucket: Bucket, claims: int) -> None:
        if (row := self._row_of.get(bucket)) is not None:
            self._has_failures = True
            self._columns.failed_under[row] = self._columns.tried_under[row] = claims

    def rule_out_harder(
        self,
        bucket: Bucket,
        claims: int,
        longer_than_s: float,
        most_chips: float,
        endless: bool,
        with_colleagues: bool,
    ) -> None:
        """Those of its lane, within these bounds. `endless` takes in jobs of unknown length.

        A colleague's bucket is never ruled out if it might preempt its own user's jobs.
        """
        if (row := self._row_of.get(bucket)) is None:
            return
        columns = self._columns
        harder = columns.lane == columns.lane[row]
        harder &= columns.chips >= columns.chips[row]
        harder &= columns.priority <= columns.priority[row]
        if longer_than_s > -math.inf:
            harder &= columns.shortest_s > longer_than_s
        if most_chips < math.inf:
            harder &= columns.chips <= most_chips
        if not endless:
            harder &= ~columns.is_endless
        rows = harder.nonzero()[0]
        if len(self._line_ids) > len(self._tenants):
            lines = columns.line[rows]
            is_alike = with_colleagues & (columns.priority[rows] <= self._lowest_running[lines])
            rows = rows[is_alike | (lines == columns.line[row])]
        for marks in (self._columns.failed_under, self._columns.tried_under):
            marks[rows] = np.minimum(marks[rows], claims)

    def begin_cycle(self, nominated: Hashable, claimants: Iterator[Bucket]) -> None:
        """`claimants` held reservations, and must come up again however little is tried."""
        if nominated != self._nominated:
            self.forget_failures()
            self._nominated = nominated
        for bucket in filter(self._row_of.__contains__, claimants):
            self._columns.tried_under[self._row_of[bucket]] = _NEVER

    def note_claim(self, earlier: int, claim: Hashable) -> None:
        """A failure stands only behind the very claims that it was met under."""
        if self._claims[earlier : earlier + 1] != [claim]:
            self.restarts += len(self._claims) > earlier
            self._claims[earlier:] = [claim]
            self._columns.failed_under[self._columns.failed_under > earlier] = _NEVER

    def forget_failures(self) -> None:
        self._nominated = None
        if self._has_failures:
            self._has_failures = False
            self.restarts += 1
            self._columns.failed_under[:] = _NEVER

    def end_round(self) -> None:
        self.restarts = 0
        self._columns.tried_under[:] = _NEVER

    def _write(self, bucket: Bucket) -> None:
        columns, profile, head = self._columns, bucket.profile, bucket.head
        if (row := self._row_of.get(bucket)) is None:
            row = self._row_of[bucket] = self._new_row()
            self._buckets[row] = bucket
            lane = lane_of(profile, self._placer)
            columns.tenant[row] = self._tenants.setdefault(profile.tenant, len(self._tenants))
            columns.line[row] = self._line_ids.setdefault(profile.line, len(self._line_ids))
            columns.lane[row] = self._lanes.setdefault(lane, len(self._lanes))
            columns.priority[row] = profile.priority
            ids = self._priority_ids
            columns.priority_id[row] = ids.setdefault(profile.priority, len(ids))
            columns.chips[row] = profile.demand.chips
            columns.tried_under[row] = _NEVER
        columns.number[row] = head.job.number
        columns.lateness[row] = lateness(head, self._ageing_s)
        columns.is_endless[row] = head.expected_s == math.inf
        columns.shortest_s[row] = bucket.by_length[0][0]
        columns.failed_under[row] = _NEVER

    def _erase(self, bucket: Bucket) -> None:
        if (row := self._row_of.pop(bucket, None)) is not None:
            self._columns.blank(row)
            self._buckets[row] = None
            self._unused_rows.append(row)

    def _new_row(self) -> int:
        if not self._unused_rows:
            size = len(self._buckets)
            added = range(size, max(size + size // 8 + 16, len(self._queue.buckets)))
            self._columns.extend(len(added))
            self._buckets += [None] * len(added)
            self._unused_rows += reversed(added)
            self._sorted = np.append(self._sorted, added)
        return self._unused_rows.pop()

    def _sort(self) -> None:
        """The order that `Ageing.level` and age give. It is quick from nearly the same one."""
        columns, rows = self._columns, self._sorted
        self._lowest_running = np.full(len(self._line_ids), -math.inf)
        if len(self._priorities) < len(self._priority_ids):
            priorities = np.fromiter(self._priority_ids, np.int64)
            highest_first = np.argsort(-priorities)
            self._priorities, self._place_of = priorities[highest_first], np.argsort(highest_first)
        late, steps_down = columns.lateness, self._place_of[columns.priority_id]
        oldest = np.full(len(self._priorities), math.inf)
        np.minimum.at(oldest, steps_down, late)
        present = np.flatnonzero(oldest < math.inf)
        bars = np.maximum.accumulate(oldest[present])
        self.ageing = Ageing(self._priorities[present].tolist(), bars.tolist(), self._ageing_s)
        # Only a job that is below the bar of the priorities above its own is lifted.
        oldest[oldest == math.inf] = -math.inf
        above = np.append(-math.inf, np.maximum.accumulate(oldest))
        lifted = np.flatnonzero(late < above[steps_down])
        steps_down[lifted] = present[np.searchsorted(bars, late[lifted], "right")]
        per_step = int(columns.number.max()) + 1
        per_line = len(oldest) * per_step
        keys = (columns.line * per_line + steps_down * per_step + columns.number)[rows]
        order = np.argsort(keys, kind="stable")
        self._sorted = rows = rows[order]
        firsts = np.arange(len(self._line_ids) + 1) * per_line
        edges = np.searchsorted(keys, firsts, sorter=order).tolist()
        self.lines = {
            line: rows[edges[index] : edges[index + 1]]
            for line, index in self._line_ids.items()
            if edges[index] < edges[index + 1]
        }
