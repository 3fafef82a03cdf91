"""Gets a lease's files to its nodes and back. No file system is shared with a Ray cluster's."""

import asyncio
import secrets
from collections.abc import Container, Mapping
from contextlib import suppress
from pathlib import Path

import structlog

from myriad.errors import MyriadError
from myriad_kernel.drivers.node import disk, tree
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.store.disk import require_room

log = structlog.get_logger()

Stamps = Mapping[str, tree.Stamp]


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
            if not await self._is_filled():
                self._kept.mkdir(exist_ok=True)
                for name, stamp in (await asyncio.to_thread(tree.stamps, self._kept)).items():
                    if stamp.is_file:
                        await self._send(self._kept / name, self._copy / name, stamp.size_bytes)
                        await self._node.call(disk.finish, self._copy / name, stamp)
                    else:
                        await self._node.call(tree.make, self._copy, name, stamp)
                await self._node.call(disk.mark_filled, self._copy)
            self._has_copy = True
        return self._copy

    async def save(self, part: str = "") -> Path:
        async with self._mirroring:
            # An adopted lease may end before anything has asked for its folder.
            if await self._is_filled():
                theirs, ours = await self._compare(part)
                changed = {name: stamp for name, stamp in theirs.items() if stamp != ours.get(name)}
                arrived = [await self._receive(n, stamp, n) for n, stamp in changed.items()]
                # An old checkpoint goes only once whatever replaces it is safe.
                if all(arrived):
                    await asyncio.to_thread(self._delete_all_but, theirs, part)
        return self._kept / part

    async def save_last(self) -> None:
        """After this the copy counts for nothing, even to the next server.

        That one may find it half deleted, and must not then delete the same from the job's folder.
        """
        await self.save()
        self._has_copy = False
        await self._node.call(disk.unmark_filled, self._copy)

    async def merge(self, rank: int) -> None:
        """Add what was written here. Where another node wrote the same path, both are kept."""
        async with self._mirroring:
            if await self._is_filled():
                theirs, ours = await self._compare("")
                given = await self._node.call(disk.filled_with, self._copy)
                for name, stamp in theirs.items():
                    if stamp not in (given.get(name), ours.get(name)):
                        free_name = _free_name(name, rank, given, theirs, ours)
                        await self._receive(name, stamp, free_name)
                    elif stamp != given.get(name) and stamp.is_file and await self._differs(name):
                        await self._receive(name, stamp, f"{name}.rank-{rank}")

    async def set_aside(self) -> str:
        """Keep the node's copy past the end of the lease. Returns where."""
        name = f"{self._kept.name}-{self._lease.name}"
        folder = await self._node.call(disk.set_aside, self._root, self._copy, name)
        return f"{folder} on node {self._node.name} ({self._node.address})"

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

    async def _is_filled(self) -> bool:
        return self._has_copy or await self._node.call(disk.is_filled, self._copy)

    async def _differs(self, name: str) -> bool:
        """Ranks in step write files of one size within one tick of the clock."""
        theirs = await self._node.call(disk.digest_of, self._copy / name)
        return theirs != await asyncio.to_thread(disk.digest_of, self._kept / name)

    async def _compare(self, part: str) -> tuple[Stamps, Stamps]:
        self._kept.mkdir(exist_ok=True)
        theirs = await self._node.call(tree.stamps, self._copy, part)
        return theirs, await asyncio.to_thread(tree.stamps, self._kept, part)

    def _delete_all_but(self, names: Container[str], part: str) -> None:
        for name, stamp in reversed(tree.stamps(self._kept, part).items()):
            if name not in names:
                with suppress(OSError):
                    (Path.rmdir if stamp == tree.FOLDER else Path.unlink)(self._kept / name)

    async def _receive(self, name: str, listed: tree.Stamp, new_name: str) -> bool:
        """False if the job deleted the file, or wrote into it, meanwhile."""
        if not listed.is_file:
            await asyncio.to_thread(tree.make, self._kept, new_name, listed)
            return True
        node, link = self._node, self._lease / secrets.token_hex(8)
        require_room(self._kept, listed.size_bytes)
        if (stamp := await node.call(disk.hold_still, self._copy / name, link)) is None:
            return False
        target = await asyncio.to_thread(tree.make_way, self._kept, new_name)
        try:
            for offset in _offsets(stamp.size_bytes):
                data = await node.call(disk.read, link, offset)
                await asyncio.to_thread(disk.write, target, offset, data)
            if is_whole := await node.call(disk.let_go, link) == stamp:
                await asyncio.to_thread(disk.finish, target, stamp)
            return is_whole
        finally:
            disk.draft_of(target).unlink(missing_ok=True)


async def collect(copies: Mapping[int, CopiedFiles]) -> list[str]:
    """Bring back all that a stopped gang wrote. `copies` go by the first rank on each node.

    Returns a sentence for each copy that has to stay on its node. A lost node raises `NodeLost`,
    once the others' files are safe.
    """
    problems, lost = [], None
    for rank, files in copies.items():
        try:
            try:
                await (files.merge(rank) if rank else files.save_last())
            except (MyriadError, OSError) as error:
                cause = error.strerror if isinstance(error, OSError) else str(error).split(". ")[0]
                problems.append(
                    f"Its folder could not be copied to the server: {str(cause).rstrip('.')}. "
                    f"It stays in {await files.set_aside()}."
                )
        except (NodeLost, MyriadError) as error:
            lost = NodeLost(str(error))
    if lost:
        raise lost
    return problems


def _free_name(name: str, rank: int, given: Stamps, theirs: Stamps, ours: Stamps) -> str:
    """The name itself, unless it or a folder above it would replace what another node wrote."""
    steps = name.split("/")
    for depth in range(1, len(steps) + 1):
        path = "/".join(steps[:depth])
        is_unchanged = ours.get(path) == given.get(path) != tree.FOLDER
        if path in ours and ours[path] != theirs[path] and not is_unchanged:
            return "/".join([f"{path}.rank-{rank}", *steps[depth:]])
    return name


def _blobs_in(stored: Path) -> dict[Path, Path]:
    files = [path for path in (stored, *stored.rglob("*")) if not path.is_dir()]
    return {file: file.resolve() for file in files}


def _offsets(size_bytes: int) -> range:
    """An empty file has one chunk too."""
    return range(0, max(size_bytes, 1), disk.CHUNK_BYTES)
