"""What bills are worked out from, beside leases: past prices, speeds and downtimes.

Rates are only ever added, so nothing that changes later can rewrite a bill.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from sqlalchemy import Connection, Engine, func, select

from myriad_kernel.core.clock import Clock
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.state import ClusterState
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import cluster, downtimes, rates, usage
from myriad_kernel.store.sql import greatest, least
from myriad_kernel.store.timeline import add_stretch


def note_exits(connection: Connection, leases: Iterable[Lease]) -> None:
    """Work that ended while no server ran is billed only until then."""
    for lease in leases:
        if lease.exit and lease.exit.unix_s:
            until_exit_s = greatest(lease.exit.unix_s - downtimes.c.start_unix_s, 0.0)
            change = downtimes.update().values(wall_s=least(downtimes.c.wall_s, until_exit_s))
            connection.execute(change.where(downtimes.c.epoch == lease.epoch))


def note_rates(connection: Connection, state: ClusterState, now_s: float) -> None:
    """Within the transaction that stores a new spec."""
    _add_rates(connection, _prices(state), now_s, state.host.speed if state.host else 1.0)


def resume(engine: Engine, state: ClusterState, clock: Clock, adopted: Iterable[int]) -> None:
    """A server starts. The `adopted` epochs' workers went on while cluster time stood still."""
    stretch = clock.stretch_from(clock.start_s)
    with transaction(engine) as connection:
        if connection.scalar(select(rates.c.number).limit(1)) is None:
            # Usage from before rates were stored stays at what it has been showing.
            ever = dict.fromkeys(connection.scalars(select(usage.c.pool).distinct()))
            _add_rates(connection, ever | _prices(state), 0.0, 1.0)
            still_real = usage.update().where(usage.c.epoch.in_(list(state.hosted)))
            connection.execute(still_real.values(is_real=True))
        _add_rates(connection, _prices(state), clock.start_s, clock.speed)
        timeline = add_stretch(connection, stretch)

        now_unix_s = stretch.start_unix_s
        down_s = now_unix_s - (connection.scalar(select(cluster.c.saved_unix_s)) or now_unix_s)
        row = {"time_s": clock.start_s, "start_unix_s": now_unix_s - down_s, "wall_s": down_s}
        if down_s > 0 and (rows := [row | {"epoch": epoch} for epoch in adopted]):
            connection.execute(downtimes.insert(), rows)
        connection.execute(cluster.update().values(saved_unix_s=now_unix_s))
    state.host = state.host and replace(state.host, timeline=timeline)


def _prices(state: ClusterState) -> dict[str, float | None]:
    return {name: pool.price for name, pool in state.inventory.pools.items()}


def _add_rates(
    connection: Connection, prices: Mapping[str, float | None], start_s: float, speed: float
) -> None:
    newest = select(func.max(rates.c.number)).group_by(rates.c.pool).correlate(None)
    query = select(*rates.c["pool", "price_per_chip_hour", "speed"])
    in_force = set(map(tuple, connection.execute(query.where(rates.c.number.in_(newest)))))
    rows = [
        {"pool": pool, "start_s": start_s, "price_per_chip_hour": price, "speed": speed}
        for pool, price in prices.items()
        if (pool, price, speed) not in in_force
    ]
    if rows:
        connection.execute(rates.insert(), rows)
