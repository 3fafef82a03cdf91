"""A table in any format, as rows in which each value has its column's name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile

from myriad_toolkit.knowledge.sections import Block, Heading, Row

# As in a browser.
MOST_COLUMNS_SPANNED = 1000

_MOST_HEADER_ROWS = 4
_NUMBER = re.compile(r"\W{0,3}\d[\d\s.,:/-]*\D{0,4}")
_YEAR = re.compile(r"(19|20)\d\d")


@dataclass(eq=False)
class Cell:
    blocks: list[Block]
    columns: int = 1
    rows: int = 1
    # Whether the document marks it as a heading, by its kind or in bold.
    is_header: bool = False

    @property
    def text(self) -> str:
        parts = (each if isinstance(each, str) else each.text for each in self.blocks)
        lines = (" ".join(line.split()) for part in parts for line in part.split("\n"))
        text = ""
        for line in filter(None, lines):
            text += line if not text else f" {line}" if text[-1] in ".,;:!?。" else f"; {line}"
        return text


Cells = Sequence[Cell]


def table_blocks(rows: Sequence[Cells]) -> Iterator[Block]:
    """`rows` are as in HTML: a cell that spans several is only in the first of them."""
    grid = [row for row in _laid_out(rows) if any(cell.text for cell in row)]
    width = max(map(len, grid), default=0)
    if _only_arranges(grid, width):
        yield from (block for row in rows for cell in row for block in cell.blocks)
        return
    grid = [[*row, *(Cell([]) for _ in range(width - len(row)))] for row in grid]
    titles = [row[0].text for row in takewhile(_is_banner, grid)]
    yield from titles
    grid = grid[len(titles) :]
    starts = [at for at in range(len(grid)) if not at or _begins_another(grid, at)]
    for part in (grid[start:end] for start, end in pairwise([*starts, len(grid)])):
        count = _header_rows(part)
        yield from _named(part[:count], part[count:]) if count else _unnamed(part)


def is_number(text: str) -> bool:
    """A year is not, since columns are often named so."""
    return bool(_NUMBER.fullmatch(text)) and not _YEAR.fullmatch(text)


def _laid_out(rows: Sequence[Cells]) -> Iterator[list[Cell]]:
    """Each row with a cell for every column, so that one which spans is there repeatedly."""
    from_above: dict[int, tuple[Cell, int]] = {}
    for number, row in enumerate(rows):
        placed = {at: cell for at, (cell, end) in from_above.items() if number < end}
        at = 0
        for cell in row:
            while at in placed:
                at += 1
            for column in range(at, at + min(max(cell.columns, 1), MOST_COLUMNS_SPANNED)):
                placed[column], from_above[column] = cell, (cell, number + cell.rows)
        yield [placed.get(at) or Cell([]) for at in range(max(placed, default=-1) + 1)]


def _only_arranges(grid: Sequence[Cells], width: int) -> bool:
    """Whether the table lays out a page, rather than holding data."""

    def has_structure(cell: Cell) -> bool:
        if len(grid) == 1:
            return not all(isinstance(block, str) for block in cell.blocks)
        kinds = {type(block) for block in cell.blocks if block}
        return Heading in kinds and len(kinds) > 1

    return width < 2 or any(has_structure(cell) for row in grid for cell in row)


def _is_banner(row: Cells) -> bool:
    return all(cell is row[0] for cell in row)


def _is_marked(row: Cells) -> bool:
    return all(cell.is_header for cell in row if cell.text) and not _is_banner(row)


def _is_subheading(row: Cells) -> bool:
    return row[0].is_header and not any(cell.text for cell in row[1:])


def _has_numbers(cells: Iterable[Cell]) -> bool:
    return any(is_number(cell.text) for cell in cells)


def _begins_another(grid: Sequence[Cells], at: int) -> bool:
    """Whether a row of headings, between rows of numbers, gives the columns new names."""
    above, row, below = grid[at - 1], grid[at], grid[at + 1 : at + 2]
    is_header = _is_marked(row) and not _is_subheading(row) and not _has_numbers(row)
    is_between = _has_numbers(above) and not _is_marked(above) and any(map(_has_numbers, below))
    return is_header and is_between and not _shares_cells(above, row)


def _header_rows(grid: Sequence[Cells]) -> int:
    if len(grid) < 2:
        return 0
    # Bold throughout marks nothing.
    is_marked = _is_marked(grid[0]) and not all(map(_is_marked, grid))
    count = int(is_marked or _looks_like_names(grid))
    while 0 < count < min(_MOST_HEADER_ROWS, len(grid) - 1) and _continues(grid, count, is_marked):
        count += 1
    return count


def _looks_like_names(grid: Sequence[Cells]) -> bool:
    """Two columns of words are as likely a list of facts, with their names down the side."""
    first, second = grid[:2]
    if _has_numbers(first) or any(cell.text.endswith((":", "：")) for cell in first):
        return False
    if first[0].is_header and not _is_marked(first):
        return False
    if _shares_cells(first, second) and not _divided(first, second):
        return False
    return len(first) > 2 or all(is_number(row[1].text) for row in grid[1:] if row[1].text)


def _continues(grid: Sequence[Cells], count: int, is_marked: bool) -> bool:
    """Whether the row after `count` is part of the header, and no row of data or of totals."""
    above, row, below = grid[count - 1 : count + 2]
    divided = _divided(above, row)
    if _shares_cells(above, row):
        return True
    if _is_marked(row) and is_marked:
        has_gaps = not row[0].text or not all(cell.text for cell in above[1:])
        is_total = row[0].text and above[0].text and _has_numbers(row)
        return bool((divided or has_gaps) and not is_total and not _is_subheading(row))
    names_numbers = _has_numbers(below[at] for at in divided)
    return bool(divided) and not _has_numbers(row) and (names_numbers or not row[0].text)


def _shares_cells(above: Cells, row: Cells) -> bool:
    return any(upper is lower for upper, lower in zip(above, row, strict=True))


def _divided(above: Cells, row: Cells) -> list[int]:
    """The columns in which this row begins a cell beneath the middle of one above."""
    columns = range(1, len(row))
    return [at for at in columns if above[at] is above[at - 1] and row[at] is not row[at - 1]]


def _named(header: Sequence[Cells], body: Sequence[Cells]) -> Iterator[Block]:
    names = [
        " ".join(_distinct(cell.text for cell in column)) for column in zip(*header, strict=True)
    ]
    group: list[tuple[str, str]] = []
    used: set[str] = set()
    for number, row in enumerate(body):
        if _is_banner(row) or _is_subheading(row):
            # It heads the rows beneath it, if there are any.
            group = [("", row[0].text)]
            if all(_is_banner(r) or _is_subheading(r) for r in body[number + 1 : number + 2]):
                yield row[0].text
        elif [cell.text for cell in row] not in ([c.text for c in each] for each in header):
            fields = []
            for cell, spanned in groupby(zip(row, names, strict=True), lambda pair: pair[0]):
                if cell.text:
                    over = _distinct(name for _, name in spanned)
                    fields.append((", ".join(over), cell.text))
                    used.update(over)
            yield Row((*group, *fields))
    if unused := _distinct(name for name in names if name not in used):
        yield f"Empty columns: {' | '.join(unused)}"


def _unnamed(grid: Sequence[Cells]) -> Iterator[Row]:
    """Values keep their places, and each passage has the first row, in case it is a header."""
    first, *others = (
        tuple(("", cell.text or "–") for cell in (row[:1] if _is_banner(row) else row))
        for row in grid
    )
    yield (top := Row(first))
    yield from (Row(fields, header=top.text) for fields in others)


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, texts)))
