"""The database, in SQLite or PostgreSQL: opening it, migrating it, and transactions.

A transaction begins with its first write. Until then each statement reads the latest commit, and
never waits for another thread's.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, ClauseElement, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from myriad.errors import Conflict, MyriadError, Unavailable
from myriad_kernel.store.serial import changes

T = TypeVar("T")

_RECONNECT_WALL_S = 0.5
_READS = ("SELECT", "WITH", "PRAGMA", "SHOW")
# In a connection's `info`.
_HAS_BEGUN, _ON_WRITE = "has_begun", "on_write"
# Among an engine's execution options.
_WRITE_LOCK, BEFORE_COMMIT = "write_lock", "before_commit"


class ConnectionLost(Unavailable):
    """The database server cannot be reached. The same transaction may succeed later."""

    reason = "DATABASE_UNAVAILABLE"
    _words = "The server cannot reach its database ({}), so nothing was changed."

    def __init__(self, cause: str) -> None:
        super().__init__(f"{self._words.format(cause)} Try again once the database is back.")
        self.cause = cause


class OutcomeUnknown(ConnectionLost):
    """The connection broke during the commit itself."""

    reason = "OUTCOME_UNKNOWN"
    _words = "The server lost its database ({}) while storing this, so it may yet take effect."


def open_database(path: Path) -> Engine:
    """A SQLite file, with the kernel's tables up to date."""
    # The folder may be open to all, and SQLite gives its other files this one's mode.
    with suppress(OSError):
        path.touch(mode=0o600, exist_ok=False)
    engine = sqlite_engine(path)
    event.listen(engine, "connect", _make_durable)
    migrate_kernel(engine)
    return engine


def sqlite_engine(path: Path) -> Engine:
    engine = new_engine(URL.create("sqlite", database=str(path)), timeout=1.0)
    # SQLite has one writer at a time, and would make the others poll, and soon give up.
    engine.update_execution_options(**{_WRITE_LOCK: threading.RLock()})
    return engine


def new_engine(url: URL, **connect_args: Any) -> Engine:
    engine = create_engine(
        url, connect_args=connect_args, isolation_level="AUTOCOMMIT", max_overflow=-1
    )
    event.listen(engine, "before_cursor_execute", _begin_if_writing)
    for ending in ("commit", "rollback"):
        event.listen(engine, ending, _note_end)
    return engine


def name_of(engine: Engine) -> str:
    """For messages, and so without a password."""
    url = engine.url
    if engine.dialect.name == "sqlite":
        return str(url.database)
    host, port = (url.query.get(name, getattr(url, name)) for name in ("host", "port"))
    return f"the database {url.database} at {host or 'localhost'}:{port or 5432}"


def migrate_kernel(engine: Engine) -> None:
    migrate(engine, "myriad_kernel.store:migrations/versions", "alembic_version")


def migrate(engine: Engine, versions: str, version_table: str) -> None:
    """Run one layer's migrations, which lie at `package:folder`. Each layer has its own chain."""
    name = name_of(engine)
    try:
        with _committing(engine) as connection:
            upgrade(connection, versions, version_table, "head")
    except CommandError:
        engine.dispose()
        raise newer(name) from None
    except DBAPIError as error:
        engine.dispose()
        raise MyriadError(f"Cannot open {name}: {cause_of(error)}.", "STORAGE_FAILED") from None


def newer(name: Path | str) -> Conflict:
    return Conflict(
        f"{name} was written by a newer Myriad. Upgrade Myriad to open it.", "NEWER_SCHEMA"
    )


def upgrade(connection: Connection, versions: str, version_table: str, revision: str) -> None:
    config = Config()
    config.set_main_option("script_location", "myriad_kernel.store:migrations")
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", versions)
    config.attributes.update(connection=connection, version_table=version_table)
    command.upgrade(config, revision)


def connect(engine: Engine) -> Connection:
    try:
        return engine.connect()
    except DBAPIError as error:
        raise _failure(engine, error) from None


@contextmanager
def transaction(database: Engine | Connection) -> Iterator[Connection]:
    """Every failure surfaces as `Unavailable`, with nothing half written."""
    try:
        with _committing(database) as connection:
            yield connection
    except DBAPIError as error:
        raise _failure(database, error) from None


class Prepared:
    """A statement that goes straight to the driver, where SQLAlchemy would take longer than it.

    It is compiled once, for values that need no converting: text, numbers and booleans.
    """

    def __init__(
        self, engine: Engine, statement: ClauseElement, columns: Iterable[str] = ()
    ) -> None:
        compiled: Any = statement.compile(engine, column_keys=list(columns) or None)
        self._text, self._order = str(compiled), compiled.positiontup

    def read(self, connection: Connection, **values: object) -> list[Any]:
        """It needs no transaction."""
        try:
            with self._cursor(connection) as cursor:
                cursor.execute(self._text, self._parameters(values))
                return list(cursor.fetchall())
        except DBAPIError as error:
            raise _failure(connection, error) from None

    def write(self, connection: Connection, rows: Sequence[Mapping[str, object]]) -> None:
        """Within a `transaction`."""
        with self._cursor(connection) as cursor:
            if _is_first_write(connection):
                cursor.execute("BEGIN")
            cursor.executemany(self._text, list(map(self._parameters, rows)))

    def _parameters(self, values: Mapping[str, object]) -> Any:
        return values if self._order is None else [values[name] for name in self._order]

    @contextmanager
    def _cursor(self, connection: Connection) -> Iterator[Any]:
        driver, dialect = connection.connection, connection.dialect
        try:
            yield driver.cursor()
        except dialect.loaded_dbapi.Error as error:
            if is_lost := dialect.is_disconnect(error, driver, None):
                connection.invalidate()
            raise DBAPIError(self._text, None, error, connection_invalidated=is_lost) from None


async def once_reachable(attempt: Callable[[], Awaitable[T]]) -> T:
    """For work that may be repeated, and whose result is too dear to lose to a restart."""
    while True:
        with suppress(ConnectionLost):
            return await attempt()
        await asyncio.sleep(_RECONNECT_WALL_S)


def storage_failure(cause: object, disk: str = "the disk that holds MYRIAD_HOME") -> Unavailable:
    return Unavailable(
        f"The server cannot use its database ({cause}), so nothing was changed. Check {disk}.",
        "STORAGE_FAILED",
    )


def cause_of(error: DBAPIError) -> str:
    """Without PostgreSQL's further lines, which may quote a row, or its address."""
    if not hasattr(error.orig, "sqlstate"):
        return str(error.orig)
    first_line = str(error.orig).strip().partition("\n")[0]
    return " ".join(first_line.rpartition("failed: ")[2].split()).rstrip(".")


@contextmanager
def _committing(database: Engine | Connection) -> Iterator[Connection]:
    with ExitStack() as stack:
        connection = database
        if isinstance(connection, Engine):
            connection = stack.enter_context(connection.connect())
        options = connection.get_execution_options()
        with connection.begin() as begun:
            info = connection.info
            if lock := options.get(_WRITE_LOCK):
                info[_ON_WRITE] = lambda: stack.enter_context(lock)
                stack.callback(info.pop, _ON_WRITE, None)
            yield connection
            if info.get(_HAS_BEGUN):
                check = options.get(BEFORE_COMMIT)
                changes.commit(lambda: _commit(connection, check, begun.commit))


def _commit(
    connection: Connection, check: Callable[[Connection], None] | None, commit: Callable[[], None]
) -> None:
    if check:
        check(connection)
    try:
        commit()
    except DBAPIError as error:
        if not error.connection_invalidated:
            raise
        raise OutcomeUnknown(cause_of(error)) from None


def _failure(database: Engine | Connection, error: DBAPIError) -> Unavailable:
    if database.dialect.name == "sqlite":
        return storage_failure(error.orig)
    # With neither a statement nor the server's code, it was a new connection that failed.
    has_no_state = getattr(error.orig, "sqlstate", None) is None
    if error.connection_invalidated or (error.statement is None and has_no_state):
        return ConnectionLost(cause_of(error))
    return storage_failure(cause_of(error), "PostgreSQL's log")


def _make_durable(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA journal_mode=WAL")
    # Acknowledged means stored, also across a power cut.
    connection.execute("PRAGMA synchronous=FULL")


def _begin_if_writing(connection: Connection, cursor: Any, statement: str, *_: object) -> None:
    is_read = statement.lstrip()[:6].upper().startswith(_READS)
    if not is_read and _is_first_write(connection) and not statement.startswith("BEGIN"):
        connection.exec_driver_sql("BEGIN")


def _is_first_write(connection: Connection) -> bool:
    """If so, it waits for its turn, and the caller must begin."""
    info = connection.info
    if info.get(_HAS_BEGUN):
        return False
    if on_write := info.get(_ON_WRITE):
        on_write()
    info[_HAS_BEGUN] = True
    return True


def _note_end(connection: Connection) -> None:
    if not connection.invalidated:
        connection.info.pop(_HAS_BEGUN, None)
