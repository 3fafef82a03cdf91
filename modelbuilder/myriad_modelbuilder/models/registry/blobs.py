"""The registry's disk: each file once, under its digest, and folders of links to them.

Slow work happens on drafts, in any thread. The event loop alone renames things into place or out
of it, so that adding and deleting need no lock.
"""

import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from myriad.errors import Unavailable
from myriad.registry import CHUNK_BYTES, StoredFile
from myriad_kernel.store.disk import disk_full, flush, require_room


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full() from None
        raise Unavailable(
            f"The server cannot use its registry folder ({error.strerror}). "
            "Check the disk that holds MYRIAD_HOME.",
            "STORAGE_FAILED",
        ) from None


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def folder_name(files: Iterable[StoredFile]) -> str:
    return fingerprint(*sorted((file.path, file.digest) for file in files))


class Blobs:
    def __init__(self, root: Path) -> None:
        root = root.absolute()
        self._blobs, self._folders, self._drafts = root / "blobs", root / "folders", root / "drafts"
        shutil.rmtree(self._drafts, ignore_errors=True)
        with disk_errors():
            for folder in (root, self._blobs, self._folders, self._drafts):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def path(self, digest: str) -> Path:
        return self._blobs / digest.removeprefix("sha256:")

    def require_room(self, size_bytes: int) -> None:
        require_room(self._blobs, size_bytes)

    def new_draft(self) -> Path:
        """A path that nothing else has. Whatever is left there goes when the server restarts."""
        return self._drafts / uuid.uuid4().hex

    def copy(self, source: Path, draft: Path, name: str) -> StoredFile:
        """Slow. The copy is what is hashed, so a source that changes does no harm."""
        self.require_room(source.stat().st_size)
        hasher = hashlib.sha256()
        with source.open("rb") as reading, draft.open("wb") as writing:
            while chunk := reading.read(CHUNK_BYTES):
                hasher.update(chunk)
                writing.write(chunk)
        flush(draft)
        digest = f"sha256:{hasher.hexdigest()}"
        return StoredFile(path=name, digest=digest, size_bytes=draft.stat().st_size)

    def keep(self, draft: Path, digest: str) -> None:
        """Take a draft that has been flushed, and found to have this digest."""
        draft.chmod(0o444)
        draft.replace(self.path(digest))
        flush(self._blobs)

    def folder(self, files: Sequence[StoredFile]) -> Path:
        """These files under their own names. It is made when first asked for."""
        folder = self._folders / folder_name(files)
        with disk_errors():
            if not folder.exists():
                draft = self.new_draft()
                for file in files:
                    (draft / file.path).parent.mkdir(parents=True, exist_ok=True)
                    target = os.path.relpath(self.path(file.digest), (folder / file.path).parent)
                    (draft / file.path).symlink_to(target)
                draft.rename(folder)
        return folder

    def discard_others(self, digests: Collection[str], folders: Collection[str]) -> Path:
        """Move all else into a draft for the caller to delete, since deleting is slow."""
        to_delete = [path for path in self._folders.iterdir() if path.name not in folders]
        to_delete += [
            path for path in self._blobs.iterdir() if f"sha256:{path.name}" not in digests
        ]
        trash = self.new_draft()
        try:
            trash.mkdir()
            for path in to_delete:
                path.rename(trash / path.name)
        except OSError:  # On a disk with no room even for that, deleting matters more than speed.
            for path in to_delete:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        return trash
