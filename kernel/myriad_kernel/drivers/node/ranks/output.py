"""What a worker prints, kept on its node until a server has logged it."""

import asyncio
import os
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from myriad_kernel.drivers.node.ranks.backlog import Backlog

_MOST_UNREAD_BYTES = 8 * 2**20
# How long a writer waits for a slow server, before the oldest unread output is dropped.
_READER_WALL_S = 10.0
_MOST_AT_ONCE_BYTES = 2**21
# No text holds this, so it marks how far the pipe had been written.
_FINISH = b"\xff\xfe\xff"


class Output:
    """A pipe, whose writing end is `sink`. A thread drains it, even while no server reads."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._backlog = Backlog(bytearray(), _MOST_UNREAD_BYTES)
        self._read_wall_s = time.monotonic()
        self._secrets: set[str] = set()
        source, self.sink = os.pipe()
        threading.Thread(target=self._drain, args=[source], daemon=True).start()

    def remember(self, secrets: Iterable[str]) -> set[str]:
        """With those of earlier servers, since the output may hold one that has been replaced."""
        self._secrets.update(secrets)
        return set(self._secrets)

    async def read(self, done: int) -> tuple[bytes, int]:
        """Waits for some. Empty once it is finished, or has no writer, and there is no more."""
        self._read_wall_s = time.monotonic()
        data, position = await self._backlog.read(done, _MOST_AT_ONCE_BYTES)
        self._read_wall_s = time.monotonic()
        return bytes(data), position

    async def finish(self) -> None:
        """For a writer that lives on."""
        await asyncio.to_thread(os.write, self.sink, _FINISH)

    def _drain(self, source: int) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            while data := os.read(source, 2**16):
                self._loop.call_soon_threadsafe(self._take, data)
                while self._backlog.is_full and self._has_reader():
                    time.sleep(0.01)
            self._loop.call_soon_threadsafe(self._backlog.finish)
        os.close(source)

    def _has_reader(self) -> bool:
        return time.monotonic() - self._read_wall_s < _READER_WALL_S

    def _take(self, data: bytes) -> None:
        self._backlog.add(data.removesuffix(_FINISH))
        self._backlog.keep_last(2 * _MOST_UNREAD_BYTES)
        if data.endswith(_FINISH):
            self._backlog.finish()
