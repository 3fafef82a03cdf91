"""Bills: each part of a lease at the price of its time, and real work in real time.

Leases are in cluster time. `rates` says what an hour cost and how fast that time ran, and is only
ever added to, so nothing that changes later can rewrite a bill.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, Engine, Select, and_, case, func, literal, select, union_all

from myriad.cluster import Usage
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.state import ClusterState
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import cluster, downtimes, rates, usage
from myriad_kernel.store.timeline import add_stretch

# As text, since `Store.save` works without SQLAlchemy.
_ADD_RATE_IF_CHANGED = """
    INSERT INTO rates (pool, start_s, price_per_chip_hour, speed)
    SELECT :pool, :start_s, :price, :speed WHERE (:price, :speed) IS NOT (
        SELECT price_per_chip_hour, speed FROM rates WHERE pool = :pool ORDER BY number DESC LIMIT 1
    )
"""
_END_DOWNTIMES = """
    UPDATE downtimes SET wall_s = min(wall_s, max(:unix_s - start_unix_s, 0)) WHERE epoch = :epoch
"""


def note_exits(connection: Connection, leases: Iterable[Lease]) -> None:
    """Work that ended while no server ran is billed only until then."""
    for lease in leases:
        if lease.exit and lease.exit.unix_s:
            row = {"epoch": lease.epoch, "unix_s": lease.exit.unix_s}
            connection.exec_driver_sql(_END_DOWNTIMES, row)


def note_rates(connection: Connection, state: ClusterState, now_s: float) -> None:
    """Within the transaction that stores a new spec."""
    speed = state.host.speed if state.host else 1.0
    connection.exec_driver_sql(_ADD_RATE_IF_CHANGED, _rate_rows(state, now_s, speed))


def resume(engine: Engine, state: ClusterState, clock: Clock, adopted: Iterable[int]) -> None:
    """A server starts. The `adopted` epochs' workers went on while cluster time stood still."""
    with transaction(engine) as connection:
        if connection.scalar(select(rates.c.number).limit(1)) is None:
            # Usage from before rates were stored stays at what it has been showing.
            earlier = _rate_rows(state, 0.0, 1.0)
            for pool in set(connection.scalars(select(usage.c.pool))) - {*state.inventory.pools}:
                earlier.append({"pool": pool, "start_s": 0.0, "price": None, "speed": 1.0})
            connection.exec_driver_sql(_ADD_RATE_IF_CHANGED, earlier)
            still_real = usage.update().where(usage.c.epoch.in_(list(state.hosted)))
            connection.execute(still_real.values(is_real=True))
        rows = _rate_rows(state, clock.start_s, clock.speed)
        connection.exec_driver_sql(_ADD_RATE_IF_CHANGED, rows)

        timeline = add_stretch(connection, stretch := clock.stretch_from(clock.start_s))
        state.host = state.host and replace(state.host, timeline=timeline)

        now_unix_s = stretch.start_unix_s
        down_s = now_unix_s - (connection.scalar(select(cluster.c.saved_unix_s)) or now_unix_s)
        for epoch in adopted if down_s > 0 else ():
            row = {"epoch": epoch, "time_s": clock.start_s, "wall_s": down_s}
            connection.execute(downtimes.insert(), row | {"start_unix_s": now_unix_s - down_s})
        connection.execute(cluster.update().values(saved_unix_s=now_unix_s))


def bills(engine: Engine, since_s: float, until_s: float) -> list[Usage]:
    """By tenant and pool, for a span of cluster time."""
    parts = union_all(*_parts(since_s, until_s)).subquery().c
    hours = parts.chips * parts.billed_s / 3600
    query = select(
        parts.tenant,
        parts.pool,
        func.count(parts.job.distinct()).label("jobs"),
        func.sum(hours).label("chip_hours"),
        func.sum(hours * parts.price).label("cost"),
        func.sum(case((parts.price.is_(None), hours), else_=0.0)).label("unpriced_chip_hours"),
    )
    with transaction(engine) as connection:
        keys = parts.tenant, parts.pool
        rows = connection.execute(query.group_by(*keys).order_by(*keys))
        return [Usage(**row._asdict()) for row in rows]


def _parts(since_s: float, until_s: float) -> tuple[Select[Any], Select[Any]]:
    """The pieces of leases that each have one rate: while a server ran, and while none did."""
    next_s = func.lead(rates.c.start_s).over(partition_by=rates.c.pool, order_by=rates.c.number)
    until = literal(until_s)
    periods = select(
        rates.c.pool,
        rates.c.price_per_chip_hour.label("price"),
        rates.c.speed,
        func.max(rates.c.start_s, since_s).label("start_s"),
        func.min(func.coalesce(next_s, until), until).label("end_s"),
    ).cte()
    period, lease, down = periods.c, usage.c, downtimes.c
    chips = (lease.chips * lease.chip_part).label("chips")
    columns = lease.tenant, lease.pool, lease.job, chips, period.price

    end_s = func.min(func.coalesce(lease.end_s, until), period.end_s)
    overlap_s = end_s - func.max(lease.start_s, period.start_s)
    billed_s = case((lease.is_real, overlap_s / period.speed), else_=overlap_s)
    return (
        select(*columns, billed_s.label("billed_s")).join_from(
            usage, periods, and_(lease.pool == period.pool, overlap_s > 0)
        ),
        select(*columns, down.wall_s)
        .join_from(downtimes, usage, lease.epoch == down.epoch)
        .join(periods, lease.pool == period.pool)
        .where(period.start_s <= down.time_s, down.time_s < period.end_s),
    )


def _rate_rows(state: ClusterState, start_s: float, speed: float) -> list[dict[str, Any]]:
    return [
        {"pool": name, "start_s": start_s, "price": pool.price, "speed": speed}
        for name, pool in state.inventory.pools.items()
    ]
