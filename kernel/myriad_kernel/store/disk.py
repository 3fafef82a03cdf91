"""What the files in a home need of its disk."""

import os
import shutil
from pathlib import Path

from myriad.errors import Overloaded
from myriad.units import format_bytes

_RESERVE_BYTES = 256_000_000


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
