"""The two databases mean the same, and one PostgreSQL has one leader."""

import asyncio
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from unittest.mock import Mock

import pytest
from sqlalchemy import func, select

from myriad import InvalidInput, Unavailable
from myriad_kernel.drivers.node.actors import Actor
from myriad_kernel.drivers.node.agent import Agent
from myriad_kernel.drivers.node.terms import FormerLeader, own_term
from myriad_kernel.drivers.simulated.actor import TrayActor
from myriad_kernel.drivers.slurm.client import Slurm
from myriad_kernel.drivers.tasks.actor import WorkerActor
from myriad_kernel.store.database import migrate_kernel, transaction
from myriad_kernel.store.job_labels import job_labels, state_counts
from myriad_kernel.store.leadership import LeaderLock, Term, fenced_engine
from myriad_kernel.store.postgres import parse_url
from myriad_kernel.store.schema import holds, jobs
from myriad_kernel.store.sql import greatest, least, replacing, some_rows
from myriad_kernel.store.tenants import move_rows
from tests.databases import on_both, open_database, postgres
from tests.kernel.job_service import LONG, Site
from tests.manual import ROOT
from tests.servers import eventually

_ONLY_IN_SQLITE = re.compile(
    r"import sqlite3|dialects\.sqlite|PRAGMA |\browid\b|INSERT OR |REPLACE INTO|sqlite_master"
    r"|func\.(json\w*|ifnull|iif|instr|total|group_concat|strftime|julianday|unixepoch)\("
    r"|func\.(max|min)\([^(),]*(\([^()]*\))?[^(),]*,"
)
# These handle SQLite's own files: the default database, backups and knowledge bases.
_ABOUT_FILES = {
    *("store/database.py", "store/access.py", "knowledge/base_file.py"),
    *("upkeep/backup.py", "upkeep/restore.py", "upkeep/schema.py", "upkeep/postgres.py"),
    "myriad_toolkit/tenant_data.py",
}


def test_no_other_code_speaks_only_to_sqlite():
    layers = ("kernel", "modelbuilder", "toolkit", "ops")
    files = (file for layer in layers for file in (ROOT / layer).rglob("*.py"))
    speaking = (file for file in files if _ONLY_IN_SQLITE.search(file.read_text("utf-8")))
    assert {f"{file.parent.name}/{file.name}" for file in speaking} <= _ABOUT_FILES


@on_both
def test_numbers_text_and_our_own_functions_agree(tmp_path):
    engine, words = open_database(tmp_path / "db"), ["b", "B", "a-z", "ab", "é", "日"]
    with transaction(engine) as connection:
        connection.execute(holds.insert(), [{"record": word} for word in words])
        for record in ("first", "z"):
            connection.execute(replacing(engine, holds), {"number": 2**40, "record": record})
        assert list(connection.scalars(select(holds.c.record).order_by("record"))) == sorted(
            [*words, "z"]
        )
        number = holds.c.number
        totals = select(func.sum(number), func.max(least(number, 3)), func.min(greatest(number, 3)))
        assert repr(tuple(connection.execute(totals).one())) == repr((2**40 + 21, 3, 3))
        deletion = holds.delete().where(some_rows(holds, number > 2, most=3))
        assert [connection.execute(deletion).rowcount for _ in range(3)] == [3, 2, 0]


@on_both
def test_a_failed_transaction_leaves_nothing_and_threads_that_write_take_turns(tmp_path):
    engine = open_database(tmp_path / "db")

    def add(number):
        with suppress(Unavailable), transaction(engine) as connection:
            connection.scalar(select(func.count()).select_from(holds))
            for key in (number, 100 + number // 2):
                connection.execute(holds.insert(), {"number": key, "record": ""})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(40)))
    with transaction(engine) as connection:
        assert connection.scalar(select(func.count()).select_from(holds)) == 40


@on_both
def test_a_nul_fails_no_commit_search_or_move(tmp_path):
    async def test(site):
        async with site.server() as controller:
            await site.send(LONG | {"name": "Needle"}, request_id="a\0b")
            await controller.cancel([controller.find(1)], "some\0one")
            await site.settled(1)
            assert job_labels(site.store.engine, [1])[1].name == "Needle"
            assert state_counts(site.store.engine, range(1, 3)) == {"cancelled": 1}
            assert site.store.job_number_for("default", "a\0b") == 1
            with transaction(site.store.engine) as connection:
                move_rows(connection, jobs, "default", "other")
            job = site.store.job(1)
            assert (job.tenant, job.reason) == ("other", "Cancelled by some\0one.")

    asyncio.run(test(Site(tmp_path / "home")))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "hunter2",
        "mysql://u:hunter2@h/d",
        "postgresql://u:hunter2@h",
        "postgres://u:a@hunter2@h/d",
        "postgresql://u:hunter2/d",
    ],
)
def test_a_bad_url_is_refused_without_being_shown(text):
    with pytest.raises(InvalidInput, match="write it like") as refusal:
        parse_url(text)
    assert "hunter2" not in str(refusal.value) and refusal.value.__context__ is None


def test_a_silent_leader_loses_the_lock_its_open_transaction_and_its_next_commit():
    url, on_deposed = parse_url(postgres().new_database()), Mock()
    with closing(LeaderLock(url)) as first, closing(LeaderLock(url)) as second:
        assert (first.try_to_hold(), second.try_to_hold()) == (True, False)
        first.begin(Term("home", 1))
        migrate_kernel(old := fenced_engine(url, Term("home", 1), on_deposed))
        first.close()
        with closing(LeaderLock(url, silence_wall_s=0.05)) as silent:
            eventually(lambda: _holds(silent))
            with pytest.raises(Unavailable), transaction(old) as paused:
                paused.execute(holds.insert(), {"number": 1, "record": "old"})
                eventually(second.try_to_hold)
                second.begin(Term("home", 2))
                with transaction(new := fenced_engine(url, Term("home", 2), on_deposed)) as own:
                    own.execute(holds.insert(), {"number": 1, "record": "new"})
        with pytest.raises(Unavailable, match="taken over"), transaction(old) as woken:
            woken.execute(holds.delete())
        with transaction(new) as connection:
            assert (connection.scalar(select(holds.c.record)), on_deposed.call_count) == ("new", 1)
    old.dispose(), new.dispose()


def _holds(lock):
    with suppress(Unavailable):
        return lock.try_to_hold()


def test_agents_and_actors_obey_no_earlier_term(monkeypatch):
    monkeypatch.setattr(os, "nice", lambda _: 0)
    trays = TrayActor()
    trays.probe = Mock()
    for call in (
        lambda term: trays.in_term(term, "probe", 1),
        lambda term, agent=Agent({"A": ""}): asyncio.run(agent.in_term(term, "ranks")),  # noqa: B008
        lambda term, worker=WorkerActor(): asyncio.run(worker.in_term(term, "idle_wall_s")),  # noqa: B008
    ):
        call(1), call(2)
        with pytest.raises(FormerLeader):
            call(1)
        call(2)
    assert trays.probe.call_count == 3


def test_a_former_leader_asks_nothing_of_ray_or_slurm(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", ray := Mock())
    monkeypatch.setattr(own_term, "require_current", Mock(side_effect=FormerLeader))
    for order in (
        Actor(1, 0, "a", "", Mock()).kill,
        lambda: Actor.start(Agent, "agent", 1, 0, Mock()),
        lambda: asyncio.run(Slurm({"PATH": "/nowhere"}).cancel([1])),
    ):
        with pytest.raises(FormerLeader):
            order()
    assert not ray.mock_calls
