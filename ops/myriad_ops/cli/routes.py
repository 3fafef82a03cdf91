"""`myriad route`: model names that stand for several models."""

import typer

from myriad_ops.cli import route_training

commands = typer.Typer()
_route = typer.Typer(
    help="Send each prompt to the cheapest model that will do.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
commands.add_typer(_route, name="route")

_route.command()(route_training.train)
_route.command()(route_training.decide)
