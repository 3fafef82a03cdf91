"""`myriad knowledge`."""

import typer

commands = typer.Typer()
