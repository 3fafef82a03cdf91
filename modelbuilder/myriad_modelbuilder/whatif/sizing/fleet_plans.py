"""A fleet as a plan, with what it delivers and costs, and the fleet that a plan stands for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from myriad.resources import Plan, PoolShare, StagePlan
from myriad.specs.jobs import SimulatedServeSpec
from myriad_hwsim.inference import Elapsed, estimate_serving
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Ranks
from myriad_modelbuilder.scheduler.planning.serving import serving_stage, serving_warnings
from myriad_modelbuilder.scheduler.planning.totals import Span, cost_and_power, totals, with_price
from myriad_modelbuilder.scheduler.planning.workload import ServingTask, Workload, task_of
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage
from myriad_modelbuilder.whatif.serving.outcome import quantile
from myriad_modelbuilder.whatif.serving.replays import most_replicas
from myriad_modelbuilder.whatif.sizing.replica_counts import trial
from myriad_modelbuilder.whatif.sizing.replica_designs import designs_on, estimate


class FleetPlan(Plan):
    """Rates, energy and costs are the whole fleet's at `request_rate`, and times are means.

    The layout, the step and the memory are those of the replicas that decode.
    """

    replicas: int
    chips: int
    request_rate: float
    # What the target's share of requests stays within.
    ttft_tail_ms: float
    tpot_tail_ms: float
    power_kw: float
    cost_per_hour: float | None = None


def stage_plan(stage: FleetStage) -> StagePlan:
    design = stage.design
    return serving_stage(stage.role, stage.replicas, design.load, design.layout, design.pool)


def running_cost(stages: Sequence[FleetStage]) -> tuple[float, float]:
    return cost_and_power(_held(stages))


def _held(stages: Sequence[FleetStage]) -> list[tuple[Pool, int]]:
    return [(stage.design.pool, stage.chips) for stage in stages]


def _warnings(stage: FleetStage) -> tuple[str, ...]:
    return serving_warnings(stage.design.load, stage.design.layout, stage.design.pool.system)


def fleet_plan(fleet: Fleet, spec: SimulatedServeSpec) -> FleetPlan:
    rate, share, last = spec.request_rate or 0.0, spec.target.share, fleet.stages[-1]
    design, is_split = last.design, len(fleet.stages) > 1
    trials = [trial(stage, rate) for stage in fleet.stages]
    transfer_s = fleet.transfer_s(spec.input_tokens) if is_split else 0.0
    # Only the first stage has a front end.
    between_s = transfer_s - design.timer.constants.outside_engine_s(spec.input_tokens) * is_split
    tpot_s = float(trials[-1].tpot_s.mean())
    running = max(1, round(rate / last.replicas * tpot_s * spec.output_tokens))
    load = replace(design.load, concurrency=running)
    estimate = estimate_serving(load, design.layout, Ranks(design.pool, design.chips))
    parts = Elapsed(estimate.compute_s, estimate.communication_s, estimate.bubble_s)
    if is_split:
        parts = design.elapsed(running, load.mean_decode_context)
    step_s = tpot_s or parts.total_s
    spread = estimate.tpot_ms_high / estimate.tpot_ms
    stages, memory = tuple(map(stage_plan, fleet.stages)), design.memory
    peak_flops_per_s = sum(it.chips * it.design.timer.peak_flops_per_s for it in fleet.stages)
    hourly, watts = running_cost(fleet.stages)
    span = Span(spec.duration, spec.duration, spec.duration) if spec.duration else None
    whole = totals(_held(fleet.stages), rate * spec.output_tokens, span)
    if "cost" in whole:  # Slower replicas would have to be more.
        whole |= {"cost_low": whole["cost"] / spread, "cost_high": whole["cost"] * spread}
    return FleetPlan(
        pools=tuple(dict.fromkeys(stage.pool for stage in stages)),
        shares=tuple(
            with_price(PoolShare(**dict(plan)), stage.design.pool)
            for plan, stage in zip(stages, fleet.stages, strict=True)
        ),
        stages=stages,
        layout=stages[-1].layout,
        replicas=sum(stage.replicas for stage in stages),
        chips=fleet.chips,
        request_rate=rate,
        step_s=step_s,
        step_s_low=step_s / spread,
        step_s_high=step_s * spread,
        **{name: part_s * step_s / parts.total_s for name, part_s in parts._asdict().items()},
        tokens_per_s=rate * spec.output_tokens,
        mfu=rate * load.flops_per_request / peak_flops_per_s,
        memory_bytes=int(memory.used_bytes(design.concurrency)),
        memory_capacity_bytes=round(memory.capacity_bytes),
        domains=len({design.pool.domain_of(chip) for chip in design.chips}),
        pods=len({design.pool.pod_of(chip) for chip in design.chips}),
        basis="datasheet" if len({it.system for it in stages}) > 1 else estimate.basis,
        warnings=tuple(dict.fromkeys(line for it in fleet.stages for line in _warnings(it))),
        ttft_ms=1e3 * (sum(float(it.ttft_s.mean()) for it in trials) + between_s),
        ttft_tail_ms=1e3 * (sum(quantile(it.ttft_s, share) for it in trials) + between_s),
        tpot_ms=1e3 * step_s,
        tpot_tail_ms=1e3 * quantile(trials[-1].tpot_s, share),
        kv_transfer_ms=1e3 * transfer_s if is_split else None,
        concurrency=design.concurrency,
        power_kw=watts / 1e3,
        cost_per_hour=hourly if hourly < math.inf else None,
        **whole,
    )


def given_fleet(
    spec: SimulatedServeSpec,
    plan: Plan,
    pools: Mapping[str, Pool],
    between_pools_bytes_per_s: float = math.inf,
) -> Fleet:
    """The job's own replicas. They take as many requests as fit and as its target allows."""
    task, stages = task_of(spec), []
    assert isinstance(task, ServingTask)
    for stage in plan.stages:
        load = task.of_prefill() if stage.role == "prefill" else task
        load = replace(load, attention_dp=stage.attention_dp)
        segment = math.gcd(spec.segment or 1, stage.chips)
        design = designs_on(
            pools[stage.pool], Workload(load, stage.chips, stage.layout, segment), False
        )[0]
        if spec.target.tpot and stage.role != "prefill":
            design = design.limited_to(estimate(design, stage.role, spec.target.tpot).concurrency)
        stages.append(FleetStage(design, spec.replicas * stage.replicas, stage.role))
    return Fleet(tuple(stages), between_pools_bytes_per_s if plan.pools[1:] else math.inf)


def autoscaled(fleet: Fleet, spec: SimulatedServeSpec, start_up_s: float) -> Fleet:
    """The fleet under the job's bounds, or as far as its pool allows."""
    if spec.autoscale is None:
        return fleet
    (stage,) = fleet.stages
    most = min(spec.autoscale.max_replicas, most_replicas(stage.design))
    least = min(spec.autoscale.min_replicas, most)
    bounds = spec.autoscale.model_copy(update={"min_replicas": least, "max_replicas": most})
    first = stage._replace(replicas=bounds.clamp(stage.replicas))
    return Fleet((first,), autoscale=bounds, start_up_s=start_up_s)
