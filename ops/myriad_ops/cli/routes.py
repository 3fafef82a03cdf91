"""Commands about routes."""

import typer

commands = typer.Typer()
