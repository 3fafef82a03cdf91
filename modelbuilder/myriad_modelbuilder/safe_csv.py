"""CSV that is safe to open in a spreadsheet: text such as `=1+1` stays text."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import TextIO

# Text that already starts with apostrophes gets one more, so that `unguarded` is an exact inverse.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")


def write_csv(file: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a table. Numbers stay numbers, None is an empty cell, and text is guarded."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(guarded, header))
    writer.writerows(map(_cell, row) for row in rows)


def guarded(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """The text that `guarded` was given."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _cell(value: object) -> object:
    if isinstance(value, float):
        return int(value) if value.is_integer() and -1e15 < value < 1e15 else value
    if value is None or isinstance(value, int):
        return value
    return guarded(str(value).replace("\r\n", "\n").replace("\r", "\n"))
