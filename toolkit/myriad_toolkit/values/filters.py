"""The filters that templates may use. None makes more than it has checked the room for.

A filter's signature is what templates are checked against.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from myriad_toolkit.values.types import (
    INTEGER,
    NUMBER,
    STRING,
    Schema,
    as_text,
    item_of,
    kind_of,
    list_of,
)

LONGEST_TEXT = 1_000_000

_LIST = ("array",)
_TEXT = ("string",)
_SIZED = ("string", "array", "object")
_NUMERIC = ("number", "integer")


@dataclass(frozen=True)
class Filter:
    apply: Callable[..., Any]
    # The JSON types that it takes, or all of them.
    takes: tuple[str, ...]
    gives: Schema | Callable[[Schema], Schema]


def _require_room(characters: int) -> None:
    if characters > LONGEST_TEXT:
        raise ValueError(f"the result would have more than {LONGEST_TEXT:,} characters")


def _int(value: str | float) -> int:
    """A float would round an id of 17 digits."""
    try:
        return int(value)
    except ValueError:
        return int(float(value))


def _join(items: list[Any], separator: str = "", *, attribute: str = "") -> str:
    _require_room(len(items) * len(separator))
    return str.join(separator, map(as_text, _map(items, attribute=attribute)))


def _map(items: list[Any], *, attribute: str) -> list[Any]:
    return [item[attribute] for item in items] if attribute else items


def _replace(text: str, old: str, new: str) -> str:
    _require_room(text.count(old) * len(new))
    return text.replace(old, new)


def _round(number: float, precision: int = 0) -> float:
    return round(float(number), precision)


def _sort(items: list[Any], reverse: bool = False, *, attribute: str = "") -> list[Any]:
    return sorted(items, key=lambda item: item[attribute] if attribute else item, reverse=reverse)


def _split(text: str, separator: str = "", most: int = -1) -> list[str]:
    return str.split(text, separator or None, most)


def _truncate(text: str, length: int = 255) -> str:
    return text if len(text) <= length else f"{text[: max(length - 1, 0)]}…"


def _element(of: Schema) -> Schema:
    return STRING if kind_of(of) == "string" else item_of(of)


def _same(of: Schema) -> Schema:
    return of


FILTERS = {
    "abs": Filter(abs, _NUMERIC, _same),
    "capitalize": Filter(str.capitalize, _TEXT, STRING),
    "first": Filter(lambda items: items[0] if items else None, _TEXT + _LIST, _element),
    "float": Filter(lambda value: float(value), _TEXT + _NUMERIC, NUMBER),
    "int": Filter(_int, _TEXT + _NUMERIC, INTEGER),
    "join": Filter(_join, _LIST, STRING),
    "last": Filter(lambda items: items[-1] if items else None, _TEXT + _LIST, _element),
    "length": Filter(len, _SIZED, INTEGER),
    "lines": Filter(lambda text: [*filter(str.strip, text.splitlines())], _TEXT, list_of(STRING)),
    "list": Filter(lambda value: list(value), _SIZED, lambda of: list_of(_element(of))),
    "lower": Filter(str.lower, _TEXT, STRING),
    "map": Filter(_map, _LIST, _same),
    "max": Filter(lambda items: max(items, default=None), _LIST, item_of),
    "min": Filter(lambda items: min(items, default=None), _LIST, item_of),
    "replace": Filter(_replace, _TEXT, STRING),
    "round": Filter(_round, _NUMERIC, NUMBER),
    "sort": Filter(_sort, _LIST, _same),
    "split": Filter(_split, _TEXT, list_of(STRING)),
    "string": Filter(as_text, (), STRING),
    "sum": Filter(lambda numbers: sum(numbers), _LIST, item_of),
    "title": Filter(str.title, _TEXT, STRING),
    "tojson": Filter(lambda value: json.dumps(value, ensure_ascii=False), (), STRING),
    "trim": Filter(lambda text: text.strip(), _TEXT, STRING),
    "truncate": Filter(_truncate, _TEXT, STRING),
    "unique": Filter(
        lambda items: [*{as_text(each): each for each in items}.values()], _LIST, _same
    ),
    "upper": Filter(str.upper, _TEXT, STRING),
}
