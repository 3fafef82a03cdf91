"""`myriad backup` and `myriad restore`."""

import typer

commands = typer.Typer()
