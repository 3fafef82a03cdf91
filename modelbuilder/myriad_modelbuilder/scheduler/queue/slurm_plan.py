"""A backfill pass's plan for one pool: whole nodes, reserved for each job that must wait."""

import math
from bisect import bisect_right, insort
from collections.abc import Callable
from itertools import accumulate
from operator import itemgetter, or_
from typing import NamedTuple

from myriad_kernel.core.chipset import ChipSet
from myriad_modelbuilder.scheduler.queue.cache import Busy
from myriad_modelbuilder.scheduler.queue.slurm_nodes import Shape
from myriad_modelbuilder.scheduler.queue.slurm_rules import SlurmSettings

# Slurm lets running jobs end in batches, over a span that doubles from this (`bf_window_linear`).
_FIRST_SPAN_S = 30.0


class Booking(NamedTuple):
    start_s: float
    end_s: float
    chips: ChipSet


class Plan:
    """Chips are in the pool's own numbering. `busy` gives when running jobs reach their limits."""

    def __init__(
        self,
        settings: SlurmSettings,
        now_s: float,
        free: ChipSet,
        healthy: ChipSet,
        busy: Callable[[], list[Busy]],
    ) -> None:
        self.free, self.healthy = free, healthy
        self._settings, self._now_s, self._list_busy = settings, now_s, busy
        self._bookings: list[Booking] = []
        self._busy: list[Busy] | None = None
        self._still_taken: list[ChipSet] = []
        # Where a like job found no earlier room, the next will find none either.
        self._sought_to_s: dict[tuple[Shape, float], float] = {}
        # That the last booking took.
        self.tries = 0

    def book(self, booking: Booking) -> None:
        insort(self._bookings, booking)

    def note_start(self, free: ChipSet) -> None:
        self.free, self._busy = free, None

    def usable_now(self, limit_s: float) -> ChipSet:
        free = self.free
        for start_s, end_s, chips in self._bookings:
            if start_s > self._now_s + limit_s:
                break
            if end_s > self._now_s:
                free &= ~chips
        return free

    def booking_for(self, shape: Shape, limit_s: float) -> Booking | None:
        """The first that delays no job ahead."""
        settings, from_s = self._settings, self._sought_to_s.get((shape, limit_s), self._now_s)
        self.tries = 0
        while from_s <= self._now_s + settings.window_s:
            self.tries += 1
            self._sought_to_s[shape, limit_s] = from_s
            booked, later_s = 0, math.inf
            for start_s, end_s, chips in self._bookings:
                if start_s > from_s + limit_s:
                    break
                if end_s > from_s:
                    booked |= chips
                    if end_s < later_s:
                        later_s = end_s
            opening = self._opening(shape, self.healthy & ~booked)
            if opening is None or opening[0] > later_s:
                from_s = later_s
                continue
            start_s = max(opening[0], from_s)
            if start_s > self._now_s + settings.window_s:
                return None
            booking = Booking(
                settings.rounded_down(start_s, settings.resolution_s),
                settings.rounded_down(start_s + limit_s, settings.resolution_s),
                shape.whole_nodes(opening[1]),
            )
            if start_s == from_s or not self._collides(booking):
                return booking
            from_s = start_s
        return None

    def _collides(self, new: Booking) -> bool:
        return any(
            start_s < new.end_s and end_s > new.start_s and chips & new.chips
            for start_s, end_s, chips in self._bookings
        )

    def _opening(self, shape: Shape, usable: ChipSet) -> Busy | None:
        """When the job will fit among the usable chips, and those that are free then."""
        if not shape.fits(usable):
            return None
        if shape.fits(usable & self.free):
            return self._now_s, usable & self.free
        busy = self._running()
        first_s = next((end_s for end_s, chips in busy if chips & usable), self._now_s)
        base_s = self._settings.rounded_down(first_s, _FIRST_SPAN_S) + _FIRST_SPAN_S
        span_s, ended = _FIRST_SPAN_S, 0
        while ended < len(busy):
            ended = max(bisect_right(busy, base_s + span_s, key=itemgetter(0)), ended + 1)
            # A batch ends only on a job that is in the way, however late that job is.
            while ended < len(busy) and not busy[ended - 1][1] & usable:
                ended += 1
            if shape.fits(free := usable & ~self._still_taken[ended]):
                ends_s = (end_s for end_s, chips in reversed(busy[:ended]) if chips & usable)
                return next(ends_s, self._now_s), free
            span_s *= 2
            while ended < len(busy) and busy[ended][0] > base_s + span_s:
                span_s *= 2
        return None

    def _running(self) -> list[Busy]:
        if self._busy is None:
            self._busy = sorted(self._list_busy(), key=itemgetter(0))
            taken = accumulate(map(itemgetter(1), reversed(self._busy)), or_, initial=0)
            self._still_taken = [*taken][::-1]
        return self._busy
