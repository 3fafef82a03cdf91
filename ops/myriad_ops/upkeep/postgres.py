"""Tables on their way into PostgreSQL and out of it. Outside it, they are always a SQLite file."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, inspect

from myriad.errors import Conflict, MyriadError, NotFound
from myriad.home import Home
from myriad_kernel.store.database import name_of, sqlite_engine, transaction
from myriad_kernel.store.disk import flush
from myriad_kernel.store.leadership import LeaderLock, Term, store_term, stored_term
from myriad_kernel.store.postgres import postgres_engine
from myriad_ops.server.ownership import owned
from myriad_ops.server.pairing import new_home_id, note_term, opening, require_pair
from myriad_ops.server.storage import migrate_all, suspend_restored_access
from myriad_ops.upkeep.schema import refuse_newer_schema, refuse_newer_tables, snapshot
from myriad_ops.upkeep.tables import copy_tables


def move_to_postgres(home: Home, url: URL) -> tuple[dict[str, int], Path]:
    """Returns the rows of each table, and where the SQLite file now lies, unchanged."""
    if home.term_file.exists():
        raise Conflict(f"{home.root} keeps its tables in PostgreSQL already.", "ALREADY_MOVED")
    if not home.database.exists():
        raise NotFound(
            f"There is nothing to move in {home.root}. A new home needs only "
            "`myriad up --database URL`.",
            "HOME_NOT_FOUND",
        )
    kept = home.database.with_name("before-postgres.db")
    with owned(home, has_sqlite=False), empty_database(url) as engine:
        refuse_newer_schema(home.database)
        try:
            with tempfile.TemporaryDirectory(prefix=".moving-", dir=home.root) as scratch:
                snapshot(home.database, copy := Path(scratch, "copy"))
                counts = load(copy, home, engine)
            for suffix in ("", "-wal", "-shm"):
                if (file := Path(f"{home.database}{suffix}")).exists():
                    file.replace(f"{kept}{suffix}")
            flush(home.root)
        except (OSError, sqlite3.Error) as error:
            raise MyriadError(f"The move failed: {error}.", "STORAGE_FAILED") from None
    return counts, kept


@contextmanager
def empty_database(url: URL) -> Iterator[Engine]:
    """No server can start on it meanwhile."""
    with closing(LeaderLock(url)) as lock, opening(lock.engine):
        is_free = lock.try_to_hold()
        with transaction(lock.engine) as connection:
            tables = inspect(connection).get_table_names()
        if tables or not is_free:
            why = f"it has the table {min(tables)}" if tables else "a server is starting on it"
            raise Conflict(
                f"Nothing was changed, since {name_of(lock.engine)} is not empty: {why}. "
                "Make a new one with `createdb`.",
                "DATABASE_NOT_EMPTY",
            )
        yield lock.engine


def load(file: Path, home: Home, engine: Engine) -> dict[str, int]:
    """Copy a SQLite file that may be changed, all or nothing, and give the home that database."""
    source, term = sqlite_engine(file), Term(new_home_id(), 1)
    try:
        migrate_all(source)
        suspend_restored_access(source, home)
        with source.connect() as reading, transaction(engine) as writing:
            counts = copy_tables(reading, writing)
            store_term(writing, term)
    finally:
        source.dispose()
    note_term(home, term)
    return counts


@contextmanager
def database_of(home: Home, url: URL) -> Iterator[Engine]:
    """Only to read, beside any server."""
    engine = postgres_engine(url)
    try:
        with opening(engine), transaction(engine) as connection:
            require_pair(home, engine, stored_term(connection))
            refuse_newer_tables(connection)
        with opening(engine):
            yield engine
    finally:
        engine.dispose()


def dump(engine: Engine, file: Path) -> None:
    """As it was at one moment. That holds up no writer."""
    file.unlink(missing_ok=True)
    target = sqlite_engine(file)
    try:
        with transaction(engine) as reading:
            _begin_snapshot(reading)
            with transaction(target) as writing:
                copy_tables(reading, writing)
    finally:
        target.dispose()


def _begin_snapshot(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
    connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
