"""Plans for a request rate, as people read them."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from myriad.units import format_duration
from myriad_ops.cli.output import console, print_table
from myriad_ops.cli.planning.plan_view import describe_stage, format_figure, money, numbered_table

if TYPE_CHECKING:
    from myriad.resources import StagePlan
    from myriad.specs.jobs import SimulatedServeSpec
    from myriad.specs.scaling import LatencyTarget
    from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan

PHASES = "Prefill reads a request's prompt, and decode writes the reply."
STAGE_COLUMNS: dict[str, Callable[["StagePlan"], str]] = {
    "phase": lambda stage: "prefill+decode" if stage.role == "both" else stage.role,
    "pool": lambda stage: stage.pool,
    ">replicas": lambda stage: f"{stage.replicas:,}",
    ">chips each": lambda stage: f"{stage.chips:,}",
    "layout": describe_stage,
    ">concurrency": lambda stage: f"{stage.concurrency:,}" if stage.concurrency else "all that fit",
}


def describe_target(target: "LatencyTarget") -> str:
    later = f" and {format_duration(target.tpot)} for each later one" if target.tpot else ""
    first = f"{format_duration(target.ttft)} for the first token"
    return f"{target.share * 100:g}% of requests within {first}{later}"


def describe_model(spec: "SimulatedServeSpec") -> str:
    """A quantised checkpoint is served as it is stored, whatever the job's precision."""
    from myriad_modelbuilder.scheduler.planning.workload import task_of

    return f"{spec.model.name}, {task_of(spec).precision}"


def describe_demand(spec: "SimulatedServeSpec") -> str:
    return (
        f"{describe_model(spec)}: {spec.request_rate:,g} requests a second of "
        f"{spec.input_tokens:,} tokens in and {spec.output_tokens:,} out. "
        f"The target is {describe_target(spec.target)}."
    )


def print_fleets(spec: "SimulatedServeSpec", plans: Sequence["FleetPlan"]) -> None:
    out = console()
    for table in fleet_tables(plans, spec.target.share):
        print_table(*table)
        out.print()
    out.print(PHASES, latency_legend(spec.target.share), *fleet_notes(plans), sep="\n")


def latency_legend(share: float) -> str:
    return (
        "TTFT is the time to the first token, and TPOT the time for each later one. "
        f"{share * 100:g}% of requests take no longer than the p{share * 100:g}."
    )


def fleet_tables(
    plans: Sequence["FleetPlan"], share: float
) -> list[tuple[list[str], list[list[str]]]]:
    """Numbered tables of how each plan runs, how fast it answers, and what it costs."""
    tail = f"p{share * 100:g}"
    speed: dict[str, Callable[[FleetPlan], str]] = {
        ">TTFT mean": lambda plan: _ms(plan.ttft_ms),
        f">TTFT {tail}": lambda plan: _ms(plan.ttft_tail_ms),
        ">KV transfer": lambda plan: _ms(plan.kv_transfer_ms),
        ">TPOT mean": lambda plan: _ms(plan.tpot_ms),
        f">TPOT {tail}": lambda plan: _ms(plan.tpot_tail_ms),
        "basis": lambda plan: plan.basis,
    }
    cost: dict[str, Callable[[FleetPlan], str]] = {
        ">chips": lambda plan: f"{plan.chips:,}",
        ">MFU": lambda plan: f"{plan.mfu:.1%}",
        ">kW": lambda plan: format_figure(plan.power_kw),
        ">cost/hour": lambda plan: money(plan.cost_per_hour),
        ">cost/1M tokens": lambda plan: money(plan.cost_per_million_tokens),
    }
    stages = [
        ["" if index else str(rank), *(cell(stage) for cell in STAGE_COLUMNS.values())]
        for rank, plan in enumerate(plans, 1)
        for index, stage in enumerate(plan.stages)
    ]
    figures = [numbered_table(columns, enumerate(plans, 1)) for columns in (speed, cost)]
    return [([">#", *STAGE_COLUMNS], stages), *figures]


def fleet_notes(plans: Sequence["FleetPlan"]) -> list[str]:
    notes = []
    if any(plan.cost_per_hour is None for plan in plans):
        notes.append(
            "Plans without a price come last, the lowest power draw first. "
            "To compare them, give each a --price."
        )
    return notes


def _ms(milliseconds: float | None) -> str:
    return "–" if milliseconds is None else format_duration(milliseconds / 1e3)
