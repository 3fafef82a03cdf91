"""Commits in a thread, so that a slow one holds up nobody who does not need it."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from myriad.errors import Unavailable

# A file on a local disk is seldom slow, and a database across a network may always be.
_PATIENCE_WALL_S = {"sqlite": 0.25, "postgresql": 0.02}


class Writer:
    """The caller waits for a commit that is quick, so that nobody meets it half done."""

    def __init__(self, dialect: str) -> None:
        self.patience_wall_s = _PATIENCE_WALL_S[dialect]
        self._thread = ThreadPoolExecutor(1, "commit")
        self._last_wall_s = 0.0

    def begin(self, write: Callable[[], None]) -> Future[Unavailable | None]:
        """It gives the failure, if any. After a slow commit it returns at once."""
        was_quick = self._last_wall_s < self.patience_wall_s
        future = self._thread.submit(self._run, write)
        if was_quick:
            with suppress(TimeoutError):
                future.exception(self.patience_wall_s)
        return future

    def _run(self, write: Callable[[], None]) -> Unavailable | None:
        began_s = time.monotonic()
        try:
            write()
        except Unavailable as error:
            return error
        finally:
            self._last_wall_s = time.monotonic() - began_s
        return None
