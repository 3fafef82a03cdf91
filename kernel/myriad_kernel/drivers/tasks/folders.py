"""Real jobs' folders. Each stays until a person deletes it."""

import re
import secrets
import tempfile
from collections.abc import Mapping
from pathlib import Path

from myriad.errors import NotFound
from myriad_kernel.drivers.node.files import tree
from myriad_kernel.drivers.node.files.uploads import put_uploads
from myriad_kernel.drivers.tasks.logs import JobLogs
from myriad_kernel.store.disk import require_room

_JOB_ID = re.compile(r"job-(\d+)")


class JobFolders:
    """Methods that are marked slow belong in a thread."""

    def __init__(self, root: Path) -> None:
        self.root, self.logs = root, JobLogs(root / "logs")
        self._work, self._drafts = root / "work", root / "drafts"
        tree.remove(self._drafts)
        for folder in (self._work, self._drafts):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # As last measured, by job id.
        self.sizes_bytes: dict[str, int] = {}
        # No job may resume from what is left of these.
        self.being_deleted: set[str] = set()

    def work(self, job_id: str) -> Path:
        """The home has only a link to one that lies in a Slurm pool's `work_dir`."""
        path = self._work / job_id
        return path.readlink() if path.is_symlink() else path

    def job_ids(self) -> list[str]:
        return [path.name for path in self._work.iterdir() if _JOB_ID.fullmatch(path.name)]

    def measure(self, job_id: str) -> int:
        """Slow."""
        size_bytes = self.sizes_bytes[job_id] = tree.size_bytes(self.work(job_id))
        if not self.work(job_id).exists():
            self.sizes_bytes.pop(job_id, None)
        return size_bytes

    def create(
        self,
        job_id: str,
        copy_of: str | None,
        uploads: Mapping[str, Path],
        work_dir: Path | None = None,
    ) -> None:
        """Slow. Only the first attempt fills it, so that none overwrites what the job has changed.

        An upload whose name ends with a slash is a zip of that folder.
        """
        place = work_dir / "jobs" / job_id if work_dir else self._work / job_id
        if (earlier := self.work(job_id)).exists():
            if not work_dir or earlier == place:
                return
            copy_of, uploads = job_id, {}  # Its last attempt ran in another pool.
        if copy_of and not self.work(copy_of).exists():
            raise NotFound(f"resume_from: the folder of {copy_of} has gone.", "NO_FILES")
        size_bytes = sum(path.stat().st_size for path in uploads.values())
        place.parent.mkdir(mode=0o700, exist_ok=True)
        require_room(work_dir or self.root, size_bytes + (self.measure(copy_of) if copy_of else 0))
        draft = Path(tempfile.mkdtemp(dir=place.parent if work_dir else self._drafts, prefix="."))
        try:
            if copy_of:
                tree.copy(self.work(copy_of), draft)
            put_uploads(uploads, draft)
            self._put_in_place(job_id, draft, place)
        finally:
            tree.remove(draft)

    def _put_in_place(self, job_id: str, draft: Path, place: Path) -> None:
        link, earlier, aside = self._work / job_id, self.work(job_id), secrets.token_hex(4)
        if place == link:
            link.unlink(missing_ok=True)  # To a folder that has gone.
            draft.rename(place)
            return
        if place.exists():  # After a restore, it may be an earlier job's of the same id.
            place.rename(place.with_name(f"{job_id}-unclaimed-{aside}"))
        draft.rename(place)
        if earlier == link and link.exists():
            earlier = link.rename(self._drafts / aside)
        (self._drafts / job_id).symlink_to(place)
        (self._drafts / job_id).replace(link)
        if earlier not in (link, place):
            tree.remove(earlier)

    def delete(self, job_id: str) -> int:
        """Slow. Deletes the log too. Returns the bytes that this frees."""
        try:
            size_bytes = self.measure(job_id) + self.logs.size_bytes(job_id)
            tree.remove(self.work(job_id))
            if not self.work(job_id).exists():
                (self._work / job_id).unlink(missing_ok=True)
            self.logs.delete(job_id)
        finally:
            self.being_deleted.discard(job_id)
        return size_bytes - self.measure(job_id)

    def set_aside_after(self, last_job: int) -> list[Path]:
        """A backup can hold the files of jobs that are newer than its database.

        Their ids will be given out again, perhaps to other tenants.
        """
        moved, aside = [], self.root / "unclaimed" / secrets.token_hex(4)
        for path in (*self._work.iterdir(), *self.logs.folder.iterdir()):
            if (found := _JOB_ID.match(path.name)) and int(found[1]) > last_job:
                aside.mkdir(mode=0o700, parents=True, exist_ok=True)
                moved.append(path.rename(aside / path.name))
        return moved
