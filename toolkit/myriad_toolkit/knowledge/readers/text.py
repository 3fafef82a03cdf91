"""Plain text and reStructuredText. Except for ruled tables, it stays as it was written."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from myriad_toolkit.knowledge.readers.tables import Cell, table_blocks
from myriad_toolkit.knowledge.sections import Block, Heading, Section

_RULE = re.compile(r"[ +|:]*+[-=]{2}[-=+|: ]*+")
_PARAGRAPH = re.compile(r"^(?:[ \t]*+\S.*+\n?)++", re.MULTILINE)

_Texts = list[str]


def read(text: str) -> Iterator[Section]:
    yield Section("", [block for block in _blocks(text) if not isinstance(block, Heading)])


def _blocks(text: str) -> Iterator[Block]:
    start = 0
    for paragraph in _PARAGRAPH.finditer(text):
        if rows := _rows(paragraph[0].rstrip().split("\n")):
            yield text[start : paragraph.start()].strip("\n")
            cells = [[Cell([t], is_header=not at) for t in row] for at, row in enumerate(rows)]
            yield from table_blocks(cells)
            start = paragraph.end()
    yield text[start:].strip("\n")


def _rows(lines: Sequence[str]) -> list[_Texts]:
    """Nothing unless a rule stands beneath a header, and every line keeps to the columns."""
    rule = next(filter(_RULE.fullmatch, lines[1:4]), None)
    if rule is None:
        return []
    split = _at_bars if "|" in rule or "+" in rule else _under_rule
    groups = [
        [split(line, rule) for line in group]
        for is_rule, group in groupby(lines, lambda line: bool(_RULE.fullmatch(line)))
        if not is_rule
    ]
    widths = {len(row) for group in groups for row in group}
    if len(groups) < 2 or len(widths) > 1 or min(widths) < 2:
        return []
    # A grid has a rule beneath each row, whose cells may then take several lines.
    is_grid = "+" in rule and (len(groups) > 2 or "=" in rule)
    body = map(_joined, groups[1:]) if is_grid else (row for group in groups[1:] for row in group)
    return [_joined(groups[0]), *body]


def _at_bars(line: str, rule: str) -> _Texts:
    is_framed = rule.lstrip()[0] in "|+"
    return (line.strip().removeprefix("|").removesuffix("|") if is_framed else line).split("|")


def _under_rule(line: str, rule: str) -> _Texts:
    """Nothing if its text runs from one column into the next."""
    starts = [run.start() for run in re.finditer(r"[-=]+", rule)][1:]
    if any(line[at - 1 : at].strip() for at in starts):
        return []
    return [line[start:end] for start, end in pairwise([0, *starts, None])]


def _joined(lines: Sequence[_Texts]) -> _Texts:
    return [" ".join(column) for column in zip(*lines, strict=True)]
