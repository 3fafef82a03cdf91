"""Files on their way in, and whose they are.

A file is stored once, but each tenant must send it whole before using it. Otherwise a digest
would be enough to read another tenant's weights, or to learn that it has them.
"""

import asyncio
import hashlib
import os
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Engine, func, select

from myriad.errors import InvalidInput, NotFound, Overloaded
from myriad.registry import DIGEST, LARGEST_FILE_BYTES, MOST_FILES, StoredFile
from myriad.units import format_bytes
from myriad_kernel.store.database import transaction
from myriad_kernel.store.disk import flush
from myriad_kernel.store.serial import storing
from myriad_modelbuilder.models.registry.blobs import Blobs, disk_errors, fingerprint
from myriad_modelbuilder.store.registry import files

# The most bytes that a tenant may store, if there is a limit.
Quotas = Callable[[str], int | None]


@dataclass(frozen=True)
class UploadState:
    received_bytes: int
    complete: bool


@dataclass
class _Part:
    """The start of a file. It is hashed as it grows, so that the last chunk is as quick as any."""

    path: Path
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _hasher: Any = field(default_factory=hashlib.sha256)
    _hashed_bytes: int = 0

    @property
    def size_bytes(self) -> int:
        try:
            return self.path.stat().st_size
        except FileNotFoundError:
            return 0

    def append(self, offset: int, data: bytes, is_last: bool) -> str:
        """Slow. Returns the digest so far.

        It writes at the offset, and not at the end. A leader that froze here wakes to a file which
        its successor has completed, and must then only repeat what is there.
        """
        with os.fdopen(os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666), "r+b") as file:
            if self._hashed_bytes != offset:  # As after a restart.
                self._hasher = hashlib.file_digest(file, "sha256")
            self._hasher.update(data)
            self._hashed_bytes = offset + len(data)
            file.seek(offset)
            file.write(data)
        if is_last:
            flush(self.path)
        return f"sha256:{self._hasher.hexdigest()}"


class Uploads:
    def __init__(self, engine: Engine, blobs: Blobs, folder: Path, quota_bytes: Quotas) -> None:
        self._engine, self._blobs, self._folder = engine, blobs, folder
        self._quota_bytes = quota_bytes
        # What a tenant stores outside the registry, which counts towards the same quota.
        self.other_bytes: list[Callable[[str], int]] = []
        self._parts: dict[Path, _Part] = {}
        with disk_errors():
            folder.mkdir(exist_ok=True)

    def check(self, tenant: str, digests: Sequence[str]) -> list[UploadState]:
        """How much of each has arrived. Asking also keeps a file that no version holds."""
        if len(digests) > MOST_FILES:
            raise InvalidInput(f"More than the limit of {MOST_FILES:,} files.", "TOO_LARGE")
        sizes = self._sizes(tenant, digests)
        self._set_wanted(tenant, sizes, time.time())
        return [
            UploadState(sizes[digest], True)
            if digest in sizes
            else UploadState(_Part(self._part_path(tenant, digest)).size_bytes, False)
            for digest in digests
        ]

    async def write(
        self, tenant: str, digest: str, size_bytes: int, offset: int, data: bytes
    ) -> UploadState:
        if size_bytes > LARGEST_FILE_BYTES:
            limit = format_bytes(LARGEST_FILE_BYTES)
            raise InvalidInput(f"The file is larger than the limit of {limit}.", "FILE_TOO_LARGE")
        if not 0 <= offset <= size_bytes - len(data):
            raise InvalidInput("offset: the chunk lies outside the file.")
        # A caller that hangs up must not let the next one in while its thread still writes.
        writing = asyncio.create_task(self._write(tenant, digest, size_bytes, offset, data))
        return await asyncio.shield(writing)

    def keep(self, tenant: str, draft: Path, digest: str) -> None:
        """Store a finished draft as this tenant's."""
        row = {"tenant": tenant, "digest": digest}
        details = {"size_bytes": draft.stat().st_size, "wanted_unix_s": time.time()}
        self._blobs.keep(draft, digest)
        with transaction(self._engine) as connection:
            connection.execute(files.delete().filter_by(**row))
            connection.execute(files.insert(), row | details)

    def path(self, tenant: str, digest: str) -> Path:
        if not self._sizes(tenant, [digest]):
            raise _not_uploaded(digest)
        return self._blobs.path(digest)

    def described(self, tenant: str, listed: Sequence[StoredFile]) -> tuple[StoredFile, ...]:
        """These files with their true sizes, if the tenant has uploaded them all."""
        sizes = self._sizes(tenant, [file.digest for file in listed])
        if missing := [file.path for file in listed if file.digest not in sizes]:
            raise _not_uploaded(missing[0])
        return tuple(file.model_copy(update={"size_bytes": sizes[file.digest]}) for file in listed)

    def settle(self, tenant: str, stored: Sequence[StoredFile]) -> None:
        """These files have reached their version, and need no longer be kept for their own sake."""
        self._set_wanted(tenant, [file.digest for file in stored], 0.0)

    def held(self) -> dict[tuple[str, str], float]:
        """When each tenant last wanted each of its digests."""
        with transaction(self._engine) as connection:
            rows = connection.execute(select(files))
            return {(row.tenant, row.digest): row.wanted_unix_s for row in rows}

    def forget(self, held: Collection[tuple[str, str]]) -> None:
        with transaction(self._engine) as connection:
            for tenant, digest in held:
                connection.execute(files.delete().filter_by(tenant=tenant, digest=digest))

    def drop_abandoned(self, before_unix_s: float) -> None:
        for path in self._folder.iterdir():
            if path.stat().st_mtime < before_unix_s:
                path.unlink()
        self._parts = {
            path: part for path, part in self._parts.items() if part.turn.locked() or path.exists()
        }

    async def _write(
        self, tenant: str, digest: str, size_bytes: int, offset: int, data: bytes
    ) -> UploadState:
        path = self._part_path(tenant, digest)
        part = self._parts.setdefault(path, _Part(path))
        async with part.turn:
            if sizes := self._sizes(tenant, [digest]):
                return UploadState(sizes[digest], True)
            with disk_errors():
                if part.size_bytes > size_bytes:
                    path.unlink()
                if offset != part.size_bytes:
                    return UploadState(part.size_bytes, False)
                self.require_quota(tenant, size_bytes - offset)
                self._blobs.require_room(size_bytes - offset)
                is_last = offset + len(data) == size_bytes
                found = await asyncio.to_thread(part.append, offset, data, is_last)
                if is_last and found != digest:
                    path.unlink()
                    raise InvalidInput(
                        "What arrived does not match its digest. Did the file change? Try again.",
                        "DIGEST_MISMATCH",
                    )
                if is_last:
                    await storing(self.keep, tenant, path, digest)
            return UploadState(offset + len(data), is_last)

    def require_quota(self, tenant: str, more_bytes: int) -> None:
        if (quota := self._quota_bytes(tenant)) is None:
            return
        stored = select(func.sum(files.c.size_bytes)).where(files.c.tenant == tenant)
        with transaction(self._engine) as connection:
            used = connection.scalar(stored) or 0
        used += sum(stored_bytes(tenant) for stored_bytes in self.other_bytes)
        used += sum(_Part(path).size_bytes for path in self._folder.glob(f"{fingerprint(tenant)}*"))
        if used + more_bytes > quota:
            more = f", and this needs {format_bytes(more_bytes)} more" if more_bytes else ""
            raise Overloaded(
                f"Tenant {tenant} stores {format_bytes(used)} of its {format_bytes(quota)}{more}. "
                "Delete jobs' folders (`myriad delete`), models, data sets, knowledge bases, apps "
                "with many runs or files at /v1/files, or ask an admin to raise its `storage`.",
                "STORAGE_QUOTA",
            )

    def _set_wanted(self, tenant: str, digests: Collection[str], unix_s: float) -> None:
        with transaction(self._engine) as connection:
            wanted = files.update().where(files.c.tenant == tenant, files.c.digest.in_(digests))
            connection.execute(wanted, {"wanted_unix_s": unix_s})

    def _part_path(self, tenant: str, digest: str) -> Path:
        return self._folder / f"{fingerprint(tenant)}-{fingerprint(digest)}"

    def _sizes(self, tenant: str, digests: Sequence[str]) -> dict[str, int]:
        for digest in digests:
            if not DIGEST.fullmatch(digest):
                raise InvalidInput(
                    f"{digest[:100]!r} is not a digest. The server reads no paths: upload the "
                    "file, and give `sha256:` and its 64 hex digits."
                )
        query = select(files).where(files.c.tenant == tenant, files.c.digest.in_(digests))
        with transaction(self._engine) as connection:
            rows = connection.execute(query).all()
        # A file that has gone from the disk can be restored by uploading it again.
        return {row.digest: row.size_bytes for row in rows if self._blobs.path(row.digest).exists()}


def _not_uploaded(name: str) -> NotFound:
    return NotFound(f"{name[:100]} has not been uploaded, or has been deleted.", "NOT_UPLOADED")
