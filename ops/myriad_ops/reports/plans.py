"""One job's plans in detail, for a sheet or a report."""

from collections.abc import Sequence

from myriad.resources import Plan
from myriad.specs.jobs import Layout
from myriad_ops.cli.planning.plan_view import (
    describe_layout,
    explain_choice,
    ranking_legend,
    ranking_tables,
)
from myriad_ops.reports import words
from myriad_ops.reports.charts import Axis, Bar, Dot, Key, Plot, colour
from myriad_ops.reports.page import Section, Sheet, Table

# The first release's columns keep their places, and later ones follow.
_FIGURES = (
    *("step_s", "step_s_low", "step_s_high", "compute_s", "communication_s", "bubble_s"),
    *("tokens_per_s", "mfu", "memory_bytes", "memory_capacity_bytes", "domains", "pods", "basis"),
    *("days", "energy_kwh", "cost", "cost_per_million_tokens", "efficiency", "ttft_ms", "tpot_ms"),
    *("concurrency", "days_low", "days_high", "cost_low", "cost_high", "effective_time"),
    "purchase_price",
)
_PARTS = {
    "compute_s": Key("compute", "c0"),
    "communication_s": Key("communication", "c1"),
    "bubble_s": Key("pipeline bubble", "c3"),
}


def plans_sheet(plans: Sequence[Plan]) -> Sheet:
    """A row for each plan, best first."""
    rows = (
        [
            *(rank, "+".join(plan.pools), "+".join(share.system for share in plan.shares)),
            *(_chips(plan), *dict(plan.layout).values(), *(getattr(plan, n) for n in _FIGURES)),
            getattr(plan, "safe_chips", None),
            "; ".join(dict.fromkeys(share.price_source for share in plan.shares)),
            " ".join(plan.warnings),
        ]
        for rank, plan in enumerate(plans, 1)
    )
    first = ["rank", "pools", "systems", "chips", *Layout.model_fields]
    return [*first, *_FIGURES, "safe_chips", "price_source", "warnings"], rows


def plan_sections(plans: Sequence[Plan], explains: bool) -> list[Section]:
    places, breakdown, totals = (Table(*table) for table in ranking_tables(plans))
    about = ranking_legend(plans)
    if explains and len({plan.chips for plan in plans}) == 1 < len(plans):
        about = f"{explain_choice(*plans[:2])} {about}"
    return [
        Section("For engineers: how each plan runs", about, [places]),
        _time_breakdown(plans, breakdown),
        _cost_against_speed(plans, totals),
    ]


def _chips(plan: Plan) -> int:
    return sum(share.chips for share in plan.shares)


def _hardware(plan: Plan) -> str:
    return " + ".join(plan.pools)


def _money(dollars: float) -> str:
    return f"${dollars:.2f}" if 0.1 <= dollars < 100 else f"${words.amount(dollars)}"


def _time_breakdown(plans: Sequence[Plan], table: Table) -> Section:
    def bar(plan: Plan) -> Bar:
        parts = ((key, getattr(plan, name)) for name, key in _PARTS.items())
        return Bar.of(
            [(key.colour, s, f"{key.label}: {s / plan.step_s:.0%}") for key, s in parts],
            max(each.step_s for each in plans),
        )

    rank, *headers = table.headers
    rows = [[row[0], bar(plan), *row[1:]] for row, plan in zip(table.rows, plans, strict=True)]
    return Section(
        "Where the time goes",
        "One step or, for serving, one token. Communication is what compute does not hide.",
        [Table([rank, "", *headers], rows, list(_PARTS.values()))],
    )


def _cost_against_speed(plans: Sequence[Plan], totals: Table) -> Section:
    """Where no plan has a price, chip-hours stand in for it."""
    priced = any(plan.cost_per_million_tokens is not None for plan in plans)
    homes = list(dict.fromkeys(map(_hardware, plans)))
    dots, unpriced = {}, []
    for rank, plan in enumerate(plans, 1):
        speed, home = plan.tokens_per_s, _hardware(plan)
        cost = plan.cost_per_million_tokens if priced else _chips(plan) * 1e6 / speed / 3600
        if cost is None:
            unpriced.append(str(rank))
            continue
        hint = f"Plan {rank}: {_chips(plan):,} chips of {home}, {describe_layout(plan.layout)}"
        slowest, fastest = (speed * plan.step_s / s for s in (plan.step_s_high, plan.step_s_low))
        dots[rank] = Dot(
            colour(homes.index(home)), str(rank), hint, speed, cost, (slowest, fastest)
        )
    drawn = list(dots.values())
    title, label = ("Cost", _money) if priced else ("Chip-hours", words.amount)
    plot = Plot(
        Axis.linear("Tokens a second", max(dot.x_range[1] for dot in drawn), words.amount),
        Axis.linear(f"{title} of a million tokens", 1.05 * max(dot.y for dot in drawn), label),
        dots=drawn,
        dot_keys=[
            Key(home, colour(index))
            for index, home in enumerate(homes)
            if any(_hardware(plans[rank - 1]) == home for rank in dots)
        ],
    )
    text = "Lower and further right is better. Each line is the 80% range of speed."
    if not priced:
        text += " No plan has a price, so cost is in chip-hours."
    if unpriced:
        text += f" Not shown, having no price: plan {', '.join(unpriced)}."
    return Section("Cost against speed", text, [plot, totals])
