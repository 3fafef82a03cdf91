"""The parts of an app that builders bring along, and putting them together."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

from myriad.apps import AppSource
from myriad.errors import InvalidInput
from myriad.specs.apps import with_files
from myriad_toolkit.values.types import written

_GROUPS = ("tools", "agents", "prices")


def of_toolset(name: str, fields: dict[str, Any]) -> AppSource:
    types = {key: written(fields[key]) for key in ("parameters", "returns") if key in fields}
    return with_files({"tools": {name: fields | types}}, Path())


def of_files(paths: Iterable[str]) -> AppSource:
    return with_files({"files": list(paths)}, Path())


def of_function(function: Callable[..., Any]) -> AppSource:
    """The entry is named after the file, so that a file's functions share one process."""
    plain = inspect.unwrap(function)
    name = getattr(plain, "__qualname__", repr(plain))
    path = Path(plain.__code__.co_filename).resolve() if inspect.isfunction(plain) else None
    if not (name.isidentifier() and path and path.suffix == ".py" and path.is_file()):
        raise InvalidInput(
            f"{name[:100]} cannot be a tool. The server runs a copy of a tool's file, so it should "
            "be a function with a `def` at the top level of a .py file."
        )
    here = Path.cwd()
    file = path.relative_to(here).as_posix() if path.is_relative_to(here) else path.name
    entry = re.sub(r"\W", "_", path.stem)[:63]
    spec = {"tools": {entry: {"python": file, "only": [name]}}}
    return AppSource(spec=spec, files={file: path.read_bytes()})


def combined(sources: Iterable[AppSource]) -> AppSource:
    """Parts may share a tool, an agent, a price or a file, as long as they agree on it."""
    spec, files = dict[str, Any](), dict[str, bytes]()
    for source in sources:
        _merge(files, source.files, "files")
        for field, value in deepcopy(source.spec).items():
            if field in _GROUPS:
                _merge(spec.setdefault(field, {}), value, field)
            elif field == "files":
                spec[field] = sorted({*spec.get(field, ()), *value})
            else:
                spec.setdefault(field, value)
    return AppSource(spec=spec, files=files)


def _merge(into: dict[str, Any], more: Mapping[str, Any], what: str) -> None:
    for name, value in more.items():
        match into.setdefault(name, value), value:
            case {"only": [*had], **entry}, {"only": [*added], **same} if entry == same:
                into[name]["only"] = [*dict.fromkeys([*had, *added])]
            case kept, _ if kept != value:
                raise InvalidInput(f"Two different {what} are named {name!r}. Rename one.")
