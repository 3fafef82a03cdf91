"""The files that a backup takes, listed and held open. No link is followed."""

import os
import resource
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from myriad_kernel.drivers.node.files import tree
from myriad_ops.upkeep.archive import JOBS_FOLDERS, LONGEST_NAME_BYTES

_SPARE_DESCRIPTORS = 100


@dataclass
class Listing:
    """Entries are named by their paths in the home."""

    files: list[str] = field(default_factory=list)
    # When each was last changed, in nanoseconds.
    folders: dict[str, int] = field(default_factory=dict)
    # Where each leads.
    links: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [*self.files, *self.folders, *self.links]


def list_folder(home: Path, top: str) -> Listing:
    """A job may do what it likes in its folder, and that must not cost everyone's backup."""
    listing, unread = Listing(), [top]
    while unread:
        folder = unread.pop()
        try:
            with tree.entered(home / top, folder.removeprefix(top)[1:]) as opened:
                listing.folders[folder] = os.fstat(opened).st_mtime_ns
                unread += _note_entries(listing, home, folder, opened)
        except PermissionError:
            listing.problems.append(unreadable(folder))
        except (FileNotFoundError, NotADirectoryError):
            continue
    return listing


def _note_entries(listing: Listing, home: Path, folder: str, opened: int) -> list[str]:
    """Returns the folders among them."""
    folders = []
    with os.scandir(opened) as entries:
        for entry in entries:
            name = f"{folder}/{entry.name}"
            if problem := unstorable(name):
                listing.problems.append(problem)
            elif entry.is_dir(follow_symlinks=False):
                folders.append(name)
            elif entry.is_file(follow_symlinks=False):
                listing.files.append(name)
            elif entry.is_symlink():
                with suppress(OSError):  # The job has just replaced it.
                    _note_link(listing, home, name, Path(os.readlink(entry.name, dir_fd=opened)))
    return folders


def unreadable(name: str) -> str:
    return f"{name!a} is left out, since it cannot be read."


def unstorable(name: str) -> str | None:
    if not _is_utf8(name):
        return f"{name!a} is left out, since its name is not UTF-8."
    if len(name.encode()) > LONGEST_NAME_BYTES:
        return f"{name[:100]!a}… is left out, since its name is too long."
    return None


def _note_link(listing: Listing, home: Path, name: str, target: Path) -> None:
    # One that leads into a job's folder must lead there in a home that is restored elsewhere.
    jobs = Path(*Path(name).parts[:2])
    for root in ((home / jobs).absolute(), (home / jobs).resolve()):
        if target.is_relative_to(root):
            target = Path(os.path.relpath(target, root / Path(name).parent.relative_to(jobs)))
    if _is_utf8(str(target)):
        listing.links[name] = str(target)
    else:
        listing.problems.append(f"{name!a} is left out, since where it leads is not UTF-8.")


def _is_utf8(text: str) -> bool:
    return text.encode(errors="replace").decode() == text


class Pins:
    """Files held open, so that they can still be read after the server has deleted them.

    Hard links would do too, but a backup that is killed would leave them to fill the disk.
    """

    def __init__(self, home: Path) -> None:
        self._jobs_folders = [home / folder for folder in JOBS_FOLDERS]
        self.held: dict[Path, IO[bytes]] = {}
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._room = most - _SPARE_DESCRIPTORS

    def pin(self, paths: Iterable[Path]) -> None:
        """Hold what is at each path now, or else what was there before, while there is room."""
        for path in paths:
            if path in self.held or len(self.held) < self._room:
                with suppress(PermissionError):  # `take` raises it again.
                    self._hold(path)

    def take(self, path: Path) -> IO[bytes] | None:
        """The file, for the caller to close. None if it went before it could be held."""
        return self.held.pop(path, None) or self._open(path)

    def close(self) -> None:
        for file in self.held.values():
            file.close()

    def _hold(self, path: Path) -> None:
        if file := self._open(path):
            if former := self.held.get(path):
                former.close()
            self.held[path] = file

    def _open(self, path: Path) -> IO[bytes] | None:
        jobs = (folder for folder in self._jobs_folders if path.is_relative_to(folder))
        trusted = next(jobs, path.parent)
        return tree.open_file(trusted, str(path.relative_to(trusted)))
