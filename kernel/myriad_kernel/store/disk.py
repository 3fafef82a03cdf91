"""What the files in a home need of its disk."""

import os
import shutil
from pathlib import Path

import psutil

from myriad.errors import Overloaded
from myriad.units import format_bytes

_RESERVE_BYTES = 256_000_000
_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "afpfs", "davfs", "webdav", "sshfs"),
    *("lustre", "gpfs", "beegfs", "panfs", "wekafs", "pvfs2", "daos", "quobyte", "mfs"),
    *("ceph", "ceph-fuse", "glusterfs", "juicefs"),
    *("s3fs", "goofys", "gcsfuse", "blobfuse", "blobfuse2", "rclone"),
}


def network_mount(path: Path) -> str | None:
    """The network file system that holds the path, in words. The path need not exist yet.

    SQLite's write-ahead log needs shared memory, which these cannot be trusted with.
    """
    real = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    # Of several at one place, the last hides the others.
    mount = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    if mount and mount.fstype.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        return f"{mount.fstype}, mounted at {mount.mountpoint}"
    return None


def reserve_bytes(folder: Path) -> int:
    """Users' files leave this much free, so that the database can still record what happens."""
    return min(_RESERVE_BYTES, shutil.disk_usage(folder).total // 8)


def require_room(folder: Path, size_bytes: int) -> None:
    spare_bytes = max(shutil.disk_usage(folder).free - reserve_bytes(folder), 0)
    if size_bytes > spare_bytes:
        spare, needed = format_bytes(spare_bytes), format_bytes(size_bytes)
        raise disk_full(f"The server's disk has {spare} to spare, and this needs {needed}")


def disk_full(problem: str = "The server's disk is full") -> Overloaded:
    advice = "Delete jobs' folders, models or data sets, or free some space, and try again"
    return Overloaded(f"{problem}. {advice}.", "DISK_FULL")


def flush(path: Path) -> None:
    """Make a file's content, or a folder's list of names, outlast a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
