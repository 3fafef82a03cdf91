"""The time of a training step on given chips, and how far to trust it."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal

from myriad.errors import InvalidInput
from myriad_hwsim.ranks import Ranks
from myriad_hwsim.topology import Pool
from myriad_hwsim.training.constants import shipped_fit
from myriad_hwsim.training.layout import (
    Layout,
    distinct_stages,
    grouping_problem,
    micro_batches,
    split_layers,
)
from myriad_hwsim.training.likeness import traits, unlike
from myriad_hwsim.training.machine import Machine, machine_for
from myriad_hwsim.training.memory import MemoryUse, memory_per_chip
from myriad_hwsim.training.observed import as_observed, parts_s
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.schedule import StepTime, pipeline_step, straggler_factor
from myriad_hwsim.training.stage import StageTimer
from myriad_hwsim.training.uplinks import uplink_bytes_per_step

StepBasis = Literal["calibrated", "extrapolated", "datasheet"]


@dataclass(frozen=True)
class StepEstimate:
    """`compute_s`, `communication_s` and `bubble_s` add up to `step_s`."""

    step_s: float
    step_s_low: float  # the ends of an 80% range
    step_s_high: float
    compute_s: float
    communication_s: float  # only what computation does not hide
    bubble_s: float
    communication_by_axis_s: dict[str, float] = field(hash=False)  # tp, cp, ep, pp and dp
    tokens_per_s: float
    mfu: float  # of the peak at the run's precision
    basis: StepBasis
    run: TrainingRun = field(repr=False)
    layout: Layout = field(repr=False)
    ranks: Ranks = field(repr=False, compare=False)
    basis_reason: str | None = None  # why it is `extrapolated`

    @cached_property
    def memory(self) -> MemoryUse:
        return memory_per_chip(self.run, self.layout, self.ranks.pool.system)

    @cached_property
    def uplink_bytes_per_step(self) -> dict[int, float]:
        """What leaves each network pod, for sharing its uplinks with other jobs."""
        return uplink_bytes_per_step(self.run, self.layout, self.ranks)


def estimate_step(run: TrainingRun, layout: Layout, ranks: Ranks) -> StepEstimate:
    """Time a layout whether or not it fits. `layout_problem` says whether it can run at all."""
    if problem := grouping_problem(run, layout):
        raise InvalidInput(problem)
    machine = machine_for(run, ranks.pool.system)
    time = step_time(run, layout, ranks, machine)
    basis, reason = _basis(run, layout, ranks.pool, machine)
    step_s, spread = time.step_s, range_factor(run, basis)
    return StepEstimate(
        step_s=step_s,
        step_s_low=step_s / spread,
        step_s_high=step_s * spread,
        compute_s=time.compute_s,
        communication_s=time.communication_s,
        bubble_s=time.bubble_s,
        communication_by_axis_s=time.exposed._asdict(),
        tokens_per_s=run.tokens_per_step / step_s,
        mfu=run.model_flops / (step_s * layout.chips * machine.flops_per_s),
        basis=basis,
        basis_reason=reason,
        run=run,
        layout=layout,
        ranks=ranks,
    )


def step_time(run: TrainingRun, layout: Layout, ranks: Ranks, machine: Machine) -> StepTime:
    timer = StageTimer(run, layout, ranks, machine)
    stages, repeats = zip(*distinct_stages(split_layers(run, layout.pp)), strict=True)
    time = pipeline_step([timer.time(s) for s in stages], micro_batches(run, layout), repeats)
    slowdown = straggler_factor(layout.chips, machine.constants.jitter)
    time = StepTime(time.compute_s * slowdown, time.exposed, time.bubble_s)
    observed = ranks.pool.system.observed
    return as_observed(time, run, layout, machine, observed) if observed else time


def step_parts_s(run: TrainingRun, layout: Layout, ranks: Ranks) -> tuple[float, float, float]:
    """What each factor of `Observed` would multiply."""
    machine = machine_for(run, ranks.pool.system)
    return parts_s(step_time(run, layout, ranks, machine), run, layout, machine)


def range_factor(run: TrainingRun, basis: StepBasis) -> float:
    """Four runs in five take between the estimate ÷ this and the estimate × this."""
    return shipped_fit().ranges["moe" if run.shape.experts else "dense"][basis]


@lru_cache(maxsize=1024)
def _basis(
    run: TrainingRun, layout: Layout, pool: Pool, machine: Machine
) -> tuple[StepBasis, str | None]:
    if not machine.calibrated:
        return "datasheet", None
    # A site's own runs are not kept, so there is nothing to compare this one with.
    if pool.system.corrections.step_compute != 1:
        return "calibrated", None
    reason = unlike(traits(run, layout, pool), shipped_fit().measured)
    return "extrapolated" if reason else "calibrated", reason
