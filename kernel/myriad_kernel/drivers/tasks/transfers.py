"""Moves the files of a job's folder between the server and one node."""

import asyncio
import hashlib
from collections.abc import Mapping
from pathlib import Path

from myriad_kernel.drivers.node.files import copies, disk, tree
from myriad_kernel.drivers.node.files.copies import Snapshot, Stamps
from myriad_kernel.drivers.node.node import Node


async def send(source: Path, node: Node, target: Path, size_bytes: int) -> None:
    """As a draft, which a later call puts in the target's place."""
    for offset in _offsets(size_bytes):
        data = await asyncio.to_thread(disk.read, source, offset)
        await node.call(disk.write, target, offset, data)


class Copy:
    """The job's folder on one node, under one lease."""

    def __init__(self, node: Node, epoch: int) -> None:
        assert node.folder is not None
        self.node, self.root = node, node.folder
        self.lease = disk.lease_folder(node.folder, epoch)
        self.folder = copies.folder_in(self.lease)

    async def fill(self, source: Path, given: copies.Given) -> None:
        """A small folder takes one call."""
        node, entries = self.node, given.entries
        *batches, last = [*copies.batches(entries)] or [{}]
        large = {name: it for name, it in entries.items() if it.size_bytes > disk.CHUNK_BYTES}
        # One that an earlier server filled has been worked in since, and is the newer.
        if bool(batches or large) and await node.call(copies.is_filled, self.lease):
            return
        for name, stamp in large.items():
            await send(source / name, node, self.folder / name, stamp.size_bytes)
            await node.call(disk.finish, self.folder / name, stamp)
        for batch in batches:
            contents = await asyncio.to_thread(_contents, source, batch)
            await node.call(copies.fill, self.lease, batch, contents, None)
        contents = await asyncio.to_thread(_contents, source, last)
        rest = {name: stamp for name, stamp in entries.items() if not stamp.is_file} | last
        await node.call(copies.fill, self.lease, rest, contents, given._replace(entries={}))

    async def snapshot(self, part: str, has: Stamps) -> Snapshot | None:
        return await self.node.call(copies.snapshot, self.lease, part, has)

    async def receive(self, snapshot: Snapshot, wanted: Stamps, staging: Path) -> dict[str, Path]:
        """Where each file now is, except those that the job deleted or wrote into meanwhile."""
        node, held = self.node, {name: wanted[name] for name in wanted if name in snapshot.held}
        if others := [name for name in wanted if name not in held]:
            held |= await node.call(copies.hold, self.lease, others)
        prefix = f"{node.name}/".encode()
        staged = {
            name: staging
            / hashlib.sha256(prefix + name.encode(errors="surrogateescape")).hexdigest()
            for name in held
        }
        arrived = {name: snapshot.contents[name] for name in held if name in snapshot.contents}
        whole = await asyncio.to_thread(_store, arrived, staged, held)
        for batch in copies.batches({name: held[name] for name in held if name not in arrived}):
            contents = await node.call(copies.read, self.lease, batch)
            whole += await asyncio.to_thread(_store, contents, staged, held)
        large = {name: it for name, it in held.items() if it.size_bytes > disk.CHUNK_BYTES}
        for name, stamp in large.items():
            whole += [name] * await self._receive_large(name, stamp, staged[name])
        if large:  # The links would keep the space of whatever the job deletes.
            await node.call(copies.release, self.lease)
        return {name: staged[name] for name in whole}

    async def _receive_large(self, name: str, stamp: tree.Stamp, target: Path) -> bool:
        for offset in _offsets(stamp.size_bytes):
            data = await self.node.call(disk.read, copies.link_to(self.lease, name), offset)
            await asyncio.to_thread(disk.write, target, offset, data)
        if is_whole := await self.node.call(copies.is_unchanged, self.lease, name, stamp):
            await asyncio.to_thread(disk.finish, target, stamp)
        return is_whole


def _contents(folder: Path, entries: Stamps) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in entries}


def _store(contents: Mapping[str, bytes], paths: Mapping[str, Path], stamps: Stamps) -> list[str]:
    for name, data in contents.items():
        disk.write(paths[name], 0, data)
        disk.finish(paths[name], stamps[name])
    return list(contents)


def _offsets(size_bytes: int) -> range:
    """An empty file has one chunk too."""
    return range(0, max(size_bytes, 1), disk.CHUNK_BYTES)
