"""Which of the servers on one PostgreSQL database leads.

The leader is whoever holds an advisory lock. PostgreSQL frees it when that session ends, and ends
a session that falls silent, so no clocks are compared and a slow disk deposes nobody. The lock only
says when to take over. What keeps a former leader out is the term, which every commit checks.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sqlalchemy import URL, Column, Connection, Engine, Integer, MetaData, Table, Text, func, select
from sqlalchemy import inspect as inspect_database
from sqlalchemy.sql import text

from myriad.errors import Unavailable
from myriad_kernel.store.database import BEFORE_COMMIT, connect, transaction
from myriad_kernel.store.postgres import postgres_engine

# One row. It guards the migrations too, so none of them makes it, and no backup holds it.
leader = Table(
    "leader",
    MetaData(),
    Column("home", Text, primary_key=True),
    Column("term", Integer, nullable=False),
)
# The lock on the row makes a takeover wait for this commit, or this commit see the takeover.
_TERM = select(leader.c.term).with_for_update(read=True)
_TRY_LOCK = select(
    func.pg_try_advisory_lock(func.hashtext(func.concat("myriad ", func.current_schema())))
)
_END_SESSIONS = text(
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE datname = current_database() AND usename = current_user AND application_name = :name"
)
_PING_WALL_S = 0.2


@dataclass(frozen=True)
class Term:
    # Drawn once, and kept in both the home and the database, so that neither opens with another.
    home: str
    number: int

    @property
    def application_name(self) -> str:
        return f"myriad leader {self.home}"


def stored_term(connection: Connection) -> Term | None:
    if not inspect_database(connection).has_table(leader.name):
        return None
    return next((Term(*row) for row in connection.execute(select(leader))), None)


def store_term(connection: Connection, term: Term) -> None:
    leader.create(connection, checkfirst=True)
    row = {"home": term.home, "term": term.number}
    if not connection.execute(leader.update(), row).rowcount:
        connection.execute(leader.insert(), row)


def fenced_engine(url: URL, term: Term, on_deposed: Callable[[], None]) -> Engine:
    """Its commits succeed only while that term lasts."""

    def check_term(connection: Connection) -> None:
        if connection.scalar(_TERM) != term.number:
            on_deposed()
            raise Unavailable(
                "Another server has taken over, so nothing was changed.", "NOT_LEADER"
            )

    engine = postgres_engine(url, term.application_name)
    engine.update_execution_options(**{BEFORE_COMMIT: check_term})
    return engine


class LeaderLock:
    """Each call raises `Unavailable` while the database is away, which also frees the lock."""

    def __init__(self, url: URL, silence_wall_s: float | None = None) -> None:
        """It is also freed after `silence_wall_s` without a call."""
        self.engine = postgres_engine(url)
        self._silence_wall_s = silence_wall_s
        self._session: Connection | None = None
        self._is_held = False

    def try_to_hold(self) -> bool:
        with self._using() as session:
            if not self._is_held and session.scalar(_TRY_LOCK):
                self._is_held = True
                self._limit_silence(session)
        return self._is_held

    def term(self) -> Term | None:
        with self._using() as session:
            return stored_term(session)

    def begin(self, term: Term) -> None:
        """While holding it. A former leader that is paused may hold any row, so it is cut off."""
        with self._using() as session:
            session.execute(_END_SESSIONS, {"name": term.application_name})
            store_term(session, term)
        with self._using() as session:
            session.execute(_END_SESSIONS, {"name": term.application_name})

    @contextmanager
    def kept(self, term: Term, on_deposed: Callable[[], None]) -> Iterator[None]:
        """From a thread, so that a busy event loop is not taken for a dead server."""
        is_over = threading.Event()

        def keep() -> None:
            while not is_over.wait(_PING_WALL_S):
                with suppress(Unavailable):
                    self.try_to_hold()
                    with self._using() as session:
                        if session.scalar(select(leader.c.term)) != term.number:
                            on_deposed()

        (keeper := threading.Thread(target=keep, name="leadership", daemon=True)).start()
        try:
            yield
        finally:
            is_over.set()
            keeper.join()

    def close(self) -> None:
        if self._session:
            self._session.invalidate()  # Back in the pool, it would keep the lock.
            self._session.close()
        self._session, self._is_held = None, False
        self.engine.dispose()

    def _limit_silence(self, session: Connection) -> None:
        if self._silence_wall_s:
            for setting in ("idle_session_timeout", "idle_in_transaction_session_timeout"):
                limit_ms = str(round(self._silence_wall_s * 1000))
                session.execute(select(func.set_config(setting, limit_ms, False)))

    @contextmanager
    def _using(self) -> Iterator[Connection]:
        try:
            self._session = self._session or connect(self.engine)
            with transaction(self._session) as session:
                yield session
        except Unavailable:
            self.close()
            raise
