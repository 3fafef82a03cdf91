"""Routes and their training, as tables."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from myriad.units import format_duration
from myriad_ops.cli.output import console, note, print_fields, print_table

if TYPE_CHECKING:
    from myriad.routes import Route, RouteModelStatus
    from myriad_modelbuilder.models.routing.report import Report

_CURVE_ROWS = 10


def print_routes(routes: Sequence["Route"]) -> None:
    print_table(
        ["name", "strategy", "models", ">answered", ">cached"],
        (
            [
                route.name,
                route.strategy,
                ", ".join(model.name for model in route.models),
                f"{sum(model.answered for model in route.models):,}",
                f"{route.cache_hits:,}" if route.cache_s else None,
            ]
            for route in routes
        ),
    )


def print_route(route: "Route") -> None:
    hits = f"{route.cache_hits:,} hits"
    print_fields(
        [
            ("route", route.name),
            ("tenant", route.tenant),
            ("strategy", route.strategy),
            ("threshold", None if route.threshold is None else f"{route.threshold:.4g}"),
            ("trained for", route.quality and f"{route.quality:.1%} of the best model's score"),
            ("cache", route.cache_s and f"{format_duration(route.cache_s)}, {hits}"),
        ]
    )
    console().print()
    print_table(
        ["model", "", ">answered", ">escalated", ">failed", ">cost"],
        (
            [
                model.name,
                _state(model),
                *(f"{count:,}" for count in (model.answered, model.escalated, model.failed)),
                None if model.cost is None else f"{model.cost:.6g}",
            ]
            for model in route.models
        ),
    )
    for model in route.models:
        if model.failure:
            note(f"{model.name}: {model.failure}")


def _state(model: "RouteModelStatus") -> str:
    if not model.served:
        return "not served"
    return "failing" if model.failure else "spare" if model.spare else ""


def print_report(report: "Report") -> None:
    chosen, promise = report.chosen, report.promise
    print_table(
        ["model", ">cost", ">score", ">answers"],
        (
            [
                model.name,
                f"{model.cost:.4g}",
                f"{model.score:.4g}",
                "dropped" if model.dropped_for else f"{chosen.shares.get(model.name, 0):.1%}",
            ]
            for model in report.models
        ),
    )
    if report.curve:
        shown = [*report.curve[:: -max(1, len(report.curve) // _CURVE_ROWS)], chosen]
        console().print()
        print_table(
            [">cost", ">quality", ">less margin", ">at random", ""],
            (
                [
                    *(f"{x:.1%}" for x in (p.cost, p.quality, p.quality_low, p.random_quality)),
                    "chosen" if p is chosen else "",
                ]
                for p in sorted({id(p): p for p in shown}.values(), key=lambda p: p.cost)
            ),
            f"As shares of {report.best} alone, measured on {report.rows:,} held-out prompts",
        )
    console().print()
    if chosen.threshold is not None:
        kept = (
            f"{chosen.quality:.1%}; at least {promise.quality:.1%} over the next "
            f"{promise.sample:,} prompts, with {promise.confidence:.1%} confidence"
        )
        print_fields(
            [
                ("saving", f"{report.saving:.1%} (at random: {report.random_saving:.1%})"),
                ("quality", kept),
                ("threshold", f"{chosen.threshold:.4g}"),
                ("APGR", f"{report.apgr:.3f}"),
            ]
        )
    for line in report.notes:
        console().print(line)
