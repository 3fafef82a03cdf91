"""Reading a database that a server may be writing, and whether this Myriad knows its tables."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

from alembic.script import ScriptDirectory
from sqlalchemy import Connection, column, inspect, select, table

from myriad.errors import MyriadError
from myriad_kernel.store.database import name_of, newer

_BUSY_S = 30.0
# Each layer's version table, and the package that holds its migrations.
CHAINS = {
    "alembic_version": "myriad_kernel.store",
    "modelbuilder_version": "myriad_modelbuilder.store",
    "toolkit_version": "myriad_toolkit.store",
}
_VERSION_TABLES = """
    SELECT t.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
    WHERE t.type = 'table' AND c.name = 'version_num'
"""


@contextmanager
def read_only(database: Path) -> Iterator[sqlite3.Connection]:
    uri = f"{database.absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, _BUSY_S, uri=True)) as connection:
            yield connection
    except UnicodeDecodeError:  # SQLite's own complaint quotes the damaged bytes.
        raise sqlite3.DatabaseError("malformed database schema") from None


def snapshot(database: Path, copy: Path) -> None:
    """Copy in one step, which is one read transaction. With a WAL, that holds up no writer."""
    copy.unlink(missing_ok=True)
    with read_only(database) as source, closing(sqlite3.connect(copy)) as target:
        target.execute("PRAGMA synchronous=OFF")
        source.backup(target)


def refuse_newer_schema(database: Path) -> None:
    """Asked before any layer migrates its own tables."""
    try:
        if not database.exists() or not is_newer(database):
            return
    except sqlite3.Error as error:
        raise MyriadError(f"Cannot open {database}: {error}.", "STORAGE_FAILED") from None
    raise newer(database)


def refuse_newer_tables(connection: Connection) -> None:
    """The same for PostgreSQL."""
    for name, revision in revisions_in(connection).items():
        if revision not in _revisions(CHAINS[name]):
            raise newer(name_of(connection.engine))


def revisions_in(connection: Connection) -> dict[str, str]:
    """By version table, in the order in which the layers migrate."""
    present = inspect(connection).get_table_names()
    stored = {n: select(table(n, column("version_num"))) for n in CHAINS if n in present}
    return {name: found for name, query in stored.items() if (found := connection.scalar(query))}


def is_newer(database: Path) -> bool:
    with read_only(database) as connection:
        for (name,) in connection.execute(_VERSION_TABLES).fetchall():
            if name not in CHAINS:
                return True
            stored = {row[0] for row in connection.execute(f"SELECT version_num FROM {name}")}
            if not stored <= _revisions(CHAINS[name]):
                return True
    return False


def _revisions(package: str) -> set[str]:
    scripts = ScriptDirectory(str(files(package) / "migrations"))
    return {script.revision for script in scripts.walk_revisions()}
