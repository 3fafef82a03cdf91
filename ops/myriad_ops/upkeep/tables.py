"""Copying all three layers' tables from one database to another, of either kind."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from sqlalchemy import Connection, LargeBinary, MetaData, Row, Select, Table, func, select, tuple_

from myriad.errors import MyriadError
from myriad_kernel.store.database import upgrade
from myriad_kernel.store.leadership import leader
from myriad_ops.upkeep.schema import CHAINS, revisions_in

_ROWS_AT_ONCE = 500
# A row may hold a file, or a whole conversation.
_BYTES_AT_ONCE = 2**24


def copy_tables(source: Connection, target: Connection) -> dict[str, int]:
    """Into an empty database, by the source's migrations. Returns the rows of each table.

    Both must be in one transaction throughout. What was written is read back and compared.
    """
    for name, revision in revisions_in(source).items():
        upgrade(target, f"{CHAINS[name]}:migrations/versions", name, revision)
    sources, targets, counts = _tables(source), _tables(target), {}
    # A schema in PostgreSQL may hold an admin's own tables.
    if source.dialect.name == "sqlite" and (unknown := sources.keys() - targets.keys()):
        raise _not_copied(f"no migration makes the table {min(unknown)}")
    for name, table in targets.items():
        target.execute(table.delete())
        read = _Checksum()
        for rows in _pages(source, sources[name]):
            target.execute(table.insert(), [row._asdict() for row in read.add(rows)])
        written = _Checksum()
        for rows in _pages(target, table):
            written.add(rows)
        if vars(written) != vars(read):
            raise _not_copied(f"the copy of the table {name} differs")
        _continue_numbering(target, table)
        counts[name] = read.rows
    return counts


class _Checksum:
    """It does not depend on the order of rows or columns."""

    def __init__(self) -> None:
        self.rows, self.total = 0, 0

    def add(self, rows: Sequence[Row[Any]]) -> Sequence[Row[Any]]:
        for row in rows:
            values = sorted((name, _as_stored(value)) for name, value in row._asdict().items())
            self.total += int.from_bytes(hashlib.sha256(ascii(values).encode()).digest())
        self.rows += len(rows)
        return rows


def _as_stored(value: object) -> object:
    if isinstance(value, float):
        return value + 0.0  # SQLite drops the sign of a zero.
    return value.replace("\0", "\N{REPLACEMENT CHARACTER}") if isinstance(value, str) else value


def _tables(connection: Connection) -> Mapping[str, Table]:
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name not in (*CHAINS, leader.name))
    return found.tables


def _pages(connection: Connection, table: Table) -> Iterator[Sequence[Row[Any]]]:
    keys = list(table.primary_key)
    first = query = select(table).order_by(*keys).limit(_ROWS_AT_ONCE)
    while rows := connection.execute(_within_bytes(connection, query)).all():
        yield rows
        query = first.where(tuple_(*keys) > tuple(rows[-1]._mapping[key] for key in keys))


def _within_bytes(connection: Connection, page: Select[Any]) -> Select[Any]:
    """Its last row may go over the limit, so that there is at least one."""
    blobs = [each for each in page.selected_columns if isinstance(each.type, LargeBinary)]
    if not blobs:
        return page
    sizes = connection.execute(page.with_only_columns(*map(func.length, blobs)))
    totals = accumulate(sum(filter(None, row)) for row in sizes)
    return page.limit(min(1 + sum(total < _BYTES_AT_ONCE for total in totals), _ROWS_AT_ONCE))


def _continue_numbering(connection: Connection, table: Table) -> None:
    """SQLite goes on from the highest key by itself."""
    key = table.autoincrement_column
    if key is not None and connection.dialect.name == "postgresql":
        sequence = func.pg_get_serial_sequence(table.name, key.name)
        connection.execute(select(func.setval(sequence, func.max(key))).where(key > 0))


def _not_copied(problem: str) -> MyriadError:
    return MyriadError(f"Nothing was copied: {problem}.", "STORAGE_FAILED")
