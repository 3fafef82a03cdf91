"""The geometry of charts, as shares of the drawing, so that they fit a page of any width."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from myriad.units import format_duration

# The style sheet has this many numbered colours, and `grey`.
_COLOURS = 7
_MOST_TICKS = 6
_ROUND_TIMES_S = (1, 5, 15, 30, 60, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)
_DAY_S = 86400
_WAIT_TICKS_S = (0, 10, 60, 600, 3600, 6 * 3600, _DAY_S, 7 * _DAY_S, 30 * _DAY_S, 365 * _DAY_S)


def colour(index: int) -> str:
    return f"c{index % _COLOURS}{' again' * (index >= _COLOURS)}"


@dataclass(frozen=True)
class Key:
    """An entry of a legend."""

    label: str
    colour: str


@dataclass(frozen=True)
class Axis:
    """Runs from 0 to `top`."""

    title: str
    top: float
    ticks: Sequence[tuple[float, str]]
    logarithmic: bool = False

    def share(self, value: float) -> float:
        if self.logarithmic:
            return math.log1p(value) / math.log1p(self.top)
        return value / self.top

    @classmethod
    def linear(cls, title: str, most: float, label: Callable[[float], str]) -> "Axis":
        step = _round_step(most or 1)
        steps = max(math.ceil(most / step - 1e-9), 1)
        return cls(title, steps * step, [(i * step, label(i * step)) for i in range(steps + 1)])

    @classmethod
    def time(cls, end_s: float) -> "Axis":
        step_s = next((s for s in _ROUND_TIMES_S if s * (_MOST_TICKS + 2) >= end_s), None)
        ticks_s = range(0, int(end_s) + 1, step_s or int(_DAY_S * _round_step(end_s / _DAY_S)))
        return cls("Simulated time", end_s, [(s, format_duration(s)) for s in ticks_s])

    @classmethod
    def waits(cls, most_s: float) -> "Axis":
        top_s = next((s for s in _WAIT_TICKS_S[2:] if s >= most_s), most_s)
        ticks = [(s, format_duration(s)) for s in _WAIT_TICKS_S if s <= top_s]
        return cls("Wait, on a logarithmic scale", top_s, ticks, logarithmic=True)


@dataclass(frozen=True)
class Series:
    key: Key
    points: Sequence[tuple[float, float]]
    # An area reaches down to the axis, so one that is stacked on another is drawn before it.
    filled: bool = False


@dataclass(frozen=True)
class Dot:
    colour: str
    label: str
    hint: str
    x: float
    y: float
    x_range: tuple[float, float]


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: Sequence[Series] = ()
    dots: Sequence[Dot] = ()
    dot_keys: Sequence[Key] = ()
    low: bool = False
    # An upright line at a value of x, and its label.
    mark: tuple[float, str] | None = None

    def path(self, series: Series) -> str:
        """In a drawing of 1000 by 1000."""
        points = " ".join(
            f"{1000 * self.x.share(x):.0f},{1000 * (1 - self.y.share(y)):.0f}"
            for x, y in series.points
        )
        return f"M{points}V1000H0Z" if series.filled else f"M{points}"


@dataclass(frozen=True)
class Piece:
    colour: str
    start: float
    width: float
    hint: str


@dataclass(frozen=True)
class Bar:
    pieces: Sequence[Piece]

    @classmethod
    def of(cls, parts: Sequence[tuple[str, float, str]], full: float) -> "Bar":
        """Each part is a colour, an amount and a hint. They lie end to end."""
        pieces, start = [], 0.0
        for part_colour, amount, hint in parts:
            if amount > 0:
                pieces.append(Piece(part_colour, start / full, amount / full, hint))
                start += amount
        return cls(pieces)


@dataclass(frozen=True)
class Interval:
    """A mean in its confidence interval, about a zero in the middle."""

    tone: str
    low: float
    mean: float
    high: float

    @classmethod
    def of(cls, tone: str, low: float, mean: float, high: float, reach: float) -> "Interval":
        return cls(tone, *(0.5 + 0.46 * value / (reach or 1) for value in (low, mean, high)))


def steps(values: Sequence[float], step: float) -> list[tuple[float, float]]:
    """The outline of values that each last for one step."""
    points = [(i * step, y) for index, y in enumerate(values) for i in (index, index + 1)]
    inner = range(1, len(points) - 1)
    return [
        point
        for i, point in enumerate(points)
        if i not in inner or not points[i - 1][1] == point[1] == points[i + 1][1]
    ]


def _round_step(most: float) -> float:
    power = 10.0 ** math.floor(math.log10(most / _MOST_TICKS))
    return next(power * n for n in (1, 2, 5, 10, 20) if power * n * _MOST_TICKS >= most)
