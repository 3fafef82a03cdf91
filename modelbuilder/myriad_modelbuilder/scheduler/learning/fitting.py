"""Fits three factors to a few runs, of which some may be far off."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.catalog.system import Observed

Floats = NDArray[np.float64]

# Misses are logarithms. One within the noise costs little, and one past the cap pulls no more.
_NOISE, _CAP = 0.05, np.log(1.6)
# The cost of departing from the simulator's proportions, which hold where the runs say nothing.
_OVERHEAD_PRIOR, _COMMUNICATION_PRIOR = 0.015, 0.005
_OVERHEADS, _COMMUNICATIONS = (
    grid.ravel() for grid in np.meshgrid(np.arange(-14, 9) / 4, np.arange(-16, 17) / 4)
)
# However often a script is run, it counts as this many runs.
_MOST_WEIGHT_OF_SCRIPT = 3
# Assumed: what even a perfect fit misses on a new shape.
_LEAST_MISS = 0.1
# Factors move in steps of this, so that most new runs change no plan.
_ROUNDING = 0.01


class Run(NamedTuple):
    script: Hashable
    # The simulator's step, in the parts that `Observed` multiplies.
    parts_s: tuple[float, float, float]
    measured_s: float


def fit(runs: Sequence[Run]) -> Observed:
    """From two runs or more. The range is that of each run's miss when it is left out."""
    parts_s = np.array([run.parts_s for run in runs])
    measured_s = np.array([run.measured_s for run in runs])
    counts = Counter(run.script for run in runs)
    weights = np.array([min(_MOST_WEIGHT_OF_SCRIPT / counts[run.script], 1.0) for run in runs])
    misses = []
    for left_out in np.eye(len(runs), dtype=bool):
        factors = _solve(parts_s[~left_out], measured_s[~left_out], weights[~left_out])
        misses.append(abs(np.log(measured_s[left_out] / (parts_s[left_out] @ factors))[0]))
    miss = np.quantile(misses, 0.8, weights=weights, method="inverted_cdf")
    logs = [*np.log(_solve(parts_s, measured_s, weights)), np.hypot(miss, _LEAST_MISS)]
    return Observed(*(float(np.exp(round(log / _ROUNDING) * _ROUNDING)) for log in logs))


def _solve(parts_s: Floats, measured_s: Floats, weights: Floats) -> Floats:
    """For each proportion of the factors, their scale is a median. The best proportion wins.

    Of two scales with equal support it takes the faster: scripts fall behind their hardware, and
    never get ahead of it.
    """
    proportions = np.exp([np.zeros_like(_OVERHEADS), _OVERHEADS, _COMMUNICATIONS]).T
    ratios = np.log(measured_s / (proportions @ parts_s.T))
    order = np.argsort(ratios, axis=1)
    middle = (np.cumsum(weights[order], axis=1) >= weights.sum() / 2 - 1e-9).argmax(axis=1)
    rows = np.arange(len(ratios))
    scales = ratios[rows, order[rows, middle]]
    costs = np.hypot(np.minimum(abs(ratios - scales[:, None]), _CAP), _NOISE) @ weights
    costs += _OVERHEAD_PRIOR * _OVERHEADS**2
    costs += _COMMUNICATION_PRIOR * (_COMMUNICATIONS**2 + (_COMMUNICATIONS + scales) ** 2)
    best = costs.argmin()
    return np.asarray(proportions[best] * np.exp(scales[best]))
