"""Training and fine-tuning on one pool."""

from myriad.resources import Plan, PoolShare
from myriad.specs.jobs import Layout as PlanLayout
from myriad_hwsim.training import Layout, Ranks, StepEstimate, TrainingRun, estimate_step
from myriad_modelbuilder.planning.candidate import Candidate, Evaluation
from myriad_modelbuilder.planning.ideal import IdealChips
from myriad_modelbuilder.planning.search import LayoutSearch, Timed
from myriad_modelbuilder.planning.space import LayoutSpace, split_of

_SMALLER_GRAINS = 3


def shortlist_training(space: LayoutSpace, chips: IdealChips, splits: int) -> list[Candidate]:
    """The best layout of each of the best `splits` splits, then the best for smaller grains."""
    shape, search = space.run.shape, LayoutSearch(space, chips)
    found = search.fastest_splits(splits)
    if not found:
        return []

    def grain(timed: Timed) -> int:
        return chips.training_grain(shape, timed.layout)

    tray = chips.pool.system.chips_per_tray
    for left in reversed(range(_SMALLER_GRAINS)):
        smallest = min(map(grain, found))
        if smallest <= tray:
            break
        most = smallest - 1 if left else tray
        timed = search.next_fastest(lambda it, most=most: chips.training_grain(shape, it) <= most)  # type: ignore[misc]
        if timed is None:
            break
        found.append(timed)
    if len(found) == 1:
        found = LayoutSearch(space, chips).fastest(2)
    shares = ((chips.pool.name, chips.count),)
    return [Candidate(shares, (grain(timed),), timed.step_s, timed.layout) for timed in found]


def evaluate_training(run: TrainingRun, layout: Layout, ranks: Ranks) -> Evaluation:
    pool, estimate = ranks.pool, estimate_step(run, layout, ranks)
    shown = plan_layout(layout)
    plan = Plan(
        pools=(pool.name,),
        shares=(PoolShare(pool=pool.name, system=pool.system.name, chips=layout.chips),),
        layout=shown,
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
        domains=len(set(pool.domain_of(ranks.chips).tolist())),
        pods=len(set(pool.pod_of(ranks.chips).tolist())),
        basis=estimate.basis,
    )
    loads = estimate.uplink_bytes_per_step.items()
    return Evaluation(plan, {(pool.name, pod): sent / plan.step_s for pod, sent in loads})


def plan_layout(layout: Layout) -> PlanLayout:
    return PlanLayout(**{name: getattr(layout, name) for name in PlanLayout.model_fields})
