"""The estimator's named constants, and their fitted values.

A constant is one shared value times a factor for the chip's architecture and one for the engine.
"""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from myriad_hwsim.catalog import Chip

FIT_FILE = Path(__file__).with_name("fit.json")

# The best 16-bit matrix multiplication measured on each architecture, as a share of its peak.
# From stas00/ml-engineering at 744d01e; Blackwell is the mean of B200 and GB200.
_BEST_MATMUL = {"ampere": 0.87, "hopper": 0.80, "blackwell": 0.755, "gaudi-3": 0.74, "cdna3": 0.51}
_USUAL_BEST_MATMUL = 0.75
# HBM takes tens of milliseconds to read from end to end, and on-chip SRAM a few microseconds.
_ON_CHIP_SWEEP_S = 1e-4
# Assumed: such chips run a static schedule with no kernels to start and no DRAM to wait for.
_ON_CHIP_FIXED_SHARE = 0.05
_FIXED_COSTS = ("layer_s", "routing_s", "eager_layer_s", "step_s", "request_s")
_ENGINE_SPELLINGS = {"tensorrtllm": "trtllm", "tensorrt": "trtllm"}


class Constants(NamedTuple):
    """The defaults are the priors from which the fit starts."""

    # Shares of the chip's peak rates.
    matmul_efficiency: float = 0.72  # scaled by how the chip's best compares with the usual
    low_precision_efficiency: float = 0.82  # for each halving of the operands
    expert_efficiency: float = 0.7  # grouped matrices, relative to dense ones
    attention_efficiency: float = 0.55  # of the 16-bit rate, at every precision
    weight_read_efficiency: float = 0.85
    cache_read_efficiency: float = 0.8
    # The exponent that joins two limits: at 1 they add, and as it grows only the larger counts.
    roofline_sharpness: float = 2.5
    # Memory traffic in multiples of the least that perfectly fused kernels would move.
    activation_traffic: float = 1.5
    routing_traffic: float = 3.0  # sorting, copying and recasting tokens for their experts
    # Fixed costs on the chip.
    layer_s: float = 40e-6  # a dense layer's dozen kernels ramping up and draining
    routing_s: float = 25e-6  # the further kernels of a layer with experts
    # What an engine's own one-shot collectives keep of the general library's latency.
    collective_latency_share: float = 0.6
    # Costs on the host.
    eager_layer_s: float = 400e-6  # launching a layer; steps with prompts replay no captured graph
    step_s: float = 400e-6
    request_s: float = 12e-6  # scheduling, sampling and detokenising, each step
    front_end_s: float = 10e-3  # from the socket to the engine and back
    # Of n clients in a closed loop, n to this power send their prompts together.
    burst_exponent: float = 0.4
    # Share of the other attention groups that have prompts in a step in which one does.
    prefill_alignment: float = 0.6
    # Standard deviation of the experts' popularity, over its mean.
    expert_skew: float = 0.6


Factors = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Fit:
    shared: Mapping[str, float] = field(default_factory=dict)
    architectures: Factors = field(default_factory=dict)
    engines: Factors = field(default_factory=dict)
    range_factor: float = 1.3
    """Four measurements in five fell within this factor of an estimate that had not seen them."""

    def constants(self, chip: Chip, engine: str | None) -> Constants:
        values = {**Constants()._asdict(), **self.shared}
        best_matmul = _BEST_MATMUL.get(chip.architecture, _USUAL_BEST_MATMUL)
        values["matmul_efficiency"] *= best_matmul / _USUAL_BEST_MATMUL
        for factors in (
            self.architectures.get(chip.architecture, {}),
            self.engines.get(engine_key(engine), {}),
        ):
            for name, factor in factors.items():
                values[name] *= factor
        if chip.memory_bytes / chip.memory_bytes_per_s < _ON_CHIP_SWEEP_S:
            for name in _FIXED_COSTS:
                values[name] *= _ON_CHIP_FIXED_SHARE
        return Constants(**values)


def engine_key(engine: str | None) -> str:
    """`vLLM` is `vllm`, and `TensorRT-LLM` is `trtllm`."""
    bare = "".join(filter(str.isalnum, unicodedata.normalize("NFKC", engine or "").lower()))
    return _ENGINE_SPELLINGS.get(bare, bare)


@cache
def shipped_fit() -> Fit:
    return Fit(**json.loads(FIT_FILE.read_bytes()))
