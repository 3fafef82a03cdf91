"""The cells of a data set's rows, which hold text, or lists in JSON or as pandas writes them."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

from myriad.files.grids import column_key
from myriad.files.json_rows import BadJson, parse_json

Row = Mapping[str, Any]

_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")
# Python's parser takes a kilobyte for each.
_MOST_PYTHON_VALUES = 50_000


class BadRow(Exception):
    pass


def parsed(value: Any) -> Any:
    """A list in a CSV cell: in JSON, or as pandas writes it."""
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value)
    except BadJson:
        if value.count(",") > _MOST_PYTHON_VALUES:
            raise
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse_json(json.dumps(ast.literal_eval(value)))
        raise


def by_key(fields: Row) -> Row:
    return {heading_key(name): value for name, value in fields.items()}


@lru_cache(maxsize=256)
def heading_key(name: str) -> str:
    return column_key(name[:80])


def is_list(value: Any) -> bool:
    """In CSV, a list is its JSON."""
    return isinstance(value, list) or (
        isinstance(value, str) and bool(_LIST_OF_OBJECTS.match(value))
    )


def holds_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def text_in(row: Row, column: str, owner: str = "") -> str:
    value = row.get(column)
    if isinstance(value, bool):
        return json.dumps(value)
    if not is_filled(value):
        raise BadRow(f"{owner}`{column}` is {'empty' if column in row else 'missing'}.")
    if not isinstance(value, str):
        raise BadRow(f"{owner}`{column}` should be text, not a list or an object.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise BadRow(f"{owner}`{column}` holds half of a \\u surrogate pair.") from None
    return value


def is_filled(value: object) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None
