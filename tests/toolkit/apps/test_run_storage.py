import random
import time
from itertools import count

import pytest
from sqlalchemy import select

from myriad import Overloaded
from myriad_kernel.store.database import transaction, upgrade
from myriad_toolkit import store as toolkit_store
from myriad_toolkit.apps import run_storage
from myriad_toolkit.apps.run_storage import RunStorage
from myriad_toolkit.store.apps import AppRecord, AppStore
from myriad_toolkit.store.runs import RunRecord, RunStore, StepRecord
from myriad_toolkit.store.schema import run_steps, runs
from tests.databases import on_both, open_database

APP = AppRecord("a", "ask", 1, "key")
NUMBERS = count()


@pytest.fixture
def engine(tmp_path):
    toolkit_store.migrate(engine := open_database(tmp_path / "db"))
    return engine


def add(store, size=10_000, app="ask", by_guest=True, end_unix_s=1.0):
    """Without an end, it waits."""
    fields = {"app": app, "tenant": "a", "version": 1, "state": "running", "by_guest": by_guest}
    run = RunRecord(id=f"run-{next(NUMBERS)}", inputs={}, started_by="", start_unix_s=0, **fields)
    store.add(run, "")
    step = StepRecord(path="x", type="x", state="succeeded", start_unix_s=0, position=0)
    store.save_steps(run.id, [step.model_copy(update={"output": "点" * (size // 3)})])
    store.save(run.model_copy(update={"end_unix_s": end_unix_s}))
    return run.id


def true_bytes(engine):
    with transaction(engine) as connection:
        records = (connection.scalars(select(table.c.record)) for table in (runs, run_steps))
        return sum(len(record.encode()) for each in records for record in each)


@on_both
def test_the_totals_follow_every_change(tmp_path):
    toolkit_store.migrate(engine := open_database(tmp_path / "db"))
    store, draw = RunStore(engine), random.Random(1)
    for _ in range(30):
        run_id = add(store, draw.randrange(999), draw.choice(["ask", "b"]), draw.random() < 0.7)
        if draw.random() < 0.2:
            store.save(store.get(run_id).model_copy(update={"reason": "Why"}))
        elif draw.random() < 0.2:
            store.delete_ended(2, most=2)
        elif draw.random() < 0.2:
            store.delete_oldest_by_link("a", "ask", 1000, 2, most=9)
        elif draw.random() < 0.2:
            AppStore(engine).delete(APP)
        assert store.stored_bytes("a") == true_bytes(engine)
    assert store.stored_bytes("a") and not store.stored_bytes("other")


@on_both
def test_earlier_runs_are_counted_and_never_deleted_early(tmp_path):
    with transaction(engine := open_database(tmp_path / "db")) as connection:
        upgrade(connection, "myriad_toolkit.store:migrations/versions", "toolkit_version", "0001")
        row = {"tenant": "a", "app": "ask", "version": 1, "state": "failed", "record": "点"}
        connection.execute(runs.insert(), [row | {"id": it, "end_unix_s": 1} for it in "xy"])
        connection.execute(run_steps.insert(), {"run": "x", "path": "", "record": "four"})
    toolkit_store.migrate(engine)
    store = RunStore(engine)
    assert store.delete_oldest_by_link("a", "ask", 99, 2, most=9) == 0
    assert store.stored_bytes("a") == 10
    store.delete_ended(2, most=9)
    assert store.stored_bytes("a") == 0


@pytest.mark.parametrize(("quota_bytes", "link_bytes"), [(None, 50_000), (500_000, 10**9)])
def test_a_links_new_runs_replace_only_its_oldest(engine, monkeypatch, quota_bytes, link_bytes):
    monkeypatch.setattr(run_storage, "_LINK_BYTES", link_bytes)
    storage = RunStorage(store := RunStore(engine), lambda *_: None, lambda _: quota_bytes)
    others = add(store, by_guest=False), add(store, app="b"), add(store, end_unix_s=None)
    flood = []
    for _ in range(12):
        storage.make_room(APP, by_link=True)
        flood.append(add(store))
    assert all(map(store.get, others)) and list(filter(store.get, flood)) == flood[-4:]


@pytest.mark.parametrize("has_ended", [False, True])
def test_runs_that_cannot_go_yet_close_the_link_but_not_the_app(engine, has_ended):
    storage = RunStorage(store := RunStore(engine), lambda *_: None, lambda _: 100_000)
    kept = [add(store, end_unix_s=time.time() if has_ended else None) for _ in range(2)]
    with pytest.raises(Overloaded, match="no room to store another run"):
        storage.make_room(APP, by_link=True)
    storage.make_room(APP, by_link=False)
    assert all(map(store.get, kept))
