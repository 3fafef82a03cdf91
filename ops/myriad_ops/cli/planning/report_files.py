"""The `--csv` and `--html` options."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad.errors import InvalidInput
from myriad.files.writing import replacing
from myriad_ops.cli.output import note

if TYPE_CHECKING:
    from myriad_ops.reports.page import Page, Sheet

CsvOption = Annotated[
    Path | None, typer.Option("--csv", metavar="FILE", help="Also write the figures as CSV.")
]
HtmlOption = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", help="Also write a report, as one HTML file."),
]


@dataclass(frozen=True)
class ReportFiles:
    csv: Path | None
    html: Path | None

    def check(self, inputs: Iterable[Path | None]) -> None:
        """Refuse before the work, which may take minutes, what would fail or do harm after it."""
        taken = {os.path.realpath(path): "an input" for path in inputs if path}
        for option, path in (("--csv", self.csv), ("--html", self.html)):
            if path is None:
                continue
            if use := taken.get(real := os.path.realpath(path)):
                raise InvalidInput(f"{option}: {path} is also {use}. Choose another name.")
            if os.path.isdir(real):  # noqa: PTH112 (Path's raises on a long name)
                raise InvalidInput(f"{option}: {path} is a folder. Give a file's name.")
            if not os.access(path, os.W_OK) and not os.access(Path(real).parent, os.W_OK):
                raise InvalidInput(f"{option}: {path.parent} is no folder that you may write in.")
            taken[real] = f"the {option} file"

    def write(self, sheet: "Callable[[], Sheet]", page: "Callable[[], Page]") -> None:
        if self.csv:
            write_sheet(self.csv, sheet())
        if self.html:
            with replacing(self.html) as file:
                file.write(page().html())
            note(f"Wrote {self.html}.")


def write_sheet(path: Path, sheet: "Sheet", *, byte_order_mark: bool = False) -> None:
    from myriad_modelbuilder.safe_csv import write_csv

    with replacing(path) as file:
        file.write("\ufeff" * byte_order_mark)
        write_csv(file, *sheet)
    note(f"Wrote {path}.")
