"""What one replica delivers on given chips, and how far to trust that."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from myriad_hwsim.catalog import Basis
from myriad_hwsim.collectives import Conditions
from myriad_hwsim.collectives.conditions import IDEAL
from myriad_hwsim.inference.batching import steady_state
from myriad_hwsim.inference.constants import Fit, shipped_fit
from myriad_hwsim.inference.load import ServingLayout, ServingLoad
from myriad_hwsim.inference.memory import ServingMemory, serving_memory
from myriad_hwsim.inference.steps import StepTimer
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.topology import Pool

# Assumed: how much wider the range is for chips on which no serving was measured.
_DATASHEET_WIDENING = 1.4


@dataclass(frozen=True)
class ServingEstimate:
    """Means for the whole replica. Times are infinite when broken parts leave no route."""

    output_tokens_per_s: float
    ttft_ms: float
    tpot_ms: float
    tpot_ms_low: float  # the ends of an 80% range
    tpot_ms_high: float
    concurrency: int  # requests served at once; the rest queue, which `ttft_ms` counts
    compute_s: float  # this and the next two add up to the time per token
    communication_s: float
    bubble_s: float
    memory: ServingMemory
    mfu: float  # of the peak in the format in which the chip multiplies
    basis: Basis


def estimate_serving(
    load: ServingLoad,
    layout: ServingLayout,
    ranks: Ranks | Pool,
    chips: ArrayLike = (),
    conditions: Conditions = IDEAL,
) -> ServingEstimate:
    """Time a layout whether or not it fits. `serving_layout_problem` says whether it can run."""
    if isinstance(ranks, Pool):
        ranks = Ranks(ranks, chips, conditions)
    return estimate_with(shipped_fit(), load, layout, ranks)


def step_timer(
    load: ServingLoad,
    layout: ServingLayout,
    ranks: Ranks | Pool,
    chips: ArrayLike = (),
) -> StepTimer:
    """For timing prefill and decode apart, as when they run on different pools."""
    if isinstance(ranks, Pool):
        ranks = Ranks(ranks, chips)
    system = ranks.pool.system
    attention_dp = serving_memory(load, layout, system).attention_dp
    constants = shipped_fit().constants(system.chip, load.framework)
    return StepTimer(load, layout, ranks, attention_dp, constants)


def estimate_with(
    fit: Fit, load: ServingLoad, layout: ServingLayout, ranks: Ranks
) -> ServingEstimate:
    system = ranks.pool.system
    memory = serving_memory(load, layout, system)
    constants = fit.constants(system.chip, load.framework)
    timer = StepTimer(load, layout, ranks, memory.attention_dp, constants)
    state = steady_state(load, timer, memory)
    calibrated = system.basis == "calibrated" and system.chip.architecture in fit.architectures
    spread = fit.range_factor * (1 if calibrated else _DATASHEET_WIDENING)
    tpot_ms = state.per_token.total_s * 1e3
    flops_per_s = load.flops_per_request * state.output_tokens_per_s / load.output_tokens
    return ServingEstimate(
        output_tokens_per_s=state.output_tokens_per_s,
        ttft_ms=state.ttft_s * 1e3,
        tpot_ms=tpot_ms,
        tpot_ms_low=tpot_ms / spread,
        tpot_ms_high=tpot_ms * spread,
        concurrency=state.running,
        compute_s=state.per_token.compute_s,
        communication_s=state.per_token.communication_s,
        bubble_s=state.per_token.bubble_s,
        memory=memory,
        mfu=flops_per_s / (layout.chips * timer.peak_flops_per_s),
        basis="calibrated" if calibrated else "datasheet",
    )
