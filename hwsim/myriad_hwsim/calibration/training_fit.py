"""Fits the training constants: robust least squares on log time, drawn toward the priors."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.training import Layout, Ranks, TrainingRun, machine_for
from myriad_hwsim.training.constants import PRIORS, Constants, Fit, age_years
from myriad_hwsim.training.estimate import step_time

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_LEVELS = ("shared", "architectures", "lineages", "yearly")
# How far a constant is expected to stray at each of those levels, as a natural logarithm. A leeway
# is 0 wherever fitting did not help on left-out models.
_LEEWAYS = {
    "matmul_efficiency": (0, 0.1, 0, 0),
    "low_precision_efficiency": (0, 0.08, 0, 0),
    "expert_efficiency": (0.15, 0, 0, 0),
    "attention_efficiency": (0, 0.15, 0.15, 0),
    "older_attention": (0.15, 0.15, 0, 0),
    "packed_attention_share": (0.3, 0, 0, 0),
    "elementwise_traffic": (0.4, 0, 0.3, 0),
    "score_traffic": (0.4, 0, 0, 0),
    "adapter_traffic": (0.5, 0, 0, 0),
    "routing_traffic": (0, 0, 0, 0.5),
    "plain_routing_traffic": (0.4, 0, 0, 0),
    "expert_bias_traffic": (0.5, 0, 0, 0),
    "chunk_handover_s": (0.5, 0, 0, 0),
    "recompute_share": (0.05, 0, 0.15, 0),
    "network_contention": (0, 0, 1.0, 0),
    "dispatch_exposure": (0.3, 0, 0, 0),
    "data_exposure": (0, 0, 0.5, 0),
    "jitter": (0.5, 0, 0, 0),
}
# How far like runs differ between labs and releases, as a natural logarithm.
_DENSE_NOISE, _MOE_NOISE = 0.04, 0.15
# A source's rows share one cluster and one harness, so together they weigh as this many at most.
_ROWS_PER_SOURCE = 30
_STEPS_PER_RENEWAL = 4
_NUDGE = 0.01
_LONGEST_STEP = 0.7


@dataclass(frozen=True)
class Measurement:
    source: str
    run: TrainingRun
    layout: Layout
    ranks: Ranks
    step_s: float


def row_weights(measurements: Sequence[Measurement], used: Mask) -> Floats:
    sources = Counter(m.source for m, use in zip(measurements, used, strict=True) if use)
    shares = [_ROWS_PER_SOURCE / max(sources[m.source], 1) for m in measurements]
    return np.asarray(used * np.minimum(shares, 1.0))


class _Factor(NamedTuple):
    depth: int  # in `_LEVELS`
    key: str
    constant: str


class Fitter:
    """Fits any subset of the measurements. A fit is the logarithm of every factor."""

    def __init__(self, measurements: Sequence[Measurement]) -> None:
        self._measurements = measurements
        self._machines = [machine_for(m.run, m.ranks.pool.system, PRIORS) for m in measurements]
        # For each row and level: whose factor applies to it, and to what power.
        keys = [
            (
                ("", 1.0),
                (m.ranks.pool.system.chip.architecture, 1.0),
                (it.framework.lineage, 1.0),
                ("", age_years(m.run.released or it.framework.usual_release)),
            )
            for m, it in zip(measurements, self._machines, strict=True)
        ]
        self._factors = [
            _Factor(depth, key, constant)
            for depth in range(len(_LEVELS))
            for key in sorted({row[depth][0] for row in keys})
            for constant, leeways in _LEEWAYS.items()
            if leeways[depth]
        ]
        self._leeways = np.array([_LEEWAYS[f.constant][f.depth] for f in self._factors])
        self._powers = np.array(
            [[row[f.depth][1] * (row[f.depth][0] == f.key) for f in self._factors] for row in keys]
        )
        self._constant_of = [Constants._fields.index(factor.constant) for factor in self._factors]
        self._log_measured = np.log([m.step_s for m in measurements])
        self._noise = np.array(
            [_MOE_NOISE if m.run.shape.experts else _DENSE_NOISE for m in measurements]
        )
        self.priors: Floats = np.zeros(len(self._factors))

    def fit(self, used: Mask) -> Floats:
        """The fit to the `used` rows, by Gauss-Newton from the priors.

        Slopes cost an estimate for every constant and row, so they are renewed only once.
        """
        weights = row_weights(self._measurements, used) / self._noise**2
        logs = self._descend(self.priors, self._prior_slopes, weights)
        # A constant that has no part in a row's time at the priors has none elsewhere.
        slopes = self._slopes(logs, (self._prior_slopes != 0) & used[:, None])
        return self._descend(logs, slopes, weights)

    def misses(self, logs: Floats, rows: Mask | None = None) -> Floats:
        """The logarithm of predicted ÷ measured, for these rows or for all."""
        measured = self._log_measured if rows is None else self._log_measured[rows]
        return self._log_times(self._log_constants(logs), rows) - measured

    def as_fit(self, logs: Floats) -> Fit:
        levels: list[dict[str, dict[str, float]]] = [{} for _ in _LEVELS]
        for (depth, key, constant), log in zip(self._factors, logs, strict=True):
            prior = 1 if depth else getattr(Constants(), constant)
            if (value := float(f"{prior * math.exp(log):.4g}")) != prior:
                levels[depth].setdefault(key, {})[constant] = value
        shared, architectures, lineages, yearly = levels
        return Fit(shared.get("", {}), architectures, lineages, yearly.get("", {}))

    def _descend(self, logs: Floats, by_constant: Floats, weights: Floats) -> Floats:
        slopes = by_constant[:, self._constant_of] * self._powers
        precision = np.diag(self._leeways**-2.0)
        for _ in range(_STEPS_PER_RENEWAL):
            misses, step = self.misses(logs), np.zeros(len(logs))
            # A Cauchy loss, by reweighting: a run on a sick cluster is far off and should not drag.
            for _ in range(8):
                robust = weights / (1 + ((misses + slopes @ step) / (2 * self._noise)) ** 2)
                weighted = slopes.T * robust
                gradient = weighted @ misses + precision @ logs
                step = -np.linalg.solve(weighted @ slopes + precision, gradient)
            logs = logs + step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
        return logs

    @cached_property
    def _prior_slopes(self) -> Floats:
        every = np.ones((len(self._measurements), len(Constants._fields)), dtype=bool)
        return self._slopes(self.priors, every)

    def _slopes(self, logs: Floats, wanted: Mask) -> Floats:
        """Of each row's log time in each constant's logarithm, where wanted."""
        constants, slopes = self._log_constants(logs), np.zeros(wanted.shape)
        base = self._log_times(constants)
        for constant, nudge in enumerate(np.eye(len(Constants._fields)) * _NUDGE):
            rows = wanted[:, constant]
            slopes[rows, constant] = (
                self._log_times(constants + nudge, rows) - base[rows]
            ) / _NUDGE
        return slopes

    def _log_constants(self, logs: Floats) -> Floats:
        constant_of = np.eye(len(Constants._fields))[self._constant_of]
        return np.asarray(np.log(Constants()) + (self._powers * logs) @ constant_of)

    def _log_times(self, log_constants: Floats, rows: Mask | None = None) -> Floats:
        cases = zip(self._measurements, self._machines, np.exp(log_constants).tolist(), strict=True)
        return np.log(
            [
                step_time(m.run, m.layout, m.ranks, replace(it, constants=Constants(*row))).step_s
                for m, it, row in (cases if rows is None else compress(cases, rows))
            ]
        )
