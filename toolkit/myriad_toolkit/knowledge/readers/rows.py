"""CSV and JSONL: a section for each row, with its values under their names."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any

from myriad.files.grids import Grid, RowError, column_key
from myriad.files.json_rows import filled_lines
from myriad.knowledge import LARGEST_DOCUMENT_BYTES
from myriad.problems import json_fault
from myriad_toolkit.knowledge.readers.tables import is_number
from myriad_toolkit.knowledge.sections import Row, Section, Unreadable, one_line

_SUBJECTS = ("title", "question", "subject", "name", "标题", "问题", "名称")
_NO_PATH = Path("table")
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
# Numbers stay as they were written, which is how people will look for them.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, strict=False)

_Record = tuple[int, list[str]]


def read_csv(text: str) -> Iterator[Section]:
    csv.field_size_limit(LARGEST_DOCUMENT_BYTES)
    try:
        grid = Grid(_NO_PATH, lambda: io.StringIO(text), {})
        titles = "".join(islice(io.StringIO(text), grid.header_line - 1))
        yield Section("", [re.sub(r"(?m)^sep=.$|^```.*|[,;|\t]+$", "", titles)])
        names, records = _names(grid.header, grid.records())
        # Numbers are more likely a first row than names, so each row is shown beneath them.
        is_header = not any(_PLAIN_NUMBER.fullmatch(name) and is_number(name) for name in names)
        if not is_header:
            yield Section(f"row {grid.header_line}", [" | ".join(names)])
        for line, cells in records:
            # A stray delimiter would put values under the wrong names.
            if is_header and not any(cell.strip() for cell in cells[len(names) :]):
                yield _section(line, zip(names, cells, strict=False))
            else:
                unnamed = Row(tuple(("", cell.strip() or "–") for cell in cells))
                yield Section(f"row {line}", [unnamed._replace(header=" | ".join(names))])
    except RowError as error:
        raise Unreadable(
            f"Broken: {str(error).removeprefix(str(_NO_PATH)).lstrip(',: ')}"
        ) from None


def _names(
    header: Sequence[str], records: Iterator[_Record]
) -> tuple[list[str], Iterator[_Record]]:
    """With the records beneath them. A spreadsheet saves a merged heading in its first column."""
    names, top = [" ".join(name.split()) for name in header], list(islice(records, 2))
    gaps = [at for at, name in enumerate(names) if at and not name]
    if gaps and len(top) == 2 and len(top[0][1]) == len(names):
        second, third = ([cell.strip() for cell in cells] for _, cells in top)
        has_names = not any(map(is_number, second)) and all(second[at] for at in gaps)
        if has_names and any(is_number(text) for at, text in enumerate(third) if at in gaps):
            above: Iterator[str] = accumulate(names, lambda left, name: name or left)
            names, top = [f"{a} {b}".strip() for a, b in zip(above, second, strict=True)], top[1:]
    return names, chain(top, records)


def read_jsonl(text: str) -> Iterator[Section]:
    lines = list(filled_lines(io.StringIO(text)))
    if lines and re.match(r"\[\s*(\{|$)", lines[0][1]):  # One array, whose items are the rows.
        with suppress(json.JSONDecodeError):
            rows = enumerate(_DECODER.decode("\n".join(written for _, written in lines)), 1)
            yield from (_section(number, _flattened("", row)) for number, row in rows)
            return
    for line, written in lines:
        try:
            row = _DECODER.decode(written)
        except json.JSONDecodeError as error:
            raise Unreadable(f"Broken: line {line} is not JSON ({json_fault(error)}).") from None
        yield _section(line, _flattened("", row))


def _flattened(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _flattened(f"{name}.{key}" if name else key, item)
    elif isinstance(value, list):
        for item in value:
            yield from _flattened(name, item)
    elif value is not None:
        yield name, value if isinstance(value, str) else json.dumps(value)


def _section(line: int, fields: Iterable[tuple[str, str]]) -> Section:
    filled = [(name, value.strip()) for name, value in fields if value.strip()]
    by_key = {column_key(name): value for name, value in reversed(filled)}
    subject = next((by_key[key] for key in _SUBJECTS if key in by_key), "")
    return Section(
        f"row {line}" + (f", id {one_line(by_key['id'])}" if "id" in by_key else ""),
        [Row(tuple(filled), "\n")] if filled else [],
        (one_line(subject),) if subject else (),
    )
