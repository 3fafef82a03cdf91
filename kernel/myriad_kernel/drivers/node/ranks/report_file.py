"""Follows one rank's report file on its node, and notes whether a silent program is working."""

import asyncio
import math
import os
import re
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from myriad.units import format_bytes
from myriad_kernel.drivers.node.ranks.backlog import Backlog
from myriad_kernel.drivers.node.ranks.step_lines import StepLine, read_line

REPORT_FILE = "steps.jsonl"
_POLL_WALL_S = 0.05
_CHUNK_BYTES = _LONGEST_LINE_BYTES = 2**16
_MOST_BEHIND_BYTES = 2**26
# Of a flood, only the latest lines are read.
_LINES_IN_A_BURST, _LINES_A_SECOND = 20_000, 1_000
_MOST_UNREAD_ITEMS, _MOST_ITEMS_AT_ONCE = 50_000, 2_000
_MOST_COMPLAINTS = 3
# Between two objects that were written with no line break. No valid JSON holds this.
_JOINT = re.compile(rb'\}(?=\{"\w)')
_PROBE_WALL_S = 30.0
# An idle torchrun polls its workers, and a progress bar redraws itself. Work takes far more.
_BUSY_CORES, _BUSY_BYTES_PER_S = 0.05, 10_000


@dataclass(frozen=True, slots=True)
class Complaint:
    text: str


@dataclass(frozen=True, slots=True)
class Busy:
    """No step has been reported for a while, but the processes compute, read or write."""


Item = StepLine | Complaint | Busy


class ReportFile:
    def __init__(self) -> None:
        self._path: Path | None = None
        self._descriptor = -1
        self._items = Backlog[Item]([], _MOST_UNREAD_ITEMS)
        self._offset = self._complaints = 0
        self._has_diverged = False
        # None inside a line that is too long.
        self._unfinished: bytes | None = b""
        self._allowance, self._allowed_at = float(_LINES_IN_A_BURST), time.monotonic()
        self._stepped_at = time.monotonic()

    def create(self, folder: Path) -> Path:
        self._path = folder / REPORT_FILE
        self._descriptor = os.open(self._path, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o600)
        return self._path

    async def read(self, done: int) -> tuple[Sequence[Item], int]:
        """Waits for some. Empty once the program has ended and there is no more."""
        return await self._items.read(done, _MOST_ITEMS_AT_ONCE)

    async def follow(self, pid: int, ending: asyncio.Future[int]) -> None:
        """Until the program has ended. `pid` is its supervisor's."""
        probing = asyncio.create_task(self._probe(pid))
        try:
            while not ending.done():
                await self._catch_up()
                await asyncio.wait([ending], timeout=_POLL_WALL_S)
            await self._catch_up()
            self._take([self._unfinished or b""], None)
        finally:
            probing.cancel()
            self.close()

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1
        self._items.finish()

    async def _catch_up(self) -> None:
        await self._read_on()
        if self._reopen():
            await self._read_on()

    def _reopen(self) -> bool:
        """The program may have made the file anew. A link or a pipe in its place is not read."""
        assert self._path
        try:
            if os.path.samestat(self._path.lstat(), os.fstat(self._descriptor)):
                return False
            descriptor = os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return False
        if is_file := stat.S_ISREG(os.fstat(descriptor).st_mode):
            descriptor, self._descriptor = self._descriptor, descriptor
            self._offset, self._unfinished = 0, b""
        os.close(descriptor)
        return is_file

    async def _read_on(self) -> None:
        status = os.fstat(self._descriptor)
        if status.st_size < self._offset:  # It was opened to write, not to append.
            self._offset, self._unfinished = 0, b""
        if status.st_size > self._offset + _MOST_BEHIND_BYTES:
            skipped = format_bytes(status.st_size - _CHUNK_BYTES - self._offset)
            self._complain("it grew faster than it could be read", f"A part ({skipped})")
            self._offset, self._unfinished = status.st_size - _CHUNK_BYTES, None
        while (wanted := min(status.st_size - self._offset, _CHUNK_BYTES)) and (
            data := os.pread(self._descriptor, wanted, self._offset)
        ):
            self._offset += len(data)
            is_all = self._offset == status.st_size and data.endswith(b"\n")
            self._take(self._whole_lines(data), status.st_mtime if is_all else None)
            await asyncio.sleep(0.001)

    def _whole_lines(self, data: bytes) -> list[bytes]:
        text = (self._unfinished or b"") + data.replace(b"\r", b"\n")
        *lines, rest = _JOINT.sub(b"}\n", text).split(b"\n")
        if self._unfinished is None and not lines:
            return []
        lines, self._unfinished = lines[self._unfinished is None :], rest
        if len(rest) > _LONGEST_LINE_BYTES:
            self._unfinished = None
            self._complain(f"it is longer than {_LONGEST_LINE_BYTES:,} bytes")
        return lines

    def _take(self, lines: list[bytes], written_unix_s: float | None) -> None:
        """The file's own time stamp times its last line better than any poll could."""
        now = time.monotonic()
        earned = (now - self._allowed_at) * _LINES_A_SECOND
        self._allowance, self._allowed_at = min(self._allowance + earned, _LINES_IN_A_BURST), now
        lines = list(filter(bytes.strip, lines))[-max(int(self._allowance), 1) :]
        self._allowance = max(self._allowance - len(lines), 0.0)
        for index, text in enumerate(lines, 1):
            try:
                line = read_line(text)
            except ValueError as error:
                self._complain(str(error))
                continue
            if index == len(lines) and line.unix_s is None:
                line = replace(line, unix_s=written_unix_s)
            if not self._has_diverged and any(map(math.isnan, line.figures.values())):
                self._has_diverged = True
                note = f"A figure of step {line.step} is not finite. All such are left out."
                self._items.add([Complaint(note)])
            self._stepped_at = now
            self._items.add([line])
        self._items.keep_last(_MOST_UNREAD_ITEMS)

    def _complain(self, problem: str, part: str = "A line") -> None:
        self._complaints += 1
        if self._complaints <= _MOST_COMPLAINTS:
            more = " Later ones go unmentioned." * (self._complaints == _MOST_COMPLAINTS)
            self._items.add([Complaint(f"{part} of the report file was skipped: {problem}.{more}")])

    async def _probe(self, pid: int) -> None:
        before: Usage | None = None
        while True:
            await asyncio.sleep(_PROBE_WALL_S)
            is_silent = time.monotonic() - self._stepped_at >= _PROBE_WALL_S
            after = await asyncio.to_thread(Usage.of, pid) if is_silent else None
            if before and after and after.shows_work_since(before):
                self._items.add([Busy()])
                self._items.keep_last(_MOST_UNREAD_ITEMS)
            before = after


@dataclass(frozen=True, slots=True)
class Usage:
    """What a supervisor's descendants have used so far. Its own polling is no work of theirs."""

    at: float
    pids: frozenset[int]
    cpu_s: float
    moved_bytes: int
    waits_for_disk: bool

    @classmethod
    def of(cls, pid: int) -> "Usage":
        family, cpu_s, moved_bytes, waits_for_disk = [], 0.0, 0, False
        with suppress(psutil.Error):
            family = psutil.Process(pid).children(recursive=True)
        for process in family:
            with suppress(psutil.Error):
                cpu_s += sum(process.cpu_times()[:4])
                waits_for_disk |= process.status() == psutil.STATUS_DISK_SLEEP
                counters = process.io_counters()
                moved_bytes += counters.read_chars + counters.write_chars
        pids = frozenset(process.pid for process in family)
        return cls(time.monotonic(), pids, cpu_s, moved_bytes, waits_for_disk)

    def shows_work_since(self, before: "Usage") -> bool:
        span_s = self.at - before.at
        return (
            self.waits_for_disk
            or self.pids != before.pids
            or self.cpu_s - before.cpu_s > _BUSY_CORES * span_s
            or self.moved_bytes - before.moved_bytes > _BUSY_BYTES_PER_S * span_s
        )
