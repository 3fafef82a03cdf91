"""The best of both kinds of split, and their plans."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from myriad.resources import Plan
from myriad_hwsim.training import (
    Layout,
    Ranks,
    TrainingRun,
    machine_for,
    range_factor,
    split_layers,
)
from myriad_hwsim.training.mixed import BatchSplit, LayerSplit, estimate_mixed
from myriad_modelbuilder.scheduler.planning.candidate import (
    Alone,
    Candidate,
    Evaluation,
    MixedDesign,
)
from myriad_modelbuilder.scheduler.planning.mixed.batches import batch_splits
from myriad_modelbuilder.scheduler.planning.mixed.job import MixedJob
from myriad_modelbuilder.scheduler.planning.mixed.layers import layer_splits
from myriad_modelbuilder.scheduler.planning.mixed.shares import in_proportion
from myriad_modelbuilder.scheduler.planning.plan_fields import (
    footprint,
    memory_warnings,
    plan_layout,
    pool_share,
    uplink_rates,
)


def shortlist_mixed(job: MixedJob, rivals: int, prefers_batch: bool = False) -> list[Candidate]:
    """The fastest `rivals`, then the best of the other kind of split and the best on lone trays.

    With `prefers_batch`, the slower search for splits of the layers is made only if it is needed.
    """
    batches = in_proportion(job.run.global_batch, [side.count for side in job.sides])
    alone = tuple(job.alone(side, batch) for side, batch in zip(job.sides, batches, strict=True))
    speeds = _speeds(job, alone)
    splits: list[BatchSplit | LayerSplit] = [*batch_splits(job, speeds, rivals)]
    if not (prefers_batch and splits and all(alone)):
        splits += layer_splits(job, speeds, rivals)
    step_s = {split: job.step_s(split) for split in splits}
    splits.sort(key=step_s.__getitem__)
    other_kind = [split for split in splits if type(split) is not type(splits[0])]
    on_trays = [split for split in splits if job.suits_lone_trays(split.layouts)]
    kept = {*splits[:rivals], *other_kind[:1], *on_trays[:1]}
    return [
        Candidate(
            tuple((side.pool.name, side.count) for side in job.sides),
            job.group_sizes(split.layouts),
            step_s[split],
            MixedDesign(split, job.bridge_bytes_per_s, alone),
        )
        for split in splits
        if split in kept
    ]


def evaluate_mixed(run: TrainingRun, design: MixedDesign, sides: Sequence[Ranks]) -> Evaluation:
    time, memories, uplinks = estimate_mixed(run, design.split, sides, design.bridge_bytes_per_s)
    machines = [machine_for(run, ranks.pool.system) for ranks in sides]
    peak_flops_per_s = sum(
        len(ranks.chips) * machine.flops_per_s
        for ranks, machine in zip(sides, machines, strict=True)
    )
    fullest = max(memories, key=lambda memory: memory.total_bytes / memory.capacity_bytes)
    step_s, tokens_per_s = time.step_s, run.tokens_per_step / time.step_s
    apart = sum(alone.tokens_per_s for alone in design.alone if alone)
    # No published run across vendors informed the constants, whatever the chips.
    spread = range_factor(run, "datasheet")
    plan = Plan(
        shares=tuple(pool_share(it, **_work(run, design, i)) for i, it in enumerate(sides)),
        layout=plan_layout(_whole_layout(design.split)),
        step_s=step_s,
        step_s_low=step_s / spread,
        step_s_high=step_s * spread,
        compute_s=time.compute_s,
        communication_s=time.communication_s,
        bubble_s=time.bubble_s,
        tokens_per_s=tokens_per_s,
        mfu=run.model_flops / (step_s * peak_flops_per_s),
        memory_bytes=round(fullest.total_bytes),
        memory_capacity_bytes=round(fullest.capacity_bytes),
        basis="datasheet",
        efficiency=tokens_per_s / apart if all(design.alone) else None,
        warnings=memory_warnings(fullest),
        **footprint(sides),
    )
    return Evaluation(plan, uplink_rates(sides, uplinks, step_s))


def _speeds(job: MixedJob, alone: Sequence[Alone | None]) -> list[float]:
    """The pools' throughputs alone or, if one cannot run alone, their peak rates."""
    if all(alone):
        return [best.tokens_per_s for best in alone if best]
    return [side.count * machine_for(job.run, side.pool.system).flops_per_s for side in job.sides]


def _work(run: TrainingRun, design: MixedDesign, side: int) -> dict[str, Any]:
    split, layout = design.split, design.split.layouts[side]
    work: dict[str, Any] = {"layout": plan_layout(layout)}
    if isinstance(split, BatchSplit):
        stages, work["batch"] = split_layers(run, layout.pp), split.batches[side]
    else:
        stages = split.stages[side]
        work["layers"] = sum(stage.layers for stage in stages)
    work["stage_layers"] = tuple(stage.layers for stage in stages)
    if alone := design.alone[side]:
        work |= {"alone_batch": alone.batch, "alone_tokens_per_s": alone.tokens_per_s}
    return work


def _whole_layout(split: BatchSplit | LayerSplit) -> Layout:
    """The first pool's layout, with the degree that spans the pools counted over all of them."""
    first = split.layouts[0]
    if isinstance(split, BatchSplit):
        return replace(first, dp=sum(layout.dp for layout in split.layouts))
    return replace(first, pp=sum(layout.pp for layout in split.layouts))
