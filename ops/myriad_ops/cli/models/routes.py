"""`myriad route`: model names that stand for several models."""

from pathlib import Path
from typing import Annotated

import typer

import myriad
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding
from myriad_ops.cli.models import route_training
from myriad_ops.cli.models.registry import Tenant
from myriad_ops.cli.models.route_view import print_route, print_routes
from myriad_ops.cli.output import JsonFlag, note, print_json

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
    (print_json if as_json else print_route)(route)
    if dry_run:
        note("Nothing was changed.")


@route_commands.command("list")
def list_routes(tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """List the tenant's routes."""
    with myriad.Client() as client:
        (print_json if as_json else print_routes)(client.routes.list(tenant=tenant))


@route_commands.command()
def show(name: str, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Show a route, and what each of its models has answered and cost."""
    with myriad.Client() as client:
        (print_json if as_json else print_route)(client.routes.get(name, tenant=tenant))


@route_commands.command()
def delete(name: str, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Delete a route. Its models stay."""
    with myriad.Client() as client:
        route = client.routes.delete(name, tenant=tenant)
    if as_json:
        print_json(route)
    else:
        note(f"Deleted {route.name}.")
