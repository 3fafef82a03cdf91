"""The estimator's named constants, and their fitted values.

A constant is one shared value times factors for the engine, for running it away from the software
stack that it was written for, and for that engine on that stack.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from myriad_hwsim.catalog import System
from myriad_hwsim.inference.engines import engine_key, is_ported

FIT_FILE = Path(__file__).with_name("fit.json")

# The best 16-bit matrix multiplication measured on each architecture, as a share of its peak.
# From stas00/ml-engineering at 744d01e; Blackwell is the mean of B200 and GB200.
_BEST_MATMUL = {"ampere": 0.87, "hopper": 0.80, "blackwell": 0.755, "gaudi-3": 0.74, "cdna3": 0.51}
_USUAL_BEST_MATMUL = 0.75
# HBM takes tens of milliseconds to read from end to end, and on-chip SRAM a few microseconds.
_ON_CHIP_SWEEP_S = 1e-4
# Assumed: such chips run a static schedule with no kernels to start and no DRAM to wait for.
_ON_CHIP_FIXED_SHARE = 0.05
_FIXED_COSTS = ("layer_s", "eager_layer_s", "step_s", "request_s", "streaming_s")


class Constants(NamedTuple):
    """The defaults are the priors. They were chosen with the published runs in view."""

    # Shares of the chip's peak rates.
    matmul_efficiency: float = 0.72  # scaled by how the chip's best compares with the usual
    low_precision_efficiency: float = 0.82  # for each halving of the operands
    widening_efficiency: float = 0.9  # with a format that the chip cannot multiply
    expert_efficiency: float = 0.6  # grouped matrices, relative to dense ones
    attention_efficiency: float = 0.7  # of the 16-bit rate
    narrow_attention_share: float = 0.6  # of that time, where the chip multiplies an FP8 cache
    softmax_flops: float = 256  # what a chip could do in the time of one score's exponential
    weight_read_efficiency: float = 0.85
    four_bit_read_efficiency: float = 0.8  # of dense matrices, relative to wider ones
    cache_read_efficiency: float = 0.8
    # The exponent that joins two limits: at 1 they add, and as it grows only the larger counts.
    roofline_sharpness: float = 3.0
    # Memory traffic in multiples of the least that perfectly fused kernels would move.
    activation_traffic: float = 1.5
    routing_traffic: float = 3.0  # sorting, copying and recasting tokens for their experts
    # Fixed costs on the chip.
    layer_s: float = 35e-6  # a dense layer's dozen kernels ramping up and draining
    routing_kernels: float = 0.3  # the further kernels of a layer with experts, in dense layers
    casting_kernels: float = 0.3  # likewise, to cast the inputs of narrow matrices
    scaling_kernels: float = 0.8  # likewise, to scale the inputs of 8-bit experts block by block
    # What an engine's own one-shot collectives keep of the general library's time.
    collective_latency_share: float = 0.35
    collective_wire_share: float = 0.8
    # Costs on the host.
    eager_layer_s: float = 450e-6  # launching a layer; steps with prompts replay no captured graph
    step_s: float = 400e-6
    request_s: float = 8e-6  # scheduling and sampling, each step
    streaming_s: float = 12e-6  # detokenising and sending, likewise
    front_end_s: float = 10e-3  # from the socket to the engine and back
    tokenising_s: float = 2e-6  # for each token of a prompt
    scheduled_steps: float = 1.5  # that a new request waits for, since the host works ahead
    # Share of a run's requests that arrive all at once, as when its clients start.
    together_share: float = 0.1
    split_together_share: float = 0.2  # the same, with prefill and decode apart
    # Of n clients in a closed loop, n to this power send their prompts together.
    burst_exponent: float = 0.5
    # Share of the other attention groups that have prompts in a step in which one does.
    prefill_alignment: float = 0.6
    # Standard deviation of the experts' popularity, over its mean.
    expert_skew: float = 0.9
    placed_skew: float = 0.3  # what is left of it between chips, once experts are placed by load

    def outside_engine_s(self, input_tokens: int) -> float:
        return self.front_end_s + input_tokens * self.tokenising_s


Factors = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Fit:
    shared: Mapping[str, float] = field(default_factory=dict)
    engines: Factors = field(default_factory=dict)
    ported: Mapping[str, float] = field(default_factory=dict)
    """Of every engine away from its own stack, even where that pair was never measured."""
    ports: Factors = field(default_factory=dict)
    """Of one engine on one stack, where it has kernels of its own."""
    architectures: Sequence[str] = ()
    """Those with measured runs."""
    range_factor: float = 1.3
    """Four measurements in five fell within this factor of an estimate that had not seen them."""
    _known: dict[tuple[object, ...], Constants] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def constants(self, system: System, engine: str | None) -> Constants:
        chip = system.chip
        is_on_chip = chip.memory_bytes / chip.memory_bytes_per_s < _ON_CHIP_SWEEP_S
        key = system.stack, chip.architecture, engine, is_on_chip
        if key not in self._known:
            self._known[key] = self._constants(*key)
        return self._known[key]

    def _constants(
        self, stack: str, architecture: str, engine: str | None, is_on_chip: bool
    ) -> Constants:
        values = {**Constants()._asdict(), **self.shared}
        best_matmul = _BEST_MATMUL.get(architecture, _USUAL_BEST_MATMUL)
        values["matmul_efficiency"] *= best_matmul / _USUAL_BEST_MATMUL
        for factors in (
            self.engines.get(engine_key(engine), {}),
            self.ported if is_ported(engine, stack) and not is_on_chip else {},
            self.ports.get(port_key(stack, engine), {}),
        ):
            for name, factor in factors.items():
                values[name] *= factor
        if is_on_chip:
            for name in _FIXED_COSTS:
                values[name] *= _ON_CHIP_FIXED_SHARE
        return Constants(**values)


def port_key(stack: str, engine: str | None) -> str:
    return f"{key} on {stack}" if (key := engine_key(engine)) else ""


@cache
def shipped_fit() -> Fit:
    return Fit(**json.loads(FIT_FILE.read_bytes()))
