"""`myriad app`: workflows and agents."""

from typing import Annotated

import typer

import myriad
from myriad_ops.cli.apps import app_export, app_runs
from myriad_ops.cli.apps import app_view as view
from myriad_ops.cli.apps.app_files import AppFile, new, read
from myriad_ops.cli.groups import group
from myriad_ops.cli.inputs import Encoding, Tenant
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import JsonFlag, note, print_json

app_commands = group("Build, deploy and run apps and agents.")

app_commands.command()(new)


@app_commands.command()
def check(file: AppFile, encoding: Encoding = None, as_json: JsonFlag = False) -> None:
    """Check an app's names, types and order, with no server."""
    _, checked = read(file)
    if as_json:
        print_json({"name": checked.spec.name, "blocks": list(checked.blocks.values())})
    else:
        view.print_blocks(list(checked.blocks.values()))
        note("\nNo mistake found. `deploy --dry-run` also checks tools, models and knowledge.")


@app_commands.command()
def deploy(
    file: AppFile,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check it.")] = False,
    tenant: Tenant = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Make this the live version, and serve its models if need be."""
    with myriad.Client() as client, transfer_bars() as progress:
        app = client.apps.deploy(file, tenant=tenant, validate_only=dry_run, progress=progress)
    (print_json if as_json else view.print_deployed)(app)
    if dry_run:
        note("Nothing was changed.")


@app_commands.command("list")
def list_apps(tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """List the tenant's apps."""
    with myriad.Client() as client:
        (print_json if as_json else view.print_apps)(client.apps.list(tenant=tenant))


@app_commands.command()
def show(
    name: str,
    version: Annotated[int, typer.Option(min=0, help="By default, the live one.")] = 0,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Show an app's link, tools, blocks and versions."""
    with myriad.Client() as client:
        app = client.apps.get(name, version=version, tenant=tenant)
    (print_json if as_json else view.print_app)(app)


@app_commands.command()
def rollback(
    name: str,
    to: Annotated[int, typer.Option(min=0, help="By default, what the live one replaced.")] = 0,
    tenant: Tenant = None,
    as_json: JsonFlag = False,
) -> None:
    """Make another version the live one."""
    with myriad.Client() as client:
        app = client.apps.roll_back(name, version=to, tenant=tenant)
    (print_json if as_json else view.print_deployed)(app)


@app_commands.command()
def reset_link(name: str, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Give the app a new link. The old one stops working."""
    with myriad.Client() as client:
        (print_json if as_json else view.print_deployed)(
            client.apps.reset_link(name, tenant=tenant)
        )


@app_commands.command()
def delete(name: str, tenant: Tenant = None, as_json: JsonFlag = False) -> None:
    """Delete an app, with its versions and runs. Its models and knowledge bases stay."""
    with myriad.Client() as client:
        app = client.apps.delete(name, tenant=tenant)
    if as_json:
        print_json(app)
    else:
        note(f"Deleted {app.name}.")


app_commands.command()(app_export.export)
app_commands.command()(app_export.serve)
app_commands.command()(app_runs.run)
app_commands.command()(app_runs.runs)
app_commands.command()(app_runs.trace)
app_commands.command()(app_runs.approve)
app_commands.command()(app_runs.reject)
app_commands.command()(app_runs.cancel)
