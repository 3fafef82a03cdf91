"""Fits the inference constants: robust least squares on logarithms, drawn toward the priors."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.inference.constants import Constants, Fit, port_key
from myriad_hwsim.inference.engines import engine_key
from myriad_hwsim.tables.disaggregated import DisaggregatedRow
from myriad_hwsim.tables.inference import InferenceRow

Floats = NDArray[np.float64]

# How far a constant is expected to stray, as a natural logarithm: the shared value from its prior,
# then a software stack, an architecture, an engine, and that engine on that stack. At 0 it does
# not vary there, and a constant that is not listed keeps its prior.
_LEEWAYS = {
    "matmul_efficiency": (0.05, 0.04, 0.03, 0, 0.04),
    "low_precision_efficiency": (0.05, 0, 0, 0, 0),
    "widening_efficiency": (0.08, 0, 0, 0, 0),
    "expert_efficiency": (0.05, 0, 0, 0, 0),
    "attention_efficiency": (0.05, 0.05, 0, 0, 0.25),
    "weight_read_efficiency": (0.03, 0.05, 0, 0, 0.03),
    "four_bit_read_efficiency": (0.08, 0, 0, 0, 0),
    "cache_read_efficiency": (0.03, 0.05, 0, 0, 0.08),
    "activation_traffic": (0.15, 0, 0, 0, 0),
    "routing_traffic": (0.15, 0, 0, 0, 0),
    "layer_s": (0.1, 0.08, 0.05, 0, 0.5),
    "routing_kernels": (0.15, 0, 0, 0, 0),
    "casting_kernels": (0.15, 0, 0, 0, 0),
    "scaling_kernels": (0.15, 0, 0, 0, 0),
    "collective_latency_share": (0.1, 0, 0, 0, 0),
    "collective_wire_share": (0.1, 0, 0, 0, 0),
    "eager_layer_s": (0.1, 0, 0, 0.1, 0),
    "request_s": (0.2, 0, 0, 0.15, 0.4),
    "split_together_share": (0.25, 0, 0, 0, 0),
    "together_share": (0, 0, 0, 0.1, 0),
    "burst_exponent": (0.15, 0, 0, 0.1, 0),
    "prefill_alignment": (0.15, 0, 0, 0, 0),
    "expert_skew": (0.08, 0, 0, 0, 0),
}
# A first token is often late for reasons outside the model, so it says nothing about the others.
_WAITS = ("eager_layer_s", "together_share", "split_together_share")
_LEVELS = 5
# How far like runs differ. A first token depends much on how the benchmark paces its clients.
_NOISE = {
    "output_tokens_per_s": 0.15,
    "input_tokens_per_s": 0.1,
    "tpot_ms": 0.1,
    "ttft_ms": 0.25,
}
# Rows of one series share a harness, a release and its tuning, so together they weigh as this many
# at most. A sample of them then says as much as all, and costs less.
_ROWS_PER_SERIES = 8
_SAMPLE_PER_SERIES = 12
_NUDGE = 0.01
_LONGEST_STEP = 0.6
_ROUNDS = 10
_REWEIGHTINGS = 3
_DAMPING = 0.8
_STALE = 0.7


@dataclass(frozen=True)
class Measurement:
    source: str
    run: InferenceRow | DisaggregatedRow
    results: Mapping[str, float]

    @cached_property
    def groups(self) -> tuple[str, ...]:
        """Its key at each level of `_LEEWAYS`."""
        system = self.run.system
        engine = self.run.load.framework
        hardware = system.stack, system.chip.architecture
        return "all", *hardware, engine_key(engine), port_key(system.stack, engine)

    @property
    def is_disaggregated(self) -> bool:
        return isinstance(self.run, DisaggregatedRow)

    @cached_property
    def series(self) -> tuple[object, ...]:
        return self.source, self.run.load.shape, self.is_disaggregated, *self.groups

    def ratios(self, fit: Fit) -> dict[str, float]:
        """Predicted ÷ measured, for each result."""
        predicted = self.run.results(fit)
        return {name: predicted[name] / value for name, value in self.results.items()}

    @cached_property
    def slopes_at_priors(self) -> Floats:
        """No measured result enters these, so every fit may share them."""
        return _slopes([self], _PRIORS)


class _Factor(NamedTuple):
    level: int
    group: str
    constant: str


class _Slopes:
    """Of one row's results. They are costly, so they are kept until its constants move far."""

    def __init__(self, row: Measurement) -> None:
        self._row, self._slopes, self._at = row, row.slopes_at_priors, self._place(row, _PRIORS[0])

    def near(self, nudged: Sequence[Fit]) -> Floats:
        place = self._place(self._row, nudged[0])
        if np.abs(place - self._at).max() > _STALE:
            self._slopes, self._at = _slopes([self._row], nudged), place
        return self._slopes

    @staticmethod
    def _place(row: Measurement, fit: Fit) -> Floats:
        return np.log(fit.constants(row.run.system, row.run.load.framework))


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
    noise = np.array([_NOISE[name] for _, name in results])
    applies = np.array([[row.groups[f.level] == f.group for f in factors] for row, _ in results])
    is_wait = np.array([factor.constant in _WAITS for factor in factors])
    applies &= np.array([is_wait | (name != "ttft_ms") for _, name in results])
    # All factors of one constant share a slope.
    constant_of = [list(_LEEWAYS).index(factor.constant) for factor in factors]
    rows_in = Counter(row.series for row in rows)
    shares = np.array([min(1, _ROWS_PER_SERIES / rows_in[row.series]) for row, _ in results])

    logs: Floats = np.zeros(len(factors))
    known = [_Slopes(row) for row in rows]
    for _ in range(_ROUNDS):
        fit = _as_fit(factors, logs)
        nudged, misses = _nudged(fit), _misses(rows, fit)
        slopes = np.vstack([it.near(nudged) for it in known])[:, constant_of] * applies
        # In the error that is reported, twice the measurement is further off than half of it.
        weights = shares * np.exp(np.minimum(misses, _LONGEST_STEP))
        step = _step(factors, logs, misses / noise, slopes / noise[:, None], weights)
        logs = logs + _DAMPING * step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
    return _as_fit(factors, logs)


def _step(
    factors: Sequence[_Factor], logs: Floats, misses: Floats, slopes: Floats, weights: Floats
) -> Floats:
    """Soft L1, by reweighting: an ill-tuned run drags no other, and a rare port may go far."""
    leeways = np.array([_LEEWAYS[f.constant][f.level] for f in factors])
    is_port = np.array([factor.level == _LEVELS - 1 for factor in factors])
    step: Floats = np.zeros(len(factors))
    for _ in range(_REWEIGHTINGS):
        weighted = slopes.T * (weights / np.hypot(1, misses + slopes @ step))
        stiffness = np.diag(1 / leeways**2 / np.hypot(1, is_port * (logs + step) / leeways))
        step = -np.linalg.solve(weighted @ slopes + stiffness, weighted @ misses + stiffness @ logs)
    return step


def _sample(measurements: Sequence[Measurement]) -> list[Measurement]:
    series = defaultdict(list)
    for row in measurements:
        series[row.series].append(row)
    return [
        row
        for rows in series.values()
        for row in random.Random(0).sample(rows, min(len(rows), _SAMPLE_PER_SERIES))
    ]


def _misses(rows: Sequence[Measurement], fit: Fit) -> Floats:
    return np.log([ratio for row in rows for ratio in row.ratios(fit).values()])


def _nudged(fit: Fit) -> list[Fit]:
    """The fit, and then the same with each constant a little larger."""
    shared = {**Constants()._asdict(), **fit.shared}
    changed = ({**shared, name: shared[name] * math.exp(_NUDGE)} for name in _LEEWAYS)
    return [
        fit,
        *(replace(fit, shared=it) for it in changed),
    ]


_PRIORS = _nudged(Fit())


def _slopes(rows: Sequence[Measurement], nudged: Sequence[Fit]) -> Floats:
    misses, *others = (_misses(rows, fit) for fit in nudged)
    return np.column_stack([other - misses for other in others]) / _NUDGE


def _as_fit(factors: Sequence[_Factor], logs: Floats) -> Fit:
    levels: list[dict[str, dict[str, float]]] = [{} for _ in range(_LEVELS)]
    for (level, group, constant), log in zip(factors, logs.tolist(), strict=True):
        prior = 1 if level else getattr(Constants(), constant)
        levels[level].setdefault(group, {})[constant] = prior * math.exp(log)
    return Fit(levels[0].get("all", {}), levels[1], levels[2], levels[3], levels[4])
