"""Finding the documents under some paths, and naming them beside those that a base has."""

import hashlib
import os
import re
import socket
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from myriad.client.transfers import file_errors
from myriad.client.versions import Source, local_path
from myriad.errors import InvalidInput
from myriad.knowledge import (
    LARGEST_DOCUMENT_BYTES,
    MOST_DOCUMENTS,
    Document,
    DocumentProblem,
    format_of,
)
from myriad.units import format_bytes

# Hidden files, Word's lock files, and what tools leave in a project.
_NO_DOCUMENT = re.compile(r"\..*|~\$.*|node_modules|__pycache__|__MACOSX", re.DOTALL)
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_FILE_URI = "file://"


@dataclass
class LocalDocuments:
    # Each file, with the number of its path's last parts that name it.
    files: dict[Path, int] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    unreadable: list[DocumentProblem] = field(default_factory=list)
    # The sources of other machines' documents, whose names these files would have had.
    namesakes: list[str] = field(default_factory=list)

    @classmethod
    def under(cls, paths: Iterable[Source]) -> "LocalDocuments":
        found = cls()
        for given in paths:
            path = local_path(given)
            with file_errors("read", path):
                path.stat()
            if path.is_dir():
                found._walk(path.resolve(), len(path.resolve().parts[:-1]))
            else:
                found.files.setdefault(path.parent.resolve() / path.name, 1)
        return found

    def by_source(self, stored: Sequence[Document], prune: bool) -> dict[str, Path]:
        """A file keeps the source that it has. A new one is `folder/…/file`.

        If that name is another file's, more of the path is taken, unless it may be replaced.
        """
        known = {_with_host(document.origin): document.source for document in stored}
        taken = {document.source: document for document in stored}
        named = {known[uri]: path for path in self.files if (uri := origin_of(path)) in known}
        for path, parts in self.files.items():
            for name in _names(path, parts) if origin_of(path) not in known else ():
                other = taken.get(name)
                if name not in named and (not other or _may_replace(path, other, prune)):
                    named[name] = path
                    break
                if other and name not in named and _is_elsewhere(other.origin):
                    self.namesakes.append(name)
        return dict(sorted(named.items()))

    def vanished(self, stored: Sequence[Document]) -> list[str]:
        """The sources whose files were in these folders, and are no more."""
        inside = tuple(origin_of(folder).rstrip("/") + "/" for folder in self.folders)
        within = (each for each in stored if _with_host(each.origin).startswith(inside))
        return [each.source for each in within if _is_gone(each.origin)]

    def _walk(self, folder: Path, outer_parts: int) -> None:
        def note(error: OSError) -> None:
            source = _name(Path(error.filename).parts[outer_parts:])
            self.unreadable.append(DocumentProblem(source=source, problem=f"{error.strerror}."))

        self.folders.append(folder)
        for parent, folders, names in os.walk(folder, onerror=note):
            folders[:] = sorted(name for name in folders if not _NO_DOCUMENT.fullmatch(name))
            for name in sorted(name for name in names if not _NO_DOCUMENT.fullmatch(name)):
                path = Path(parent, name)
                if format_of(name):
                    self.files.setdefault(path, len(path.parts) - outer_parts)
                else:
                    self.ignored.append(_name(path.parts[outer_parts:]))
            if len(self.files) > MOST_DOCUMENTS:
                raise InvalidInput(
                    f"{folder} has more than {MOST_DOCUMENTS:,} documents, which is a base's limit."
                )


def origin_of(path: Path) -> str:
    return _with_host(path.as_uri())


def read(path: Path) -> tuple[bytes, str]:
    """A document's content and its digest."""
    try:
        if path.stat().st_size > LARGEST_DOCUMENT_BYTES:
            raise InvalidInput(f"Larger than the limit of {format_bytes(LARGEST_DOCUMENT_BYTES)}.")
        if not path.is_file():
            raise InvalidInput("Not a plain file.")
        content = path.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{error.strerror}.") from None
    return content, f"sha256:{hashlib.sha256(content).hexdigest()}"


def renamed(stored: Sequence[Document], digests: Container[str]) -> list[str]:
    """The sources whose files are no more, and whose content has come under another name."""
    return [each.source for each in stored if each.digest in digests and _is_gone(each.origin)]


def _names(path: Path, parts: int) -> Iterator[str]:
    for count in range(parts, len(path.parts)):
        yield _name(path.parts[-count:])
    yield origin_of(path)


def _name(parts: Sequence[str]) -> str:
    return _UNPRINTABLE.sub("\ufffd", "/".join(parts))


def _may_replace(path: Path, other: Document, prune: bool) -> bool:
    """Here, a file that is gone has moved. Of another machine's files, nothing shows that."""
    if not _is_elsewhere(other.origin):
        return _is_gone(other.origin)
    with suppress(InvalidInput):
        return prune or read(path)[1] == other.digest
    return False


def _here() -> str:
    return _FILE_URI + quote(socket.gethostname().lower(), safe="")


def _with_host(origin: str) -> str:
    """0.1.0 stored no host, and took every file for one on this machine."""
    is_bare = origin.startswith(f"{_FILE_URI}/")
    return _here() + origin.removeprefix(_FILE_URI) if is_bare else origin


def _is_elsewhere(origin: str) -> bool:
    return origin.startswith(_FILE_URI) and not _with_host(origin).startswith(f"{_here()}/")


def _is_gone(origin: str) -> bool:
    """A file that merely cannot be reached, as for want of permission, is not gone."""
    if not origin.startswith(_FILE_URI) or _is_elsewhere(origin):
        return False
    try:
        os.lstat(unquote_to_bytes(_with_host(origin).removeprefix(_here())))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return True
    except OSError:
        return False
    return False
