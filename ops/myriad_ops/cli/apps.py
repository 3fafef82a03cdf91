"""`myriad app`."""

import typer

commands = typer.Typer()
