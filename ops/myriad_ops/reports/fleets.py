"""The report of the plans for a request rate."""

from collections.abc import Sequence

from myriad.resources import Refusal
from myriad.specs.jobs import SimulatedServeSpec
from myriad.units import counted
from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan
from myriad_ops.cli.planning.fleet_view import (
    PHASES,
    describe_demand,
    fleet_notes,
    fleet_tables,
    latency_legend,
)
from myriad_ops.cli.planning.plan_view import format_figure
from myriad_ops.reports.page import Notes, Page, Section, Sheet, Table, Tile
from myriad_ops.reports.words import duration

_ARRIVALS = "The requests are all of one size, and arrive at random."
_STAGE = ("role", "pool", "system", "replicas", "chips", "concurrency")
_LAYOUT = ("tp", "pp", "ep")
_FIGURES = (
    *("ttft_ms", "ttft_tail_ms", "kv_transfer_ms", "tpot_ms", "tpot_tail_ms", "tokens_per_s"),
    *("mfu", "power_kw", "cost_per_hour", "cost_per_million_tokens", "basis"),
)


def fleets_sheet(plans: Sequence[FleetPlan]) -> Sheet:
    """A row for each stage of each plan. The figures are the whole plan's."""
    rows = (
        [
            rank,
            *(getattr(stage, name) for name in _STAGE),
            *(getattr(stage.layout, name) for name in _LAYOUT),
            *(getattr(plan, name) for name in _FIGURES),
        ]
        for rank, plan in enumerate(plans, 1)
        for stage in plan.stages
    )
    return ["rank", *_STAGE, *_LAYOUT, *_FIGURES], rows


def fleets_page(
    title: str,
    spec: SimulatedServeSpec,
    plans: Sequence[FleetPlan],
    refusals: Sequence[tuple[str, Refusal]],
) -> Page:
    best, share = plans[0], f"for {spec.target.share * 100:g}% of requests"
    stages, speed, cost = (Table(*table) for table in fleet_tables(plans, spec.target.share))
    tiles = [
        Tile("Cheapest", counted(best.chips, "chip"), " + ".join(best.pools)),
        Tile("Cost per hour", format_figure(best.cost_per_hour, "unknown", "$")),
        Tile("First token", duration(best.ttft_tail_ms / 1e3), share),
        Tile("Each later token", duration(best.tpot_tail_ms / 1e3), share),
    ]
    sections = [
        Section("Plans, cheapest first", " ".join([PHASES, *fleet_notes(plans)]), [stages]),
        Section("Latency", f"{_ARRIVALS} {latency_legend(spec.target.share)}", [speed]),
        Section("Cost", "Of all replicas together. Only output tokens are counted.", [cost]),
    ]
    if refusals:
        refused = Notes([f"{pool}: {refusal}" for pool, refusal in refusals])
        sections.append(Section("Where it cannot run", "", [refused]))
    return Page("Plan", title, describe_demand(spec), tiles, sections)
