"""Holds as they are stored, and when they begin and end.

In a server those are dates, which no restart moves.
"""

import math
from dataclasses import dataclass, replace

from myriad.dates import format_date
from myriad.errors import InvalidInput
from myriad.specs.cluster import HoldSpec
from myriad_kernel.core.chipset import Runs
from myriad_kernel.core.clock import Timeline
from myriad_kernel.core.host import Host

# Dates are rounded to about a microsecond.
_SAME_DATE_S = 1e-3


@dataclass(frozen=True, slots=True)
class Booking:
    """What makes a hold a reservation: it drains its chips, but not for this tenant's jobs."""

    tenant: str
    pool: str
    chips: int
    # In a simulated pool, whose targets name only whole trays: the chips themselves.
    runs: Runs = ()


@dataclass(frozen=True, slots=True)
class HoldRecord:
    number: int
    spec: HoldSpec
    start_s: float
    # In cluster time, where that is not the spec's `duration`.
    length_s: float | None = None
    # In a server these govern, and the cluster times follow them.
    start_unix_s: float | None = None
    end_unix_s: float | None = None
    booking: Booking | None = None

    @property
    def id(self) -> str:
        return f"{'reservation' if self.booking else 'hold'}-{self.number}"

    @property
    def label(self) -> str:
        return self.id if self.booking else f"{self.id} ({self.spec.mode})"

    @property
    def begins_empty(self) -> bool:
        """Whether the jobs in its way must have had their grace periods before it begins."""
        return bool(self.booking) or self.spec.mode == "maintenance"

    @property
    def end_s(self) -> float:
        length_s = self.spec.duration if self.length_s is None else self.length_s
        return self.start_s + (math.inf if length_s is None else length_s)

    def overlaps(self, other: "HoldRecord") -> bool:
        return self.start_s < other.end_s and other.start_s < self.end_s


def booked(
    number: int, spec: HoldSpec, host: Host | None, is_real: bool, now_s: float
) -> HoldRecord:
    """Its durations are in real time if it has a date or `is_real`, and else in cluster time."""
    if host is None:
        if spec.at or spec.until:
            raise InvalidInput("A replay has no dates. Give the hold `starts_in` and `duration`.")
        return HoldRecord(number, spec, now_s + spec.starts_in)
    speed = host.speed if is_real or spec.at or spec.until else 1.0
    timeline = host.timeline
    start_s = timeline.time_s(spec.at) if spec.at else now_s + spec.starts_in * speed
    end_s = start_s + (spec.duration or math.inf) * speed
    if spec.until:
        end_s = timeline.time_s(spec.until)
    if end_s <= (start_s := max(start_s, now_s)):
        end, start = (format_date(timeline.stretches[-1].unix_s(s)) for s in (end_s, start_s))
        raise InvalidInput(f"It would end at {end}, and cannot begin before {start}.", "PAST_DATE")
    hold = HoldRecord(number, spec, start_s, None if math.isinf(end_s) else end_s - start_s)
    dates = _dates(hold, timeline)
    return replace(
        hold, start_unix_s=max(spec.at or 0, dates[0]), end_unix_s=spec.until or dates[1]
    )


def on_its_dates(hold: HoldRecord, timeline: Timeline, now_s: float) -> HoldRecord:
    """After a restart, the same dates fall on other cluster times. One that has begun goes on."""
    start_unix_s, end_unix_s = _dates(hold, timeline)
    if hold.start_unix_s is None:  # 0.1.0 stored it.
        return replace(hold, start_unix_s=start_unix_s, end_unix_s=end_unix_s)
    start_s = hold.start_s
    has_begun = start_s <= timeline.stretches[-1].start_s
    if not has_begun and abs(start_unix_s - hold.start_unix_s) > _SAME_DATE_S:
        start_s = max(timeline.time_s(hold.start_unix_s), min(start_s, now_s))
    if hold.end_unix_s is None or end_unix_s is None:
        return replace(hold, start_s=start_s)
    if start_s == hold.start_s and abs(end_unix_s - hold.end_unix_s) <= _SAME_DATE_S:
        return hold
    return replace(hold, start_s=start_s, length_s=timeline.time_s(hold.end_unix_s) - start_s)


def _dates(hold: HoldRecord, timeline: Timeline) -> tuple[float, float | None]:
    end_unix_s = timeline.unix_s(hold.end_s) if math.isfinite(hold.end_s) else None
    return timeline.unix_s(hold.start_s), end_unix_s
