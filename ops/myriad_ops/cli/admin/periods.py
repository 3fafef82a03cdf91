"""The options that say when a maintenance window or a reservation begins and ends."""

from typing import Annotated

import typer

from myriad.errors import InvalidInput
from myriad_ops.cli.inputs import date_option, duration_option

At = Annotated[
    str | None, typer.Option(metavar="DATE", help="Its start, such as '2027-03-01 09:00'.")
]
In = Annotated[str | None, typer.Option("--in", help="Or how long until then: 2h, or 0 for now.")]
For = Annotated[str | None, typer.Option("--for", help="Its length, such as 4h.")]
Until = Annotated[
    str | None, typer.Option(metavar="DATE", help="Or its end. A day counts in full.")
]


def period(
    at: str | None, starts_in: str | None, duration: str | None, until: str | None
) -> dict[str, float | None]:
    """As a spec's fields. Its start stops jobs, so nothing about it is guessed."""
    if (at is None) == (starts_in is None):
        raise InvalidInput("Say when it starts, with either --at or --in. For now, give --in 0.")
    if (duration is None) == (until is None):
        raise InvalidInput("Say when it ends, with either --for or --until.")
    return {
        "at": None if at is None else date_option("--at", at),
        "starts_in": None if starts_in is None else _with_unit("--in", starts_in),
        "duration": None if duration is None else _with_unit("--for", duration),
        "until": None if until is None else date_option("--until", until, end=True),
    }


def _with_unit(option: str, text: str) -> float:
    seconds, text = duration_option(option, text), text.strip()
    if seconds and text.replace(".", "").isdecimal():
        raise InvalidInput(f"{option}: {text} needs a unit, as in {text}h, {text}d or {text}s.")
    return seconds
