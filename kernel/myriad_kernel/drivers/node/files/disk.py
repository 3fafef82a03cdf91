"""A home's folder on a node, and what the server has the node do with it.

    cache/DIGEST        each stored file that has been sent here
    leases/EPOCH/       one lease's inputs, as hard links into the cache, and its job's folder
    unsaved/JOB-EPOCH/  a job's folder that the server could not take

So a cached file is in use exactly as long as it has a second link, and the cache needs no index.
Any call may be repeated, and each is written to allow that.
"""

import errno
import hashlib
import os
import shutil
import stat
import sysconfig
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from myriad_kernel.drivers.node.files.tree import DRAFT_SUFFIX, Stamp
from myriad_kernel.drivers.node.supervision.processes import kill_leftovers

VERSION = version("myriad-os")
# What all machines of one cluster must have in common.
VERSIONS = f"Myriad {VERSION}, Ray {version('ray')} and Python {sysconfig.get_python_version()}"
FOLDER_VARIABLE = "MYRIAD_NODE_FOLDER"
CHUNK_BYTES = 2**22


def prepare(namespace: str, servers_version: str) -> Path:
    if servers_version != VERSION:
        raise ValueError(f"it has Myriad {VERSION}, and the server {servers_version}")
    parent = Path(os.environ.get(FOLDER_VARIABLE) or "~/.cache/myriad").expanduser().absolute()
    root = parent / namespace
    try:
        for folder in (root, root / "cache", root / "leases"):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot use {parent} ({error.strerror}); set {FOLDER_VARIABLE}") from None
    return root


def lease_folder(root: Path, epoch: int) -> Path:
    return root / "leases" / str(epoch)


# Files, one at a time


def draft_of(path: Path) -> Path:
    return path.with_name(f"{hashlib.sha256(bytes(path)).hexdigest()[:16]}{DRAFT_SUFFIX}")


def read(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(CHUNK_BYTES)


def write(path: Path, offset: int, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(path).open("r+b" if offset else "wb") as draft:
        draft.seek(offset)
        draft.write(data)


def finish(path: Path, stamp: Stamp) -> None:
    """Put what has been written in the file's place, whole."""
    if (draft := draft_of(path)).exists():
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        set_stamp(draft, stamp)
        draft.replace(path)


def set_stamp(path: Path, stamp: Stamp) -> None:
    path.chmod(stat.S_IMODE(stamp.mode))
    os.utime(path, ns=(stamp.modified_ns, stamp.modified_ns))


# The cache


def link_cached(root: Path, digest: str, path: Path) -> bool:
    """False if the file has yet to be sent."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with suppress(FileExistsError):
            path.hardlink_to(root / "cache" / digest)
    except FileNotFoundError:
        return False
    os.utime(path)
    return True


def add_to_cache(root: Path, digest: str, path: Path) -> None:
    """Check what has been written, and keep it."""
    if (draft := draft_of(path)).exists():
        with draft.open("rb") as file:
            os.fsync(file.fileno())
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise OSError(errno.EIO, f"the copy of {path.name} does not match its digest")
        draft.chmod(0o444)
        draft.replace(path)
    with suppress(FileExistsError):
        (root / "cache" / digest).hardlink_to(path)


def trim_cache(root: Path, most_bytes: int) -> None:
    """Delete the files that have gone unused the longest, and never one that is in use."""
    cached = {}
    for path in (root / "cache").iterdir():
        with suppress(FileNotFoundError):
            cached[path] = path.stat()
    excess_bytes = sum(status.st_size for status in cached.values()) - most_bytes
    for path, status in sorted(cached.items(), key=lambda each: each[1].st_mtime_ns):
        if excess_bytes > 0 and status.st_nlink == 1:
            path.unlink(missing_ok=True)
            excess_bytes -= status.st_size


# Clearing up


def remove(root: Path, folder: Path, cache_bytes: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    trim_cache(root, cache_bytes)


def remove_home(root: Path) -> int:
    """Returns the bytes that this frees."""
    kill_leftovers(root.name, lambda _: False)
    sizes = {(s := path.lstat()).st_ino: s.st_size for path in root.rglob("*") if path.is_file()}
    shutil.rmtree(root, ignore_errors=True)
    return sum(sizes.values())
