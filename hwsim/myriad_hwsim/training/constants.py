"""The estimator's named constants, and their fitted values.

A constant is one shared value times factors for the chip's architecture, the framework's lineage
and the age of its release. Whatever has never been measured has a factor of one.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

FIT_FILE = Path(__file__).with_name("fit.json")
_REFERENCE_YEAR = 2026.0
_TREND_YEARS = (2024.5, 2026.7)  # in which runs with experts were measured


class Constants(NamedTuple):
    """The fit starts from the defaults, and moves only those that help on left-out models."""

    # Shares of the chip's peak rate.
    matmul_efficiency: float = 0.75
    low_precision_efficiency: float = 0.85  # for each halving of the operands, relative to 16-bit
    expert_efficiency: float = 0.8  # of a grouped kernel, relative to one matrix
    attention_efficiency: float = 0.5  # of the 16-bit rate, at every precision
    older_attention: float = 0.65  # for each generation that the kernel is behind
    # Fine-tuning packs several samples into a sequence, and none attends to another.
    packed_attention_share: float = 0.7
    # Memory traffic, in multiples of the least that perfectly fused kernels would move.
    elementwise_traffic: float = 1.5
    score_traffic: float = 1.5  # the score matrix, without flash attention
    adapter_traffic: float = 1.0
    routing_traffic: float = 4.0
    # Relative to that: a plain dispatcher sorts tokens before and after it sends them,
    plain_routing_traffic: float = 2.0
    # and grouped kernels leave the experts' biases to further passes over their outputs.
    expert_bias_traffic: float = 1.0
    chunk_handover_s: float = 200e-6  # each time a pipeline stage changes chunk or direction
    # Share of a forward pass that full recomputation repeats.
    recompute_share: float = 0.95
    # How much longer a collective across domains takes inside a step than on idle chips.
    network_contention: float = 0.1
    # Share of overlapped communication that still shows, since it takes cores and bandwidth.
    dispatch_exposure: float = 0.6  # with DeepEP
    data_exposure: float = 0.2
    # See `straggler_factor`.
    jitter: float = 0.006


Factors = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True, eq=False)
class Fit:
    shared: Mapping[str, float] = field(default_factory=dict)
    architectures: Factors = field(default_factory=dict)
    lineages: Factors = field(default_factory=dict)
    # Software gets faster: each year of a release's age multiplies a constant by this.
    yearly: Mapping[str, float] = field(default_factory=dict)
    # By `dense` or `moe`, then by basis: 80% of runs fall within this factor of their estimate.
    ranges: Factors = field(default_factory=dict)
    # By `dense` or `moe`, then `shared` or `own`: equally likely values of log(measured ÷
    # predicted) on left-out models. See `errors.py`.
    errors: Mapping[str, Mapping[str, Sequence[float]]] = field(default_factory=dict)
    # What the measured runs were like. See `likeness.py`.
    measured: Mapping[str, Sequence[float]] = field(default_factory=dict)

    def constants(self, architecture: str, lineage: str, released: float) -> Constants:
        values = {**Constants()._asdict(), **self.shared}
        for factors in (self.architectures.get(architecture, {}), self.lineages.get(lineage, {})):
            for name, factor in factors.items():
                values[name] *= factor
        for name, factor in self.yearly.items():
            values[name] *= factor ** age_years(released)
        return Constants(**values)


def age_years(released: float) -> float:
    """No trend is carried beyond the years in which it was measured."""
    first, last = _TREND_YEARS
    return _REFERENCE_YEAR - min(max(released, first), last)


PRIORS = Fit()


@cache
def shipped_fit() -> Fit:
    return Fit(**json.loads(FIT_FILE.read_bytes()))
