"""Gets a lease's files to its nodes and back. No file system is shared with a Ray cluster's."""

import asyncio
import errno
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import structlog

from myriad.errors import MyriadError
from myriad_kernel.nodes import disk
from myriad_kernel.nodes.node import Node, NodeLost

log = structlog.get_logger()

# A job's files stop short of filling the server's disk, so that the database can go on.
_RESERVE_BYTES = 256_000_000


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


class CopiedFiles:
    """`kept` is the job's folder on the server."""

    def __init__(self, kept: Path, node: Node, epoch: int, cache_bytes: int) -> None:
        assert node.folder is not None
        self._kept, self._node, self._cache_bytes = kept, node, cache_bytes
        self._root = node.folder
        self._lease = disk.lease_folder(node.folder, epoch)
        self._copy = self._lease / "job"
        self._has_copy = False
        self._mirroring = asyncio.Lock()

    async def fetch(self, stored: Path) -> Path:
        fetched = self._lease / "inputs" / stored.name
        for file, blob in (await asyncio.to_thread(_blobs_in, stored)).items():
            await self._fetch_blob(blob, fetched / file.relative_to(stored))
        return fetched

    async def discard(self, fetched: Path) -> None:
        await self._node.call(disk.remove, self._root, fetched, self._cache_bytes)

    async def folder(self) -> Path:
        async with self._mirroring:
            # One that an earlier server filled has been worked in since, and is the newer.
            if not (self._has_copy or await self._node.call(disk.is_filled, self._copy)):
                self._kept.mkdir(exist_ok=True)
                for name, stamp in (await asyncio.to_thread(disk.stamps, self._kept)).items():
                    await self._send(self._kept / name, self._copy / name, stamp.size_bytes)
                    await self._node.call(disk.finish, self._copy / name, stamp)
                await self._node.call(disk.mark_filled, self._copy)
            self._has_copy = True
        return self._copy

    async def save(self, part: str = "") -> Path:
        async with self._mirroring:
            # An adopted lease may end before anything has asked for its folder.
            if self._has_copy or await self._node.call(disk.is_filled, self._copy):
                self._kept.mkdir(exist_ok=True)
                theirs = await self._node.call(disk.stamps, self._copy, part)
                ours = await asyncio.to_thread(disk.stamps, self._kept, part)
                arrived = [await self._receive(n) for n in theirs if theirs[n] != ours.get(n)]
                # An old checkpoint goes only once whatever replaces it is safe.
                for name in ours.keys() - theirs.keys() if all(arrived) else ():
                    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                        (self._kept / name).unlink()
        return self._kept / part

    async def close(self) -> None:
        with suppress(NodeLost, MyriadError):
            await self.discard(self._lease)

    async def _fetch_blob(self, blob: Path, path: Path) -> None:
        node, digest = self._node, blob.name
        async with node.sending(digest):
            if await node.call(disk.link_cached, self._root, digest, path):
                return
            size_bytes = (await asyncio.to_thread(blob.stat)).st_size
            await node.call(disk.trim_cache, self._root, self._cache_bytes - size_bytes)
            await self._send(blob, path, size_bytes)
            await node.call(disk.add_to_cache, self._root, digest, path)
            log.info("file_sent", node=node.name, digest=digest, size_bytes=size_bytes)

    async def _send(self, source: Path, target: Path, size_bytes: int) -> None:
        for offset in _offsets(size_bytes):
            data = await asyncio.to_thread(disk.read, source, offset)
            await self._node.call(disk.write, target, offset, data)

    async def _receive(self, name: str) -> bool:
        """False if the job deleted the file, or wrote into it, meanwhile."""
        node, target, link = self._node, self._kept / name, self._lease / secrets.token_hex(8)
        if (stamp := await node.call(disk.hold_still, self._copy / name, link)) is None:
            return False
        await asyncio.to_thread(_make_way, self._kept, Path(name))
        try:
            if shutil.disk_usage(self._kept).free - stamp.size_bytes < _RESERVE_BYTES:
                await node.call(disk.let_go, link)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            for offset in _offsets(stamp.size_bytes):
                data = await node.call(disk.read, link, offset)
                await asyncio.to_thread(disk.write, target, offset, data)
            if is_whole := await node.call(disk.let_go, link) == stamp:
                await asyncio.to_thread(disk.finish, target, stamp)
            return is_whole
        finally:
            disk.draft_of(target).unlink(missing_ok=True)


def _make_way(folder: Path, name: Path) -> None:
    """A job may put a file where it had a folder, or the reverse. No link is written through."""
    for parent in (folder / each for each in reversed(name.parents[:-1])):
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
    if (target := folder / name).is_dir() and not target.is_symlink():
        shutil.rmtree(target)


def _blobs_in(stored: Path) -> dict[Path, Path]:
    files = [path for path in (stored, *stored.rglob("*")) if not path.is_dir()]
    return {file: file.resolve() for file in files}


def _offsets(size_bytes: int) -> range:
    """An empty file has one chunk too."""
    return range(0, max(size_bytes, 1), disk.CHUNK_BYTES)
