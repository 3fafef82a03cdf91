"""The estimator's named constants, and their fitted values.

A constant is one shared value times a factor for the chip's architecture and factors for the
framework and its lineage. Whatever has never been measured has a factor of one.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from myriad_hwsim.training.frameworks import Framework

FIT_FILE = Path(__file__).with_name("fit.json")


class Constants(NamedTuple):
    """The defaults are the priors from which the fit starts."""

    # Shares of the chip's peak rate.
    matmul_efficiency: float = 0.75
    low_precision_efficiency: float = 0.85  # for each halving of the operands, relative to 16-bit
    expert_efficiency: float = 0.8  # grouped over experts of uneven load, relative to one matrix
    attention_efficiency: float = 0.5  # of the 16-bit rate, at every precision
    # The softmax costs as much as this many more numbers in a head, so narrow heads are slow.
    softmax_width: float = 100.0
    # Sorting and indexing a routed token costs as much as moving this many more of its numbers.
    routing_width: float = 4096.0
    # Fine-tuning packs several samples into a sequence, and none attends to another.
    packed_attention_share: float = 0.7
    # Memory traffic, in multiples of the least that perfectly fused kernels would move.
    matmul_traffic: float = 0.5  # the part that arithmetic does not hide
    elementwise_traffic: float = 1.5
    score_traffic: float = 1.5  # the score matrix, without flash attention
    cast_traffic: float = 1.0
    block_scaling_traffic: float = 1.5  # relative to casts with one scale a tensor
    adapter_traffic: float = 1.0
    routing_traffic: float = 3.0
    optimizer_traffic: float = 1.5
    # Fixed costs.
    kernel_tail_s: float = 10e-6  # a kernel's ramp-up and half-empty last wave
    layer_launch_s: float = 1.5e-3  # host time for one layer, forward and backward
    expert_launch_s: float = 8e-3  # more host time where it has experts
    graphed_host_share: float = 0.5  # of those two, that is left when graphs are replayed
    chunk_handover_s: float = 200e-6  # each time a pipeline stage changes chunk or direction
    step_overhead_s: float = 10e-3
    # Share of a forward pass that full recomputation repeats.
    recompute_share: float = 0.95
    # Collectives inside a training step, relative to a benchmark on idle chips.
    domain_slowdown: float = 1.1
    network_slowdown: float = 1.1  # for groups that span scale-up domains
    # Share of overlapped communication that still shows, since it takes cores and bandwidth.
    tensor_exposure: float = 0.4
    context_exposure: float = 0.4
    expert_exposure: float = 0.7
    pipeline_exposure: float = 0.4
    data_exposure: float = 0.2
    # Spread of the chips' speeds; a step waits for the slowest.
    jitter: float = 0.01


Factors = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True, eq=False)
class Fit:
    shared: Mapping[str, float]
    architectures: Factors
    lineages: Factors
    frameworks: Factors
    # 80% of runs fall within this factor of their estimate: for `dense`, `moe` and `datasheet`.
    ranges: Mapping[str, float]

    def constants(self, architecture: str, framework: Framework) -> Constants:
        values = {**Constants()._asdict(), **self.shared}
        for factors in (
            self.architectures.get(architecture, {}),
            self.lineages.get(framework.lineage, {}),
            self.frameworks.get(framework.name, {}),
        ):
            for name, factor in factors.items():
                values[name] *= factor
        return Constants(**values)


PRIORS = Fit(shared={}, architectures={}, lineages={}, frameworks={}, ranges={})


@cache
def shipped_fit() -> Fit:
    return Fit(**json.loads(FIT_FILE.read_bytes()))
