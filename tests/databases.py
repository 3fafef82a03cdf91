"""Runs tests on PostgreSQL as well as SQLite. Each test process starts one server at most."""

import atexit
from functools import cache

import pytest

from benchmarks.support.postgres import Postgres, programs, sql
from myriad_kernel.store import database
from myriad_kernel.store.postgres import parse_url, postgres_engine

# For a test, or as a module's `pytestmark`. It decides what `open_database` opens.
on_both = pytest.mark.usefixtures("each_database")
_WAITING = "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND datname = current_database()"
# By path, while a test is on PostgreSQL.
_engines = None


@cache
def postgres():
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    # A commit that asks for a replica waits for good, which `HeldCommits` uses.
    held = "synchronous_standby_names=absent", "synchronous_commit=local"
    server = Postgres("fsync=off", "full_page_writes=off", "autovacuum=off", *held)
    atexit.register(server.close)
    return server


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request):
    global _engines
    _engines = {} if request.param == "postgres" else None
    yield request.param
    for engine in (_engines or {}).values():
        engine.dispose()
    _engines = None


def open_database(path):
    """On PostgreSQL, a path stands for a schema, which is quicker to make than a database."""
    if _engines is None:
        return database.open_database(path)
    if path not in _engines:
        sql(url := postgres().url(), f'CREATE SCHEMA "{(schema := f"s{abs(hash(path))}")}"')
        _engines[path] = postgres_engine(parse_url(f"{url}&options=-csearch_path%3D{schema}"))
    database.migrate_kernel(_engines[path])
    return _engines[path]


class HeldCommits:
    """Commits that change a table are made, but neither answered nor visible until `release`."""

    def __init__(self, url, table, condition="true"):
        self._url = url
        sql(
            url,
            "CREATE OR REPLACE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN"
            " PERFORM set_config('synchronous_commit', 'on', true); RETURN NULL; END $$;"
            f"CREATE TRIGGER hold AFTER INSERT OR UPDATE ON {table}"
            f" FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION hold()",
        )

    def is_holding(self):
        return bool(sql(self._url, f"SELECT pid {_WAITING}"))

    def release(self, cut_off=False):
        """With `cut_off`, the server never learns that its commit was stored."""
        sql(
            self._url,
            "CREATE OR REPLACE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS"
            " $$ BEGIN RETURN NULL; END $$",
        )
        end = "pg_terminate_backend" if cut_off else "pg_cancel_backend"
        sql(self._url, f"SELECT {end}(pid) {_WAITING}")
