"""The built-in systems, with users' files laid over them."""

import functools
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from myriad.errors import InvalidInput, suggest
from myriad.files.documents import Document, read_document
from myriad.validation import Location, field_name
from myriad_hwsim.catalog.schema import Figures, build, merge
from myriad_hwsim.catalog.system import System

FILE_VERSION = 1

_HERE = Path(__file__).parent
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")


class Catalog:
    """Systems by name, as `load_catalog` gives them. Iterating gives the systems."""

    def __init__(self, own: Mapping[str, System]) -> None:
        self._own = dict(own)

    @property
    def names(self) -> list[str]:
        return sorted(_built_in_names() | self._own.keys())

    def __getitem__(self, name: str) -> System:
        key = name.strip().lower()
        if key in self._own:
            return self._own[key]
        if key in _built_in_names():
            return _built_in(key)
        # People name the chip, as in H100, and a system is named after its server.
        near = [it for it in self.names if key in it.split("-")]
        hint = f"Did you mean {near[0]!r}?" if len(near) == 1 else suggest(name, near or self.names)
        raise InvalidInput(f"Unknown system {name[:80]!r}. {hint}", "UNKNOWN_SYSTEM")

    def __contains__(self, name: str) -> bool:
        return name.strip().lower() in self.names

    def __iter__(self) -> Iterator[System]:
        return (self[name] for name in self.names)

    def __len__(self) -> int:
        return len(self.names)


def load_catalog(
    files: Iterable[str | os.PathLike[str] | Mapping[str, Any] | Document] = (),
) -> Catalog:
    """The built-in systems, after each system file in turn: its path, or its content.

    A file with a known `name` changes the figures that it gives. One with a new name adds a
    system, either whole or by `extends: OTHER`.
    """
    if isinstance(files, str | os.PathLike | Mapping):
        raise InvalidInput("load_catalog takes a list of system files. Put this one in a list.")
    own: dict[str, System] = {}
    for given in files:
        file = read_document(Path(given)) if isinstance(given, str | os.PathLike) else given
        data = file.data if isinstance(file, Document) else file
        fields = {field_name(key): value for key, value in data.items()}
        try:
            _check_header(fields, data)
            name = _name_in(fields)
            own[name] = build(name, merge(_base_of(name, fields, Catalog(own)), fields))
        except ValueError as error:
            where = f"System {fields.get('name')!r:.70}"
            if isinstance(file, Document):
                where = file.place(_as_written(str(error).partition(": ")[0], data))
            raise InvalidInput(f"{where}: {error}", "INVALID_SYSTEM") from None
    return Catalog(own)


def describe_source(source: str) -> str:
    """The reference behind a built-in figure's `source`. A user's own text is its own reference."""
    return str(_read(_HERE / "sources.yaml").get(source, source))


def _check_header(fields: Mapping[str, Any], data: Mapping[str, Any]) -> None:
    if fields.get("version") not in (None, FILE_VERSION):
        raise ValueError(
            f"version: this Myriad reads version {FILE_VERSION}, not {fields['version']!r:.20}. "
            "Upgrade Myriad to use the file."
        )
    for key, value in data.items():
        if fields[field_name(key)] is not value:
            raise ValueError(f"{field_name(key):.80}: given twice. Keep one.")


def _name_in(fields: Mapping[str, Any]) -> str:
    name = fields.get("name")
    if not isinstance(name, str) or not _NAME.fullmatch(name.strip().lower()):
        raise ValueError("name: a system needs one made of a-z, digits and dashes, as in my-h100.")
    return name.strip().lower()


def _as_written(place: str, data: Any) -> Location:
    """The keys that lead to a field such as `chip.memory`, as the file spells them."""
    keys = {field_name(key): key for key in data} if isinstance(data, Mapping) else {}
    first, _, rest = (place, "", "") if place in keys else place.partition(".")
    return (keys[first], *_as_written(rest, data[keys[first]])) if first in keys else ()


def _base_of(name: str, document: Mapping[str, Any], catalog: Catalog) -> Figures:
    if document.get("extends") is not None:
        try:
            return _heritage(catalog[str(document["extends"])])
        except InvalidInput as error:
            raise ValueError(f"extends: {error}") from None
    if name in catalog:
        return catalog[name].figures
    if "chips_per_domain" not in document:
        raise ValueError(
            "name: no system has this name, and a new one needs `extends` or all its figures. "
            + suggest(name, catalog.names)
        )
    return {}


def _heritage(parent: System) -> Figures:
    return {place: fig for place, fig in parent.figures.items() if place not in ("title", "basis")}


@functools.cache
def _built_in_names() -> frozenset[str]:
    return frozenset(path.stem for path in (_HERE / "systems").glob("*.yaml"))


@functools.cache
def _built_in(name: str) -> System:
    document = _read(_HERE / "systems" / f"{name}.yaml")
    base = _heritage(_built_in(document["extends"])) if "extends" in document else {}
    return build(name, merge(base, document))


@functools.cache
def _read(path: Path) -> Any:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load(path.read_text(encoding="utf-8"), loader)
