"""Reading SQLite files that a server may be writing, without changing them."""

import sqlite3
from contextlib import closing
from pathlib import Path

_BUSY_S = 30.0


def read_only(database: Path) -> "closing[sqlite3.Connection]":
    return closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", _BUSY_S, uri=True))


def snapshot(database: Path, copy: Path) -> None:
    """Copy in one step, which is one read transaction. With a WAL, that holds up no writer."""
    copy.unlink(missing_ok=True)
    with read_only(database) as source, closing(sqlite3.connect(copy)) as target:
        target.execute("PRAGMA synchronous=OFF")
        source.backup(target)
