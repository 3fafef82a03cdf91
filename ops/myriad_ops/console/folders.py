"""One level of a job's folder. `ListJobFiles` goes through all that lies below it too.

A name is any bytes, so paths travel percent-encoded, beside a form that is only for reading.
"""

import heapq
import os
import posixpath
import re
import stat
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote_from_bytes, unquote_to_bytes

from pydantic import Field

from myriad.errors import InvalidInput, NotFound, Unavailable
from myriad.validation import Spec
from myriad_kernel.drivers.node.files import tree

_ENTRIES_IN_A_PAGE = 100
_Key = tuple[bool, str, str]


class PathWanted(Spec):
    id: Annotated[str, Field(max_length=64)] = ""
    path: Annotated[str, Field(max_length=3 * 4096)] = ""


class LevelWanted(PathWanted):
    # The `next` of the page before.
    after: Annotated[str, Field(max_length=1024)] = ""


def name_in_folder(path: str) -> str:
    name = os.fsdecode(unquote_to_bytes(path))
    if name and ("\0" in name or {"", ".", ".."} & set(name.split("/"))):
        raise InvalidInput(f"{readable(name)[:200]} is not a path within a job's folder.")
    return name


def readable(name: str) -> str:
    """With escapes for what is not UTF-8, and for what would hide or reorder the text around it."""
    text = os.fsencode(name).decode(errors="backslashreplace")
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def list_level(folder: Path, wanted: LevelWanted) -> dict[str, Any]:
    """Folders come first, and numbers in names go by their value."""
    name = name_in_folder(wanted.path)
    kind, _, last = wanted.after.partition("/")
    after = _key(kind == "file", os.fsdecode(unquote_to_bytes(last)))
    try:
        with tree.entered(folder, name) as descriptor, os.scandir(descriptor) as entries:
            keys = (_key(not each.is_dir(follow_symlinks=False), each.name) for each in entries)
            first = heapq.nsmallest(_ENTRIES_IN_A_PAGE + 1, (key for key in keys if key > after))
        rows = [_entry(folder, posixpath.join(name, key[2])) for key in first[:_ENTRIES_IN_A_PAGE]]
    except (FileNotFoundError, NotADirectoryError):
        raise NotFound(f"The job has no folder {readable(name)[:200]}.", "NO_FILES") from None
    except OSError as error:
        problem = f"The server cannot read this folder: {error.strerror}."
        raise Unavailable(problem, "STORAGE_FAILED") from None
    steps = name.split("/") if name else []
    return {
        "steps": [_named("/".join(steps[:depth])) for depth in range(1, len(steps) + 1)],
        "entries": list(filter(None, rows)),
        "next": _position(first[-2]) if len(first) > _ENTRIES_IN_A_PAGE else None,
    }


def _key(is_file: bool, name: str) -> _Key:
    return is_file, re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _position(key: _Key) -> str:
    return f"{'file' if key[0] else 'folder'}/{quote_from_bytes(os.fsencode(key[2]))}"


def _named(name: str) -> dict[str, Any]:
    return {"name": readable(posixpath.basename(name)), "path": quote_from_bytes(os.fsencode(name))}


def _entry(folder: Path, name: str) -> dict[str, Any] | None:
    """A link stands for what it leads to, if that is a file or a folder of the job's."""
    if (stamp := _stamp(folder, name)) is None:
        return None
    entry = _named(name)
    if stamp.link:
        entry["link"] = readable(stamp.link)
        target = posixpath.normpath(posixpath.join(posixpath.dirname(name), stamp.link))
        is_inside = target.partition("/")[0] not in ("", ".", "..")
        if not (stamp := _stamp(folder, target) if is_inside else None) or stamp.link:
            return entry | {"kind": "link"}
        entry["path"] = _named(target)["path"]
    if stat.S_ISDIR(stamp.mode):
        return entry | {"kind": "folder"}
    about = {"size_bytes": stamp.size_bytes, "modified_unix_s": stamp.modified_ns / 1e9}
    return entry | {"kind": "file"} | about


def _stamp(folder: Path, name: str) -> tree.Stamp | None:
    """None for what `myriad pull` leaves out too, such as a pipe."""
    found = next(tree.walk(folder, name, skip_unreadable=True), None)
    return found[1] if found else None
