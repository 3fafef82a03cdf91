"""What is in a job's folder: files, links and folders. No link is ever followed."""

import errno
import os
import shutil
import stat
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

# Of a file that is still arriving.
DRAFT_SUFFIX = ".myriad-draft"
# Where a sandbox shows a node's copy of the folder, so that paths in checkpoints stay true.
COPY_SEEN_AT = Path("/myriad/job")
# Descriptors reach any depth, but the calls that copy a folder take whole paths.
_LONGEST_PATH_BYTES = 4095
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)


class Stamp(NamedTuple):
    """Two entries with the same are taken to be the same."""

    size_bytes: int
    modified_ns: int
    # With the bits that say what kind of entry it is.
    mode: int
    link: str = ""

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime_ns, status.st_mode & ~0o7000)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)


FOLDER = Stamp(0, 0, stat.S_IFDIR)


@contextmanager
def entered(folder: Path, name: str) -> Iterator[int]:
    """A descriptor of a folder in it. A running job may swap any step of the path for a link."""
    descriptor = os.open(folder, os.O_DIRECTORY)
    try:
        with _naming(folder, name):
            if len(os.fsencode(folder / name)) > _LONGEST_PATH_BYTES:
                raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG))
            for step in filter(None, name.split("/")):
                outer = descriptor
                descriptor = os.open(step, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=outer)
                os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


def open_file(folder: Path, name: str) -> IO[bytes] | None:
    """None if it has gone or is no plain file, such as a pipe that would never end."""
    above, _, last = name.rpartition("/")
    try:
        with entered(folder, above) as parent, _naming(folder, name):
            descriptor = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno in _GONE:
            return None
        raise
    if stat.S_ISREG(os.fstat(descriptor).st_mode):
        return os.fdopen(descriptor, "rb", buffering=0)
    os.close(descriptor)
    return None


def walk(
    folder: Path, part: str = "", after: str = "", skip_unreadable: bool = False
) -> Iterator[tuple[str, Stamp]]:
    """All at or under `part` that sorts after `after`, by its path in the folder, parents first."""
    passed = after.split("/")
    harmless = (OSError,) if skip_unreadable else (FileNotFoundError, NotADirectoryError)
    unread = [part] if part else _names(folder, "")
    parents: dict[str, int] = {}  # Only the latest, which an entry's siblings share.
    with ExitStack() as opened:
        while unread:
            name = unread.pop()
            steps, above = name.split("/"), name.rpartition("/")[0]
            if steps < passed[: len(steps)] or name.endswith(DRAFT_SUFFIX):
                continue
            with suppress(*harmless):
                if above not in parents:
                    parents.clear()
                    opened.close()
                    parents[above] = opened.enter_context(entered(folder, above))
                if (stamp := _stamp(folder, name, parents[above])) and steps > passed:
                    yield name, stamp
                if stamp == FOLDER:
                    unread += (f"{name}/{each}" for each in _names(folder, name))


def stamps(folder: Path, part: str = "") -> dict[str, Stamp]:
    folder.stat()  # A folder that has gone must not pass for an empty one.
    return dict(walk(folder, part))


def size_bytes(folder: Path) -> int:
    """A file with several names counts once, and a sparse one for what it takes."""
    sizes_bytes = {}
    with suppress(OSError):
        for name in (name for name, stamp in walk(folder, skip_unreadable=True) if stamp.is_file):
            with suppress(OSError):
                status = (folder / name).lstat()
                sizes_bytes[status.st_ino] = min(status.st_size, status.st_blocks * 512)
    return sum(sizes_bytes.values())


def make_way(folder: Path, name: str) -> Path:
    """For a new entry, where there may be one of another kind. No link is written through."""
    for parent in (folder / each for each in reversed(Path(name).parents[:-1])):
        if parent.is_symlink() or parent.is_file():
            parent.unlink()
    if (target := folder / name).is_dir() and not target.is_symlink():
        remove(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def make(folder: Path, name: str, stamp: Stamp) -> None:
    """A link, or a folder. One that is there keeps what it holds."""
    if stamp == FOLDER and (folder / name).is_dir() and not (folder / name).is_symlink():
        return
    (target := make_way(folder, name)).unlink(missing_ok=True)
    target.mkdir() if stamp == FOLDER else target.symlink_to(stamp.link)


def copy(source: Path, target: Path) -> None:
    for name, stamp in walk(source):
        if stamp.is_file:
            shutil.copy2(source / name, target / name)
        else:
            make(target, name, stamp)


def remove(folder: Path) -> None:
    """Even what a job has made read-only, or nested deeper than Python can recurse."""
    for command in (["rm", "-rf"], ["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        if os.path.lexists(folder):
            subprocess.run([*command, "--", folder], capture_output=True)


@contextmanager
def _naming(folder: Path, name: str) -> Iterator[None]:
    """An error would name only the last step."""
    try:
        yield
    except OSError as error:
        error.filename = str(folder / name)
        raise


def _names(folder: Path, name: str) -> list[str]:
    """The last first."""
    with entered(folder, name) as descriptor:
        return sorted(os.listdir(descriptor), reverse=True)  # noqa: PTH208 (a descriptor)


def _stamp(folder: Path, name: str, parent: int) -> Stamp | None:
    """None for a pipe, a socket or a device, which hold nothing."""
    last = name.rpartition("/")[2]
    with _naming(folder, name):
        status = os.lstat(last, dir_fd=parent)
        if stat.S_ISDIR(status.st_mode):
            return FOLDER
        if not stat.S_ISLNK(status.st_mode):
            return Stamp.of(status) if stat.S_ISREG(status.st_mode) else None
        target = Path(os.readlink(last, dir_fd=parent))
    # A link to another entry must lead to that entry in a copy too.
    for root in (folder.absolute(), folder.resolve(), COPY_SEEN_AT):
        if target.is_relative_to(root):
            return Stamp(0, 0, stat.S_IFLNK, os.path.relpath(target, (root / name).parent))
    return Stamp(0, 0, stat.S_IFLNK, str(target))
