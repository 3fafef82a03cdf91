"""Commands for tokens and the audit log."""

from typing import Annotated

import typer

import myriad
from myriad_ops.cli.output import JsonFlag, print_json

commands = typer.Typer()
_token = typer.Typer(help="Manage access.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(_token, name="token")


@_token.command("create")
def create_token(
    tenant: Annotated[str, typer.Option()],
    role: Annotated[str, typer.Option(help="admin, user or viewer.")],
    name: Annotated[str | None, typer.Option(help="Shown on the jobs that it submits.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a token. It is shown once, and clients take it from MYRIAD_TOKEN."""
    with myriad.Client() as client:
        token = client.create_token(tenant, role, name=name)
    if as_json:
        print_json({"token": token})
    else:
        print(token)
