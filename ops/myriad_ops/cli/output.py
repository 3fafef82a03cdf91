"""How commands print: tables for people and JSON for scripts on stdout, the rest on stderr."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]

_PIPED_WIDTH = 200


def console(stderr: bool = False) -> "Console":
    """A console on which users' text stays text, and which cuts nothing short in a pipe."""
    from rich.console import Console

    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        markup=False,
        emoji=False,
        highlight=False,
        width=_PIPED_WIDTH if piped else None,
    )


def print_json(document: Any) -> None:
    """Print plain data, in which pydantic models may appear at any depth."""
    from pydantic_core import to_json

    sys.stdout.flush()
    sys.stdout.buffer.write(to_json(document, indent=2, inf_nan_mode="null") + b"\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    """Print a table. A header that starts with `>` aligns its column to the right."""
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        justify: Any = "right" if header.startswith(">") else "left"
        table.add_column(header.removeprefix(">"), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*("–" if cell is None else str(cell) for cell in row))
    if title:
        console().print(title, style="bold")
    _print_unpadded(table)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Print `name  value` lines, leaving out those with no value."""
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in fields:
        if value is not None and value != "":
            grid.add_row(name, str(value))
    _print_unpadded(grid)


def note(message: str) -> None:
    """Tell the person something that is no part of the result."""
    print(message, file=sys.stderr, flush=True)


def _print_unpadded(table: "Table") -> None:
    """Rich pads every line to the table's width, and the spaces wrap in a narrower window."""
    out = console()
    with out.capture() as captured:
        out.print(table)
    sys.stdout.writelines(f"{line.rstrip()}\n" for line in captured.get().splitlines())
