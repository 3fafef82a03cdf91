"""YAML and JSON documents, read so that every value remembers its line."""

import json
import math
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from myriad.errors import InvalidInput
from myriad.files.text import read_text
from myriad.validation import Location, validate

T = TypeVar("T")

_MAX_BYTES = 16_000_000
_MAX_DEPTH = 40
_MAX_VALUES = 1_000_000
# Text counts by its length, or aliases could repeat one long string without bound.
_CHARACTERS_PER_VALUE = 32

# YAML 1.2's plain values. PyYAML's own 1.1 rules would turn `no` into false and `10:00` into 600.
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,29})")
_REAL = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
# Word processors and web pages put these where plain spaces and quotes were typed.
_LOOKALIKE_INDENT = re.compile(r"^[ \u00a0]+|(?<=[:-])\u00a0", re.MULTILINE)
# JSON escapes an emoji as two halves, which YAML forbids.
_SURROGATE_PAIR = re.compile(r"\\\\|(\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})", re.IGNORECASE)
_JSON_START = re.compile(r'\s*\{\s*"')
# By a part of the parser's message.
_FAULTS = {
    "mapping values": "a value that holds a colon needs quotes, or the line is indented too far",
    "expected ':'": "a colon is missing after a field's name",
    "escape|hexdecimal": "a backslash inside double quotes must be doubled",
    "quoted scalar": "a quote is not closed",
    "flow (sequence|mapping|node)": "a comma or a closing bracket is missing",
    "tab character": "a line starts with a tab",
    "cannot start|alias|anchor|a tag|directive": "a value that starts with a symbol needs quotes",
}

_Lines = dict[str | int, tuple[int, "_Lines | None"]]
"""For each key or index, its line and the lines of whatever it holds."""


@dataclass(frozen=True)
class Document:
    path: Path
    data: dict[str, Any]
    lines: _Lines = field(repr=False)

    def place(self, location: Location = ()) -> str:
        """`file:line` of the value at `location`, or of the nearest thing around it."""
        place, lines = str(self.path), self.lines
        for key in location:
            if key not in lines:
                break
            line, inner = lines[key]
            place, lines = f"{self.path}:{line}", inner or {}
        return place

    def part(self, location: Location) -> "Document":
        """The mapping at `location`, as a document that keeps its lines in this file."""
        data: Any = self.data
        lines = self.lines
        for key in location:
            data, lines = data[key], lines.get(key, (0, None))[1] or {}
        return Document(self.path, data, lines)

    def validate(self, kind: type[T]) -> T:
        """The document as a pydantic model, or `InvalidInput` that names the line at fault."""
        return validate(kind, self.data, self.place)


def read_document(path: Path, as_text: Container[str] = ()) -> Document:
    """Read a file that holds one YAML or JSON mapping."""
    return parse_document(path, read_text(path, _MAX_BYTES), as_text=as_text)


def parse_document(
    path: Path, text: str, list_as: str | None = None, as_text: Container[str] = ()
) -> Document:
    """`path` is only for messages. A file that is a list is read as the field `list_as`.

    Within the fields named in `as_text`, `1.10` and `true` stay as they were written.
    """
    text = _LOOKALIKE_INDENT.sub(lambda m: " " * len(m[0]), text)
    if text.lstrip().startswith("{"):
        text = _SURROGATE_PAIR.sub(lambda m: json.loads(f'"{m[1]}"') if m[1] else m[0], text)
    language = "JSON" if path.suffix.lower() == ".json" or _JSON_START.match(text) else "YAML"
    events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder = _Builder(path, events, as_text)
    try:
        found = builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = _hint(text.split("\n", line)[max(line - 2, 0) : line], language)
        faults = (words for sign, words in _FAULTS.items() if re.search(sign, str(error)))
        fault = next(faults, "this line does not fit those before it")
        raise InvalidInput(f"{path}:{line}: not valid {language}: {fault}. {hint}.") from None
    except yaml.YAMLError:
        raise InvalidInput(f"{path}: holds control characters, which {language} forbids.") from None
    if len(found) > 1:
        raise InvalidInput(f"{path}: holds {len(found)} documents. Put each in its own file.")
    if list_as and found and isinstance(found[0].value, list):
        return Document(path, {list_as: found[0].value}, {list_as: (1, found[0].lines)})
    if not found or not isinstance(found[0].value, dict):
        form = '`{"field": value}`' if language == "JSON" else "lines of the form `field: value`"
        raise InvalidInput(f"{path}: expected {form}, and found none.")
    return Document(path, found[0].value, found[0].lines or {})


def _hint(lines: list[str], language: str) -> str:
    """Advice on the line at which the parser gave up, given with the one before it."""
    if any(line.lstrip().startswith("```") for line in lines):
        return "Remove the ``` lines around it"
    if any(line.lstrip().startswith("//") for line in lines):
        return "Remove the comment" if language == "JSON" else "A comment starts with #, not //"
    if language == "JSON":
        return "Check its commas, quotes and brackets, and those of the line before"
    if any("\t" in line for line in lines[-1:]):
        return "Indent with spaces, not tabs"
    return "Check its indentation and quotes"


class _Node(NamedTuple):
    value: Any
    lines: _Lines | None = None
    depth: int = 0


class _Builder:
    """Builds values from parser events, which bounds nesting and the growth of aliases."""

    def __init__(self, path: Path, events: Iterator[yaml.Event], as_text: Container[str]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, tuple[_Node, int]] = {}
        self._values = 0
        self._as_text, self._keeps_text = as_text, False

    def documents(self) -> list[_Node]:
        nodes = (self._node(e, 0) for e in self._events if isinstance(e, yaml.NodeEvent))
        return [node for node in nodes if node.value is not None]

    def _node(self, event: yaml.Event, level: int) -> _Node:
        assert isinstance(event, yaml.NodeEvent)
        before = self._values
        if isinstance(event, yaml.ScalarEvent):
            self._spend(event, level, 1 + len(event.value) // _CHARACTERS_PER_VALUE)
            value = _plain_value(event.value) if event.implicit[0] else event.value
            node = _Node(event.value if self._keeps_text and value is not None else value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"*{event.anchor} names no earlier anchor")
            node, size = self._anchors[event.anchor]
            self._spend(event, level + node.depth, size)
            return node
        else:
            self._spend(event, level, 1)
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = self._sequence(level) if is_list else self._mapping(level)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - before
        return node

    def _sequence(self, level: int) -> _Node:
        items: list[Any] = []
        lines: _Lines = {}
        depth = 0
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            node = self._node(event, level + 1)
            lines[len(items)], depth = (_line(event), node.lines), max(depth, node.depth)
            items.append(node.value)
        return _Node(items, lines, depth + 1)

    def _mapping(self, level: int) -> _Node:
        entries: dict[str, Any] = {}
        lines: _Lines = {}
        depth = 0
        while not isinstance(key := next(self._events), yaml.MappingEndEvent):
            if not isinstance(key, yaml.ScalarEvent):
                hint = "Put quotes around a value that starts with {{"
                raise self._error(key, f"a field's name must be plain text. {hint}")
            if key.value in entries:
                raise self._error(key, f"{key.value!r:.80} is given twice. Keep one")
            self._values += len(key.value) // _CHARACTERS_PER_VALUE
            outer, self._keeps_text = (
                self._keeps_text,
                self._keeps_text or key.value in self._as_text,
            )
            node, self._keeps_text = self._node(next(self._events), level + 1), outer
            lines[key.value], depth = (_line(key), node.lines), max(depth, node.depth)
            entries[key.value] = node.value
        merged = entries.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                raise self._error(key, "<< can only merge mappings")
            for name, value in base.items():
                entries.setdefault(name, value)
                lines.setdefault(name, (lines["<<"][0], None))
        return _Node(entries, lines, depth + 1)

    def _spend(self, event: yaml.Event, level: int, values: int) -> None:
        self._values += values
        if level > _MAX_DEPTH:
            raise self._error(event, f"nested too deeply: the limit is {_MAX_DEPTH} levels")
        if self._values > _MAX_VALUES:
            raise self._error(event, f"too large: the limit is {_MAX_VALUES:,} values")

    def _error(self, event: yaml.Event, problem: str) -> InvalidInput:
        return InvalidInput(f"{self._path}:{_line(event)}: {problem}.")


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def _plain_value(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _REAL.fullmatch(text) and math.isfinite(float(text)) else text
