"""Estimates every row of a table, whichever kind it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.tables import Row, RowError, Table, read_table
from myriad_hwsim.tables.kind import Context, TableKind

_MOST_BYTES = 16_000_000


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


def estimate_rows(
    context: Context, kinds: Sequence[TableKind]
) -> tuple[TableKind, list[RowEstimate]]:
    """The table's kind, and an estimate for each of its rows."""
    names = {name for kind in kinds for name in (*kind.required, *kind.optional, *kind.measured)}
    aliases = {name: others for kind in kinds for name, others in kind.aliases.items()}
    table = read_table(context.table, {"id", "source", *names}, aliases, _MOST_BYTES)
    kind = _kind_of(table, kinds)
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


def _kind_of(table: Table, kinds: Sequence[TableKind]) -> TableKind:
    shared = {"system", "chips"}

    def telling_share(kind: TableKind) -> float:
        telling = set(kind.required) - shared
        return len(telling.intersection(table.columns)) / len(telling)

    kind = max(kinds, key=telling_share)
    if telling_share(kind) == 0:
        needs = "; ".join(f"{kind.name} needs {', '.join(kind.required)}" for kind in kinds)
        raise InvalidInput(
            f"{table.path}: its columns fit no kind of table that can be estimated: {needs}.",
            RowError.reason,
        )
    table.require(*kind.required)
    return kind


def _results(row: Row, kind: TableKind) -> dict[str, float]:
    results = {}
    for column in kind.measured:
        value = row.optional_number(column)
        if value is not None and value < 0:
            raise row.error("a measured result cannot be negative.", column)
        if value:
            results[column] = value
    return results
