"""Documents that are too large for one message, between their upload and their indexing."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from myriad.errors import Conflict, InvalidInput, Overloaded
from myriad.knowledge import LARGEST_DOCUMENT_BYTES
from myriad.registry import DIGEST
from myriad.units import format_bytes

_KEPT_S = 3600.0
_MOST_PER_TENANT = 20


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Uploads:
    """All of this blocks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def write(self, tenant: str, digest: str, offset: int, data: bytes) -> None:
        path = self._path(tenant, digest)
        if offset + len(data) > LARGEST_DOCUMENT_BYTES:
            limit = format_bytes(LARGEST_DOCUMENT_BYTES)
            raise InvalidInput(f"A document is at most {limit}.", "FILE_TOO_LARGE")
        received = path.stat().st_size if path.exists() else 0
        if not 0 <= offset <= received:
            raise InvalidInput(f"offset: {received:,} bytes have arrived. Go on from there.")
        if not received and len(list(path.parent.glob("*"))) >= _MOST_PER_TENANT:
            raise Overloaded("Too many uploads are unfinished. Each is forgotten after an hour.")
        try:
            self._folder.parent.mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            with path.open("r+b") as file:
                file.seek(offset)
                file.write(data)
        except OSError as error:
            raise Conflict(f"The server cannot store the upload: {error.strerror}.") from None

    def has(self, tenant: str, digest: str) -> bool:
        return self._path(tenant, digest).exists()

    def take(self, tenant: str, digest: str) -> bytes:
        path, content = self._path(tenant, digest), b""
        with suppress(FileNotFoundError):
            content = path.read_bytes()
            path.unlink()
        if digest_of(content) != digest:
            raise Conflict("No whole upload has this digest. Add it again.", "UPLOAD_INCOMPLETE")
        return content

    def sweep(self) -> None:
        for path in self._folder.glob("*/*"):
            with suppress(OSError):
                if path.stat().st_mtime < time.time() - _KEPT_S:
                    path.unlink()

    def _path(self, tenant: str, digest: str) -> Path:
        if not DIGEST.fullmatch(digest):
            raise InvalidInput("digest: should be sha256: and 64 hex digits.")
        # A tenant's name could end in .db, which backups would take for a base.
        return self._folder / f"{tenant}@" / digest.removeprefix("sha256:")
