"""Commands that hold other commands."""

from collections.abc import Callable

import typer


def group(description: str, **commands: Callable[..., None]) -> typer.Typer:
    made = typer.Typer(
        help=description, no_args_is_help=True, add_completion=False, rich_markup_mode=None
    )
    for name, command in commands.items():
        made.command(name.replace("_", "-"))(command)
    return made
