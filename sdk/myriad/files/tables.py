"""Tables whose columns are known by name, and whose values have types."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from myriad.errors import InvalidInput, suggest
from myriad.files.grids import Grid, RowError, column_key, ignored_note, open_grid
from myriad.files.text import open_text

NO_VALUE = frozenset(("-", "–", "—", "n/a", "#n/a", "na", "nan", "null", "none"))
_FLAGS = dict.fromkeys(("true", "yes", "y", "t", "on", "1", "1.0"), True) | dict.fromkeys(
    ("false", "no", "n", "f", "off", "0", "0.0"), False
)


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
            return self._table.grid.parse_number(text, whole)
        except ValueError as error:
            raise self.error(str(error), column) from None


class Table:
    """A grid whose columns are known by name. Iterating parses its rows one at a time."""

    def __init__(self, grid: Grid, names: Mapping[str, str]) -> None:
        self.grid, self.path = grid, grid.path
        self.header, self.header_line = grid.header, grid.header_line
        keys = [column_key(cell) for cell in self.header]
        self._index: dict[str, int] = {}
        for position, key in enumerate(keys):
            name = names.get(key.replace("_", ""), key)
            if name != key and name in keys:
                name = key  # The column of that very name wins over its alias.
            if name in self._index and name in names.values():
                raise RowError(f"{self.path}, line {self.header_line}: two columns are {name!r}.")
            if name:
                self._index.setdefault(name, position)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._index)

    def ignored_note(self, used: Collection[str]) -> list[str]:
        others = (at for name, at in self._index.items() if name not in used)
        return ignored_note([self.header[at].strip()[:80] for at in others])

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
        for line, cells in self.grid.records():
            if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                raise self.grid.too_wide(line, cells)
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
    return Table(open_grid(open_text(path, max_bytes), names), names)
