"""The built-in systems, with users' files laid over them."""

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from myriad.errors import InvalidInput, suggest
from myriad_hwsim.catalog.schema import Figures, build, merge
from myriad_hwsim.catalog.system import System

_HERE = Path(__file__).parent
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")


class Catalog:
    """Systems by name. A built-in one is read when it is first asked for."""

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
        raise InvalidInput(
            f"Unknown system {name[:80]!r}. {suggest(name, self.names)}", "UNKNOWN_SYSTEM"
        )

    def __contains__(self, name: str) -> bool:
        return name.strip().lower() in self.names

    def __iter__(self) -> Iterator[System]:
        return (self[name] for name in self.names)

    def __len__(self) -> int:
        return len(self.names)


def load_catalog(overrides: Sequence[Mapping[str, Any]] = ()) -> Catalog:
    """The catalogue, after each parsed system file in turn.

    A file with a known `name` changes the figures that it gives. One with a new name adds a
    system, either whole or by `extends: OTHER`.
    """
    own: dict[str, System] = {}
    for document in overrides:
        name = _name_in(document)
        try:
            own[name] = build(name, merge(_base_of(name, document, Catalog(own)), document))
        except (ValueError, InvalidInput) as error:
            raise InvalidInput(f"System {name!r}: {error}", "INVALID_SYSTEM") from None
    return Catalog(own)


def describe_source(source: str) -> str:
    """The reference behind a built-in figure's `source`. A user's own text is its own reference."""
    return str(_read(_HERE / "sources.yaml").get(source, source))


def _name_in(document: object) -> str:
    name = document.get("name") if isinstance(document, Mapping) else None
    if not isinstance(name, str) or not _NAME.fullmatch(name.strip().lower()):
        raise InvalidInput(
            "A system file needs a `name` made of a-z, digits and dashes, such as `name: my-h100`"
            + (f", not {str(name)[:80]!r}." if name else "."),
            "INVALID_SYSTEM",
        )
    return name.strip().lower()


def _base_of(name: str, document: Mapping[str, Any], catalog: Catalog) -> Figures:
    if document.get("extends") is not None:
        return _heritage(catalog[str(document["extends"])])
    if name in catalog:
        return catalog[name].figures
    if "chips_per_domain" not in document:
        raise ValueError(
            "a new system needs `extends` or all its figures, and no system has this name. "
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
