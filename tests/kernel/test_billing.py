"""Bills from the real store, over histories of leases, prices, speeds and restarts."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from myriad.specs.loading import load_cluster
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.host import Host, NodeResources
from myriad_kernel.core.records import Writes
from myriad_kernel.core.state import ClusterState
from myriad_kernel.store import billing
from myriad_kernel.store.database import open_database, transaction
from myriad_kernel.store.records import Store
from myriad_kernel.store.schema import cluster, usage


def priced(price):
    pool = {"name": "a", "system": "kunlun-64", "chips": 64, "price_per_chip_hour": price}
    return load_cluster({"pools": [pool]})


@pytest.mark.parametrize("seed", range(5))
def test_bills_match_a_meter_that_is_read_at_every_change(tmp_path, monkeypatch, seed):
    draw, unix_s, now_s = random.Random(seed), 1e9, 0.0
    clock = SimpleNamespace(time=lambda: unix_s, monotonic=lambda: unix_s)
    for module in ("core.clock", "store.records"):
        monkeypatch.setattr(f"myriad_kernel.{module}.time", clock)
    store = Store(engine := open_database(tmp_path / "myriad.db"))
    store.create(priced(price := 2.0))
    speed, leases, meter, readings = 1.0, {}, Counter(), []

    def state():
        return ClusterState(priced(price), host=Host(NodeResources(), speed))

    def pass_time(wall_s, cluster_s):
        hours = sum(8 * (wall_s if is_real else cluster_s) for is_real in leases.values()) / 3600
        meter.update(hours=hours, cost=hours * (price or 0), unpriced=hours * (price is None))
        return unix_s + wall_s, now_s + cluster_s

    def write(statement):
        with transaction(engine) as connection:
            connection.execute(statement)

    billing.resume(engine, state(), Clock(now_s, speed), ())
    for epoch in range(1, 40):
        change = draw.choice(["start", "end", "price", "restart"]) if leases else "start"
        if change == "start":
            leases[epoch] = draw.random() < 0.5
            row = {"epoch": epoch, "pool": "a", "job": epoch, "tenant": "default", "chips": 8}
            write(usage.insert().values(**row, start_s=now_s, is_real=leases[epoch]))
        elif change == "end":
            del leases[ended := draw.choice(list(leases))]
            write(usage.update().filter_by(epoch=ended).values(end_s=now_s))
        elif change == "price":
            price = draw.choice([None, 0.0, 1.5, 7.0])
            store.save(state(), Writes(spec_changed=True), now_s)
        else:
            unix_s, now_s = pass_time(draw.uniform(1, 500), 0.0)
            speed = draw.choice([0.5, 1.0, 1000.0])
            adopted = [each for each, is_real in leases.items() if is_real]
            billing.resume(engine, state(), Clock(now_s, speed), adopted)
        unix_s, now_s = pass_time(wall_s := draw.uniform(1, 500), wall_s * speed)
        store.save(state(), Writes(), now_s)
        readings.append((now_s, dict(meter)))

    for until_s, expected in readings:
        (bill,) = billing.bills(engine, 0.0, until_s)
        found = {"hours": bill.chip_hours, "cost": bill.cost, "unpriced": bill.unpriced_chip_hours}
        assert found == pytest.approx(expected)
        later = sum(each.chip_hours for each in billing.bills(engine, until_s, now_s))
        assert bill.chip_hours + later == pytest.approx(meter["hours"])
    store.close()


def test_usage_from_before_rates_were_stored_keeps_its_bill(tmp_path):
    store = Store(engine := open_database(tmp_path / "myriad.db"))
    store.create(priced(2.0))
    lease = {"job": 1, "tenant": "default", "chips": 8, "start_s": 0.0, "end_s": 3600.0}
    with transaction(engine) as connection:
        connection.execute(cluster.update().values(saved_unix_s=None))
        rows = [lease | {"epoch": 1, "pool": pool} for pool in ("a", "removed")]
        connection.execute(usage.insert(), rows)
    for price in (2.0, 9.0):
        billing.resume(engine, ClusterState(priced(price)), Clock(3600.0, 1000.0), ())
        bills = [(b.pool, b.chip_hours, b.cost) for b in billing.bills(engine, 0.0, 7200.0)]
        assert bills == [("a", 8.0, 16.0), ("removed", 8.0, None)]
    store.close()
