"""Training and fine-tuning on one pool."""

from myriad.resources import Plan
from myriad_hwsim.training import Layout, Ranks, TrainingRun, estimate_step, split_layers
from myriad_modelbuilder.scheduler.planning.candidate import Candidate, Evaluation
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.plan_fields import (
    footprint,
    memory_warnings,
    plan_layout,
    pool_share,
    uplink_rates,
)
from myriad_modelbuilder.scheduler.planning.search import LayoutSearch
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace


def shortlist_training(space: LayoutSpace, chips: IdealChips, rivals: int) -> list[Candidate]:
    found = LayoutSearch(space, chips).varied(rivals)
    if len(found) == 1 < rivals:
        # With one split left, its other settings are the only rivals.
        found = LayoutSearch(space, chips).fastest(rivals)
    shares = ((chips.pool.name, chips.count),)
    return [
        Candidate(shares, (chips.training_group_size(space.run.shape, layout),), step_s, layout)
        for layout, step_s in found
    ]


def evaluate_training(run: TrainingRun, layout: Layout, ranks: Ranks) -> Evaluation:
    estimate = estimate_step(run, layout, ranks)
    stage_layers = tuple(stage.layers for stage in split_layers(run, layout.pp))
    plan = Plan(
        shares=(pool_share(ranks, stage_layers=stage_layers),),
        layout=plan_layout(layout),
        step_s=estimate.step_s,
        step_s_low=estimate.step_s_low,
        step_s_high=estimate.step_s_high,
        compute_s=estimate.compute_s,
        communication_s=estimate.communication_s,
        bubble_s=estimate.bubble_s,
        tokens_per_s=estimate.tokens_per_s,
        mfu=estimate.mfu,
        memory_bytes=round(estimate.memory.total_bytes),
        memory_capacity_bytes=round(estimate.memory.capacity_bytes),
        basis=estimate.basis,
        warnings=memory_warnings(estimate.memory),
        **footprint([ranks]),
    )
    return Evaluation(plan, uplink_rates([ranks], [estimate.uplink_bytes_per_step], plan.step_s))
