"""Reading SQLite files that a server may be writing, without changing them."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_BUSY_S = 30.0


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
