import asyncio
import sqlite3
import threading
import time
from contextlib import closing
from zoneinfo import ZoneInfo

import pytest
from structlog.testing import capture_logs

from myriad import Unavailable
from myriad.dates import month_of, parse_date_unix_s
from myriad.replies import TokenUsage
from myriad_kernel.store.parents import ALWAYS
from myriad_modelbuilder.models.serving.usage import Ledger
from myriad_modelbuilder.models.tenant_data import ModelRecords
from myriad_modelbuilder.store import migrate
from tests.databases import on_both, open_database
from tests.modelbuilder.serving.scripted import PROMPT_TOKENS, in_a_loop, serving


@pytest.fixture
def engine(tmp_path):
    engine = open_database(tmp_path / "myriad.db")
    migrate(engine)
    yield engine
    engine.dispose()


def rows(ledger, *scope):
    return [tuple(dict(usage).values())[:5] for usage in ledger.totals(*scope)]


@on_both
def test_batches_add_up_and_outlive_the_server(each_database, engine, monkeypatch):
    ledger, now_s = Ledger(engine), time.time()
    for hours_ago, tenant in [(30, "a"), (0, "a"), (0, "a"), (0, "b")]:
        monkeypatch.setattr(time, "time", lambda hours=hours_ago: now_s - hours * 3600)
        ledger.count(
            tenant, "m", TokenUsage(input_tokens=10, output_tokens=0 if tenant == "b" else 3)
        )
        ledger.store()

    restarted = Ledger(engine)
    assert rows(restarted) == [("a", "m", 3, 30, 9), ("b", "m", 1, 10, 0)]
    today = (now_s - 86_400, now_s + 1)
    assert rows(restarted, {ALWAYS: {"a"}}, today) == [("a", "m", 2, 20, 6)]
    moved = {((0, today[0]),): {"a"}, (today,): {"b"}}
    assert rows(restarted, moved) == [("a", "m", 1, 10, 3), ("b", "m", 1, 10, 0)]
    assert rows(restarted, {}) == []


@on_both
def test_tokens_and_their_cost_fall_in_the_local_month_of_their_user(engine, monkeypatch):
    ledger, march = Ledger(engine), parse_date_unix_s("2027-03 Asia/Kathmandu")
    for unix_s, user, cost in [(-1, "ada", 1.0), (0, "ada", 2.0), (1, "ada", 3.0), (1, "bo", None)]:
        monkeypatch.setattr(time, "time", lambda at=march + unix_s: at)
        ledger.count("a", "m", TokenUsage(input_tokens=10, cost=cost), user)
    found = ledger.totals(None, month_of(march, ZoneInfo("Asia/Kathmandu")), by_user=True)
    assert [(it.user, it.input_tokens, it.cost) for it in found] == [
        ("ada", 20, 5),
        ("bo", 10, None),
    ]


def test_counts_wait_out_a_database_that_cannot_be_written(engine):
    ledger = Ledger(engine)
    ledger.count("a", "m", TokenUsage(input_tokens=10, output_tokens=3))
    with closing(sqlite3.connect(engine.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable):
            ledger.store()
        with capture_logs() as logged:
            for _ in range(2):
                ledger.try_to_store()
        assert [each["event"] for each in logged] == ["model_usage_unstored"]
    assert rows(ledger) == [("a", "m", 1, 10, 3)]


@pytest.mark.parametrize("stream", [False, True])
@in_a_loop
async def test_a_reply_ends_only_once_its_usage_would_outlast_a_crash(stream):
    async with serving(concurrency=8) as cluster:
        await asyncio.gather(*(cluster.ask(stream=stream) for _ in range(8)))
        restarted = Ledger(cluster.serving.ledger.engine)
        assert rows(restarted) == [("default", "m", 8, 8 * PROMPT_TOKENS, 24)]


@in_a_loop
async def test_a_model_answers_while_the_database_does_not(monkeypatch):
    async with serving() as cluster:
        ledger, thawed = cluster.serving.ledger, threading.Event()
        save = ledger._save
        monkeypatch.setattr(ledger, "_save", lambda batch: thawed.wait(60) and save(batch))
        assert await cluster.ask() == ["a"] * 3
        thawed.set()
        assert rows(ledger) == [("default", "m", 1, PROMPT_TOKENS, 3)]


def test_tenants_are_listed_without_waiting_for_a_commit_of_usage(engine, monkeypatch):
    ledger = Ledger(engine)
    ledger.count("vision", "a@1", TokenUsage(input_tokens=1))
    assert not ledger.counted["idle"]  # As a scrape leaves it.
    monkeypatch.setattr(ledger, "store", None)
    assert ModelRecords(engine, ledger).tenants() == {"vision"}
