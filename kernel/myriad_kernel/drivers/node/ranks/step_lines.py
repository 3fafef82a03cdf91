"""The lines of a report file, such as `{"step": 7, "loss": 2.31}`."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

MOST_FIGURES = 64
_LONGEST_NAME = 64
_LARGEST_COUNT = 10**15
# Differences of figures must stay finite too.
_LARGEST_FIGURE = 1e300
_SHORTEST_STEP_S, _LONGEST_STEP_S = 1e-9, 1e7
_DECODER = json.JSONDecoder()
_FLAGS = ("checkpoint", "pause")
# For each count, the least that it may be.
_COUNTS = {"step": 0, "steps": 1, "rank": 0}
_TIMES = ("step_s", "compute_s")


@dataclass(frozen=True, slots=True)
class StepLine:
    """What a program has said at one moment. Only a pause or a checkpoint needs no step."""

    step: int | None = None
    # NaN stands for any that is not finite.
    figures: Mapping[str, float] = field(default_factory=dict)
    # How many steps the whole job has.
    steps: int | None = None
    rank: int | None = None
    # When the step ended, by the clock of its node.
    unix_s: float | None = None
    # The program's own timing: of the whole step, and of the rank's work without its waits.
    step_s: float | None = None
    compute_s: float | None = None
    checkpoint: bool = False
    pause: bool = False


def read_line(line: bytes) -> StepLine:
    """Raises a `ValueError` that says what is wrong with it."""
    fields = _last_object(line.decode(errors="replace"))
    flags = {name: fields.pop(name, None) is True for name in _FLAGS}
    given_step = fields.get("step")
    counts = {name: _count(fields.pop(name, None), least) for name, least in _COUNTS.items()}
    if counts["step"] is None and given_step is not None:
        raise ValueError("its `step` is not a whole number from 0")
    if counts["step"] is None and not any(flags.values()):
        raise ValueError("it has no `step`")
    numbers = {
        name: number for name, value in fields.items() if (number := _number(value)) is not None
    }
    times = {name: s for name in _TIMES if is_step_time(s := numbers.pop(name, 0.0))}
    unix_s = None if math.isnan(stamp := numbers.pop("unix_s", math.nan)) else stamp
    names = [name for name in numbers if 0 < len(name) <= _LONGEST_NAME and name.isprintable()]
    known: dict[str, Any] = {**counts, **times, **flags, "unix_s": unix_s}
    return StepLine(figures={name: numbers[name] for name in names[:MOST_FIGURES]}, **known)


def as_figure(number: float) -> float:
    return number if abs(number) < _LARGEST_FIGURE else math.nan


def is_step_time(seconds: float) -> bool:
    """Any other is a mistake, and would overflow the ratios and dates that are made of it."""
    return _SHORTEST_STEP_S <= seconds < _LONGEST_STEP_S


def _last_object(text: str) -> dict[str, Any]:
    """A writer that was killed leaves half a line, to which the next one's is then joined."""
    for start in (text.find("{"), text.rfind("{")):
        try:
            if start >= 0:
                return dict(_DECODER.raw_decode(text, start)[0])
        except (ValueError, RecursionError):
            continue
    raise ValueError("it is not a JSON object")


def _number(value: object) -> float | None:
    """Shell scripts often put their numbers in quotes."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return as_figure(float(value))
    except OverflowError:
        return math.nan
    except ValueError:
        return None


def _count(value: object, least: int) -> int | None:
    number = _number(value)
    is_count = number is not None and number.is_integer() and least <= number <= _LARGEST_COUNT
    return int(number or 0) if is_count else None
