"""`myriad import`: a team's own jobs and wiring, as a trace and a cluster file."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad.errors import InvalidInput
from myriad_ops.cli.output import note

if TYPE_CHECKING:
    from myriad_modelbuilder.importing.traces import Trace

ColumnOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="ROLE=NAME",
        help="The column of a trace that gives name, submit, start, end, duration, turnaround, "
        "wait, limit, chips, tenant or state. With no NAME, none does. May be repeated.",
    ),
]
UnitOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--unit",
        metavar="ROLE=UNIT",
        help="A column's unit (ns, us, ms, s, min, h, d), its order of date (dmy, mdy, ymd), "
        "or chips=8 for a column of eight-chip nodes. May be repeated.",
    ),
]


def parse_assignments(option: str, texts: Sequence[str] | None) -> dict[str, str]:
    """`["submit=us"]` as `{"submit": "us"}`."""
    assignments = {}
    for text in texts or ():
        role, equals, value = text.partition("=")
        if not equals:
            example = "submit=us" if option == "--unit" else "submit=created_at"
            raise InvalidInput(f"{option} {text}: write it like {option} {example}.")
        assignments[role.strip().lower()] = value.strip()
    return assignments


def load_trace(path: Path, column: Sequence[str] | None, unit: Sequence[str] | None) -> "Trace":
    """Read a trace as the options say, and tell the person what was taken from it."""
    from myriad_modelbuilder.importing.traces import read_trace

    trace = read_trace(
        path, parse_assignments("--column", column), parse_assignments("--unit", unit)
    )
    for line in trace.summary():
        note(line)
    return trace
