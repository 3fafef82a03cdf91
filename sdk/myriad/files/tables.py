"""CSV files, whichever person, spreadsheet or program wrote them."""

import csv
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

from myriad.errors import InvalidInput, suggest
from myriad.files.text import Lines, open_lines

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_EVIDENCE_ROWS = 2000
_MOST_COLUMNS = 16_384  # As in a spreadsheet.
NO_VALUE = frozenset(("-", "–", "—", "n/a", "#n/a", "na", "nan", "null", "none"))
_FLAGS = dict.fromkeys(("true", "yes", "y", "t", "on", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "off", "0", "0.0"), False
)
_GROUP_SPACES = re.compile(r"(?<=\d)[ _'’\u00a0\u202f](?=\d{3}(?!\d))")
_PLAIN_DECIMAL = re.compile(r"\d{1,20}\.(\d{1,2}|\d{4,20})")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_WITH_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}


def column_key(heading: str) -> str:
    """`Time (us)`, `TIME-US` and `timeUs` are all `time_us`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", heading.replace("µ", "u"))
    return "_".join(re.findall(r"[^\W_]+", spaced.lower()))


class Row:
    """One record. Each getter raises `InvalidInput` that names the line and the column.

    A plain getter needs a value. An `optional_` one gives None for an empty or absent column.
    """

    __slots__ = ("_cells", "_index", "_table", "line")

    def __init__(self, table: "Table", index: Mapping[str, int], cells: list[str], line: int):
        self._table, self._index, self._cells, self.line = table, index, cells, line

    def optional_text(self, column: str) -> str | None:
        position = self._index.get(column)
        if position is None or position >= len(self._cells):
            return None
        return self._cells[position].strip() or None

    def optional_number(self, column: str) -> float | None:
        return self._read_number(column, whole=False)

    def optional_integer(self, column: str) -> int | None:
        number = self._read_number(column, whole=True)
        if number is not None and not number.is_integer():
            raise self.error(f"{self.text(column)!r} is not a whole number.", column)
        return None if number is None else int(number)

    def optional_flag(self, column: str) -> bool | None:
        text = self.optional_text(column)
        if text is not None and text.lower() not in _FLAGS:
            raise self.error(f"expected true or false, not {text[:40]!r}.", column)
        return None if text is None else _FLAGS[text.lower()]

    def text(self, column: str) -> str:
        if (text := self.optional_text(column)) is None:
            raise self._empty(column)
        return text

    def number(self, column: str) -> float:
        if (number := self.optional_number(column)) is None:
            raise self._empty(column)
        return number

    def integer(self, column: str) -> int:
        if (integer := self.optional_integer(column)) is None:
            raise self._empty(column)
        return integer

    def with_text(self, column: str, text: str) -> "Row":
        """The same row, as if this column held this text."""
        index = {**self._index, column: max(len(self._cells), *self._index.values()) + 1}
        padding = [""] * (index[column] - len(self._cells))
        return Row(self._table, index, [*self._cells, *padding, text], self.line)

    def without(self, columns: Collection[str]) -> "Row":
        """The same row, as if the table lacked these columns."""
        index = {name: place for name, place in self._index.items() if name not in columns}
        return Row(self._table, index, self._cells, self.line)

    def error(self, problem: str, column: str | None = None) -> InvalidInput:
        place = f"{self._table.path}, line {self.line}" + (f", column {column}" if column else "")
        return RowError(f"{place}: {problem}")

    def _empty(self, column: str) -> InvalidInput:
        return self.error("a value is needed here.", column)

    def _read_number(self, column: str, whole: bool) -> float | None:
        text = self.optional_text(column)
        if text is None or text.lower() in NO_VALUE:
            return None
        try:
            return self._table.parse_number(text, whole)
        except ValueError as error:
            raise self.error(str(error), column) from None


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
        for line, cells in self._records(self._delimiter, strict=True):
            if line > self.header_line and cells != self.header:
                yield line, cells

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
        """The first row with the most known names; with none known, the first of full width."""
        best: tuple[tuple[int, int], str, int, list[str]] | None = None
        for delimiter in _DELIMITERS:
            records = list(islice(self._records(delimiter), _HEADER_WITHIN_ROWS))
            filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in records]
            usual = sorted(filled)[len(filled) // 2] if filled else 0
            for (line, cells), width in zip(records, filled, strict=True):
                keys = (column_key(cell[:80]) for cell in cells[:_MOST_COLUMNS])
                known = {names.get(key.replace("_", "")) for key in keys}
                score = (len(known - {None}), min(width, usual))
                if best is None or score[0] > best[0][0] or (not best[0][0] and score > best[0]):
                    best = (score, delimiter, line, cells)
        if best is None:
            raise RowError(f"{self.path}: the file is empty. It needs a header and some rows.")
        return best[1:]

    def _records(self, delimiter: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The records that hold anything, each with the line on which it starts."""
        lines = chain(self._lines(), ["\0\n"])  # The NUL betrays a quote that is never closed.
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        line = 1
        try:
            for cells in reader:
                if strict and reader.line_num > line and cells[-1].endswith("\n\0\n"):
                    raise csv.Error("a quote opens here and is never closed")
                joined = "".join(cells).strip()
                is_comment = joined.startswith("#") and not any(cells[1:])
                if joined and joined != "\0" and not is_comment:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise RowError(f"{self.path}, line {line}: {error}.") from None


class Table(Grid):
    """A table whose header has been found. Iterating parses its rows one at a time."""

    def __init__(self, path: Path, lines: Lines, names: Mapping[str, str]) -> None:
        super().__init__(path, lines, names)
        keys = [column_key(cell) for cell in self.header]
        self._index: dict[str, int] = {}
        for position, key in enumerate(keys):
            name = names.get(key.replace("_", ""), key)
            if name != key and name in keys:
                name = key  # The column of that very name wins over its alias.
            if name in self._index and name in names.values():
                raise RowError(f"{path}, line {self.header_line}: two columns are {name!r}.")
            if name:
                self._index.setdefault(name, position)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._index)

    def require(self, *columns: str) -> None:
        """Raise `InvalidInput` unless the table has all these columns."""
        if missing := [column for column in columns if column not in self._index]:
            unclaimed = [name for name in self._index if name not in columns]
            hint = suggest(missing[0], unclaimed)
            raise RowError(
                f"{self.path}, line {self.header_line}: no column is named {', '.join(missing)}. "
                + (hint if hint.startswith("Did") else f"Found: {', '.join(self.columns[:40])}.")
            )

    def __iter__(self) -> Iterator[Row]:
        width = len(self.header)
        for line, cells in self.records():
            if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                raise RowError(
                    f"{self.path}, line {line}: {len(cells)} cells under {width} headings. "
                    f"Put quotes round any value that holds {self._delimiter!r}."
                )
            yield Row(self, self._index, cells, line)


def read_table(
    path: Path,
    expected: Collection[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
    max_bytes: int = 64_000_000,
) -> Table:
    """Open a table, finding its delimiter and its header beneath any title rows.

    Headings match whatever their case and spacing. `expected` lists the columns that the caller
    may use, and `aliases` gives other headings for some of them.
    """
    aliases = aliases or {}
    spellings = [(other, name) for name, others in aliases.items() for other in others]
    spellings += [(name, name) for name in (*aliases, *expected)]
    names = {column_key(spelling).replace("_", ""): name for spelling, name in spellings}
    return Table(path, open_lines(path, max_bytes), names)
