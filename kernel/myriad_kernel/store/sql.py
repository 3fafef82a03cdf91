"""What SQLite and PostgreSQL spell differently."""

from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, Engine, Table, select, tuple_
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement, ReturnTypeFromArgs

Upsert = sqlite.Insert | postgresql.Insert


def upsert(database: Engine | Connection, table: Table) -> Upsert:
    """An insert that has `on_conflict_do_update` and `excluded`."""
    return sqlite.insert(table) if database.dialect.name == "sqlite" else postgresql.insert(table)


def replacing(database: Engine | Connection, table: Table) -> Upsert:
    """An insert that overwrites the row with the same primary key."""
    new = upsert(database, table).inline()
    changed = {c.name: new.excluded[c.name] for c in table.columns if not c.primary_key}
    return new.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


def some_rows(table: Table, *where: ColumnElement[bool], most: int) -> ColumnElement[bool]:
    """The condition for changing or deleting no more than `most` rows at once."""
    keys = list(table.primary_key)
    return tuple_(*keys).in_(select(*keys).where(*where).limit(most).correlate(None))


class greatest(ReturnTypeFromArgs[Any]):
    """No argument may be null: SQLite then gives null, and PostgreSQL skips it."""

    inherit_cache = True


class least(ReturnTypeFromArgs[Any]):
    """No argument may be null."""

    inherit_cache = True


@compiles(greatest, "sqlite")
@compiles(least, "sqlite")
def _as_max_or_min(call: greatest | least, compiler: SQLCompiler, **options: Any) -> str:
    name = "max" if isinstance(call, greatest) else "min"
    return f"{name}({compiler.process(call.clauses, **options)})"


class octet_length(FunctionElement[int]):
    """The bytes of a text."""

    type = BigInteger()
    inherit_cache = True


@compiles(octet_length)
def _as_length(call: octet_length, compiler: SQLCompiler, **options: Any) -> str:
    text = compiler.process(call.clauses, **options)
    is_sqlite = compiler.dialect.name == "sqlite"
    return f"length(CAST({text} AS BLOB))" if is_sqlite else f"octet_length({text})"
