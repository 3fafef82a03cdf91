"""One serving replica. It has so few layouts that all of them are timed."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal

from myriad.resources import Plan, StagePlan
from myriad.specs.jobs import Layout as Pins
from myriad_hwsim.inference import (
    ServingEstimate,
    ServingLayout,
    ServingLoad,
    estimate_serving,
    serving_layout_problem,
    serving_memory,
)
from myriad_hwsim.inference.shard import formats_for
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout, Ranks
from myriad_modelbuilder.scheduler.planning.candidate import Candidate, Evaluation, ServingDesign
from myriad_modelbuilder.scheduler.planning.ideal_chips import IdealChips
from myriad_modelbuilder.scheduler.planning.plan_fields import footprint, plan_layout, pool_share
from myriad_modelbuilder.scheduler.planning.space import allowed, divisors

_UNSPLIT = Layout(sharding="none")
# Assumed for a job that gives no concurrency: 20 tokens a second for each reader or, where
# that is out of reach, half the speed that a lone request gets.
_USUAL_TPOT_MS = 50.0
_SLOW_MODEL_FACTOR = 2


def training_only_pins(pins: Pins) -> list[str]:
    """Pinned fields that ask for something that serving lacks."""
    return [
        field
        for field, value in pins.model_dump(exclude_none=True, exclude={"tp", "pp", "ep"}).items()
        if value != getattr(_UNSPLIT, field)
    ]


def tried_serving_layouts(load: ServingLoad, chips: int, pins: Pins) -> Iterator[ServingLayout]:
    """Every way to factor the chips that agrees with the pins, shortest pipeline first."""
    for pp in allowed(pins.pp, divisors(chips)):
        for tp in allowed(pins.tp, [chips // pp]):
            groups = divisors(tp) if load.shape.experts else (1,)
            for ep in [pins.ep] if pins.ep else groups:
                yield ServingLayout(tp, pp, ep)


def serving_layouts(load: ServingLoad, chips: int, pins: Pins) -> list[ServingLayout]:
    if training_only_pins(pins):
        return []
    tried = tried_serving_layouts(load, chips, pins)
    return [layout for layout in tried if not serving_layout_problem(load, layout)]


def shortlist_serving(
    load: ServingLoad, pins: Pins, chips: IdealChips, rivals: int
) -> list[Candidate]:
    """By tokens a second under one load. A replica that one domain can hold asks for just that."""
    system = chips.pool.system
    layouts = serving_layouts(load, chips.count, pins)
    layouts = [layout for layout in layouts if serving_memory(load, layout, system).fits]
    if not layouts:
        return []
    concurrency = load.concurrency or _usual_concurrency(load, layouts, chips)
    load = replace(load, concurrency=concurrency)
    estimates = {layout: _on_ideal_chips(load, layout, chips) for layout in layouts}
    layouts.sort(key=lambda layout: -estimates[layout].output_tokens_per_s)

    def candidate(layout: ServingLayout, group_size: int) -> Candidate:
        shares, step_s = ((chips.pool.name, chips.count),), estimates[layout].tpot_ms / 1e3
        return Candidate(shares, (group_size,), step_s, ServingDesign(layout, concurrency))

    found = [candidate(it, chips.group_size(it.tp, chips.count)) for it in layouts[:rivals]]
    tray = system.chips_per_tray
    if min(it.group_size for it in found) > tray:
        on_trays = [layout for layout in layouts if layout.tp <= tray] or layouts
        found.append(candidate(on_trays[0], chips.group_size(min(on_trays[0].tp, tray))))
    return found


def serving_plan_layout(layout: ServingLayout) -> Pins:
    return plan_layout(replace(_UNSPLIT, tp=layout.tp, pp=layout.pp, ep=layout.ep))


def serving_stage(
    role: Literal["both", "prefill", "decode"],
    replicas: int,
    load: ServingLoad,
    layout: ServingLayout,
    pool: Pool,
) -> StagePlan:
    formats = formats_for(load.precision, pool.system.chip)
    return StagePlan(
        role=role,
        pool=pool.name,
        system=pool.system.name,
        replicas=replicas,
        chips=layout.chips,
        layout=serving_plan_layout(layout),
        attention_dp=serving_memory(load, layout, pool.system).attention_dp,
        concurrency=load.concurrency,
        precision=load.precision,
        kv_precision="fp8" if formats.kv_bytes == 1 else "bf16",
    )


def evaluate_serving(load: ServingLoad, design: ServingDesign, ranks: Ranks) -> Evaluation:
    layout, load = design.layout, replace(load, concurrency=design.concurrency)
    estimate = estimate_serving(load, layout, ranks)
    memory = estimate.memory
    cached_bytes = memory.kv_bytes_per_request * -(-estimate.concurrency // memory.attention_dp)
    plan = Plan(
        shares=(pool_share(ranks),),
        layout=serving_plan_layout(layout),
        step_s=estimate.tpot_ms / 1e3,
        step_s_low=estimate.tpot_ms_low / 1e3,
        step_s_high=estimate.tpot_ms_high / 1e3,
        compute_s=estimate.compute_s,
        communication_s=estimate.communication_s,
        bubble_s=estimate.bubble_s,
        tokens_per_s=estimate.output_tokens_per_s,
        mfu=estimate.mfu,
        memory_bytes=int(memory.weights_bytes + memory.runtime_bytes + cached_bytes),
        memory_capacity_bytes=round(memory.capacity_bytes),
        basis=estimate.basis,
        ttft_ms=estimate.ttft_ms,
        tpot_ms=estimate.tpot_ms,
        concurrency=estimate.concurrency,
        stages=(serving_stage("both", 1, load, layout, ranks.pool),),
        **footprint([ranks]),
    )
    return Evaluation(plan, {})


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
