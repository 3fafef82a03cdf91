"""Opening the SQLite file, and bringing its tables up to date."""

from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from myriad.errors import Conflict, MyriadError


def open_database(path: Path) -> Engine:
    engine = create_engine(URL.create("sqlite", database=str(path)), connect_args={"timeout": 1.0})
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    try:
        _migrate(engine)
    except CommandError:
        engine.dispose()
        raise Conflict(
            f"{path} was written by a newer Myriad. Upgrade Myriad to open it.", "NEWER_SCHEMA"
        ) from None
    except DBAPIError as error:
        engine.dispose()
        raise MyriadError(f"Cannot open {path}: {error.orig}.", "STORAGE_FAILED") from None
    return engine


def _configure(connection: Any, _record: object) -> None:
    # The driver would begin no transaction for DDL, and a crash could leave half a migration.
    connection.isolation_level = None
    connection.execute("PRAGMA journal_mode=WAL")
    # Acknowledged means stored, also across a power cut.
    connection.execute("PRAGMA synchronous=FULL")


def _begin(connection: Connection) -> None:
    connection.exec_driver_sql("BEGIN")


def _migrate(engine: Engine) -> None:
    config = Config()
    config.set_main_option("script_location", "myriad_kernel.store:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "head")
