"""What one replica delivers on given chips, and how far to trust that."""

import math
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from numpy.typing import ArrayLike

from myriad_hwsim.catalog import Basis, System
from myriad_hwsim.collectives import Conditions
from myriad_hwsim.collectives.conditions import IDEAL
from myriad_hwsim.inference.batching import SteadyState, steady_state
from myriad_hwsim.inference.constants import Fit, shipped_fit
from myriad_hwsim.inference.disaggregation import Workers, split_state, transfer_s
from myriad_hwsim.inference.load import ServingLayout, ServingLoad
from myriad_hwsim.inference.memory import ServingMemory, serving_memory
from myriad_hwsim.inference.steps import StepTimer
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.topology import Pool

ServingBasis = Literal["calibrated", "extrapolated", "datasheet"]
# Assumed: how much wider the range is where no measured run is like the estimate.
_UNMEASURED_WIDENING = 1.4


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
    memory: ServingMemory  # of the workers that decode
    mfu: float  # of the peak in the format in which the chip multiplies
    basis: ServingBasis
    kv_transfer_ms: float | None = None  # with prefill and decode apart


class Stage(NamedTuple):
    """Like workers that only prefill, or only decode. `ranks` are the chips of one."""

    replicas: int
    layout: ServingLayout
    ranks: Ranks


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


def estimate_disaggregated(
    load: ServingLoad,
    prefill: Stage,
    decode: Stage,
    fit: Fit | None = None,
    link_bytes_per_s: float = math.inf,
) -> ServingEstimate:
    """Prefill and decode apart. The load's clients, and the results, are those of all workers.

    `link_bytes_per_s` is the most that a chip can send to the other side, if its NIC is faster.
    """
    fit = fit or shipped_fit()
    sides = prefill_workers(load, prefill, fit), decode_workers(load, decode, fit)
    estimate = _summary(fit, split_state(*sides, link_bytes_per_s), *sides)
    return replace(estimate, kv_transfer_ms=1e3 * transfer_s(*sides, link_bytes_per_s))


def prefill_workers(load: ServingLoad, stage: Stage, fit: Fit | None = None) -> Workers:
    return _workers(fit or shipped_fit(), load.of_prefill(), *stage)


def decode_workers(load: ServingLoad, stage: Stage, fit: Fit | None = None) -> Workers:
    return _workers(fit or shipped_fit(), load, *stage)


def step_timer(
    load: ServingLoad,
    layout: ServingLayout,
    ranks: Ranks | Pool,
    chips: ArrayLike = (),
) -> StepTimer:
    """For timing single steps, as a simulation of requests does."""
    if isinstance(ranks, Pool):
        ranks = Ranks(ranks, chips)
    return _workers(shipped_fit(), load, 1, layout, ranks).timer


def estimate_with(
    fit: Fit, load: ServingLoad, layout: ServingLayout, ranks: Ranks
) -> ServingEstimate:
    replica = _workers(fit, load, 1, layout, ranks)
    return _summary(fit, steady_state(replica.timer, replica.memory), replica)


def serving_basis(fit: Fit, system: System) -> Basis:
    is_measured = system.basis == "calibrated" and system.chip.architecture in fit.architectures
    return "calibrated" if is_measured else "datasheet"


def _workers(
    fit: Fit, load: ServingLoad, replicas: int, layout: ServingLayout, ranks: Ranks
) -> Workers:
    system = ranks.pool.system
    share = load
    if replicas > 1 and load.concurrency:
        share = replace(load, concurrency=-(-load.concurrency // replicas))
    memory = serving_memory(share, layout, system)
    constants = fit.constants(system, load.framework)
    return Workers(replicas, StepTimer(load, layout, ranks, memory.attention_dp, constants), memory)


def _summary(fit: Fit, state: SteadyState, *sides: Workers) -> ServingEstimate:
    load, tpot_ms = sides[-1].timer.load, state.per_token.total_s * 1e3
    bases = {serving_basis(fit, side.timer.ranks.pool.system) for side in sides}
    basis: ServingBasis = "calibrated" if bases == {"calibrated"} else "datasheet"
    # No measured run has any of these.
    is_pipeline = any(side.timer.layout.pp > 1 for side in sides)
    if basis == "calibrated" and (load.shape.recurrent or load.shape.sparse or is_pipeline):
        basis = "extrapolated"
    spread = fit.range_factor * (1 if basis == "calibrated" else _UNMEASURED_WIDENING)
    flops_per_s = load.flops_per_request * state.output_tokens_per_s / load.output_tokens
    peak = sum(it.replicas * it.timer.layout.chips * it.timer.peak_flops_per_s for it in sides)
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
        memory=sides[-1].memory,
        mfu=flops_per_s / peak,
        basis=basis,
    )
