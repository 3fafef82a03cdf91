"""Typer's errors about a command line, reworded as a spec's are."""

import re
from typing import Any

from pydantic import ValidationError

from myriad.problems import problem_in, sentence
from myriad.typos import typo_of

_UNKNOWN_COMMAND = re.compile(r"No such command '(.*?)'\.")


def reworded(error: Any) -> Any:
    """Typer quotes pydantic, and offers whatever looks alike: `--cpus` for `--tpus`."""
    if isinstance(error.__cause__, ValidationError):
        error.message = sentence(problem_in(error.__cause__.errors()))
    elif getattr(error, "possibilities", None):
        error.message += f".{_offer(error.option_name, error.possibilities)}"
        error.possibilities = None
    elif unknown := _UNKNOWN_COMMAND.match(error.message):
        error.message = unknown[0] + _offer(unknown[1], error.ctx.command.list_commands(error.ctx))
    return error


def _offer(typed: str, choices: list[str]) -> str:
    return f" Did you mean {meant!r}?" if (meant := typo_of(typed, choices)) else ""
