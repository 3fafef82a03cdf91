"""`myriad console`."""

import typer

commands = typer.Typer()
