"""Moving, backing up and restoring a home whose tables are in PostgreSQL."""

import json

import pytest

from benchmarks.support import postgres as real
from myriad import Conflict, MyriadError
from myriad.home import Home
from myriad_kernel.store.database import open_database
from myriad_kernel.store.postgres import parse_url
from myriad_ops.server.ownership import shared
from myriad_ops.server.storage import migrate_all
from myriad_ops.upkeep import tables
from myriad_ops.upkeep.backup import back_up
from myriad_ops.upkeep.postgres import move_to_postgres
from myriad_ops.upkeep.restore import restore
from tests.databases import postgres
from tests.ops.upkeep.homes import add_blob, contents, new_home, sql
from tests.release.old_client import unpack
from tests.release.test_promises import RELEASES
from tests.servers import myriad

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


@pytest.fixture
def url():
    return postgres().new_database()


def rows(database):
    names = sql(database, "SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name: sorted(map(repr, sql(database, f"SELECT * FROM {name}"))) for (name,) in names}


def test_every_row_survives_a_move_a_backup_and_a_restore_to_either(tmp_path, url, monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_AT_ONCE", 3)
    home, file = Home(unpack(RELEASES[0], tmp_path)), tmp_path / "backup.zip"
    migrate_all(engine := open_database(home.database))
    engine.dispose()
    before = rows(home.database)
    counts, kept = move_to_postgres(home, parse_url(url))
    assert rows(kept) == before and not home.database.exists()
    assert counts == {name: len(before[name]) for name in counts} and counts["run_steps"] > 3

    assert back_up(home, file, parse_url(url))[1] == []
    restore(local := Home(tmp_path / "local"), file)
    assert rows(local.database) == before

    restore(again := Home(tmp_path / "again"), file, parse_url(other := postgres().new_database()))
    assert contents(again.root).keys() ^ contents(local.root).keys() == {"term", "myriad.db"}
    assert real.sql(other, "SELECT name FROM tokens WHERE NOT is_suspended") == [("admin",)]
    for each in ("jobs", "registry_versions", "runs"):
        assert real.sql(other, query := f"SELECT * FROM {each} ORDER BY 1") == real.sql(url, query)


def test_a_failed_or_refused_move_changes_neither_side(tmp_path, url):
    home = new_home(tmp_path / "home")

    def refused(match, to=url):
        before = rows(home.database), real.sql(to, TABLES)
        with pytest.raises(MyriadError, match=match):
            move_to_postgres(home, parse_url(to))
        assert (rows(home.database), real.sql(to, TABLES)) == before
        assert not home.term_file.exists()

    real.sql(used := postgres().new_database(), "CREATE TABLE theirs (a int)")
    refused("not empty: it has the table theirs", used)
    with shared(home):
        refused("already running")
    sql(home.database, "INSERT INTO webhooks VALUES (1, 0.5, 0, '')")
    refused("the copy of the table webhooks differs")
    sql(home.database, "CREATE TABLE extra (a PRIMARY KEY)")
    refused("no migration makes the table extra")


def test_a_home_opens_with_its_own_database_and_no_other(tmp_path, url):
    home, empty = new_home(tmp_path / "home"), postgres().new_database()
    blob = add_blob(home, "weights")

    def refusal(folder, *arguments, **environment):
        done = myriad(folder, *arguments, **environment)
        assert done.returncode == 1 and postgres().password not in done.stderr + done.stdout
        return done.stderr

    up = "up", "--port=0", "--http-port=0"
    assert "myriad migrate" in refusal(home.root, *up, f"--database={url}")
    moved = myriad(home.root, "migrate", "--json", MYRIAD_DATABASE=url)
    assert json.loads(moved.stdout)["rows"]["registry_files"] == 1
    for command in (up, ("backup", tmp_path / "backup.zip")):
        assert "--database" in refusal(home.root, *command)
        assert "are not in the database" in refusal(home.root, *command, MYRIAD_DATABASE=empty)
    assert "Another home" in refusal(tmp_path / "other", *up, MYRIAD_DATABASE=url)
    wrong = url.replace(postgres().password, f"{postgres().password}x")
    assert "password authentication failed" in refusal(home.root, *up, MYRIAD_DATABASE=wrong)
    real.sql(url, "UPDATE toolkit_version SET version_num = '9999'")
    assert "newer Myriad" in refusal(home.root, *up, MYRIAD_DATABASE=url)
    assert blob.exists() and not home.database.exists() and not real.sql(empty, TABLES)


def test_a_restore_needs_an_empty_database_and_then_leaves_no_trace(tmp_path, url):
    back_up(new_home(tmp_path / "old"), file := tmp_path / "backup.zip")
    real.sql(url, "CREATE TABLE theirs (a int)")
    with pytest.raises(Conflict, match="not empty"):
        restore(Home(tmp_path / "new"), file, parse_url(url))
    assert not (tmp_path / "new").exists()
