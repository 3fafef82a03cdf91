"""`myriad route`: model names that stand for several models."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import myriad
from myriad.units import format_duration
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding, Tenant
from myriad_ops.cli.models import route_training
from myriad_ops.cli.output import JsonFlag, console, note, print_fields, print_json, print_table

if TYPE_CHECKING:
    from myriad.routes import Route, RouteModelStatus

route_commands = group("Send each prompt to the cheapest model that will do.")

route_commands.command()(route_training.train)
route_commands.command()(route_training.decide)


@route_commands.command()
def apply(
    file: Annotated[Path, typer.Argument(metavar="ROUTE.yaml")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check it.")] = False,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Create or replace a route, which then answers at the gateway."""
    from myriad.specs.routes import load_route

    spec = load_route(file)
    with myriad.Client() as client:
        route = client.routes.apply(spec, validate_only=dry_run)
    (print_json if as_json else _print_route)(route)
    if dry_run:
        note("Nothing was changed.")


@route_commands.command("list")
def list_routes(tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """List the tenant's routes."""
    with myriad.Client() as client:
        (print_json if as_json else _print_routes)(client.routes.list(tenant=tenant))


@route_commands.command()
def show(name: str, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Show a route, and what each of its models has answered and cost."""
    with myriad.Client() as client:
        (print_json if as_json else _print_route)(client.routes.get(name, tenant=tenant))


@route_commands.command()
def delete(name: str, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Delete a route. Its models stay."""
    with myriad.Client() as client:
        route = client.routes.delete(name, tenant=tenant)
    if as_json:
        print_json(route)
    else:
        note(f"Deleted {route.name}.")


def _print_routes(routes: Sequence["Route"]) -> None:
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


def _print_route(route: "Route") -> None:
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
