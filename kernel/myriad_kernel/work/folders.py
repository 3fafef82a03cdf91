"""Real jobs' files: a log, which stays, and a working folder, which goes when the job ends."""

import codecs
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from myriad.resources import LogChunk
from myriad.units import format_bytes

LARGEST_LOG_BYTES = 64 * 10**6
_CHUNK_BYTES = 2**18


class JobFolders:
    def __init__(self, root: Path) -> None:
        self._logs, self._work = root / "logs", root / "work"
        for folder in (self._logs, self._work):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def work(self, job_id: str) -> Path:
        """Whoever needs it makes it."""
        return self._work / job_id

    def clear(self, job_id: str) -> None:
        shutil.rmtree(self._work / job_id, ignore_errors=True)

    def clear_all_but(self, job_ids: Collection[str]) -> None:
        for folder in self._work.iterdir():
            if folder.name not in job_ids:
                self.clear(folder.name)

    def forget_log(self, job_id: str) -> None:
        (self._logs / f"{job_id}.log").unlink(missing_ok=True)

    def append(self, job_id: str, lines: str) -> None:
        """A full disk costs the log, not the job."""
        data = f"{lines}\n".encode(errors="replace")
        with suppress(OSError), (self._logs / f"{job_id}.log").open("ab") as log:
            if (room := LARGEST_LOG_BYTES - log.tell()) >= len(data):
                log.write(data)
            elif room >= 0:
                cut = f"\n[The log ends here, at {format_bytes(LARGEST_LOG_BYTES)}.]\n"
                log.write(data[:room] + cut.encode())

    def read(self, job_id: str, offset: int) -> LogChunk | None:
        """What follows `offset`, in whole characters. None if nothing does."""
        try:
            with (self._logs / f"{job_id}.log").open("rb") as log:
                log.seek(min(max(offset, 0), 2 * LARGEST_LOG_BYTES))
                start, data = log.tell(), log.read(_CHUNK_BYTES)
        except FileNotFoundError:
            return None
        text, length = codecs.utf_8_decode(data, "replace", False)
        return LogChunk(text=text, end_offset=start + length) if text else None
