import pytest
from sqlalchemy import select

from myriad_kernel.core.clock import Clock, Stretch, Timeline
from myriad_kernel.store import rates, retention
from myriad_kernel.store.billing import Scope, bills
from myriad_kernel.store.schema import alarms, job_metrics
from tests.builders import DAY, HOUR, Restartable, cluster, gang
from tests.databases import on_both, open_database

pytestmark = on_both


@pytest.fixture
def engine(tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "ROWS_AT_ONCE", 3)
    engine = open_database(tmp_path / "myriad.db")
    yield engine
    engine.dispose()


def test_age_is_real_time_whatever_the_speed_has_been():
    # A day at 2,000 times the speed, a week switched off, and then a day in real time.
    timeline = Timeline((Stretch(0, 0, 2000), Stretch(2000 * DAY, 8 * DAY, 1)))
    reached = [timeline.reached_s(day * DAY) / DAY for day in (0, 0.5, 5, 9)]
    assert reached == [0, 1000, 2000, 2001]


def test_an_old_job_is_archived_and_keeps_its_bill_and_its_last_event(engine, tmp_path):
    jobs = [gang("old", 8), gang("lately", 8, "10h"), gang("running", 8, "100d"), gang("older", 8)]
    played = Restartable(tmp_path, cluster=cluster(32), jobs=jobs)
    played.go(DAY)
    rows = [{"job": n, "step": s, "name": "loss", "value": 1} for n in (1, 2, 3) for s in range(7)]
    with engine.begin() as connection:
        connection.execute(job_metrics.insert(), rows)
    store, usage = played.store, played.store.usage(0, DAY)
    rates.resume(engine, played.state, Clock(DAY, 1), ())
    last_event, bill = store.events(1, 0)[-1], bills(engine, Scope(Timeline(), DAY), "job")

    assert list(retention.old_jobs(engine, 5 * HOUR)) == [[1, 4]]
    assert list(retention.archive(engine, [1, 4])) == [3, 3, 1, 3, 1, 2]
    assert (store.events(1, 0), store.events(1, last_event.sequence)) == ([last_event], [])
    assert [len(store.events(n, 0)) for n in (2, 3)] == [3, 2]
    assert [len(store.metrics(n, 0, 99)) for n in (1, 2, 3)] == [0, 7, 7]
    assert (store.job(1).state, store.usage(0, DAY)) == ("succeeded", usage)
    assert bills(engine, Scope(Timeline(), DAY), "job") == bill
    assert [row.job_name for row in bill] == ["old", "lately", "running", "older"]
    listed = [store.job_numbers(0, None, ["default"], 3, with_archived) for with_archived in (0, 1)]
    assert listed == [[2, 3], [1, 2, 3]]
    assert list(retention.old_jobs(engine, 5 * HOUR)) == [[]]


def test_old_alarms_go_but_for_those_that_stand_and_the_newest(engine, tmp_path):
    faults = [{"at": "1m", "target": "a/tray-0", "kind": "disk", "repair": "9d"}] + [
        {"at": f"{n}h", "target": f"a/tray-{n}", "kind": "disk", "repair": "10m"}
        for n in range(1, 7)
    ]
    played = Restartable(tmp_path, cluster=cluster(64), jobs=[gang("a", 8, at="9h")], faults=faults)
    played.go(DAY)

    def left_after_forgetting(before_s):
        assert max(retention.forget_alarms(engine, before_s, played.state.health.alarms)) <= 3
        with engine.connect() as connection:
            return [chip // 8 for chip in connection.scalars(select(alarms.c.first_chip))]

    assert left_after_forgetting(4.5 * HOUR) == [0, 5, 5, 6, 6]
    assert left_after_forgetting(DAY) == [0, 6]
