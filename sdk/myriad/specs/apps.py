"""An app's files. The server checks the spec itself, since only it knows its plug-ins."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, Protocol

from myriad.apps import AppSource
from myriad.errors import InvalidInput, MyriadError
from myriad.files.documents import read_document
from myriad.validation import NOT_PLAIN_DATA, field_name

SPEC_FILE = "app.yaml"
# Of specs, inputs and results. JSON readers give up at 200, so a deeper one could not be read back.
DEEPEST_DATA = 64
_LARGEST_SPEC_BYTES = 256 * 2**10
_LARGEST_FILES_BYTES = 8 * 2**20
_MOST_FILES = 200
_FIELD = re.compile(r"^([\w.\[\]-]+): ", re.MULTILINE)


class Buildable(Protocol):
    def build(self) -> AppSource: ...


GivenApp = AppSource | Buildable | Mapping[str, Any] | str | os.PathLike[str]


def load_app(app: GivenApp) -> AppSource:
    """From a file, its folder, a mapping or a builder, with the files that it names read in."""
    if "MYRIAD_LOADING_TOOLS" in os.environ:  # It would deploy again and again.
        guard = 'if __name__ == "__main__":'
        raise InvalidInput(f"The server loads this file for its tools. Deploy under `{guard}`.")
    if isinstance(app, str | os.PathLike):
        path = spec_file(app)
        with lines_of(path):
            source = with_files(read_document(path).data, path.parent)
    elif isinstance(app, Mapping):
        source = with_files(app, Path())
    else:
        source = app if isinstance(app, AppSource) else app.build()
    check_source(source)
    return source


def spec_file(given: str | os.PathLike[str]) -> Path:
    if Path(given).suffix == ".py" and Path(given).is_file():
        raise InvalidInput(
            f"{given} is Python. Give the {SPEC_FILE} that names it under `tools`, or run it if it "
            "calls `client.apps.deploy` itself."
        )
    return Path(given, SPEC_FILE) if os.path.isdir(given) else Path(given)  # noqa: PTH112


def with_files(spec: Mapping[str, Any], folder: Path) -> AppSource:
    files: dict[str, bytes] = {}
    for field, name in _named_files(spec):
        _check_path(name, field)
        for path in _files_at(folder / name, field):
            if path.stat().st_size > _LARGEST_FILES_BYTES:
                raise _too_large()
            files[path.relative_to(folder).as_posix()] = path.read_bytes()
            _check_size(files)
    return AppSource(spec={str(field): value for field, value in spec.items()}, files=files)


def check_source(source: AppSource) -> None:
    if not is_within(source.spec, DEEPEST_DATA, _LARGEST_SPEC_BYTES):
        raise _spec_too_large()
    try:
        size = len(json.dumps(source.spec, ensure_ascii=False, allow_nan=False).encode())
    except (TypeError, ValueError):
        raise InvalidInput(f"An app's spec {NOT_PLAIN_DATA}.") from None
    if size > _LARGEST_SPEC_BYTES:
        raise _spec_too_large()
    _check_size(source.files)
    for name in source.files:
        _check_path(name, "files")
        if not name.strip("./") or {*map(str, PurePosixPath(name).parents)} & source.files.keys():
            raise InvalidInput(f"files: {name!r} is not the name of a file.")


def is_within(data: Any, deepest: int, most_parts: float = math.inf) -> bool:
    """Whether lists and mappings nest no deeper than that, and hold no more in all."""
    level = [data]
    for _ in range(deepest + 1):
        holders = [each for each in level if isinstance(each, dict | list | tuple)]
        most_parts -= sum(map(len, holders))
        if not holders or most_parts < 0:
            return not holders
        level = [p for each in holders for p in (each.values() if isinstance(each, dict) else each)]
    return False


@contextmanager
def lines_of(path: Path) -> Iterator[None]:
    """Put the file and the line before each error that starts with the path of a field."""
    try:
        yield
    except MyriadError as error:
        document = read_document(path)

        def located(found: re.Match[str]) -> str:
            parts = re.findall(r"[^.\[\]]+", found[1])
            place = document.place(tuple(int(p) if p.isdecimal() else p for p in parts))
            return f"{place}: {found[0]}"

        raise type(error)(_FIELD.sub(located, str(error)), error.reason) from None


def entry(fields: Any, name: str) -> Any:
    """A field of a spec that nobody has checked yet."""
    items = fields.items() if isinstance(fields, Mapping) else ()
    return next((value for key, value in items if field_name(key) == name), None)


def _named_files(spec: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    listed, tools = entry(spec, "files"), entry(spec, "tools")
    for name in listed if isinstance(listed, list | tuple) else [listed] * bool(listed):
        yield "files", str(name)
    for name, tool in tools.items() if isinstance(tools, Mapping) else ():
        if isinstance(file := entry(tool, "python"), str):
            yield f"tools.{name}.python", file


def _files_at(path: Path, field: str) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir():
        for each in path.rglob("*"):
            inside = each.relative_to(path).parts
            if each.is_file() and not any(p.startswith((".", "__pycache__")) for p in inside):
                yield each
    else:
        raise InvalidInput(f"{field}: there is no file {path}.")


def _check_path(name: str, field: str) -> None:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not name.isprintable() or name.encode()[200:]:
        raise InvalidInput(f"{field}: {name[:200]!r} should be a path inside the app's folder.")


def _check_size(files: Mapping[str, bytes]) -> None:
    if len(files) > _MOST_FILES or sum(map(len, files.values())) > _LARGEST_FILES_BYTES:
        raise _too_large()


def _spec_too_large() -> InvalidInput:
    limit = f"{_LARGEST_SPEC_BYTES // 2**10} KiB, and nest at most {DEEPEST_DATA} deep"
    return InvalidInput(f"An app's spec may take at most {limit}.")


def _too_large() -> InvalidInput:
    limit = f"{_MOST_FILES} files and {_LARGEST_FILES_BYTES // 2**20} MiB"
    return InvalidInput(f"files: an app may have at most {limit}.")
