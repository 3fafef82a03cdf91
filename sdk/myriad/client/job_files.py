"""Pulling and deleting a job's folder."""

import filecmp
import hashlib
import os
import stat
import time
from collections import deque
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import Any

from myriad.client.parts import Sender
from myriad.client.rpc import Methods, raw
from myriad.client.transfers import Meter, file_errors
from myriad.client.versions import local_path
from myriad.errors import Conflict, MyriadError
from myriad.registry import Progress
from myriad.resources import DeletedFiles, PulledFiles
from myriad.units import counted
from myriad.v1 import job_files_pb2

_call = Methods(job_files_pb2).call

_POLL_S = 0.25
_DELETE_TIMEOUT_S = 3600.0
_FILES_AT_ONCE = 200
_MOST_TRIES = 3


def delete(sender: Sender, job_id: str, progress: Progress | None) -> DeletedFiles:
    Meter(progress, "deleting", job_id, 0).add(0)
    while (reply := _send(sender, "DeleteJobFiles", _DELETE_TIMEOUT_S, id=job_id)).is_stopping:
        _wait_for_stop(reply.job_id, progress)
    return DeletedFiles(job_id=reply.job_id, freed_bytes=reply.freed_bytes)


def pull(
    sender: Sender,
    job_id: str,
    path: str,
    out: str | Path | None,
    overwrite: bool,
    progress: Progress | None,
) -> PulledFiles:
    while (page := _send(sender, "ListJobFiles", id=job_id, path=path)).is_stopping:
        _wait_for_stop(page.job_id, progress)
    entries = list(page.files)
    while token := page.next_page_token:
        page = _send(sender, "ListJobFiles", id=job_id, path=path, page_token=token)
        entries += page.files
    out = local_path(out or page.job_id)
    files = [each for each in entries if stat.S_ISREG(each.mode)]
    meter = Meter(progress, "downloading", page.job_id, sum(each.size_bytes for each in files))
    # As with cp, a path arrives under its last name.
    last_name = os.path.basename(os.path.normpath(path)) if page.top else ""  # noqa: PTH119
    copy = _Copy(out, overwrite, meter)
    with file_errors("write", out):
        out.mkdir(parents=True, exist_ok=True)
        for entry in entries:
            copy.plan(entry, last_name + os.fsdecode(entry.path.removeprefix(page.top)))
        copy.download(sender, page.job_id)
    copy.raise_problems()
    return PulledFiles(
        job_id=page.job_id, folder=str(out), files=len(files), size_bytes=meter.total_bytes
    )


@dataclass
class _Download:
    entry: Any
    target: Path
    tries: int = 1

    @property
    def draft(self) -> Path:
        """Named for one version of the file, so that a broken pull resumes only that."""
        version = self.target.name, self.entry.size_bytes, self.entry.modified_ns
        return self.target.with_name(f".{hashlib.sha256(ascii(version).encode()).hexdigest()}.part")

    @property
    def offset(self) -> int:
        return self.draft.stat().st_size if self.draft.exists() else 0


class _Copy:
    """Replaces nothing that differs unless asked to, and writes through no link."""

    def __init__(self, out: Path, overwrite: bool, meter: Meter) -> None:
        self._out, self._overwrite, self._meter = out.resolve(), overwrite, meter
        self._queue: deque[_Download] = deque()
        self._kept: list[Path] = []
        self._unsteady: list[Path] = []
        self._folders = {self._out}

    def plan(self, entry: Any, name: str) -> None:
        if {"", ".", ".."}.intersection(name.split("/")):
            raise MyriadError(f"The server sent the path {name[:200]!r}, which leaves the folder.")
        target = self._out / name
        if target.parent not in self._folders:  # Something of the user's is in its place.
            return
        if stat.S_ISDIR(entry.mode):
            if _is_folder(target) or self._clear(target):
                target.mkdir(exist_ok=True)
                self._folders.add(target)
        elif stat.S_ISLNK(entry.mode):
            link = Path(os.fsdecode(entry.link))
            if not (target.is_symlink() and target.readlink() == link) and self._clear(target):
                target.symlink_to(link)
        elif _looks_same(target, entry):
            self._meter.add(entry.size_bytes)
        else:
            self._queue.append(_Download(entry, target))
            self._meter.add(self._queue[-1].offset)

    def download(self, sender: Sender, job_id: str) -> None:
        while self._queue:
            first, *others = islice(self._queue, _FILES_AT_ONCE)
            whole = [each.entry.path for each in takewhile(lambda d: not d.offset, others)]
            wanted: dict[str, Any] = {"paths": [first.entry.path, *whole], "offset": first.offset}
            for chunk in _send(sender, "ReadJobFiles", id=job_id, **wanted).chunks:
                if self._take(self._queue[0], chunk):
                    self._queue.popleft()
                else:
                    break

    def raise_problems(self) -> None:
        if self._kept:
            raise Conflict(
                f"{_listed(self._kept)} here and in the job's folder differ, and yours were kept. "
                "The rest has been pulled. Choose another folder, or pass --overwrite.",
                "FILES_DIFFER",
            )
        if self._unsteady:
            raise Conflict(
                f"{_listed(self._unsteady)} kept changing. The rest has been pulled. Try again.",
                "FILES_CHANGING",
            )

    def _take(self, download: _Download, chunk: Any) -> bool:
        """Whether that file is done with."""
        entry = download.entry
        if (chunk.size_bytes, chunk.modified_ns) != (entry.size_bytes, entry.modified_ns):
            is_whole = not download.offset and len(chunk.data) == chunk.size_bytes
            self._meter.add(-download.offset)
            download.draft.unlink(missing_ok=True)
            self._meter.total_bytes += chunk.size_bytes - entry.size_bytes
            entry.size_bytes, entry.modified_ns = chunk.size_bytes, chunk.modified_ns
            download.tries += 1
            if not is_whole and download.tries <= _MOST_TRIES:
                return False
            if not is_whole:
                self._unsteady.append(download.target)
                return True
        if chunk.is_gone:
            return True
        with download.draft.open("ab") as draft:
            self._meter.add(draft.write(chunk.data))
        if download.offset < entry.size_bytes:
            return False
        self._finish(download)
        return True

    def _finish(self, download: _Download) -> None:
        draft, target, entry = download.draft, download.target, download.entry
        is_same = target.is_file() and filecmp.cmp(draft, target, shallow=False)
        if not is_same and self._clear(target):
            draft.chmod(entry.mode & 0o755 | 0o600)
            os.utime(draft, ns=(entry.modified_ns, entry.modified_ns))
            draft.replace(target)
        draft.unlink(missing_ok=True)

    def _clear(self, target: Path) -> bool:
        """Whether the place is free. A whole folder is never overwritten."""
        if self._overwrite and not _is_folder(target):
            target.unlink(missing_ok=True)
        if os.path.lexists(target):
            self._kept.append(target)
        return not os.path.lexists(target)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _looks_same(path: Path, entry: Any) -> bool:
    status = path.lstat() if os.path.lexists(path) else None
    version = entry.size_bytes, entry.modified_ns
    return status is not None and (status.st_size, status.st_mtime_ns) == version


def _listed(paths: list[Path]) -> str:
    more = f" and {counted(len(paths) - 3, 'other')}" if paths[3:] else ""
    return ", ".join(repr(str(path)) for path in paths[:3]) + more


def _wait_for_stop(job_id: str, progress: Progress | None) -> None:
    Meter(progress, "stopping", job_id, 0).add(0)
    time.sleep(_POLL_S)


def _send(sender: Sender, method: str, timeout_s: float | None = None, **fields: Any) -> Any:
    return sender.send(_call(method, raw, **fields).within(timeout_s))
