"""Fits the inference constants to the error that is reported, drawn toward the priors.

A time is nearly a sum of parts, each in proportion to one constant or to its inverse. So each row's
parts are measured once, at the priors, and a fit is then arithmetic on those alone.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.inference.constants import Constants, Fit, port_key
from myriad_hwsim.inference.engines import engine_key, is_ported
from myriad_hwsim.tables.disaggregated import DisaggregatedRow
from myriad_hwsim.tables.inference import InferenceRow

Floats = NDArray[np.float64]

# How far a constant is expected to stray, as a natural logarithm: the shared value from its prior,
# then an engine, all engines away from the stack that they were written for, and one engine on one
# stack. At 0 it does not vary there, and a constant that is not listed keeps its prior.
_LEEWAYS = {
    "attention_efficiency": (0.1, 0, 0.7, 0.25),
    "widening_efficiency": (0.1, 0, 0, 0),
    "layer_s": (0.1, 0, 0.3, 0.3),
    "scaling_kernels": (0.25, 0, 0, 0),
    "collective_latency_share": (0.25, 0, 0, 0),
    "request_s": (0.2, 0, 0.4, 0.4),
    "streaming_s": (0.25, 0.4, 0, 0),
    "eager_layer_s": (0.1, 0.1, 0, 0),
    "scheduled_steps": (0, 0.4, 0, 0),
    "together_share": (0, 0, 0, 0.3),
}
_LEVELS = 4
# A first token is often late for reasons outside the model, so it says nothing about the others.
_WAITS = ("eager_layer_s", "scheduled_steps", "together_share")
# How far like runs differ. A first token depends much on how the benchmark paces its clients.
_NOISE, _TTFT_NOISE = 0.1, 0.25
# Rows of one series share a harness, a release and its tuning, so together they weigh as this many
# at most. A sample of them then says as much as all, and costs less.
_ROWS_PER_SERIES = 8
_SAMPLE_PER_SERIES = 16
_NUDGE = 1.1
_LONGEST_STEP = 0.7
_ROUNDS = 20


class _Parts(NamedTuple):
    """Of some results, with a line for each."""

    ratios: Floats  # predicted ÷ measured, at the priors
    powers: Floats  # of the time that the result is: 1, or -1 for a rate
    shares: Floats  # of that time, with a column for each constant


@dataclass(frozen=True)
class Measurement:
    source: str
    run: InferenceRow | DisaggregatedRow
    results: Mapping[str, float]

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """Its key at each level of `_LEEWAYS`, which is empty where it has none."""
        stack, engine = self.run.system.stack, self.run.load.framework
        return "all", engine_key(engine), "all" * is_ported(engine, stack), port_key(stack, engine)

    @property
    def is_disaggregated(self) -> bool:
        return isinstance(self.run, DisaggregatedRow)

    @cached_property
    def series(self) -> tuple[object, ...]:
        architecture = self.run.system.chip.architecture
        return self.source, self.run.load.shape, self.is_disaggregated, architecture, *self.groups

    def ratios(self, fit: Fit) -> dict[str, float]:
        """Predicted ÷ measured, for each result."""
        predicted = self.run.results(fit)
        return {name: predicted[name] / value for name, value in self.results.items()}

    @cached_property
    def parts(self) -> _Parts:
        """They depend on no other row, so every fit may share them."""
        ratios, *nudged = (np.array(list(self.ratios(fit).values())) for fit in _NUDGED)
        powers = np.array([-1.0 if name.endswith("_per_s") else 1.0 for name in self.results])
        shares = [((other / ratios) ** powers - 1) / (_NUDGE - 1) for other in nudged]
        return _Parts(ratios, powers, np.column_stack(shares))


class _Factor(NamedTuple):
    level: int
    group: str
    constant: str


def fit_constants(measurements: Sequence[Measurement]) -> Fit:
    """Gauss-Newton from the priors. Groups with no rows here get no factors."""
    rows = _sample(measurements)
    factors = [
        _Factor(level, group, constant)
        for level in range(_LEVELS)
        for group in sorted({row.groups[level] for row in rows} - {""})
        for constant, leeways in _LEEWAYS.items()
        if leeways[level]
    ]
    results = [(row, name) for row in rows for name in row.results]
    parts = _Parts(*map(np.concatenate, zip(*(row.parts for row in rows), strict=True)))
    applies = np.array([[row.groups[f.level] == f.group for f in factors] for row, _ in results])
    moves = np.array([[f.constant == name for name in _LEEWAYS] for f in factors], dtype=float)
    is_ttft = np.array([name == "ttft_ms" for _, name in results])
    learns = applies & (np.array([f.constant in _WAITS for f in factors]) | ~is_ttft[:, None])
    noise = np.where(is_ttft, _TTFT_NOISE, _NOISE)
    rows_in = Counter(row.series for row in rows)
    weights = np.array([min(1, _ROWS_PER_SERIES / rows_in[row.series]) for row, _ in results])
    leeways = np.array([_LEEWAYS[f.constant][f.level] for f in factors])
    is_port = np.array([factor.level == _LEVELS - 1 for factor in factors])

    logs: Floats = np.zeros(len(factors))
    for _ in range(_ROUNDS):
        ratios, by_constant = _predicted(parts, np.exp((applies * logs) @ moves))
        misses, slopes = (ratios - 1) / noise, (by_constant / noise[:, None]) @ moves.T * learns
        # Reweighting gives the absolute error, in which an ill-tuned run drags no other.
        weighted = slopes.T * (weights / np.hypot(0.5, misses))
        # Student's t with three degrees of freedom, since a rare port is many times slower.
        stiffness = 1 / (leeways**2 + is_port * logs**2 / 3)
        curvature = weighted @ slopes + np.diag(stiffness)
        step = np.linalg.solve(curvature, weighted @ misses + stiffness * logs)
        logs = logs - np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
    return _as_fit(factors, logs, {row.run.system.chip.architecture for row in rows})


def _predicted(parts: _Parts, growth: Floats) -> tuple[Floats, Floats]:
    """The ratios when each part has grown by so much, and their slopes by its logarithm."""
    # A part can be negative: clients that queue for their first token get the others sooner.
    times = np.maximum(0.1, 1 + (parts.shares * (growth - 1)).sum(axis=1))
    ratios = parts.ratios * times**parts.powers
    return ratios, parts.shares * growth * (ratios * parts.powers / times)[:, None]


def _sample(measurements: Sequence[Measurement]) -> list[Measurement]:
    series = defaultdict(list)
    for row in measurements:
        series[row.series].append(row)
    return [
        row
        for rows in series.values()
        for row in random.Random(0).sample(rows, min(len(rows), _SAMPLE_PER_SERIES))
    ]


def _factor(constant: str, growth: float) -> float:
    """On a constant, for its part of a time to grow by so much."""
    return 1 / growth if constant.endswith("_efficiency") else growth


_PRIORS = Constants()._asdict()
_NUDGED = [Fit(), *(Fit({name: _PRIORS[name] * _factor(name, _NUDGE)}) for name in _LEEWAYS)]


def _as_fit(factors: Sequence[_Factor], logs: Floats, architectures: set[str]) -> Fit:
    shared, engines, ported, ports = levels = [
        defaultdict[str, dict[str, float]](dict) for _ in range(_LEVELS)
    ]
    for (level, group, constant), log in zip(factors, logs.tolist(), strict=True):
        prior = 1 if level else _PRIORS[constant]
        levels[level][group][constant] = prior * _factor(constant, math.exp(log))
    return Fit(shared["all"], dict(engines), ported["all"], dict(ports), sorted(architectures))
