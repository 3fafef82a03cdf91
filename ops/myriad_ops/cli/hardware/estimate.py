"""`myriad estimate`: a table of runs in, a table of predictions out."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from myriad.units import counted
from myriad_ops.cli.inputs import Encoding, SystemFiles, catalog_with
from myriad_ops.cli.output import JsonFlag, note, print_json, print_table

if TYPE_CHECKING:
    from myriad_hwsim.tables import RowEstimate, TableKind

_MOST_NOTES = 5


def estimate(
    table: Annotated[
        Path, typer.Argument(help="A CSV of collectives, training runs or inference runs.")
    ],
    models: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A folder with NAME.json for each model."),
    ] = None,
    system_files: SystemFiles = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
) -> None:
    """Predict every run in a table, and report the error where it holds results."""
    from myriad_hwsim.tables import estimate_table

    notes: list[str] = []
    kind, rows = estimate_table(table, catalog_with(system_files), models, notes)
    for line in notes:
        note(line)
    if as_json:
        print_json([_document(row) for row in rows])
    else:
        _print_rows(kind, rows)
    for line in _summary(kind, rows):
        (note if as_json else print)(line)


def _document(row: "RowEstimate") -> dict[str, Any]:
    compared = {"measured": row.measured, "error": row.errors} if row.measured else {}
    return {"id": row.id, **row.estimate, **compared}


def _print_rows(kind: "TableKind", rows: Sequence["RowEstimate"]) -> None:
    compared = [name for name in kind.measured if any(name in row.errors for row in rows)]
    numeric = {key for row in rows for key, v in row.estimate.items() if type(v) in (int, float)}
    headers = ["id", *(f">{key}" if key in numeric else key for key in kind.shown)]
    headers += [
        ">error" if len(kind.measured) == 1 else f">{n.split('_')[0]} err" for n in compared
    ]
    print_table(
        headers,
        (
            [row.id]
            + [_cell(row.estimate.get(key)) for key in kind.shown]
            + [f"{row.errors[name]:+.0%}" if name in row.errors else None for name in compared]
            for row in rows
        ),
    )
    print()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return value


def _summary(kind: "TableKind", rows: Sequence["RowEstimate"]) -> list[str]:
    from myriad_hwsim.calibration.scoring import across_sources

    lines = [f"{counted(len(rows), 'row')} of {kind.name}, simulated."]
    if guessed := sum(row.estimate.get("basis") == "datasheet" for row in rows):
        lines.append(f"Rows that rest on datasheets alone, with no measurements: {guessed:,}.")
    if unlike := sum(row.estimate.get("basis") == "extrapolated" for row in rows):
        lines.append(f"Rows unlike any measured run, and so extrapolated: {unlike:,}.")
    noted = [f"Row {row.id}: {row.estimate['note']}" for row in rows if row.estimate.get("note")]
    lines += noted[:_MOST_NOTES]
    if noted[_MOST_NOTES:]:
        lines.append(f"… and {len(noted) - _MOST_NOTES:,} more notes, which --json gives.")
    if any(row.errors for row in rows):
        lines.append("A row's error is predicted ÷ measured − 1. Averages ignore its sign.")
    for name in kind.measured:
        errors = [(row.source or "", abs(row.errors[name])) for row in rows if name in row.errors]
        if errors:
            sources = len({source for source, _ in errors})
            lines.append(
                f"Error in {name} on {counted(len(errors), 'measured row')}: "
                f"median {across_sources(errors, statistics.median):.1%}, "
                f"mean {across_sources(errors):.1%}"
                + (f", averaged across {sources} sources." if sources > 1 else ".")
            )
    return lines
