"""Estimates with their 95% intervals, which allow for the luck of the rows and for nothing else."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

_Z = 1.959964


class Estimate(NamedTuple):
    value: float
    # None where there are too few rows to tell.
    low: float | None
    high: float | None

    def fields(self, name: str) -> dict[str, float | None]:
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def share(rights: Sequence[float]) -> Estimate:
    """Wilson's interval, which holds near 0% and 100% too."""
    count, right = len(rights), sum(rights)
    middle = (right + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4) / (count + _Z**2)
    value = right / count
    return Estimate(
        value, min(max(middle - reach, 0.0), value), max(min(middle + reach, 1.0), value)
    )


def share_gained(rights: Sequence[float], others: Sequence[float]) -> Estimate:
    """On the same rows, so only those on which they differ count (Bonett and Price, 2012)."""
    gains = np.subtract(rights, others)
    count = len(gains) + 2
    won, lost = (int((gains > 0).sum()) + 1) / count, (int((gains < 0).sum()) + 1) / count
    reach = _Z * math.sqrt((won + lost - (won - lost) ** 2) / count)
    return Estimate(
        float(gains.mean()), max(won - lost - reach, -1.0), min(won - lost + reach, 1.0)
    )


def ratio(totals: Sequence[float], counts: Sequence[int]) -> Estimate:
    """Such as loss per token. A row's tokens are not independent, so the row is the unit."""
    value, rows = sum(totals) / sum(counts), len(totals)
    if rows < 2:
        return Estimate(value, None, None)
    residuals = np.subtract(totals, np.multiply(value, counts))
    error = residuals.std(ddof=1) * math.sqrt(rows) / sum(counts)
    reach = float(stdtrit(rows - 1, 0.975) * error)
    return Estimate(value, value - reach, value + reach)
