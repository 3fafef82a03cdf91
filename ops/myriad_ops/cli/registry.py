"""Commands about models and data sets."""

import typer

commands = typer.Typer()
