"""Estimates every row of a table, whichever kind it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.grids import RowError
from myriad.files.tables import Row, Table, read_table
from myriad_hwsim.catalog import Catalog
from myriad_hwsim.tables.collectives import COLLECTIVES
from myriad_hwsim.tables.disaggregated import DISAGGREGATED, STAGE_COLUMNS
from myriad_hwsim.tables.inference import INFERENCE
from myriad_hwsim.tables.kind import Context, TableKind
from myriad_hwsim.tables.training import TRAINING

_KINDS = (COLLECTIVES, TRAINING, INFERENCE)
_MOST_BYTES = 16_000_000
_MOST_ROWS = 100_000
_LEAST_RESULT = 1e-9


@dataclass(frozen=True)
class RowEstimate:
    id: str
    """The row's own, or its place in the table from 1."""
    source: str | None
    estimate: dict[str, Any]
    measured: dict[str, float]
    """Those results that the row gives."""

    @property
    def errors(self) -> dict[str, float]:
        """Predicted ÷ measured − 1, for each result that has an estimate."""
        return {
            column: self.estimate[column] / measured - 1
            for column, measured in self.measured.items()
            if self.estimate.get(column) is not None
        }


def estimate_table(
    path: Path, catalog: Catalog, models: Path | None = None, notes: list[str] | None = None
) -> tuple[TableKind, list[RowEstimate]]:
    """The table's kind, told from its columns, and an estimate for each of its rows.

    `notes` is told of the columns that were ignored, since one may be a misspelt setting.
    """
    names = {name for kind in (*_KINDS, DISAGGREGATED) for name in kind.columns}
    aliases = {name: others for kind in _KINDS for name, others in kind.aliases.items()}
    table = read_table(path, {"id", "source", *names}, aliases, _MOST_BYTES)
    kind, context = _kind_of(table), Context(catalog, path, models)
    if notes is not None:
        notes += table.ignored_note({"id", "source", *kind.columns})
    for row in islice(table, _MOST_ROWS, None):
        raise row.error(f"over the limit of {_MOST_ROWS:,} rows. Split the table.")
    # An estimate that cannot see a row's name or results cannot lean on them.
    hidden = set(table.columns) - {*kind.required, *kind.optional}
    estimates = []
    for number, row in enumerate(table, start=1):
        with at_line_of(row):
            estimate = kind.estimate(row.without(hidden), context)
        name = row.optional_text("id") or str(number)
        estimates.append(
            RowEstimate(name, row.optional_text("source"), estimate, _results(row, kind))
        )
    return kind, estimates


@contextmanager
def at_line_of(row: Row) -> Iterator[None]:
    """Give any `InvalidInput` the row's file and line."""
    try:
        yield
    except RowError:
        raise
    except InvalidInput as error:
        raise InvalidInput(str(row.error(str(error))), error.reason) from None


def _kind_of(table: Table) -> TableKind:
    shared = {"system", "chips"}

    def telling_share(kind: TableKind) -> float:
        telling = set(kind.required) - shared
        return len(telling.intersection(table.columns)) / len(telling)

    kind = max(_KINDS, key=telling_share)
    if set(STAGE_COLUMNS).intersection(table.columns):
        kind = DISAGGREGATED
    if telling_share(kind) == 0:
        needs = "; ".join(f"{kind.name} needs {', '.join(kind.required)}" for kind in _KINDS)
        raise InvalidInput(
            f"{table.path}: its columns fit no kind of table that can be estimated: {needs}.",
            RowError.reason,
        )
    table.require(*kind.required)
    return kind


def _results(row: Row, kind: TableKind) -> dict[str, float]:
    results = {}
    for column in kind.measured:
        if value := row.optional_number(column):
            if value < _LEAST_RESULT:
                raise row.error(f"{value:g} is not a result that could be measured.", column)
            results[column] = value
    return results
