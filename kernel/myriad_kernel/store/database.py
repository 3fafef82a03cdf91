"""The one SQLite file: opening it, bringing its tables up to date, and transactions."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from myriad.errors import Conflict, MyriadError, Unavailable


def open_database(path: Path) -> Engine:
    # The folder may be open to all, and SQLite gives its other files this one's mode.
    with suppress(OSError):
        path.touch(mode=0o600, exist_ok=False)
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 1.0})
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    migrate(engine, "myriad_kernel.store:migrations/versions", "alembic_version")
    return engine


def migrate(engine: Engine, versions: str, version_table: str) -> None:
    """Run one layer's migrations, which lie at `package:folder`. Each layer has its own chain."""
    config = Config()
    config.set_main_option("script_location", "myriad_kernel.store:migrations")
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", versions)
    path = engine.url.database
    try:
        with engine.begin() as connection:
            config.attributes.update(connection=connection, version_table=version_table)
            command.upgrade(config, "head")
    except CommandError:
        engine.dispose()
        raise Conflict(
            f"{path} was written by a newer Myriad. Upgrade Myriad to open it.", "NEWER_SCHEMA"
        ) from None
    except DBAPIError as error:
        engine.dispose()
        raise MyriadError(f"Cannot open {path}: {error.orig}.", "STORAGE_FAILED") from None


@contextmanager
def transaction(database: Engine | Connection) -> Iterator[Connection]:
    """Every failure of the disk surfaces as `Unavailable`, with nothing half written."""
    try:
        opened = database.connect() if isinstance(database, Engine) else nullcontext(database)
        with opened as connection, connection.begin():
            yield connection
    except DBAPIError as error:
        raise storage_failure(error.orig) from None


def storage_failure(cause: object) -> Unavailable:
    return Unavailable(
        f"The server cannot use its database ({cause}), so nothing was changed. "
        "Check the disk that holds MYRIAD_HOME.",
        "STORAGE_FAILED",
    )


def _configure(connection: Any, _record: object) -> None:
    # The driver would begin no transaction for DDL, and a crash could leave half a migration.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # Acknowledged means stored, also across a power cut.
    connection.execute("PRAGMA synchronous=FULL")


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN")
