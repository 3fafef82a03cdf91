"""Real jobs' logs. A long one keeps its start and its end.

    JOB.log             the start
    JOB.tail/OFFSET     the last two segments, each named for its offset in the whole output

Offsets count all that was ever written, so a reader can resume across a gap.
"""

import codecs
import shutil
from contextlib import suppress
from pathlib import Path

from myriad.resources import LogChunk
from myriad.units import format_bytes

_START_BYTES = 16 * 10**6
_SEGMENT_BYTES = 24 * 10**6
_CHUNK_BYTES = 2**18


class JobLogs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def append(self, job_id: str, lines: str) -> None:
        """A full disk costs the log, not the job. Segments end with a line."""
        data = f"{lines}\n".encode(errors="replace")
        with suppress(OSError):
            while data:
                offset, path = self._last_segment(job_id)
                room = (_SEGMENT_BYTES if offset else _START_BYTES) - _size_bytes(path)
                fitting = data.index(b"\n", min(room, len(data)) - 1) + 1
                with path.open("ab") as log:
                    log.write(data[:fitting])
                data = data[fitting:]

    def read(self, job_id: str, offset: int) -> LogChunk | None:
        """What follows `offset`, in whole characters. None if nothing does."""
        offset = max(offset, 0)
        for start, path in self._segments(job_id):
            if offset < start:
                text = f"[{format_bytes(start - offset)} of output is left out here.]\n"
                return LogChunk(text=text, end_offset=start)
            if offset < start + _size_bytes(path):
                with path.open("rb") as log:
                    log.seek(offset - start)
                    text, length = codecs.utf_8_decode(log.read(_CHUNK_BYTES), "replace", False)
                return LogChunk(text=text, end_offset=offset + length) if text else None
        return None

    def size_bytes(self, job_id: str) -> int:
        return sum(_size_bytes(path) for _, path in self._segments(job_id))

    def delete(self, job_id: str) -> None:
        shutil.rmtree(self._tail(job_id), ignore_errors=True)
        (self.folder / f"{job_id}.log").unlink(missing_ok=True)

    def _last_segment(self, job_id: str) -> tuple[int, Path]:
        """One with room."""
        *earlier, (offset, path) = self._segments(job_id)
        if (size_bytes := _size_bytes(path)) < (_SEGMENT_BYTES if offset else _START_BYTES):
            return offset, path
        for _, old in earlier[1:]:
            old.unlink()
        self._tail(job_id).mkdir(exist_ok=True)
        return offset + size_bytes, self._tail(job_id) / str(offset + size_bytes)

    def _segments(self, job_id: str) -> list[tuple[int, Path]]:
        tail = sorted((int(path.name), path) for path in self._tail(job_id).glob("[0-9]*"))
        return [(0, self.folder / f"{job_id}.log"), *tail]

    def _tail(self, job_id: str) -> Path:
        return self.folder / f"{job_id}.tail"


def _size_bytes(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
