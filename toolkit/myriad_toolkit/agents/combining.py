"""Puts together the parts of an app that builders bring."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

from myriad.apps import AppSource
from myriad.errors import InvalidInput

_GROUPS = ("tools", "agents", "prices")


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
