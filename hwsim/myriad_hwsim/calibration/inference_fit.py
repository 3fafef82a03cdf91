"""Fits the inference constants: robust least squares on logarithms, drawn toward the priors."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.inference.constants import Constants, Fit, engine_key
from myriad_hwsim.inference.estimate import estimate_with
from myriad_hwsim.tables.inference import InferenceRow

Floats = NDArray[np.float64]

# How far a constant is expected to stray, as a natural logarithm: the shared value from its prior,
# then an architecture and an engine from the shared value. At 0 it does not vary at that level.
_LEEWAYS = {
    "matmul_efficiency": (0.1, 0.1, 0.05),
    "low_precision_efficiency": (0.1, 0.08, 0),
    "expert_efficiency": (0.15, 0, 0),
    "attention_efficiency": (0.25, 0.15, 0),
    "weight_read_efficiency": (0.06, 0.08, 0),
    "cache_read_efficiency": (0.1, 0.15, 0),
    "roofline_sharpness": (0.25, 0, 0),
    "activation_traffic": (0.4, 0, 0.3),
    "routing_traffic": (0.5, 0, 0),
    "layer_s": (0.3, 0.25, 0.25),
    "routing_s": (0.5, 0, 0),
    "collective_latency_share": (0.3, 0, 0),
    "eager_layer_s": (0.4, 0, 0.3),
    "step_s": (0.4, 0, 0),
    "request_s": (0.6, 0.4, 0.6),
    "front_end_s": (0.5, 0, 0),
    "burst_exponent": (0.2, 0, 0.3),
    "prefill_alignment": (0.4, 0, 0),
    "expert_skew": (0.4, 0, 0),
}
# How far like runs differ. A first token depends much on how the benchmark paces its clients.
_NOISE = {"output_tokens_per_s": 0.07, "tpot_ms": 0.07, "ttft_ms": 0.25}
# A source's rows share one harness, so together they weigh as this many at most.
_ROWS_PER_SOURCE = 20
_NUDGE = 0.01
_LONGEST_STEP = 0.5
_ROUNDS = 12


@dataclass(frozen=True)
class Measurement:
    source: str
    run: InferenceRow
    results: Mapping[str, float]

    @property
    def groups(self) -> tuple[str, str, str]:
        """Its key at each level of `_LEEWAYS`."""
        architecture = self.run.ranks.pool.system.chip.architecture
        return "all", architecture, engine_key(self.run.load.framework)

    def ratios(self, fit: Fit) -> dict[str, float]:
        """Predicted ÷ measured, for each result."""
        estimate = estimate_with(fit, *self.run)
        return {name: getattr(estimate, name) / value for name, value in self.results.items()}


class _Factor(NamedTuple):
    level: int
    group: str
    constant: str


def fit_constants(measurements: Sequence[Measurement]) -> Fit:
    """Gauss-Newton from the priors. Groups with no rows here get no factors."""
    factors = [
        _Factor(level, group, constant)
        for level in range(3)
        for group in sorted({row.groups[level] for row in measurements} - {""})
        for constant, leeways in _LEEWAYS.items()
        if leeways[level]
    ]
    results = [(row, name) for row in measurements for name in row.results]
    rows_in = Counter(row.source for row in measurements)
    shares = np.array([min(1, _ROWS_PER_SOURCE / rows_in[row.source]) for row, _ in results])
    noise = np.array([_NOISE[name] for _, name in results])
    applies = np.array([[row.groups[f.level] == f.group for f in factors] for row, _ in results])
    stiffness = np.diag([_LEEWAYS[f.constant][f.level] ** -2.0 for f in factors])
    # All factors of one constant share a slope, and the shared ones come first.
    shared_of = [list(_LEEWAYS).index(factor.constant) for factor in factors]
    nudges = np.eye(len(_LEEWAYS), len(factors)) * _NUDGE

    def misses_at(logs: Floats) -> Floats:
        fit = _as_fit(factors, logs)
        return np.log([ratio for row in measurements for ratio in row.ratios(fit).values()])

    logs: Floats = np.zeros(len(factors))
    for _ in range(_ROUNDS):
        misses = misses_at(logs)
        slopes = np.column_stack([misses_at(logs + nudge) - misses for nudge in nudges]) / _NUDGE
        slopes = slopes[:, shared_of] * applies
        # A soft L1 loss, by reweighting, so that one ill-tuned run does not drag the rest.
        weighted = slopes.T * (shares / noise**2 / np.hypot(1, misses / (2 * noise)))
        step = -np.linalg.solve(weighted @ slopes + stiffness, weighted @ misses + stiffness @ logs)
        logs = logs + 0.7 * step / max(1.0, np.abs(step).max() / _LONGEST_STEP)
    return _as_fit(factors, logs)


def _as_fit(factors: Sequence[_Factor], logs: Floats) -> Fit:
    levels: list[dict[str, dict[str, float]]] = [{}, {}, {}]
    for (level, group, constant), log in zip(factors, logs.tolist(), strict=True):
        prior = 1 if level else getattr(Constants(), constant)
        levels[level].setdefault(group, {})[constant] = prior * math.exp(log)
    return Fit(levels[0].get("all", {}), levels[1], levels[2])
