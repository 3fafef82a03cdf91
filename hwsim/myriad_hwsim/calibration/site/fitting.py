"""Fits a few corrections to measured times, and tests them on rows that the fit did not see."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from myriad_hwsim.calibration.site.measurements import Series
from myriad_hwsim.catalog import System

Floats = NDArray[np.float64]

_FOLDS = 5
_NOISE = 0.1  # A row's usual miss, as a logarithm. Beyond it, a row pulls with constant force.
_LARGEST_LOG_FACTOR = np.log(50)
_SLOPE_STEP = 0.02


@dataclass(frozen=True)
class Solution:
    factors: dict[str, float]
    held_out_s: Floats | None
    """Each row as predicted by a fit that never saw it. None if there is only one case."""


def predict_s(series: Sequence[Series], system: System, factors: Mapping[str, float]) -> Floats:
    corrected = replace(system, corrections=system.corrections._replace(**factors))
    return np.concatenate([each.predict_s(corrected) for each in series])


def fit(series: Sequence[Series], system: System, spreads: Mapping[str, float]) -> Solution:
    """Fit the corrections that `spreads` names, each expected within e^±spread of 1."""
    problem = _Problem(series, system, spreads)
    folds = _folds([case for each in series for case in each.cases])
    factors = problem.solve(np.ones(len(folds), dtype=bool))
    if not folds.any():
        return Solution(factors, None)
    held_out_s = np.zeros(len(folds))
    for fold in range(folds.max() + 1):
        unseen = folds == fold
        held_out_s[unseen] = predict_s(series, system, problem.solve(~unseen))[unseen]
    return Solution(factors, held_out_s)


def _folds(cases: Sequence[Hashable]) -> NDArray[np.int64]:
    """Cases are dealt in turn, so that every fold spans the range of sizes."""
    numbers = {case: number for number, case in enumerate(dict.fromkeys(cases))}
    return np.array([numbers[case] % _FOLDS for case in cases])


class _Problem:
    """Robust least squares on the logarithms of the times and of the factors."""

    def __init__(
        self, series: Sequence[Series], system: System, spreads: Mapping[str, float]
    ) -> None:
        self._series, self._system, self._names = series, system, list(spreads)
        self._spreads = np.array(list(spreads.values()))
        self._measured_s = np.concatenate([each.measured_s for each in series])
        self._misses = lru_cache(maxsize=256)(self._log_misses)

    def solve(self, seen: NDArray[np.bool_]) -> dict[str, float]:
        def residuals(logs: Floats) -> Floats:
            misses = self._misses(tuple(logs))[seen] / _NOISE
            softened = misses * np.sqrt(2 / (np.sqrt(1 + misses**2) + 1))
            return np.concatenate([softened, logs / self._spreads])

        def slopes(logs: Floats) -> Floats:
            # A wide step sees past the kinks where one algorithm or link takes over from another.
            steps = np.eye(len(logs)) * _SLOPE_STEP
            here = residuals(logs)
            return np.column_stack(
                [(residuals(logs + step) - here) / _SLOPE_STEP for step in steps]
            )

        # A link that is not the bottleneck has no slope, so the search starts from both sides.
        starts = (np.zeros(len(self._names)), np.minimum(self._spreads, 0.7))
        bounds = (-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR)
        solutions = (
            least_squares(residuals, start, slopes, bounds, xtol=3e-3, ftol=1e-3, max_nfev=25)
            for start in starts
        )
        logs = min(solutions, key=lambda solution: solution.cost).x
        return {
            name: float(f"{np.exp(log):.4g}") for name, log in zip(self._names, logs, strict=True)
        }

    def _log_misses(self, logs: tuple[float, ...]) -> Floats:
        factors = dict(zip(self._names, np.exp(logs).tolist(), strict=True))
        return np.asarray(np.log(predict_s(self._series, self._system, factors) / self._measured_s))
