"""Opening PostgreSQL, so that the tables and queries mean there what they do in SQLite."""

from typing import Any

from sqlalchemy import URL, Engine, Integer, Text, event, make_url
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.schema import CreateColumn

from myriad.errors import Conflict, InvalidInput
from myriad_kernel.store.database import new_engine

_DEFAULTS = {
    "connect_timeout": "3",
    # A host that has gone says nothing, and reads would wait for it for minutes.
    "tcp_user_timeout": "5000",
    "keepalives_idle": "2",
    "keepalives_interval": "1",
    "client_encoding": "utf8",
}


def parse_url(text: str) -> URL:
    """No error quotes the text, which may hold a password."""
    try:
        url = make_url(text.strip())
    except (ArgumentError, ValueError):
        url = None
    schemes = ("postgresql", "postgres", "postgresql+psycopg")
    if url is None or url.drivername not in schemes or not url.database or "@" in (url.host or ""):
        raise InvalidInput(
            "--database: write it like postgresql://USER@HOST:5432/NAME. In a password, write "
            "@ as %40 and / as %2F.",
            "BAD_DATABASE_URL",
        )
    return url.set(drivername="postgresql+psycopg")


def postgres_engine(url: URL, application_name: str = "myriad") -> Engine:
    """It connects only when it is used."""
    options = {name: value for name, value in _DEFAULTS.items() if name not in url.query}
    try:
        engine = new_engine(url, **options, application_name=application_name)
    except ImportError:
        raise Conflict(
            "PostgreSQL needs the `postgres` extra. In Myriad's folder, run: "
            "pip install '.[postgres]'",
            "EXTRA_MISSING",
        ) from None
    # SQLAlchemy would cast each integer that it sends to 32 bits.
    engine.dialect.colspecs = {**engine.dialect.colspecs, Integer: Integer}
    event.listen(engine, "connect", _configure)
    return engine


def _configure(connection: Any, _record: object) -> None:
    from psycopg.adapt import Loader
    from psycopg.types.string import StrDumperUnknown

    class WithoutNul(StrDumperUnknown):
        """A NUL in one program's last words must not fail the commit that all jobs share."""

        def dump(self, obj: str) -> Any:
            return super().dump(obj.replace("\0", "\N{REPLACEMENT CHARACTER}"))

    class AsNumber(Loader):
        """A sum of integers would be a Decimal."""

        def load(self, data: Any) -> int | float:
            text = bytes(data)
            return int(text) if text.lstrip(b"-").isdigit() else float(text)

    connection.adapters.register_dumper(str, WithoutNul)
    connection.adapters.register_loader("numeric", AsNumber)
    # Or a transaction whose client was cut off would hold its locks for hours.
    connection.execute("SET idle_in_transaction_session_timeout = '60s'")


@compiles(CreateColumn, "postgresql")
def _as_in_sqlite(create: CreateColumn, compiler: Any, **options: Any) -> str:
    """Integers have 64 bits, and text sorts by code point, whatever the database's locale."""
    definition: str = compiler.visit_create_column(create, **options)
    if isinstance(create.element.type, Text):
        return definition.replace(" TEXT", ' TEXT COLLATE "C"', 1)
    return definition.replace(" SERIAL", " BIGSERIAL", 1).replace(" INTEGER", " BIGINT", 1)
