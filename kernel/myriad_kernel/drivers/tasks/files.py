"""Gets a lease's files to its nodes and back. No file system is shared with a Ray cluster's."""

import asyncio
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from myriad_kernel.drivers.node.files import disk
from myriad_kernel.drivers.tasks.mirror import FolderMirror
from myriad_kernel.drivers.tasks.transfers import send

log = structlog.get_logger()


class SharedFiles:
    """On the server's own machine, nothing needs to move."""

    def __init__(self, kept: Path) -> None:
        self._kept = kept

    async def fetch(self, stored: Path) -> Path:
        return stored

    async def discard(self, fetched: Path) -> None:
        pass

    async def folder(self) -> Path:
        self._kept.mkdir(exist_ok=True)
        return self._kept

    async def save(self, part: str = "") -> Path:
        return self._kept / part

    async def close(self) -> None:
        pass


class WorkDirFiles:
    """On Slurm's nodes, which see `work_dir` but not the server's home."""

    def __init__(self, kept: Callable[[], Path], root: Path, epoch: int, cache_bytes: int) -> None:
        self._find_kept, self._root, self._cache_bytes = kept, root, cache_bytes
        self._lease, self._turn = disk.lease_folder(root, epoch), asyncio.Lock()

    async def fetch(self, stored: Path) -> Path:
        fetched = self._lease / "inputs" / stored.name
        async with self._turn:
            for file, blob in (await asyncio.to_thread(_blobs_in, stored)).items():
                await asyncio.to_thread(self._copy, blob, fetched / file.relative_to(stored))
        return fetched

    async def discard(self, fetched: Path) -> None:
        await asyncio.to_thread(disk.remove, self._root, fetched, self._cache_bytes)

    async def folder(self) -> Path:
        return self._find_kept()

    async def save(self, part: str = "") -> Path:
        return self._find_kept() / part

    async def close(self) -> None:
        with suppress(OSError):
            await asyncio.to_thread(disk.remove, self._root, self._lease, self._cache_bytes)

    def _copy(self, blob: Path, path: Path) -> None:
        if not disk.link_cached(self._root, blob.name, path):
            disk.trim_cache(self._root, self._cache_bytes - blob.stat().st_size)
            shutil.copyfile(blob, disk.draft_of(path))
            disk.add_to_cache(self._root, blob.name, path)


class CopiedFiles:
    """On the node whose first rank is `rank`."""

    def __init__(self, kept: Path, mirror: FolderMirror, rank: int, cache_bytes: int) -> None:
        self._kept, self._mirror, self._rank, self._cache_bytes = kept, mirror, rank, cache_bytes
        copy = mirror.copies[rank]
        self._node, self._root, self._lease = copy.node, copy.root, copy.lease

    async def fetch(self, stored: Path) -> Path:
        fetched = self._lease / "inputs" / stored.name
        for file, blob in (await asyncio.to_thread(_blobs_in, stored)).items():
            await self._fetch_blob(blob, fetched / file.relative_to(stored))
        return fetched

    async def discard(self, fetched: Path) -> None:
        await self._node.call(disk.remove, self._root, fetched, self._cache_bytes)

    async def folder(self) -> Path:
        await self._mirror.fill()
        return self._mirror.copies[self._rank].folder

    async def save(self, part: str = "") -> Path:
        await self._mirror.save(part)
        return self._kept / part

    async def close(self) -> None:
        await self._mirror.remove(self._rank, self._cache_bytes)

    async def _fetch_blob(self, blob: Path, path: Path) -> None:
        node, digest = self._node, blob.name
        async with node.sending(digest):
            if await node.call(disk.link_cached, self._root, digest, path):
                return
            size_bytes = (await asyncio.to_thread(blob.stat)).st_size
            await node.call(disk.trim_cache, self._root, self._cache_bytes - size_bytes)
            await send(blob, node, path, size_bytes)
            await node.call(disk.add_to_cache, self._root, digest, path)
            log.info("file_sent", node=node.name, digest=digest, size_bytes=size_bytes)


def _blobs_in(stored: Path) -> dict[Path, Path]:
    files = [path for path in (stored, *stored.rglob("*")) if not path.is_dir()]
    return {file: file.resolve() for file in files}
