"""One figure of a system: its value with a unit, and where it came from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from myriad.errors import InvalidInput, suggest
from myriad.specs.cluster import HourlyPrice
from myriad.validation import field_name, validate

_SIZES = {"MB": 1e6, "GB": 1e9, "TB": 1e12, "MiB": 2.0**20, "GiB": 2.0**30, "TiB": 2.0**40}
_RATES = {f"{unit}/s": scale for unit, scale in _SIZES.items()} | {
    "Gb/s": 1.25e8,
    "Gbps": 1.25e8,
    "Tb/s": 1.25e11,
}
_UNITS: Mapping[str, Mapping[str, float]] = {
    "flops": {"TFLOP/s": 1e12, "TFLOPS": 1e12, "PFLOP/s": 1e15, "PFLOPS": 1e15},
    "size": _SIZES,
    "rate": _RATES,
    "link": _RATES,
    "time": {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3},
    "power": {"W": 1.0, "kW": 1e3},
}
# Far beyond any hardware, yet close enough that no estimate overflows.
_RANGES = {
    "flops": ("0.001 TFLOP/s", "1e6 PFLOP/s"),
    "size": ("1 MB", "1e6 TB"),
    "rate": ("1 MB/s", "1e6 TB/s"),
    "link": ("1 MB/s", "1e6 TB/s"),
    "time": ("0 us", "1000 ms"),
    "power": ("1 W", "1000 kW"),
    "price": ("0", "1e9"),
}
_QUANTITY = re.compile(
    r"((?:[1-9]\d{0,2}(?:,\d{3}){1,9}|\d{1,30})(?:\.\d{1,30})?(?:[eE][+-]?\d{1,2})?)\s*(\S*)"
)
_KEYS = ("value", "direction", "source", "guess", "note")
_DIRECTIONS = ("one-way", "summed")
_LARGEST_COUNT = 2**14
_LONGEST_TEXT = 200


@dataclass(frozen=True)
class Figure:
    """A figure as its source states it, and as the simulator uses it."""

    value: Any
    """In base units (bytes, seconds, watts); for a link, in one direction."""
    stated: str
    """As written, with its unit."""
    direction: str | None = None
    """For a link: whether `stated` is `one-way`, or `summed` over both directions."""
    source: str | None = None
    guess: str | None = None
    """The reasoning, where nobody has published the figure."""
    note: str | None = None


def parse_figure(written: object, measure: str) -> Figure:
    """Read a bare value or `{value, direction, source, guess, note}`; raises `ValueError`."""
    fields = {"value": written}
    if isinstance(written, Mapping):
        fields = {field_name(key): value for key, value in written.items()}
    for key in fields:
        if key not in _KEYS:
            raise ValueError(f"unknown field {key!r:.60}. {suggest(key, _KEYS)}")
    if "value" not in fields:
        raise ValueError("it has no `value`.")
    value = _parse_value(fields["value"], measure)
    direction: Any = fields.get("direction", "one-way" if measure == "link" else None)
    if measure == "link" and direction not in _DIRECTIONS:
        raise ValueError(f"`direction` is one-way or summed, not {direction!r:.60}.")
    if measure != "link" and direction is not None:
        raise ValueError("only the rate of a link has a `direction`.")
    source, guess, note = (
        None if fields.get(key) in (None, False) else str(fields[key]) for key in _KEYS[2:]
    )
    joint = {"shape": " × ", "names": ", "}.get(measure)
    stated = joint.join(map(str, value)) if joint else str(fields["value"])
    used = value / 2 if direction == "summed" else value
    return Figure(used, stated, direction, source, guess, note)


def _parse_value(written: Any, measure: str) -> Any:
    match measure:
        case "text":
            if not isinstance(written, str) or not written.strip():
                raise ValueError(f"expected some text, not {written!r:.60}.")
            if len(written) > _LONGEST_TEXT:
                raise ValueError(f"longer than the limit of {_LONGEST_TEXT} characters.")
            return " ".join(written.split())
        case "names":
            names = written if isinstance(written, list | tuple) else [written]
            return tuple(_parse_value(name, "text") for name in names)
        case "flag":
            if not isinstance(written, bool):
                raise ValueError(f"expected true or false, not {written!r:.60}.")
            return written
        case "count":
            return _parse_count(written)
        case "factor":
            is_number = isinstance(written, int | float) and not isinstance(written, bool)
            if not (is_number and 0.01 <= written <= 100):
                raise ValueError(f"expected a factor from 0.01 to 100, not {written!r:.60}.")
            return float(written)
        case "shape" | "counts":
            if not isinstance(written, list | tuple) or not 0 < len(written) <= 16:
                raise ValueError(f"expected a short list such as [4, 4], not {written!r:.60}.")
            return tuple(_parse_count(item) for item in written)
    (least, most), value = _RANGES[measure], _parse_quantity(written, measure)
    if not _parse_quantity(least, measure) <= value <= _parse_quantity(most, measure):
        raise ValueError(f"must be from {least} to {most}, not {written!r:.60}.")
    return value


def _parse_count(written: object) -> int:
    text = str(written).strip().removesuffix(".0")
    if not (text.isdecimal() and len(text) < 9 and 0 < int(text) <= _LARGEST_COUNT):
        raise ValueError(
            f"expected a whole number from 1 to {_LARGEST_COUNT:,}, not {written!r:.60}."
        )
    return int(text)


def _parse_quantity(written: object, measure: str) -> float:
    if measure == "price":
        try:
            return validate(HourlyPrice, str(written))
        except InvalidInput as error:
            raise ValueError(str(error)) from None
    units = _UNITS[measure]
    found = _QUANTITY.fullmatch(str(written).strip())
    # Letter case is all that tells gigabytes from gigabits, so it is never ignored.
    if not found or found[2] not in units:
        names = ", ".join(units)
        raise ValueError(f"expected a positive number and a unit ({names}), not {written!r:.60}.")
    return float(found[1].replace(",", "")) * units[found[2]]
