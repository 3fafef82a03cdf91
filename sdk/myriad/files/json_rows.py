"""Rows in JSON: one on each line, or all in an array."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.text import TextFile
from myriad.problems import json_fault

# Parsed, a row can take thirty times its size.
LONGEST_ROW = 1_000_000


class _Number(str):
    """Numbers stay as they were written: the label 1.0 is not the label 1."""

    __slots__ = ()


_DECODER = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=lambda _: None)
_REMARKS = ("#", "//", "```")
# Files that were joined keep a byte-order mark each.
_BLANK = r"(?:[\s\ufeff]++|(?:#|//|```)[^\n]*+\n?)*+"
_BETWEEN = re.compile(_BLANK)
_ROWS = re.compile(_BLANK + r"(?:\{|\[\s*+(?:\[\s*+)?(?:[{\]]|\Z))")
_SEVERAL = re.compile(_BLANK + r"(?:\[|\{.*\}[ \t]*+\n\s*+\{)")
_ONE_ON_EACH_LINE = re.compile(_BLANK + r"\{[ \t]*+\S")
_LIST_ON_EACH_LINE = re.compile(_BLANK + r"\[[ \t]*+\{.*\][ \t]*+\n\s*+\[")


class BadJson(Exception):
    """Its message names neither the file nor the line."""


def holds_json(text: TextFile) -> bool:
    return bool(_ROWS.match(next(text.chunks(), "")))


def holds_several_rows(text: TextFile) -> bool:
    """As against one object, which may be a whole document."""
    head = next(text.chunks(), "")
    return bool(_ROWS.match(head)) and bool(_SEVERAL.match(head))


def parse_json(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise BadJson(f"not valid JSON at column {error.colno}: {json_fault(error)}.") from None
    except RecursionError:
        raise BadJson("nested too deeply.") from None


def with_numbers(value: Any) -> Any:
    """A part of a row, with what was written as a number made one again."""
    match value:
        case _Number():
            return json.loads(value)
        case dict():
            return {key: with_numbers(item) for key, item in value.items()}
        case list():
            return list(map(with_numbers, value))
    return value


def json_rows(
    text: TextFile, list_field: str | None = None
) -> Iterator[tuple[int, dict[str, Any] | BadJson]]:
    """Each row's first line, and its fields or what is wrong with it. Numbers are text.

    With `list_field`, a row may be a list, which becomes the value of that field.
    """
    head = next(text.chunks(), "")
    is_spread = _ROWS.match(head) and not _ONE_ON_EACH_LINE.match(head)
    if list_field and _LIST_ON_EACH_LINE.match(head):
        is_spread = False
    for line, row in _Values(text).rows() if is_spread else _one_on_each_line(text):
        row = {list_field: row} if list_field and isinstance(row, list) else row
        is_row = isinstance(row, dict | BadJson)
        yield line, row if is_row else BadJson("each row should be a JSON object.")


def filled_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Numbered, without blank lines and remarks."""
    for number, line in enumerate(lines, 1):
        if (text := line.strip().lstrip("\ufeff")) and not text.startswith(_REMARKS):
            yield number, text


def too_long(text: TextFile, line: int) -> InvalidInput:
    problem = f"more than the limit of {LONGEST_ROW:,} characters in a row."
    return InvalidInput(f"{text.path}, line {line}: {problem}", "TOO_LARGE")


def _one_on_each_line(text: TextFile) -> Iterator[tuple[int, Any]]:
    for line, written in filled_lines(text.lines()):
        if len(written) > LONGEST_ROW:
            raise too_long(text, line)
        try:
            yield line, parse_json(written.removesuffix(",") if written[-2:] == "}," else written)
        except BadJson as problem:
            yield line, BadJson(f"{problem} Each row goes on one line.")


class _Values:
    """The items of an array, or objects that take several lines each, parsed one at a time."""

    def __init__(self, text: TextFile) -> None:
        self._text, self._chunks = text, text.chunks()
        self._held, self._at, self._line = "", 0, 1

    def rows(self) -> Iterator[tuple[int, Any]]:
        in_array = False
        while mark := self._next_mark():
            if mark in (",]" if in_array else "["):
                in_array = mark != "]"
                self._move_to(self._at + 1)
                continue
            try:
                row, end = _DECODER.raw_decode(self._held, self._at)
            except (json.JSONDecodeError, RecursionError) as error:
                yield self._failure(error)
                return
            if end - self._at > LONGEST_ROW:
                raise too_long(self._text, self._line)
            yield self._line, row
            self._move_to(end)
        if in_array:
            yield self._line, BadJson("not valid JSON: the array never ends. Is the file whole?")

    def _next_mark(self) -> str:
        """The next character that is not blank, with a whole row held from there on."""
        while True:
            self._hold_a_row()
            between = _BETWEEN.match(self._held, self._at)
            if not between or between.end() == self._at:
                return self._held[self._at : self._at + 1]
            self._move_to(between.end())

    def _hold_a_row(self) -> None:
        while len(self._held) - self._at <= 2 * LONGEST_ROW and (more := next(self._chunks, "")):
            self._held, self._at = self._held[self._at :] + more, 0

    def _move_to(self, at: int) -> None:
        self._line += self._held.count("\n", self._at, at)
        self._at = at

    def _failure(self, error: Exception) -> tuple[int, BadJson]:
        if not isinstance(error, json.JSONDecodeError):
            return self._line, BadJson("nested too deeply.")
        is_cut_off = error.msg.startswith("Unterminated") and len(self._held) - error.pos
        if max(error.pos - self._at, is_cut_off) > LONGEST_ROW:
            raise too_long(self._text, self._line)
        self._move_to(error.pos)
        return self._line, BadJson(f"not valid JSON: {json_fault(error)}.")
