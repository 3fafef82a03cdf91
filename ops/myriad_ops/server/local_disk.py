"""Keeping a home off network file systems."""

from pathlib import Path

import psutil

from myriad.errors import InvalidInput

_NETWORK_FILE_SYSTEMS = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "afpfs", "davfs", "webdav", "sshfs"),
    *("lustre", "gpfs", "beegfs", "panfs", "wekafs", "pvfs2", "daos", "quobyte", "mfs"),
    *("ceph", "ceph-fuse", "glusterfs", "juicefs"),
    *("s3fs", "goofys", "gcsfuse", "blobfuse", "blobfuse2", "rclone"),
}


def require_local(path: Path, mend: str) -> None:
    """SQLite's write-ahead log needs shared memory and locks, which these cannot be trusted with.

    The path need not exist yet.
    """
    real = path.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    # Of several at one place, the last hides the others.
    mount = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    if mount and mount.fstype.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        raise InvalidInput(
            f"{path} is on a network file system ({mount.fstype}, mounted at {mount.mountpoint}), "
            f"where SQLite can corrupt it. {mend}",
            "HOME_ON_NETWORK",
        )
