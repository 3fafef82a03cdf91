"""Standing by until no other server leads, and then leading."""

import asyncio
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

import structlog
from sqlalchemy import URL, Engine
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from myriad.errors import Conflict
from myriad.home import Home
from myriad_kernel.drivers.node.terms import own_term
from myriad_kernel.store.database import ConnectionLost, transaction
from myriad_kernel.store.leadership import LeaderLock, Term, fenced_engine
from myriad_ops.server import guard
from myriad_ops.server.file_fence import fenced_files
from myriad_ops.server.http import HttpServer
from myriad_ops.server.pairing import new_home_id, note_term, opening, require_pair, term_in
from myriad_ops.server.ports import Claim
from myriad_ops.server.signals import cancel_on_signals
from myriad_ops.upkeep.schema import refuse_newer_tables

log = structlog.get_logger()

_TRY_EVERY_WALL_S = 0.1


class Election:
    def __init__(self, url: URL, home: Home, takeover_wall_s: float) -> None:
        self._url, self._home, self._takeover_wall_s = url, home, takeover_wall_s
        self._lock = LeaderLock(url, takeover_wall_s)

    def check(self) -> None:
        """A wrong URL or home should fail now, and not on the day that the leader does."""
        with opening(self._lock.engine):
            try:
                require_pair(self._home, self._lock.engine, self._lock.term())
            except Conflict:  # Another server's first start may have come between the two looks.
                require_pair(self._home, self._lock.engine, self._lock.term())
            with transaction(self._lock.engine) as connection:
                refuse_newer_tables(connection)

    def close(self) -> None:
        self._lock.close()

    @contextmanager
    def leading(self, claim: Claim) -> Iterator[Engine]:
        """Waits for its turn. If another server takes over from this one, the process is killed."""
        term = asyncio.run(self._stand_by(claim))

        def require_current() -> None:
            if guard.is_over(self._home.term_file, term.number):
                _end()

        own_term.number, own_term.require_current = term.number, require_current
        engine = fenced_engine(self._url, term, _end)
        with self._lock.kept(term, _end), self._guarded(term), fenced_files(require_current):
            log.info("leading", term=term.number)
            if term.number > 1:  # The last leader's guard must have had its look.
                time.sleep(2 * guard.LOOK_EVERY_WALL_S)
            try:
                yield engine
            finally:
                engine.dispose()

    async def _stand_by(self, claim: Claim) -> Term:
        cancel_on_signals()
        if term := await self._try():
            return term
        log.info("standing_by", http_port=claim.http_socket.getsockname()[1])
        http = HttpServer(_standby_app, claim.tls)
        with closing(claim.http_socket.dup()) as listener:
            answering = asyncio.create_task(http.serve([listener]))
            while not (term := await self._try()):  # noqa: ASYNC110
                await asyncio.sleep(_TRY_EVERY_WALL_S)
            http.should_exit = http.force_exit = True
            await answering
        return term

    async def _try(self) -> Term | None:
        try:
            return await asyncio.to_thread(self._take_over)
        except ConnectionLost as error:
            log.warning("database_lost", detail=error.cause)
        while not await asyncio.to_thread(self._is_database_back):  # noqa: ASYNC110
            await asyncio.sleep(_TRY_EVERY_WALL_S)
        # The leader lost the lock with the database, and gets the first chance to take it again.
        await asyncio.sleep(self._takeover_wall_s)
        return None

    def _is_database_back(self) -> bool:
        try:
            self._lock.term()
        except ConnectionLost:
            return False
        return True

    def _take_over(self) -> Term | None:
        lock, home = self._lock, self._home
        if not lock.try_to_hold():
            return None
        # A database that is shutting down frees the lock just before it ends this session too.
        time.sleep(_TRY_EVERY_WALL_S / 2)
        stored = lock.term()
        require_pair(home, lock.engine, stored)
        if (own := term_in(home)) is None:
            lock.begin(own := Term(new_home_id(), 0))
            note_term(home, own)
        # A replica that was promoted may be behind the home, and agents remember the later term.
        term = Term(own.home, max(own.number, stored.number if stored else 0) + 1)
        lock.begin(term)
        note_term(home, term)
        return term

    @contextmanager
    def _guarded(self, term: Term) -> Iterator[None]:
        arguments = guard.__file__, self._home.term_file, term.number, os.getpid()
        with subprocess.Popen(
            [sys.executable, "-IS", *map(str, arguments)],
            env={name: os.environ[name] for name in {"LD_LIBRARY_PATH"} & os.environ.keys()},
            stdin=subprocess.DEVNULL,
            start_new_session=True,  # What pauses the server's whole group must miss it.
        ) as process:
            try:
                yield
            finally:
                process.kill()


def _end() -> None:
    guard.end(os.getpid())


async def _standby_app(scope: Scope, receive: Receive, send: Send) -> None:
    """It is alive but not ready, so a load balancer sends everyone to the leader."""
    response: Response = JSONResponse({"status": "ok"})
    if scope["path"] == "/metrics":  # Or Prometheus would count it as down.
        response = PlainTextResponse("# TYPE myriad_standby gauge\nmyriad_standby 1\n")
    elif scope["path"] != "/healthz":
        message = "This server is standing by. Ask the leader."
        error = {"message": message, "type": "server_error", "code": "NOT_LEADER"}
        response = JSONResponse({"status": "standby", "error": error}, 503, {"Retry-After": "1"})
    await response(scope, receive, send)
