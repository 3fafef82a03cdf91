"""Finding the documents under some paths, and naming them beside those that a base has."""

import os
import re
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote_to_bytes

from myriad.client.transfers import file_errors
from myriad.client.versions import Source, local_path
from myriad.errors import InvalidInput
from myriad.knowledge import MOST_DOCUMENTS, Document, DocumentProblem, format_of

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

    def by_source(self, stored: Sequence[Document]) -> dict[str, Path]:
        """A file keeps the source that it has. A new one is `folder/…/file`.

        If another file that still exists has that name, more of the path is taken. If that file
        is not on this machine, the folder has moved, and the new one takes its place.
        """
        known = {document.origin: document.source for document in stored}
        origins = {document.source: document.origin for document in stored}
        named = {known[uri]: path for path in self.files if (uri := path.as_uri()) in known}
        for path, parts in self.files.items():
            if path.as_uri() not in known:
                free = (
                    name
                    for name in _names(path, parts)
                    if name not in named and (name not in origins or _is_gone(origins[name]))
                )
                named[next(free)] = path
        return dict(sorted(named.items()))

    def vanished(self, stored: Sequence[Document]) -> list[str]:
        """The sources whose files were in these folders, and are no more."""
        inside = tuple(folder.as_uri().rstrip("/") + "/" for folder in self.folders)
        return [d.source for d in stored if d.origin.startswith(inside) and _is_gone(d.origin)]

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


def renamed(stored: Sequence[Document], digests: Container[str]) -> list[str]:
    """The sources whose files are no more, and whose content has come under another name."""
    return [each.source for each in stored if each.digest in digests and _is_gone(each.origin)]


def _names(path: Path, parts: int) -> Iterator[str]:
    for count in range(parts, len(path.parts)):
        yield _name(path.parts[-count:])
    yield path.as_uri()


def _name(parts: Sequence[str]) -> str:
    return _UNPRINTABLE.sub("\ufffd", "/".join(parts))


def _is_gone(origin: str) -> bool:
    """A file that merely cannot be reached, as for want of permission, is not gone."""
    if not origin.startswith(_FILE_URI):
        return False
    try:
        os.lstat(unquote_to_bytes(origin.removeprefix(_FILE_URI)))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return True
    except OSError:
        return False
    return False
