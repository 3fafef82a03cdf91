import sqlite3
import time
from contextlib import closing

import pytest

from myriad import Unavailable
from myriad.replies import TokenUsage
from myriad_kernel.store.database import open_database
from myriad_modelbuilder.models.serving.usage import Ledger
from myriad_modelbuilder.store import migrate


@pytest.fixture
def engine(tmp_path):
    engine = open_database(tmp_path / "myriad.db")
    migrate(engine)
    yield engine
    engine.dispose()


def rows(ledger, tenant=None, last_s=None):
    return [tuple(dict(usage).values()) for usage in ledger.totals(tenant, last_s)]


def test_batches_add_up_and_outlive_the_server(engine, monkeypatch):
    ledger, now_s = Ledger(engine), time.time()
    for hours_ago, tenant in [(30, "a"), (0, "a"), (0, "a"), (0, "b")]:
        monkeypatch.setattr(time, "time", lambda hours=hours_ago: now_s - hours * 3600)
        ledger.count(
            tenant, "m", TokenUsage(input_tokens=10, output_tokens=0 if tenant == "b" else 3)
        )
        ledger.store()

    restarted = Ledger(engine)
    assert rows(restarted) == [("a", "m", 3, 30, 9), ("b", "m", 1, 10, 0)]
    assert rows(restarted, "a", last_s=86_400) == [("a", "m", 2, 20, 6)]


def test_counts_wait_out_a_database_that_cannot_be_written(engine):
    ledger = Ledger(engine)
    ledger.count("a", "m", TokenUsage(input_tokens=10, output_tokens=3))
    with closing(sqlite3.connect(engine.url.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(Unavailable):
            ledger.store()
    assert rows(ledger) == [("a", "m", 1, 10, 3)]
