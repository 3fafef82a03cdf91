"""What a backup takes from a job's folder. No link is followed."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from myriad_ops.upkeep.archive import LONGEST_NAME_BYTES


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
            listing.folders[folder] = (home / folder).lstat().st_mtime_ns
            with os.scandir(home / folder) as found:
                entries = list(found)
        except PermissionError:
            listing.problems.append(unreadable(folder))
            continue
        except (FileNotFoundError, NotADirectoryError):
            listing.folders.pop(folder, None)
            continue
        for entry in entries:
            name = f"{folder}/{entry.name}"
            if problem := unstorable(name):
                listing.problems.append(problem)
            elif entry.is_dir(follow_symlinks=False):
                unread.append(name)
            elif entry.is_file(follow_symlinks=False):
                listing.files.append(name)
            elif entry.is_symlink():
                _note_link(listing, home, name)
    return listing


def unreadable(name: str) -> str:
    return f"{name!a} is left out, since it cannot be read."


def unstorable(name: str) -> str | None:
    if not _is_utf8(name):
        return f"{name!a} is left out, since its name is not UTF-8."
    if len(name.encode()) > LONGEST_NAME_BYTES:
        return f"{name[:100]!a}… is left out, since its name is too long."
    return None


def _note_link(listing: Listing, home: Path, name: str) -> None:
    try:
        target = (home / name).readlink()
    except OSError:  # The job has just replaced it.
        return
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
