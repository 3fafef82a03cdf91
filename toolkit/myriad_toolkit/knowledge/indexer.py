"""Reads documents in a child process, one at a time, within limits on time and memory."""

import asyncio
import json
import signal
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from myriad.errors import Conflict
from myriad_toolkit.knowledge.base_file import DocumentVersion
from myriad_toolkit.knowledge.sections import Unreadable

# A process that only waits uses no processor time, so there is a limit on real time too.
_WALL_S_PER_CPU_S = 10
_PIECE_BYTES = 2**20


@dataclass(frozen=True)
class ReadingLimits:
    cpu_s: float = 30.0
    cpu_s_per_megabyte: float = 5.0
    memory_bytes: int = 2 * 10**9
    idle_s: float = 30.0


class Interrupted(Unreadable):
    """The process ended through no known fault of the document."""


class Indexer:
    def __init__(self, limits: ReadingLimits) -> None:
        self._limits = limits
        self._turn = asyncio.Lock()
        self._process: Process | None = None
        self._dismissal: asyncio.TimerHandle | None = None

    async def index(self, path: Path, version: DocumentVersion, content: bytes) -> None:
        """Raises `Unreadable` if the process ended, and so could not record the cause itself."""
        cpu_s = self._limits.cpu_s + self._limits.cpu_s_per_megabyte * len(content) / 1e6
        request = {"path": str(path), "version": asdict(version), "cpu_s": cpu_s}
        async with self._turn:
            process, reply = await self._started(), b""
            try:
                with suppress(TimeoutError, ConnectionError):
                    async with asyncio.timeout(cpu_s * _WALL_S_PER_CPU_S + 60):
                        reply = await _exchange(process, json.dumps(request), content)
            finally:
                if not reply:
                    await self.close()  # Whatever it had begun to write is rolled back.
            if not reply:
                raise _cause(process.returncode, cpu_s)
            loop = asyncio.get_running_loop()
            self._dismissal = loop.call_later(self._limits.idle_s, self._stop)
        if failure := json.loads(reply):
            raise Conflict(failure["error"], failure["reason"])

    async def close(self) -> None:
        if process := self._process:
            self._stop()
            try:
                await asyncio.wait_for(process.wait(), 1.0)
            except TimeoutError:
                with suppress(ProcessLookupError):
                    process.kill()  # It is deep in a library's C.
                await process.wait()

    def _stop(self) -> None:
        """The process ends as soon as its input does, which also happens if the server dies."""
        if self._process and (pipe := self._process.stdin) and not pipe.is_closing():
            pipe.transport.abort()
        self._process = None

    async def _started(self) -> Process:
        if self._dismissal:
            self._dismissal.cancel()
        if self._process is None or self._process.returncode is not None:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", "myriad_toolkit.knowledge.indexer_process"),
                str(self._limits.memory_bytes),
                stdin=PIPE,
                stdout=PIPE,
                start_new_session=True,  # Ctrl-C is for the server.
            )
        return self._process


async def _exchange(process: Process, request: str, content: bytes) -> bytes:
    assert process.stdin and process.stdout
    process.stdin.write(f"{request}\n".encode())
    for start in range(0, len(content), _PIECE_BYTES):
        process.stdin.write(content[start : start + _PIECE_BYTES])
        await process.stdin.drain()
    return await process.stdout.readline()


def _cause(status: int | None, cpu_s: float) -> Unreadable:
    if status == -signal.SIGPROF:
        return Unreadable(f"Reading it takes more than the limit of {cpu_s:.0f} s.")
    return Interrupted(f"Its reader stopped with status {status}. A later add tries again.")
