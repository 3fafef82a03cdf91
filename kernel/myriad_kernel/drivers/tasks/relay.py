"""Brings a worker's output from its node into the job's log, in whole lines."""

import asyncio
import codecs
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from myriad.units import format_bytes
from myriad_kernel.drivers.tasks.contract import WorkerLost

FLUSH_WALL_S = 5.0
_REDRAW_WALL_S = 3.0
_LONGEST_LINE = 2**16

# Takes the position up to which all is logged. Gives what follows, and the position after that.
Read = Callable[[int], Awaitable[tuple[bytes, int]]]


class Relay:
    def __init__(self, read: Read, log: Callable[[str], None]) -> None:
        self._relayed_bytes = 0
        # It ends with the output, or with the worker.
        self.task = asyncio.create_task(self._run(read, log))

    async def finish(self) -> None:
        """Wait for as long as more arrives, since the end of a log matters most."""
        relayed = None
        while not self.task.done() and relayed != self._relayed_bytes:
            relayed = self._relayed_bytes
            await asyncio.wait([self.task], timeout=FLUSH_WALL_S)

    async def _run(self, read: Read, log: Callable[[str], None]) -> None:
        decoder, unfinished, done = codecs.getincrementaldecoder("utf-8")("replace"), "", 0
        logged_s = time.monotonic()
        with suppress(WorkerLost):
            while True:
                data, done = await read(done)
                if not data:
                    break
                if self._relayed_bytes and (dropped := done - len(data) - self._relayed_bytes):
                    unfinished += f"\n[{format_bytes(dropped)} of output is left out here.]\n"
                self._relayed_bytes = done
                lines, _, unfinished = (unfinished + decoder.decode(data)).rpartition("\n")
                if lines:
                    log(lines)
                    logged_s = time.monotonic()
                # A progress bar redraws its line after each \r, and may not end it for hours.
                is_due = time.monotonic() - logged_s > _REDRAW_WALL_S
                if (is_due or len(unfinished) > _LONGEST_LINE) and "\r" in unfinished[1:-1]:
                    drawn = unfinished[:-1].rpartition("\r")[0]
                    log(drawn)
                    unfinished, logged_s = unfinished[len(drawn) :], time.monotonic()
                if len(unfinished) > _LONGEST_LINE:
                    log(unfinished)
                    unfinished = ""
        if unfinished:
            log(unfinished)
