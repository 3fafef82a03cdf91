"""The plans for a request rate in detail, for a sheet or a report."""

from collections.abc import Sequence

from myriad.specs.jobs import SimulatedServeSpec
from myriad_modelbuilder.whatif.sizing.fleet_plans import FleetPlan
from myriad_ops.cli.planning.fleet_view import (
    PHASES,
    fleet_notes,
    fleet_tables,
    latency_legend,
)
from myriad_ops.reports.page import Section, Sheet, Table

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


def fleet_sections(spec: SimulatedServeSpec, plans: Sequence[FleetPlan]) -> list[Section]:
    stages, speed, cost = (Table(*table) for table in fleet_tables(plans, spec.target.share))
    about = " ".join([PHASES, *fleet_notes(plans)])
    return [
        Section("For engineers: every plan, cheapest first", about, [stages]),
        Section("Latency", f"{_ARRIVALS} {latency_legend(spec.target.share)}", [speed]),
        Section("Cost", "Of all replicas together. Only output tokens are counted.", [cost]),
    ]
