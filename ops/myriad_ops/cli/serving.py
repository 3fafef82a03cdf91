"""Commands that serve models and talk to them."""

import typer

commands = typer.Typer()
