"""A node's copy of a job's folder, and what the server has the node do with it.

    leases/EPOCH/job/    the copy, which is all that the job can write to
    leases/EPOCH/given   whose it is, and what it held when the job began
    leases/EPOCH/held/   hard links, which keep files readable while the job replaces them

Each call does as much as it can, since a round trip costs more than a small file.
"""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from myriad_kernel.drivers.node.files import disk, tree
from myriad_kernel.drivers.node.files.tree import Stamp
from myriad_kernel.drivers.node.supervision.processes import kill_leftovers

Stamps = Mapping[str, Stamp]


class Given(NamedTuple):
    job_id: str
    # Whether the folder is the user's result, rather than a fine-tune's scratch space.
    is_result: bool
    entries: Stamps


class Snapshot(NamedTuple):
    given: Stamps
    entries: dict[str, Stamp]
    # The files that are held, and the contents of the first few.
    held: set[str]
    contents: dict[str, bytes]

    @property
    def written(self) -> dict[str, Stamp]:
        return {name: it for name, it in self.entries.items() if it != self.given.get(name)}


def folder_in(lease: Path) -> Path:
    return lease / "job"


def batches(entries: Stamps) -> Iterator[dict[str, Stamp]]:
    """Of files that together fit in one chunk. A larger file is in none."""
    batch: dict[str, Stamp] = {}
    size_bytes = 0
    for name, stamp in entries.items():
        if stamp.is_file and stamp.size_bytes <= disk.CHUNK_BYTES:
            if (size_bytes := size_bytes + stamp.size_bytes) > disk.CHUNK_BYTES:
                yield batch
                batch, size_bytes = {}, stamp.size_bytes
            batch[name] = stamp
    if batch:
        yield batch


def is_filled(lease: Path) -> bool:
    return (lease / "given").exists()


def fill(lease: Path, entries: Stamps, contents: Mapping[str, bytes], given: Given | None) -> None:
    """The last call has `given`. A copy that is filled has been worked in, and is left alone."""
    if is_filled(lease):
        return
    (folder := folder_in(lease)).mkdir(parents=True, exist_ok=True)
    for name, stamp in entries.items():
        if stamp.is_file:
            (path := tree.make_way(folder, name)).unlink(missing_ok=True)
            path.write_bytes(contents[name])
            disk.set_stamp(path, stamp)
        else:
            tree.make(folder, name, stamp)
    if given:
        # As this file system has them, whose clock may be coarser than the server's.
        (lease / "giving").write_text(json.dumps(given._replace(entries=tree.stamps(folder))))
        (lease / "giving").replace(lease / "given")


def snapshot(lease: Path, part: str, has: Stamps) -> Snapshot | None:
    """Holds the files that the job has written and the server lacks. None if never filled."""
    if (given := _given(lease)) is None:
        return None
    release(lease)
    entries = tree.stamps(folder_in(lease), part)
    known = {name: stamp for name, stamp in given.entries.items() if is_within(name, part)}
    lacking = [
        name
        for name, stamp in entries.items()
        if stamp.is_file and stamp not in (known.get(name), has.get(name))
    ]
    entries |= (held := hold(lease, lacking))
    return Snapshot(known, entries, set(held), read(lease, next(batches(held), {})))


def hold(lease: Path, names: Iterable[str]) -> dict[str, Stamp]:
    """Leaves out those that have gone."""
    held = {}
    (lease / "held").mkdir(exist_ok=True)
    for name in names:
        (link := link_to(lease, name)).unlink(missing_ok=True)
        above, _, last = name.rpartition("/")
        with (
            suppress(FileNotFoundError, NotADirectoryError),
            tree.entered(folder_in(lease), above) as parent,
        ):
            os.link(last, link, src_dir_fd=parent, follow_symlinks=False)
            if stat.S_ISREG((status := link.lstat()).st_mode):
                held[name] = Stamp.of(status)
    return held


def link_to(lease: Path, name: str) -> Path:
    return lease / "held" / hashlib.sha256(os.fsencode(name)).hexdigest()


def read(lease: Path, held: Stamps) -> dict[str, bytes]:
    """Leaves out those that the job has written into since they were held."""
    contents = {name: disk.read(link_to(lease, name), 0) for name in held}
    return {name: data for name, data in contents.items() if is_unchanged(lease, name, held[name])}


def is_unchanged(lease: Path, name: str, stamp: Stamp) -> bool:
    return Stamp.of(link_to(lease, name).lstat()) == stamp


def digest_of(lease: Path, name: str) -> str:
    if not hold(lease, [name]):
        return ""
    with link_to(lease, name).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def release(lease: Path) -> None:
    shutil.rmtree(lease / "held", ignore_errors=True)


def is_within(name: str, part: str) -> bool:
    return not part or f"{name}/".startswith(f"{part}/")


def set_aside(root: Path, lease: Path, name: str) -> Path:
    """Out of the way of all clearing up but `disk.remove_home`."""
    (root / "unsaved").mkdir(mode=0o700, exist_ok=True)
    (lease / "given").unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        folder_in(lease).rename(root / "unsaved" / name)
    return root / "unsaved" / name


def remove(root: Path, lease: Path, cache_bytes: int) -> None:
    """A copy that is half deleted must not pass for one in which the job deleted files."""
    (lease / "given").unlink(missing_ok=True)
    disk.remove(root, lease, cache_bytes)


def remove_stale(
    root: Path,
    live_epochs: Collection[int],
    last_epoch: int,
    cache_bytes: int,
    elsewhere: Collection[int] = (),
) -> dict[int, str]:
    """The processes and files of leases that are over. Those after `last_epoch` are new.

    Those that may hold results stay, and are returned with their jobs' ids. The epochs in
    `elsewhere` go on without this node, perhaps on another node of the same computer.
    """

    def is_live(epoch: int) -> bool:
        return epoch in live_epochs or epoch > last_epoch

    others = {epoch for epoch in elsewhere if not (root / "leases" / str(epoch)).exists()}
    kill_leftovers(root.name, lambda epoch: is_live(epoch) or epoch in others)
    kept = {}
    for lease in (root / "leases").iterdir():
        if lease.name.isdecimal() and not is_live(int(lease.name)):
            if (given := _given(lease)) and given.is_result:
                kept[int(lease.name)] = given.job_id
            else:
                remove(root, lease, cache_bytes)
    disk.trim_cache(root, cache_bytes)
    return kept


def _given(lease: Path) -> Given | None:
    try:
        job_id, is_result, entries = json.loads((lease / "given").read_bytes())
    except FileNotFoundError:
        return None
    except ValueError:  # After a power cut. Whatever the job wrote is not to be deleted.
        set_aside(lease.parent.parent, lease, f"lease-{lease.name}")
        return None
    return Given(job_id, is_result, {name: Stamp(*fields) for name, fields in entries.items()})
