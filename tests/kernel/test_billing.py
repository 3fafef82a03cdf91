"""Bills from the real store, over histories of leases, prices, speeds and restarts."""

import random
from collections import Counter, defaultdict
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest

from myriad.specs.loading import load_cluster
from myriad.v1 import cluster_pb2 as pb
from myriad_kernel.api.usage import usage_page
from myriad_kernel.core.clock import Clock, Timeline
from myriad_kernel.core.host import Host, NodeResources
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.writes import Writes
from myriad_kernel.store import rates
from myriad_kernel.store.billing import Scope, bills
from myriad_kernel.store.database import transaction
from myriad_kernel.store.parents import members_of
from myriad_kernel.store.records import Store
from myriad_kernel.store.schema import cluster, usage
from tests.databases import on_both, open_database

ZONE = ZoneInfo("America/St_Johns")
HALF_HOUR = 1800

pytestmark = on_both


def priced(price):
    pool = {"name": "a", "system": "kunlun-64", "chips": 64, "price_per_chip_hour": price}
    return load_cluster({"pools": [pool]})


class History:
    """Plays four months, and reads a meter of its own every half hour."""

    def __init__(self, store, draw):
        self.store, self.draw = store, draw
        self.unix_s = datetime(2027, draw.choice([1, 9]), 20, tzinfo=ZONE).timestamp()
        self.now_s, self.speed, self.price, self.timeline = 0.0, 1.0, 2.0, None
        # Whether each open lease is real, by its epoch, which is its job's number too.
        self.leases = {}
        # By month and job; and the totals that had been reached at some cluster times.
        self.meter, self.readings = defaultdict(Counter), []

    def play(self):
        self.resume()
        for epoch in range(1, 40):
            self.change(self.draw.choice(["start", "end", "price", "restart"]), epoch)
            self.pass_time(is_up=True)
            self.store.save(self.state(), Writes(), self.now_s)
            self.readings.append((self.now_s, self.total()))

    def change(self, kind, epoch):
        draw = self.draw
        if kind == "start" or not self.leases:
            self.leases[epoch] = draw.random() < 0.5
            row = {"epoch": epoch, "pool": "a", "job": epoch, "tenant": "default", "chips": 8}
            row |= {"owner": f"user-{epoch % 3}", "is_real": self.leases[epoch]}
            self.write(usage.insert().values(**row, start_s=self.now_s))
        elif kind == "end":
            del self.leases[ended := draw.choice(list(self.leases))]
            self.write(usage.update().filter_by(epoch=ended).values(end_s=self.now_s))
        elif kind == "price":
            self.price = draw.choice([None, 0.0, 1.5, 7.0])
            self.store.save(self.state(), Writes(spec_changed=True), self.now_s)
        else:
            self.pass_time(is_up=False)
            self.speed = draw.choice([0.5, 1.0, 1000.0])
            self.resume()

    def pass_time(self, is_up):
        for _ in range(self.draw.randrange(1, 240 if is_up else 600)):
            month = f"{datetime.fromtimestamp(self.unix_s, ZONE):%Y-%m}"
            for job, is_real in self.leases.items():
                if hours := 8 * 0.5 * (1 if is_real else self.speed * is_up):
                    cost, unpriced = hours * (self.price or 0), hours * (self.price is None)
                    self.meter[month, job].update(hours=hours, cost=cost, unpriced=unpriced)
            self.unix_s += HALF_HOUR
            self.now_s += HALF_HOUR * self.speed * is_up

    def total(self, key=lambda month, job: None):
        totals = defaultdict(Counter)
        for (month, job), counts in self.meter.items():
            totals[key(month, job)].update(counts)
        return {name: pytest.approx(dict(counts)) for name, counts in totals.items()}

    def resume(self):
        adopted, state = [each for each, is_real in self.leases.items() if is_real], self.state()
        rates.resume(self.store.engine, state, Clock(self.now_s, self.speed), adopted)
        self.timeline = state.host.timeline

    def state(self):
        return ClusterState(priced(self.price), host=Host(NodeResources(), self.speed))

    def write(self, statement):
        with transaction(self.store.engine) as connection:
            connection.execute(statement)


def figures(row):
    return {"hours": row.chip_hours, "cost": row.cost or 0, "unpriced": row.unpriced_chip_hours}


@pytest.mark.parametrize("seed", range(5))
def test_bills_match_a_meter_across_prices_restarts_and_daylight_saving(
    tmp_path, monkeypatch, seed
):
    store = Store(engine := open_database(tmp_path / "myriad.db"))
    played = History(store, random.Random(seed))
    clock = SimpleNamespace(time=lambda: played.unix_s, monotonic=lambda: played.unix_s)
    for module in ("core.clock", "store.records"):
        monkeypatch.setattr(f"myriad_kernel.{module}.time", clock)
    store.create(priced(played.price))
    played.play()

    def monthly(by):
        request = pb.GetUsageRequest(monthly=True, page_size=3)
        while True:
            page = usage_page(engine, Scope(played.timeline, played.now_s), by, ZONE, request)
            yield from page.usage
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    by_job = [((row.month, row.job), figures(row)) for row in monthly("job")]
    assert dict(by_job) == played.total(lambda month, job: (month, f"job-{job}"))
    assert len(by_job) == len(played.meter)
    by_user = {(row.month, row.user): figures(row) for row in monthly("user")}
    assert by_user == played.total(lambda month, job: (month, f"user-{job % 3}"))
    for until_s, expected in played.readings[::4]:
        (bill,) = bills(engine, Scope(played.timeline, until_s))
        assert {None: figures(bill)} == expected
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
        rates.resume(engine, ClusterState(priced(price)), Clock(3600.0, 1000.0), ())
        found = [(b.pool, b.chip_hours, b.cost) for b in bills(engine, Scope(Timeline(), 7200.0))]
        assert found == [("a", 8.0, 16.0), ("removed", 8.0, None)]
    store.close()


@pytest.mark.parametrize("seed", range(3))
def test_each_hour_is_on_the_bills_of_the_parents_that_its_tenant_had_then(tmp_path, seed):
    draw, names, meter = random.Random(seed), ["t0", "t1", "t2", "t3", "t4"], Counter()

    def reorganised():
        order = draw.sample(names, len(names))
        tenants = [
            {"name": name, "parent": draw.choice([None, *order[:index]])}
            for index, name in enumerate(order)
        ]
        return ClusterState(load_cluster(priced(1).model_dump() | {"tenants": tenants}))

    store, state = Store(open_database(tmp_path / "myriad.db")), reorganised()
    store.create(state.spec)
    with transaction(store.engine) as connection:
        for epoch, name in enumerate(names, 1):
            lease = {"epoch": epoch, "job": epoch, "tenant": name, "chips": epoch}
            connection.execute(usage.insert().values(**lease, pool="a", start_s=0))
    for hour in range(12):
        for _ in range(draw.choice([0, 1, 2]) + (not hour)):
            store.save(state := reorganised(), Writes(spec_changed=True), hour * 3600.0)
        for chips, name in enumerate(names, 1):
            meter.update({(top.name, name): chips for top in state.spec.lineages()[name]})
    billed = {
        (top, row.tenant): row.chip_hours
        for top in names
        for members in [members_of(store.engine, state.spec, top)]
        for row in bills(store.engine, Scope(Timeline(), 12 * 3600.0, members=members))
    }
    store.close()
    assert billed == pytest.approx(dict(meter))
