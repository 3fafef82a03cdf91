"""Bills: each part of a lease at the price of its time, and real work in real time.

Leases are in cluster time. `rates` says what an hour cost and how fast that time ran, and the
timeline which dates it fell on.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sqlalchemy import (
    ColumnElement,
    Engine,
    Select,
    and_,
    case,
    false,
    func,
    or_,
    select,
    union_all,
)

from myriad.cluster import Usage
from myriad_kernel.core.clock import Span, Timeline
from myriad_kernel.store.database import transaction
from myriad_kernel.store.parents import ALWAYS, Members
from myriad_kernel.store.schema import downtimes, rates, usage
from myriad_kernel.store.sql import greatest, least

By = Literal["tenant", "user", "job"]
_KEYS: dict[By, tuple[str, ...]] = {
    "tenant": ("tenant", "pool"),
    "user": ("tenant", "user", "pool"),
    "job": ("number", "tenant", "user", "pool"),
}


@dataclass(frozen=True)
class Scope:
    """Which usage a bill is for: that within both the span of cluster time and the dates."""

    timeline: Timeline
    # No later than the present, up to which running jobs count.
    until_s: float
    since_s: float = 0.0
    dates: Span = (-math.inf, math.inf)
    members: Members = field(default_factory=lambda: {ALWAYS: None})
    jobs: range | None = None

    @property
    def spans(self) -> list[Span]:
        dated = self.timeline.spans(*self.dates)
        return _overlaps(dated, [(self.since_s, self.until_s)])

    def leases(self, since_s: float, until_s: float) -> Iterator[ColumnElement[bool]]:
        lease = usage.c
        yield and_(lease.start_s <= until_s, or_(lease.end_s.is_(None), lease.end_s >= since_s))
        yield from self.holders()

    def holders(self) -> Iterator[ColumnElement[bool]]:
        lease, sets = usage.c, self.members.values()
        if None not in sets:
            yield lease.tenant.in_([name for names in sets for name in names or ()])
        if self.jobs is not None:
            yield lease.job.between(self.jobs.start, self.jobs.stop - 1)


def bills(engine: Engine, scope: Scope, by: By = "tenant") -> list[Usage]:
    """A row for each pool of each tenant, user or job."""
    rows = []
    with transaction(engine) as connection:
        for spans, tenants in scope.members.items():
            query = _sums(replace(scope, members={spans: tenants}), spans, by)
            rows += [row._asdict() for row in connection.execute(query)]
    # Databases differ in how they order text.
    rows.sort(key=lambda row: [row[key] for key in _KEYS[by]])
    for row in rows if by == "job" else ():
        row["job"] = f"job-{row.pop('number')}"
    return [Usage(**row) for row in rows]


def _sums(scope: Scope, spans: Sequence[Span], by: By) -> Select[Any]:
    running = (_while_a_server_ran(scope, *span) for span in _overlaps(scope.spans, spans))
    parts = union_all(*running, _while_none_ran(scope, spans)).subquery().c
    hours, keys = parts.chips * parts.billed_s / 3600, parts[_KEYS[by]]
    return select(
        *keys,
        func.count(parts.number.distinct()).label("jobs"),
        func.sum(hours).label("chip_hours"),
        func.sum(hours * parts.price).label("cost"),
        func.sum(case((parts.price.is_(None), hours), else_=0.0)).label("unpriced_chip_hours"),
        *[func.max(parts.job_name).label("job_name")] * (by == "job"),
    ).group_by(*keys)


def _overlaps(some: Sequence[Span], others: Sequence[Span]) -> list[Span]:
    both = ((max(a[0], b[0]), min(a[1], b[1])) for a in some for b in others)
    return [(first, last) for first, last in both if first < last]


def billed_jobs(engine: Engine, scope: Scope, after: int, most: int) -> list[int]:
    """The next jobs that may have usage in the scope, for a page of rows."""
    # Downtime between these dates lies at the very edge of one of the spans.
    since_s, until_s = scope.timeline.reached_s(scope.dates[0]), scope.until_s
    until_s = min(max([since_s, *(last for _, last in scope.spans)]), until_s)
    wanted = scope.leases(max(since_s, scope.since_s), until_s)
    query = select(usage.c.job).where(usage.c.job > after, *wanted).distinct()
    with transaction(engine) as connection:
        return list(connection.scalars(query.order_by(usage.c.job).limit(most)))


_PERIODS = select(
    *rates.c["pool", "speed", "start_s"],
    rates.c.price_per_chip_hour.label("price"),
    func.lead(rates.c.start_s)
    .over(partition_by=rates.c.pool, order_by=rates.c.number)
    .label("end_s"),
).cte("periods")
_COLUMNS = (
    *usage.c["tenant", "pool", "job_name"],
    usage.c.owner.label("user"),
    usage.c.job.label("number"),
    (usage.c.chips * usage.c.chip_part).label("chips"),
    _PERIODS.c.price,
)


def _while_a_server_ran(scope: Scope, since_s: float, until_s: float) -> Select[Any]:
    """The pieces of leases that each have one rate."""
    period, lease = _PERIODS.c, usage.c
    ends = (func.coalesce(end_s, until_s) for end_s in (lease.end_s, period.end_s))
    overlap_s = least(*ends, until_s) - greatest(lease.start_s, period.start_s, since_s)
    billed_s = case((lease.is_real, overlap_s / period.speed), else_=overlap_s)
    return (
        select(*_COLUMNS, billed_s.label("billed_s"))
        .join_from(usage, _PERIODS, lease.pool == period.pool)
        .where(period.start_s < until_s, func.coalesce(period.end_s, until_s) > since_s)
        .where(*scope.leases(since_s, until_s), overlap_s > 0)
    )


def _while_none_ran(scope: Scope, spans: Sequence[Span]) -> Select[Any]:
    """A downtime is one moment of cluster time, but may reach from one month into the next."""
    period, lease, down = _PERIODS.c, usage.c, downtimes.c
    from_unix_s, to_unix_s = scope.dates
    within = _overlaps([(scope.since_s, scope.until_s)], spans)
    billed_s = least(down.wall_s, to_unix_s - down.start_unix_s) - greatest(
        from_unix_s - down.start_unix_s, 0.0
    )
    return (
        select(*_COLUMNS, billed_s.label("billed_s"))
        .join_from(downtimes, usage, lease.epoch == down.epoch)
        .join(_PERIODS, lease.pool == period.pool)
        .where(lease.epoch.in_(select(down.epoch).correlate(None)), *scope.holders(), billed_s > 0)
        .where(or_(false(), *(and_(down.time_s >= a, down.time_s < b) for a, b in within)))
        .where(
            period.start_s <= down.time_s, or_(period.end_s.is_(None), down.time_s < period.end_s)
        )
    )
