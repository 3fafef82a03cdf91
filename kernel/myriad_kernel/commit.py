"""One turn's changes on their way into the database, and the callers who wait for them."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from myriad.errors import Unavailable
from myriad_kernel.core.tray_messages import Order
from myriad_kernel.core.writes import Writes
from myriad_kernel.store.writer import Writer


@dataclass
class Commit:
    """Making one begins to write it."""

    writes: Writes
    # For the drivers, once it is stored.
    orders: list[Order]
    callers: list[asyncio.Future[None]]
    started_s: float
    writer: Writer
    write: Callable[[], None]

    def __post_init__(self) -> None:
        self.is_answered = asyncio.Event()
        self._attempt = self.writer.begin(self.write)

    @property
    def is_done(self) -> bool:
        return self._attempt.done()

    @property
    def error(self) -> Unavailable | None:
        """Once it is done."""
        return self._attempt.result()

    async def wait(self) -> None:
        await asyncio.wait([asyncio.wrap_future(self._attempt)])

    def retry_if_failed(self) -> None:
        if self.is_done and self.error:
            self._attempt = self.writer.begin(self.write)

    def succeed(self) -> None:
        for caller in self.callers:
            if not caller.done():  # Or it has hung up.
                caller.set_result(None)

    def fail(self, error: Unavailable, later_callers: Iterable[asyncio.Future[None]]) -> None:
        """Changes that were made meanwhile rest on these, and share their fate."""
        for caller in (*self.callers, *later_callers):
            if not caller.done():
                caller.set_exception(error)
