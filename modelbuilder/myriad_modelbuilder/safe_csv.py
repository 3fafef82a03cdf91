"""CSV that is safe to open in a spreadsheet: text such as `=1+1` stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

# A spreadsheet that splits at semicolons or tabs does not see our quotes, so for it a cell may also
# begin within our text: after one of those, or after a line end.
_CELL_START = r"(?<![^;\t\r\n])"
# Text that already has apostrophes there gets one more, so that `unguarded` is an exact inverse.
_FORMULA = r"""(?='*(?:[^\S\t\r\n]|")*[=+\-@])"""
_LEADING_CONTROL = r"(?='*[\t\r])"
_NEEDS_GUARD = re.compile(f"{_CELL_START}{_FORMULA}|^{_LEADING_CONTROL}")
_GUARD = re.compile(f"{_CELL_START}'{_FORMULA}|^'{_LEADING_CONTROL}")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Numbers stay numbers, None is an empty cell, and text is guarded."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(guarded, header))
    writer.writerows(map(_cell, row) for row in rows)


def guarded(text: str) -> str:
    """The text, with an apostrophe wherever a spreadsheet could see a formula begin."""
    return _NEEDS_GUARD.sub("'", text)


def unguarded(text: str) -> str:
    """The text that `guarded` was given."""
    return _GUARD.sub("", text) if "'" in text else text


def _cell(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() and -1e15 < value < 1e15 else value
    if value is None or isinstance(value, int):
        return value
    return guarded(str(value).replace("\r\n", "\n").replace("\r", "\n"))
