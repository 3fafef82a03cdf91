"""YAML and JSON documents, read so that every value remembers its line."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml

from myriad.errors import InvalidInput
from myriad.files.text import read_text
from myriad.validation import Location, validate

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 16_000_000
_MAX_DEPTH = 40
_MAX_VALUES = 2_000_000

# YAML 1.2's plain values. PyYAML's own 1.1 rules would turn `no` into false and `10:00` into 600.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,29})")
_REAL = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
# Word processors and web pages put these where plain spaces and quotes were typed.
_LOOKALIKE_INDENT = re.compile(r"^[ \u00a0]+|(?<=[:-])\u00a0", re.MULTILINE)


@dataclass(frozen=True)
class Document:
    path: Path
    data: dict[str, Any]
    lines: Mapping[Location, int] = field(repr=False)

    def place(self, location: Location = ()) -> str:
        """`file:line` of the value at `location`, or of the nearest thing around it."""
        while location and location not in self.lines:
            location = location[:-1]
        return f"{self.path}:{self.lines[location]}" if location else str(self.path)

    def validate(self, kind: type[T]) -> T:
        """The document as a pydantic model, or `InvalidInput` that names the line at fault."""
        return validate(kind, self.data, self.place)


def read_document(path: Path) -> Document:
    """Read a file that holds one YAML or JSON mapping."""
    text = _LOOKALIKE_INDENT.sub(lambda m: " " * len(m[0]), read_text(path, MAX_DOCUMENT_BYTES))
    builder = _Builder(path, yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    try:
        found = builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        has_tab = "\t" in "".join(text.split("\n")[line - 1 : line])
        mend = "Indent with spaces, not tabs" if has_tab else "Check its indentation and quotes"
        raise InvalidInput(f"{path}:{line}: not valid YAML: {error.problem}. {mend}.") from None
    except yaml.YAMLError:
        raise InvalidInput(f"{path}: holds control characters, which YAML forbids.") from None
    if len(found) > 1:
        raise InvalidInput(f"{path}: holds {len(found)} documents. Put each in its own file.")
    if not found or not isinstance(found[0], dict):
        raise InvalidInput(f"{path}: expected lines of the form `field: value`, and found none.")
    return Document(path, found[0], builder.lines)


class _Builder:
    """Builds values from parser events, which bounds nesting and the growth of aliases."""

    def __init__(self, path: Path, events: Iterator[yaml.Event]) -> None:
        self.lines: dict[Location, int] = {}
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def documents(self) -> list[Any]:
        values = [self._value(e, ()) for e in self._events if isinstance(e, yaml.NodeEvent)]
        return [value for value in values if value is not None]

    def _value(self, event: yaml.Event, location: Location) -> Any:
        assert isinstance(event, yaml.NodeEvent)
        before = self._values
        self._values += 1
        if len(location) > _MAX_DEPTH or self._values > _MAX_VALUES:
            raise self._error(event, "nested too deeply or too large to be a spec")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no earlier anchor")
            value, size = self._anchors[event.anchor]
            self._values += size
            return value
        if isinstance(event, yaml.ScalarEvent):
            value = _plain_value(event.value) if event.implicit[0] else event.value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(location)
        else:
            value = self._mapping(location)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._values - before)
        return value

    def _sequence(self, location: Location) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self.lines[*location, len(items)] = _line(event)
            items.append(self._value(event, (*location, len(items))))
        return items

    def _mapping(self, location: Location) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                mend = "Put quotes around a value that starts with {{"
                raise self._error(key, f"a field's name must be plain text. {mend}")
            if key.value in entries:
                raise self._error(key, f"{key.value!r} is given twice. Keep one")
            self.lines[*location, key.value] = _line(key)
            entries[key.value] = self._value(next(self._events), (*location, key.value))
        merged = entries.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self._error(key, "<< can only merge mappings")
            entries = base | entries
        return entries

    def _error(self, event: yaml.Event, problem: str) -> InvalidInput:
        return InvalidInput(f"{self._path}:{_line(event)}: {problem}.")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _plain_value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _REAL.fullmatch(text) else text
