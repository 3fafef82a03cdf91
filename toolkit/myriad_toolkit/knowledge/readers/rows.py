"""CSV and JSONL: a section for each row, with its values under their names."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

from myriad.files.tables import Grid, RowError, column_key
from myriad.knowledge import LARGEST_DOCUMENT_BYTES
from myriad_toolkit.knowledge.sections import Section, Unreadable, one_line

_SUBJECTS = ("title", "question", "subject", "name", "标题", "问题", "名称")
_NO_PATH = Path("table")


def read_csv(text: str) -> Iterator[Section]:
    csv.field_size_limit(LARGEST_DOCUMENT_BYTES)
    try:
        grid = Grid(_NO_PATH, lambda: io.StringIO(text), {})
        names = [" ".join(name.split()) for name in grid.header]
        for line, cells in grid.records():
            yield _section(line, zip_longest(names, cells, fillvalue=""))
    except RowError as error:
        raise Unreadable(
            f"Broken: {str(error).removeprefix(str(_NO_PATH)).lstrip(',: ')}"
        ) from None


def read_jsonl(text: str) -> Iterator[Section]:
    for line, written in enumerate(io.StringIO(text), 1):
        if not written.strip():
            continue
        try:
            # Numbers stay as they were written, which is how people will look for them.
            row = json.loads(written.lstrip("\ufeff"), parse_float=str, parse_int=str, strict=False)
        except json.JSONDecodeError as error:
            raise Unreadable(f"Broken: line {line} is not JSON ({error.msg}).") from None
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
        "\n".join(f"{name}: {value}" if name else value for name, value in filled),
        (one_line(subject),) if subject else (),
    )
