"""One serving replica. It has so few layouts that all of them are timed."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from myriad.resources import Plan, StagePlan
from myriad.specs.jobs import Layout as Pins
from myriad.units import format_bytes
from myriad_hwsim.catalog import System
from myriad_hwsim.inference import (
    ServingEstimate,
    ServingLayout,
    ServingLoad,
    estimate_disaggregated,
    estimate_serving,
    serving_memory,
)
from myriad_hwsim.inference.batching import MOST_REQUESTS
from myriad_hwsim.inference.shard import formats_for
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Ranks
from myriad_modelbuilder.scheduler.planning.candidate import Candidate, Evaluation, ServingDesign
from myriad_modelbuilder.scheduler.planning.disaggregation import (
    Sides,
    split_designs,
    split_memory_needs,
    split_stages,
)
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.plan_fields import (
    THIN_MARGIN,
    footprint,
    plan_layout,
    pool_share,
)
from myriad_modelbuilder.scheduler.planning.serving_layouts import UNSPLIT, serving_layouts
from myriad_modelbuilder.scheduler.planning.workload import ServingTask, Workload

# Assumed for a job that gives no concurrency: 20 tokens a second for each reader or, where
# that is out of reach, half the speed that a lone request gets.
_USUAL_TPOT_MS = 50.0
_SLOW_MODEL_FACTOR = 2


def shortlist_serving(
    task: ServingTask, pins: Pins, chips: IdealChips, rivals: int
) -> list[Candidate]:
    """By tokens a second. A replica that one domain can hold asks for just that."""
    if task.disaggregated:
        estimates = split_designs(
            task,
            pins,
            Sides(chips.count, chips.pool, chips.pool),
            _USUAL_TPOT_MS / 1e3,
            _SLOW_MODEL_FACTOR,
        )
    else:
        estimates = _whole_designs(task, pins, chips)
    designs = sorted(estimates, key=lambda design: -estimates[design].output_tokens_per_s)

    def widest(design: ServingDesign) -> int:
        tp = max(design.layout.tp, design.prefill.layout.tp if design.prefill else 1)
        return math.gcd(tp, chips.count)

    def candidate(design: ServingDesign, group_size: int) -> Candidate:
        shares, step_s = ((chips.pool.name, chips.count),), estimates[design].tpot_ms / 1e3
        return Candidate(shares, (group_size,), step_s, design)

    found = [candidate(it, chips.group_size(widest(it), chips.count)) for it in designs[:rivals]]
    tray = chips.pool.system.chips_per_tray
    if found and min(it.group_size for it in found) > tray:
        on_trays = next((it for it in designs if widest(it) <= tray), designs[0])
        found.append(candidate(on_trays, chips.group_size(min(widest(on_trays), tray))))
    return found


def shortlist_split(
    workload: Workload, pools: Sequence[Pool], link_bytes_per_s: float, rivals: int
) -> list[Candidate]:
    """With prefill in one of two pools, and decode in the other."""
    task, segment, found = workload.task, workload.segment, []
    assert isinstance(task, ServingTask)
    for side, pool in enumerate(pools):
        if task.prefill and task.prefill.pool not in (None, pool.name):
            continue
        sides = Sides(workload.chips, pool, pools[1 - side], link_bytes_per_s)
        designs = split_designs(
            task, workload.pins, sides, _USUAL_TPOT_MS / 1e3, _SLOW_MODEL_FACTOR
        )
        for design, estimate in designs.items():
            assert design.prefill
            prefill = design.prefill._replace(side=side, link_bytes_per_s=link_bytes_per_s)
            reading = prefill.workers * prefill.layout.chips
            parts = [(reading, prefill.layout.tp), (workload.chips - reading, design.layout.tp)]
            held = list(zip(pools, parts[::-1] if side else parts, strict=True))
            if not any(chips % (segment or 1) for _, (chips, _) in held):
                shares = tuple((each.name, chips) for each, (chips, _) in held)
                groups = tuple(IdealChips(it, n, segment).group_size(tp) for it, (n, tp) in held)
                design = design._replace(prefill=prefill)
                candidate = Candidate(shares, groups, estimate.tpot_ms / 1e3, design)
                found.append((estimate.output_tokens_per_s, candidate))
    return [candidate for _, candidate in sorted(found, key=lambda each: -each[0])[:rivals]]


def serving_memory_needs(
    task: ServingTask, pins: Pins, chips: int, system: System
) -> Iterator[float]:
    """Bytes on the fullest chip, for each way to run the task."""
    if task.disaggregated:
        return split_memory_needs(task, pins, chips, system)
    layouts = serving_layouts(task, chips, pins)
    return (serving_memory(task, layout, system).needed_bytes for layout in layouts)


def serving_stage(
    role: Literal["both", "prefill", "decode"],
    replicas: int,
    load: ServingLoad,
    layout: ServingLayout,
    pool: Pool,
) -> StagePlan:
    return StagePlan(
        role=role,
        pool=pool.name,
        system=pool.system.name,
        replicas=replicas,
        chips=layout.chips,
        layout=plan_layout(replace(UNSPLIT, tp=layout.tp, pp=layout.pp, ep=layout.ep)),
        attention_dp=serving_memory(load, layout, pool.system).attention_dp,
        concurrency=load.concurrency,
        precision=load.precision,
        kv_precision=formats_for(load, pool.system.chip).kv_precision,
    )


def serving_warnings(load: ServingLoad, layout: ServingLayout, system: System) -> tuple[str, ...]:
    memory = serving_memory(load, layout, system)
    if memory.needed_bytes <= (1 - THIN_MARGIN) * memory.capacity_bytes:
        return ()
    return (
        f"Thin memory margin: a chip has only {format_bytes(memory.kv_cache_bytes)} left for the "
        f"cache, and one request needs {format_bytes(memory.kv_bytes_per_request)}, so the engine "
        "may not start.",
    )


def evaluate_serving(
    task: ServingLoad, design: ServingDesign, sides: Sequence[Ranks]
) -> Evaluation:
    layout, load = design.layout, replace(task, concurrency=design.concurrency)
    if design.prefill:
        prefill, decode = split_stages(design, sides)
        reading, pool = prefill.ranks.pool, decode.ranks.pool
        estimate = estimate_disaggregated(
            load, prefill, decode, None, design.prefill.link_bytes_per_s
        )
        # Clients pass from one kind of worker to the other, so decoding has room for all.
        lanes = layout.pp * estimate.memory.attention_dp
        room = min(estimate.memory.most_running, MOST_REQUESTS * lanes)
        each = replace(load, concurrency=min(room, -(-design.concurrency // decode.replicas)))
        stages: tuple[StagePlan, ...] = (
            serving_stage("prefill", prefill.replicas, load.of_prefill(), prefill.layout, reading),
            serving_stage("decode", decode.replicas, each, layout, pool),
        )
        warnings = serving_warnings(load, layout, pool.system)
        warnings = warnings or serving_warnings(load.of_prefill(), prefill.layout, reading.system)
    else:
        (ranks,), pool = sides, sides[0].pool
        warnings = serving_warnings(load, layout, pool.system)
        estimate = estimate_serving(load, layout, ranks)
        each = replace(load, concurrency=estimate.concurrency)
        stages = (serving_stage("both", 1, each, layout, pool),)
    plan = Plan(
        shares=tuple(map(pool_share, sides)),
        layout=stages[-1].layout,
        step_s=estimate.tpot_ms / 1e3,
        step_s_low=estimate.tpot_ms_low / 1e3,
        step_s_high=estimate.tpot_ms_high / 1e3,
        compute_s=estimate.compute_s,
        communication_s=estimate.communication_s,
        bubble_s=estimate.bubble_s,
        tokens_per_s=estimate.output_tokens_per_s,
        mfu=estimate.mfu,
        memory_bytes=int(estimate.memory.used_bytes(each.concurrency or 1)),
        memory_capacity_bytes=round(estimate.memory.capacity_bytes),
        # No measured run is split between two systems.
        basis="datasheet" if len({it.system for it in stages}) > 1 else estimate.basis,
        ttft_ms=estimate.ttft_ms,
        tpot_ms=estimate.tpot_ms,
        concurrency=estimate.concurrency,
        stages=stages,
        kv_transfer_ms=estimate.kv_transfer_ms,
        warnings=warnings,
        **footprint(sides),
    )
    return Evaluation(plan, {})


def _whole_designs(
    task: ServingTask, pins: Pins, chips: IdealChips
) -> dict[ServingDesign, ServingEstimate]:
    """Every layout that fits, under one load."""
    layouts = serving_layouts(task, chips.count, pins)
    layouts = [it for it in layouts if serving_memory(task, it, chips.pool.system).fits]
    if not layouts:
        return {}
    concurrency = task.concurrency or _usual_concurrency(task, layouts, chips)
    load = replace(task, concurrency=concurrency)
    return {ServingDesign(it, concurrency): _on_ideal_chips(load, it, chips) for it in layouts}


def _usual_concurrency(load: ServingLoad, layouts: list[ServingLayout], chips: IdealChips) -> int:
    """The most requests that any layout serves at once without making its readers wait.

    Left to fill its memory, a replica gains a little throughput and takes many times as long.
    """

    def tpot_ms(layout: ServingLayout, concurrency: int) -> float:
        return _on_ideal_chips(replace(load, concurrency=concurrency), layout, chips).tpot_ms

    limit_ms = max(_USUAL_TPOT_MS, _SLOW_MODEL_FACTOR * min(tpot_ms(it, 1) for it in layouts))

    def most(layout: ServingLayout) -> int:
        counts = range(1, _on_ideal_chips(load, layout, chips).concurrency + 1)
        return bisect_left(counts, True, key=lambda count: tpot_ms(layout, count) > limit_ms)

    return max(1, *map(most, layouts))


def _on_ideal_chips(load: ServingLoad, layout: ServingLayout, chips: IdealChips) -> ServingEstimate:
    ranks = Ranks(chips.pool, chips.chips(chips.group_size(layout.tp)))
    return estimate_serving(load, layout, ranks)
