"""A home and its PostgreSQL database belong together.

With any other tables, a server would delete the home's models as unused, and give its jobs' folders
to new jobs.
"""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

from sqlalchemy import Engine

from myriad.errors import Conflict, Unavailable
from myriad.home import Home
from myriad_kernel.store.database import ConnectionLost, name_of
from myriad_kernel.store.disk import flush
from myriad_kernel.store.leadership import Term


def new_home_id() -> str:
    return secrets.token_hex(8)


def term_in(home: Home) -> Term | None:
    try:
        return Term(**json.loads(home.term_file.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError):
        raise Conflict(
            f'{home.term_file} cannot be read. It should hold {{"home": "ID", "number": TERM}}, '
            "with the values in the database's table `leader`.",
            "HOME_DAMAGED",
        ) from None


def note_term(home: Home, term: Term) -> None:
    draft = home.term_file.with_suffix(f".{term.number}")
    draft.write_text(f"{json.dumps(asdict(term))}\n")
    flush(draft)
    draft.replace(home.term_file)
    flush(home.root)


@contextmanager
def opening(engine: Engine) -> Iterator[None]:
    """Fails in a command's words rather than a running server's."""
    try:
        yield
    except ConnectionLost as error:
        raise Unavailable(f"Cannot use {name_of(engine)}: {error.cause}.", error.reason) from None


def require_sqlite(home: Home) -> None:
    if home.term_file.exists():
        raise Conflict(
            f"{home.root} keeps its tables in PostgreSQL. Give the URL with --database, or in "
            "MYRIAD_DATABASE.",
            "DATABASE_NEEDED",
        )


def require_pair(home: Home, engine: Engine, stored: Term | None) -> None:
    """Both may also be new. Term 0 is that of a first start which has yet to reach the home."""
    own, name = term_in(home), name_of(engine)
    if own is None and home.database.exists():
        raise Conflict(
            f"{home.root} keeps its tables in SQLite. To move them to PostgreSQL, stop the server "
            "and run `myriad migrate --database URL`.",
            "HOME_IN_SQLITE",
        )
    if own is None and stored and stored.number:
        raise Conflict(
            f"Another home has its tables in {name}. A standby needs the leader's MYRIAD_HOME, "
            "on a file system that they share.",
            "WRONG_HOME",
        )
    if own and (stored is None or stored.home != own.home):
        raise Conflict(
            f"The tables of {home.root} are not in {name}. Check the URL, or restore a backup "
            "into an empty home.",
            "WRONG_DATABASE",
        )
