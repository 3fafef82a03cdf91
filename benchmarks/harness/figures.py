"""Figures and their targets. Values are in seconds, bytes or shares, whatever unit shows them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

Basis = Literal["measured", "simulated", "assumed"]
Unit = Literal["", "%", "×", "s", "ms", "µs", "kB", "MB"]

_SCALES = {"%": 100, "ms": 1e3, "µs": 1e6, "kB": 1e-3, "MB": 1e-6}


@dataclass(frozen=True)
class Target:
    least: float = -math.inf
    most: float = math.inf

    def describe(self, unit: Unit) -> str:
        if self.least == -math.inf:
            return f"≤ {shown(self.most, unit)}"
        if self.most == math.inf:
            return f"≥ {shown(self.least, unit)}"
        return span((self.least, self.most), unit)


def at_least(value: float) -> Target:
    return Target(least=value)


def at_most(value: float) -> Target:
    return Target(most=value)


def between(least: float, most: float) -> Target:
    return Target(least, most)


@dataclass(frozen=True)
class Figure:
    basis: Basis
    what: str
    """The same in every run, quick ones included, since the page names figures by it."""
    value: float
    unit: Unit = ""
    target: Target | None = None
    detail: str = ""
    """Whatever else varies, such as the range over seeds."""

    @property
    def missed(self) -> bool:
        return self.target is not None and not self.target.least <= self.value <= self.target.most

    def __str__(self) -> str:
        parts = [self.what, shown(self.value, self.unit), self.detail, self.basis]
        if self.target:
            parts.append(
                f"{'MISSES' if self.missed else 'meets'} {self.target.describe(self.unit)}"
            )
        return " · ".join(filter(None, parts))


measured = partial(Figure, "measured")
simulated = partial(Figure, "simulated")
assumed = partial(Figure, "assumed")


def shown(value: float, unit: Unit = "") -> str:
    """Three significant digits, and a fourth for shares so near 100% that it matters."""
    scaled = value * _SCALES.get(unit, 1)
    digits = 4 if unit == "%" and scaled >= 98 else 3
    rounded = float(f"{scaled:.{digits}g}")
    if unit == "%" and digits == 3 and abs(scaled) >= 1:
        rounded = round(scaled, 1)
    number = f"{scaled:,.0f}" if abs(rounded) >= 1000 else f"{rounded + 0.0:g}"
    return f"{number}{unit}" if unit in ("", "%", "×") else f"{number} {unit}"


def span(values: Sequence[float], unit: Unit = "") -> str:
    return f"{shown(min(values), unit).removesuffix(unit).strip()} to {shown(max(values), unit)}"


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(int(share * len(values)), len(values) - 1)]
