"""The two questions that scheduling asks: how could this run, and how fast on these chips?"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from myriad.resources import Refusal
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout, Ranks, TrainingRun, estimate_step
from myriad_hwsim.training.mixed import BatchSplit
from myriad_modelbuilder.scheduler.planning.candidate import (
    Candidate,
    Evaluation,
    MixedDesign,
    ServingDesign,
)
from myriad_modelbuilder.scheduler.planning.corrections import (
    corrected,
    corrected_ranks,
    with_observed_basis,
)
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.mixed.job import MixedJob
from myriad_modelbuilder.scheduler.planning.mixed.plans import evaluate_mixed, shortlist_mixed
from myriad_modelbuilder.scheduler.planning.mixed.shares import (
    MODEL_CUTS,
    RANGE_CUTS,
    share_choices,
)
from myriad_modelbuilder.scheduler.planning.real_tuning import evaluate_tuning, shortlist_tuning
from myriad_modelbuilder.scheduler.planning.refusals import (
    batch_refusal,
    fit_refusal,
    fits,
    pool_refusal,
    roles_refusal,
    span_refusal,
    split_refusal,
)
from myriad_modelbuilder.scheduler.planning.serving import (
    evaluate_serving,
    shortlist_serving,
    shortlist_split,
)
from myriad_modelbuilder.scheduler.planning.space import LayoutSpace
from myriad_modelbuilder.scheduler.planning.training import evaluate_training, shortlist_training
from myriad_modelbuilder.scheduler.planning.workload import ServingTask, TuningTask, Workload

# A job keeps its split until it stops, so it waits rather than lean to one this much slower.
_MOST_SLOWDOWN = 1.5


def shortlist(
    workload: Workload,
    pools: tuple[Pool, ...],
    between_pools_bytes_per_s: float,
    rivals: int = 3,
) -> tuple[Candidate, ...] | Refusal:
    """Ways to run the workload across exactly these pools, best first on ideal chips.

    They are the `rivals` best that really differ, then the best at a few smaller group sizes.
    Across pools, each way to divide the chips among them has its own.
    """
    if len(pools) > 1:
        return _shortlist_across(workload, pools, between_pools_bytes_per_s, rivals)
    pool, task = corrected(pools[0], workload.corrections), workload.task
    if refusal := pool_refusal(workload, pool, workload.chips):
        return refusal
    chips = IdealChips(pool, workload.chips, workload.segment)
    if isinstance(task, TuningTask):
        return shortlist_tuning(task, workload.pins.sharding, chips)
    if isinstance(task, ServingTask):
        found = shortlist_serving(task, workload.pins, chips, rivals)
    else:
        space = LayoutSpace(task, pool.system, workload.chips, workload.pins, workload.exact_batch)
        found = shortlist_training(space, chips, rivals)
    if not found and workload.exact_batch and fits(workload, pool.system):
        return batch_refusal(workload)
    return tuple(found) or fit_refusal(workload, pool)


def evaluate(workload: Workload, candidate: Candidate, sides: Sequence[Ranks]) -> Evaluation:
    """One of the workload's candidates on these chips, which are given for each of its pools."""
    task, design = workload.task, candidate.design
    if isinstance(design, ServingDesign):
        assert isinstance(task, ServingTask)
        return evaluate_serving(task, design, sides)
    assert isinstance(task, TrainingRun)
    if isinstance(design, MixedDesign):
        return evaluate_mixed(task, design, sides)
    ranks = corrected_ranks(sides[0], workload.corrections)
    if isinstance(task, TuningTask):
        evaluation = evaluate_tuning(task, design, ranks)
    else:
        evaluation = evaluate_training(task, design, ranks)
    return replace(evaluation, plan=with_observed_basis(evaluation.plan, ranks.pool))


def step_s_on(workload: Workload, candidate: Candidate, sides: Sequence[Ranks]) -> float:
    """The step time that `evaluate` gives, at less cost for a plain training job."""
    if isinstance(workload.task, TrainingRun) and isinstance(candidate.design, Layout):
        ranks = corrected_ranks(sides[0], workload.corrections)
        return estimate_step(workload.task, candidate.design, ranks).step_s
    return evaluate(workload, candidate, sides).plan.step_s


def _shortlist_across(
    workload: Workload, pools: tuple[Pool, ...], bridge_bytes_per_s: float, rivals: int
) -> tuple[Candidate, ...] | Refusal:
    if refusal := span_refusal(workload, pools):
        return refusal
    if isinstance(workload.task, ServingTask):
        splits = shortlist_split(workload, pools, bridge_bytes_per_s, rivals)
        return tuple(splits) or roles_refusal(workload, pools)
    cuts = RANGE_CUTS if workload.exact_batch else MODEL_CUTS
    first, *others = share_choices(workload.chips, pools, workload.segment, cuts)
    search = partial(_shortlist_shared, workload, pools, bridge_bytes_per_s, rivals)
    by_size = search(first, False)
    design = None if isinstance(by_size, Refusal) else by_size[0].design
    prefers_batch = isinstance(design, MixedDesign) and isinstance(design.split, BatchSplit)
    leaning = [search(counts, prefers_batch) for counts in others]
    slowest_s = math.inf if isinstance(by_size, Refusal) else _MOST_SLOWDOWN * by_size[0].step_s
    found = [
        candidate
        for each in (by_size, *leaning)
        if not isinstance(each, Refusal) and each[0].step_s <= slowest_s
        for candidate in each
    ]
    return tuple(sorted(found, key=lambda candidate: candidate.step_s)) or by_size


def _shortlist_shared(
    workload: Workload,
    pools: tuple[Pool, ...],
    bridge_bytes_per_s: float,
    rivals: int,
    counts: Sequence[int],
    prefers_batch: bool,
) -> tuple[Candidate, ...] | Refusal:
    assert isinstance(workload.task, TrainingRun)
    sides = tuple(IdealChips(p, n, workload.segment) for p, n in zip(pools, counts, strict=True))
    for side in sides:
        if refusal := pool_refusal(workload, side.pool, side.count):
            return refusal
    job = MixedJob(workload.task, sides, workload.pins, bridge_bytes_per_s)
    return tuple(shortlist_mixed(job, rivals, prefers_batch)) or split_refusal(workload, sides)
