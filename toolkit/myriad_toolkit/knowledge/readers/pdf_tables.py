"""The tables on a PDF's page, which has no cells: only text that lines up in columns.

A wrong name is worse than none, so whatever is in doubt stays as the page's plain text.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

from myriad_toolkit.knowledge.readers.tables import Cell, is_number, table_blocks
from myriad_toolkit.knowledge.sections import Block

# Justified prose has two spaces between its words.
_PIECE = re.compile(r"\S+(?: {1,2}\S+)*")
_NAME = re.compile(r"[^=<>{}]{0,60}[^=<>{}:,;]")
_MOST_BLANK_LINES = 3
# Columns of prose have more.
_MOST_WORDS_IN_A_USUAL_CELL = 4
# Of a page's own header or footer, across which a table may run on.
_MARGIN_CHARACTERS = 100


class _Piece(NamedTuple):
    start: int
    end: int
    text: str


_Line = list[_Piece]
_Span = tuple[int, int]
_Texts = list[str]


class TableFinder:
    """Given a document's pages in turn, so that a table which runs on keeps its header."""

    def __init__(self) -> None:
        self._open_header: _Texts = []

    def blocks(self, plain: str, layout: str) -> Iterator[Block]:
        """The `plain` text, with rows for each table that shows in it at fixed widths."""
        header, self._open_header = self._open_header, []
        lines = [
            [_Piece(*match.span(), " ".join(match[0].split())) for match in _PIECE.finditer(line)]
            for line in layout.split("\n")
        ]
        for run in _runs(lines):
            rows = _rows(run)
            if not rows or not (span := _place(rows, run, plain)):
                continue
            if span[0] < _MARGIN_CHARACTERS and _goes_on(rows[0], header):
                rows.insert(0, header)
            if _is_table(rows):
                yield plain[: span[0]].strip()
                yield from table_blocks([[Cell([text]) for text in row] for row in rows])
                plain, header = plain[span[1] :], []
                self._open_header = rows[0] if len(plain) < _MARGIN_CHARACTERS else []
        yield plain.strip()


def _runs(lines: Sequence[_Line]) -> Iterator[list[_Line]]:
    """Each begins with a line in several pieces, and goes on while lines keep to its columns."""
    run: list[_Line] = []
    for number, line in enumerate(lines):
        if run and _ends(run, line, lines[number + 1 : number + 2 + _MOST_BLANK_LINES]):
            yield run
            run = []
        if run or len(line) > 1:
            run.append(line)
    if run:
        yield run


def _ends(run: Sequence[_Line], line: _Line, below: Sequence[_Line]) -> bool:
    if not line:
        return not any(run[-_MOST_BLANK_LINES:])
    widest = max(run, key=len)
    if len(line) > len(widest) + (len(run) == 1 or not any(run[1:])):
        return True
    # Headings may be centred, so only a whole row beneath them shows the table's left edge.
    edges = [each[0].start for each in run if len(each) == len(widest)]
    left = min(edges) if len(edges) > 1 else 0
    if len(line) > 1:
        return line[0].start < left - 4 and not is_number(line[0].text)
    # By itself it is part of a cell only if it keeps to one column, and touches a row.
    crosses = sum(line[0].start < p.end and p.start < line[0].end for p in widest) > 1
    if crosses or line[0].start < left:
        return True
    is_first_column = line[0].end < widest[1].start and line[0].start <= widest[0].end
    following = next(filter(None, below), [])
    if is_first_column and not any(is_number(piece.text) for piece in following):
        return True  # Such as the title of the next table.
    return not (run[-1] or any(below[:1]))


def _rows(run: Sequence[_Line]) -> list[_Texts]:
    """The texts in each column, or nothing if the lines are no table."""
    count = max(map(len, run))
    stacks = list(zip(*(line for line in run if len(line) == count), strict=True))
    columns = [(min(p.start for p in stack), max(p.end for p in stack)) for stack in stacks]
    words = min(median(len(piece.text.split()) for piece in stack) for stack in stacks)
    pieces = [piece for line in run for piece in line]
    crossing = sum(
        sum(p.start < end and start < p.end for start, end in columns) > 1 for p in pieces
    )
    if (
        words > _MOST_WORDS_IN_A_USUAL_CELL
        or any(left[1] > right[0] for left, right in pairwise(columns))
        or 10 * crossing > len(pieces)
    ):
        return []
    rows = []
    for is_filled, group in groupby(run, bool):
        if is_filled:
            rows += _joined([_in_columns(line, stacks) for line in group])
    return rows if all(rows) else []


def _in_columns(line: _Line, stacks: Sequence[Sequence[_Piece]]) -> _Texts:
    """Nothing, if two of its pieces claim one column."""
    if len(line) == len(stacks):
        return [piece.text for piece in line]

    def nearest(piece: _Piece) -> int:
        # A column's values share their left edges, their right edges or their middles.
        offsets = (
            (at, piece.start - other.start, piece.end - other.end)
            for at, stack in enumerate(stacks)
            for other in stack
        )
        return min((min(abs(a), abs(b), abs(a + b) / 2), at) for at, a, b in offsets)[1]

    placed = {nearest(piece): piece.text for piece in line}
    return [placed.get(at, "") for at in range(len(stacks))] if len(placed) == len(line) else []


def _joined(lines: list[_Texts]) -> list[_Texts]:
    """Lines with no space between them: one row whose cells wrap, or several rows."""
    if not all(lines):
        return [[]]
    columns = list(zip(*lines, strict=True))
    firsts = list(filter(None, columns[0]))
    is_one_row = all(sum(map(is_number, column)) < 2 for column in columns) and (
        sum(sum(map(bool, line)) > 1 and bool(line[0]) for line in lines) < 2
    )
    if is_one_row and not (any(map(is_number, lines[-1])) and all(lines[0]) and len(lines) > 1):
        return [[" ".join(filter(None, column)) for column in columns]]
    if len(firsts) == 1 and not lines[0][0]:  # A cell that spans these rows, centred among them.
        return [[firsts[0], *line[1:]] for line in lines if any(line[1:])]
    rows: list[_Texts] = []
    for line in lines:
        if rows and not line[0] and _wraps(line, rows[-1]):
            rows[-1] = [f"{a} {b}".strip() for a, b in zip(rows[-1], line, strict=True)]
        else:
            rows.append(line)
    return rows


def _wraps(line: _Texts, above: _Texts) -> bool:
    pairs = [(text, upper) for text, upper in zip(line, above, strict=True) if text]
    return len(pairs) < len(line) - 1 and all(" " in up and not is_number(t) for t, up in pairs)


def _place(rows: Sequence[_Texts], run: Sequence[_Line], plain: str) -> _Span | None:
    """Where the plain text has the first row and then all the rest, as only a table would."""
    offsets = [at for at, character in enumerate(plain) if not character.isspace()]
    solid = "".join(plain.split())
    start = solid.find("".join("".join(rows[0]).split()))
    characters = sorted("".join(piece.text for line in run for piece in line).replace(" ", ""))
    if start < 0 or sorted(solid[start : start + len(characters)]) != characters:
        return None
    return offsets[start], offsets[start + len(characters) - 1] + 1


def _is_table(rows: Sequence[_Texts]) -> bool:
    """Whether the first row names the columns. Without numbers to tell by, it takes more rows."""
    header, *body = rows
    names = header if header[0] else header[1:]
    if not all(_NAME.fullmatch(name) and not is_number(name) for name in names):
        return False
    if not any(map(str.isalnum, names[0])):  # A list, with its bullets.
        return False
    if len(header) == 2:
        return len(body) > 0 and all(is_number(row[1]) for row in body if row[1])
    return len(body) > 1 or any(is_number(text) for row in body for text in row)


def _goes_on(row: _Texts, header: _Texts) -> bool:
    return len(row) == len(header) and any(map(is_number, row)) and not any(map(is_number, header))
