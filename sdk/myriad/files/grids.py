"""The cells of a CSV or JSON file, whichever person, spreadsheet or program wrote it."""

import csv
import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.json_rows import BadJson, holds_json, json_rows
from myriad.files.text import Lines, TextFile

_DELIMITERS = ",;\t|"
# Stands for the delimiter of a table with one column, whose values may hold any of those.
_NO_DELIMITER = "\x1f"
_HEADER_WITHIN_ROWS = 50
_EVIDENCE_ROWS = 2000
_DEEPEST_FIELD = 8
_MOST_NAMED = 150  # Enough for `sacct --format ALL`.
_MOST_COLUMNS = 16_384  # As in a spreadsheet.
_CELL = r'(?: *+"(?:[^"]++|"")*+" *+|[^{0}\n]*+)'
# As much of a record as is properly quoted.
_SOUND_CELLS = {
    mark: re.compile(rf"(?:(?>{_CELL.format(mark)})[{mark}])*+{_CELL.format(mark)}")
    for mark in _DELIMITERS + _NO_DELIMITER
}
_GROUP_SPACES = re.compile(r"(?<=\d)[ _'’\u00a0\u202f](?=\d{3}(?!\d))")
_PLAIN_DECIMAL = re.compile(r"\d{1,20}\.(\d{1,2}|\d{4,20})")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}

_Record = tuple[int, list[str]]


def column_key(heading: str) -> str:
    """`Time (us)`, `TIME-US` and `timeUs` are all `time_us`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading.replace("µ", "u"))
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


def ignored_note(columns: Sequence[str]) -> list[str]:
    """A line that names the columns which had no part in a result, if there are any."""
    more = len(columns) - _MOST_NAMED
    listed = ", ".join(columns[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
    return [f"Ignored columns: {listed}."] if columns else []


class RowError(InvalidInput):
    """Bad input whose message already names its line."""

    reason = "INVALID_TABLE"


class AmbiguousNumber(ValueError):
    """A number such as `1.234`, in a file that does not show which mark is its decimal one."""


class Grid:
    """The cells of a CSV file beneath its header: the row that holds the most of `names`.

    `names` maps a heading's `column_key`, less its underscores, to the column that it stands for.
    """

    def __init__(self, path: Path, lines: Lines, names: Mapping[str, str]) -> None:
        self.path = path
        self._lines = lines
        self._delimiter, self.header_line, self.header = self._find_header(names)
        if len(self.header) > _MOST_COLUMNS:
            raise RowError(f"{path}: over the limit of {_MOST_COLUMNS:,} columns.")

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """Each record's first line and cells, leaving out empty rows and repeated headers."""
        # Beneath a single heading, `#1 of them?` cannot be told from a comment, and is kept.
        has_comments = sum(map(bool, self.header)) > 1
        for line, cells in self._records(self._delimiter, self.header_line):
            is_remark = (has_comments and _is_comment(cells)) or cells == ["```"]
            if cells != self.header and not is_remark:
                yield line, cells

    def too_wide(self, line: int, cells: Sequence[str]) -> InvalidInput:
        return RowError(
            f"{self.path}, line {line}: {len(cells)} cells under {len(self.header)} headings. "
            f"Put quotes round any value that holds {self._delimiter!r}."
        )

    def parse_number(self, text: str, whole: bool = False) -> float:
        """A number as this file writes them; raises `ValueError`."""
        if text.isdecimal() and len(text) < 300:
            return float(text)
        if _PLAIN_DECIMAL.fullmatch(text):
            return float(text)
        written = _GROUP_SPACES.sub("", unicodedata.normalize("NFKC", text)).replace("−", "-")
        marks = [mark for mark, form in _WITH_DECIMAL_MARK.items() if form.fullmatch(written)]
        if _EITHER_WAY.fullmatch(written):
            marks = [self.decimal_mark or self._usual_mark(written, whole)]
        try:
            grouping = "," if marks[0] == "." else "."
            number = float(written.replace(grouping, "").replace(",", "."))
        except (IndexError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise ValueError(f"{text[:40]!r} is not a number.")
        return number

    def _usual_mark(self, written: str, whole: bool) -> str:
        # Semicolons are what spreadsheets use where a point may group thousands.
        doubtful = self._delimiter != "," if "," in written else self._delimiter == ";"
        if doubtful and not whole:
            grouped, decimal = re.sub("[.,]", "", written), written.replace(",", ".")
            raise AmbiguousNumber(
                f"{written!r} could be {grouped} or {decimal}. Write it as {grouped} or {decimal}0."
            )
        return "," if doubtful and "." in written else "."

    @cached_property
    def decimal_mark(self) -> str | None:
        """The mark that the file's unambiguous numbers use, which settles `1,234` and `1.234`."""
        votes: Counter[str] = Counter()
        for _, cells in islice(self.records(), _EVIDENCE_ROWS):
            for cell in map(str.strip, cells):
                marks = [mark for mark, form in _WITH_DECIMAL_MARK.items() if form.fullmatch(cell)]
                if len(marks) == 1 and len(cell) > 1:
                    votes[marks[0]] += 1
        return votes.most_common(1)[0][0] if votes else None

    def _find_header(self, names: Mapping[str, str]) -> tuple[str, int, list[str]]:
        """The first row with the most known names; with none known, the first that is no title."""
        tops = {}
        for delimiter in _DELIMITERS:
            rows = (row for row in self._records(delimiter) if not _is_comment(row[1]))
            if top := list(islice(rows, _HEADER_WITHIN_ROWS)):
                tops[delimiter] = top
        if not tops:
            raise RowError(f"{self.path}: the file is empty. It needs a header and some rows.")

        def known(cells: Sequence[str]) -> int:
            keys = (column_key(cell[:80]) for cell in cells[:_MOST_COLUMNS])
            return len({names.get(key.replace("_", "")) for key in keys} - {None})

        found = ((delimiter, *row) for delimiter, top in tops.items() for row in top)
        if known((best := max(found, key=lambda each: known(each[2])))[2]):
            is_alone = set(_DELIMITERS).isdisjoint(",".join(best[2]))
            return (_NO_DELIMITER, *best[1:]) if is_alone else best
        # Commas are the likeliest to be part of the values, so they lose a tie.
        delimiter = max(tops, key=lambda mark: (_evenness(tops[mark]), mark in ";\t"))
        return delimiter, *_beneath_titles(tops[delimiter])

    def _records(self, delimiter: str, header_line: int = 0) -> Iterator[tuple[int, list[str]]]:
        """The records that hold anything, each with the line on which it starts.

        With a `header_line`, those beneath it, and any broken quoting there is refused.
        """
        written: list[str] = []

        def lines() -> Iterator[str]:
            # The NUL betrays a quote that is never closed.
            for text in chain(islice(self._lines(), max(header_line - 1, 0), None), ["\0\n"]):
                written.append(text)
                yield text

        reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
        line = max(header_line, 1)
        try:
            for cells in reader:
                if header_line and '"' in written[0] and line > header_line:
                    cells = _with_sound_quotes(cells, written, line, delimiter)
                if line > header_line and "".join(cells).strip() not in ("", "\0"):
                    yield line, cells
                line += len(written)
                written.clear()
        except csv.Error as error:
            if header_line:
                raise RowError(f"{self.path}, line {line}: {error}.") from None


def _evenness(records: Sequence[_Record]) -> float:
    """The share of rows that are split into the usual number of cells, if that is several."""
    ((width, count),) = Counter(len(cells) for _, cells in reversed(records)).most_common(1)
    return count / len(records) if width > 1 else 0.0


def _beneath_titles(records: Sequence[_Record]) -> _Record:
    """A header may have gaps, as in the corner of a cross-table. A title fills far less."""
    filled = [[cell.strip() for cell in cells if cell.strip()] for _, cells in records]
    usual = sorted(map(len, filled))[len(filled) // 2]
    widest = max(map(len, filled))
    for (line, cells), texts in zip(records, filled, strict=True):
        is_label = len(texts) < widest and "".join(texts[:1]).endswith((":", "："))
        is_corner = not cells[0].strip() and len(texts) >= min(usual - 1, 2)
        is_filled = len(texts) >= max(usual / 2, min(usual, 2))
        if len(cells) >= usual and (is_corner or is_filled) and not is_label:
            return line, cells
    return records[0]


def _is_comment(cells: Sequence[str]) -> bool:
    return cells[0].lstrip().startswith(("#", "```")) and not any(cells[1:])


def _with_sound_quotes(
    cells: list[str], lines: Sequence[str], line: int, delimiter: str
) -> list[str]:
    """The csv module would run on past a stray quote, or if strict refuse a space after one."""
    record = "".join(lines)
    if lines[-1] == "\0\n":
        raise csv.Error("a quote opens here and is never closed")
    if len(lines) > 1 and _ends_at_inches(lines, delimiter, len(cells)):
        raise csv.Error(
            f"a quote opens here, and takes in the rows down to line {line + len(lines) - 1}. "
            'Close it, or write it as "" inside quotes'
        )
    sound = _SOUND_CELLS[delimiter].match(record)
    if not sound or sound.end() >= len(record) - 1 or _is_comment(cells):
        return cells
    if delimiter == "\t" and len(lines) == 1:  # Most programs quote nothing between tabs.
        return record.removesuffix("\n").split(delimiter)
    closed = line + record.count("\n", 0, sound.end())
    raise csv.Error(
        f"a quote opens here, and closes in the middle of a value on line {closed}. "
        'Put quotes round the whole value, and write any inside it as ""'
    )


def _ends_at_inches(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Whole rows between a stray quote and one such as that of `27"`, which is valid CSV."""
    rows = [text.removesuffix("\n").split(delimiter) for text in lines]
    are_whole = all(len(row) == width and all(cell[:1].strip() for cell in row) for row in rows)
    return width > 1 and are_whole and any(re.fullmatch(r'[^"]*\d"', cell) for cell in rows[-1])


class JsonGrid(Grid):
    """JSON rows as cells. The header is every field that any row has, nested ones as `a.b`."""

    def __init__(self, text: TextFile) -> None:
        self.path, self._text, self._delimiter = text.path, text, ","
        self.header_line = next(self._rows(), (0,))[0]
        names: dict[str, Any] = {}
        for _, row in self._rows():
            names |= row
            if len(names) > _MOST_COLUMNS:
                raise RowError(f"{self.path}: over the limit of {_MOST_COLUMNS:,} fields.")
        if not names:
            raise RowError(f"{self.path}: there are no rows.")
        self.header = list(names)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        for line, row in self._rows():
            yield line, [row.get(name, "") for name in self.header]

    def _rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        for line, row in json_rows(self._text):
            if isinstance(row, BadJson):
                raise RowError(f"{self.path}, line {line}: {row}")
            if row:
                yield line, dict(_flattened(row, ""))


def _flattened(row: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in row.items():
        if isinstance(value, str):
            # Half of a surrogate pair could not be written out again.
            yield (
                prefix + name,
                value if value.isascii() else value.encode(errors="replace").decode(),
            )
        elif isinstance(value, dict) and prefix.count(".") < _DEEPEST_FIELD:
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, list | dict):
            yield prefix + name, "[…]"
        else:
            yield prefix + name, "" if value is None else json.dumps(value)


def open_grid(text: TextFile, names: Mapping[str, str]) -> Grid:
    """The content tells JSON from CSV."""
    return JsonGrid(text) if holds_json(text) else Grid(text.path, text.lines, names)
