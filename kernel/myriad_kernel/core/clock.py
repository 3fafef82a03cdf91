"""Cluster time in a live server, and the dates that it falls on."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter

# Of cluster time, or of Unix time.
Span = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Stretch:
    """From this moment on, cluster time ran steadily at `speed` against the wall clock."""

    start_s: float
    start_unix_s: float
    speed: float

    def unix_s(self, time_s: float) -> float:
        return self.start_unix_s + (time_s - self.start_s) / self.speed

    def time_s(self, unix_s: float) -> float:
        return self.start_s + (unix_s - self.start_unix_s) * self.speed


@dataclass(frozen=True)
class Clock:
    """Runs from `start_s` at `speed` cluster seconds a second."""

    start_s: float
    speed: float
    _started: float = field(default_factory=lambda: time.monotonic())

    @property
    def now_s(self) -> float:
        return self.start_s + (time.monotonic() - self._started) * self.speed

    def wall_s_until(self, time_s: float) -> float:
        return max(time_s - self.now_s, 0.0) / self.speed

    def stretch_from(self, time_s: float) -> Stretch:
        """By the wall clock as it is set now."""
        while True:  # A pause between the two readings would pass for a jump of the wall clock.
            now_s, unix_s = self.now_s, time.time()
            if self.now_s - now_s < 0.1 * self.speed:
                return Stretch(time_s, unix_s - (now_s - time_s) / self.speed, self.speed)


@dataclass(frozen=True, slots=True)
class Timeline:
    """Gives each cluster time its date.

    A stretch begins when a server starts, and when its host's clock is set. They are only ever
    added, so a date that has passed never changes.
    """

    stretches: tuple[Stretch, ...] = (Stretch(0.0, 0.0, 1.0),)

    def unix_s(self, time_s: float) -> float:
        """The moment at which a stretch begins is the last that the one before had stored."""
        index = bisect_left(self.stretches, time_s, key=attrgetter("start_s"))
        return self.stretches[max(index - 1, 0)].unix_s(time_s)

    def time_s(self, unix_s: float) -> float:
        """When a date will come, if the server runs on as it does."""
        return self.stretches[-1].time_s(unix_s)

    def spans(self, from_unix_s: float, to_unix_s: float) -> list[Span]:
        """The cluster time between two dates: one span, unless the wall clock has been set back."""
        spans: list[Span] = []
        for stretch, (first_s, last_s) in self._extents():
            since_s = max(stretch.time_s(from_unix_s), first_s)
            if since_s < (until_s := min(stretch.time_s(to_unix_s), last_s)):
                is_adjoining = spans and spans[-1][1] == since_s
                spans.append((spans.pop()[0] if is_adjoining else since_s, until_s))
        return spans

    def reached_s(self, unix_s: float) -> float:
        """The cluster time before which everything is older than this date."""
        return self.spans(unix_s, math.inf)[0][0]

    def dates_until(self, time_s: float) -> Span:
        """The earliest and the latest date of any cluster time so far."""
        dates = [
            stretch.unix_s(min(max(edge_s, 0.0), time_s))
            for stretch, edges_s in self._extents()
            for edge_s in edges_s
        ]
        return min(dates), max(dates)

    def _extents(self) -> Iterator[tuple[Stretch, Span]]:
        edges = [-math.inf, *(each.start_s for each in self.stretches[1:]), math.inf]
        return zip(self.stretches, pairwise(edges), strict=True)
