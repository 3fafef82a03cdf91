"""Estimates for tables of runs, such as those in `measurements/`."""

from pathlib import Path

from myriad_hwsim.catalog import Catalog
from myriad_hwsim.tables.collectives import COLLECTIVES
from myriad_hwsim.tables.estimating import RowEstimate, estimate_rows
from myriad_hwsim.tables.inference import INFERENCE
from myriad_hwsim.tables.kind import Context, TableKind
from myriad_hwsim.tables.training import TRAINING

KINDS: tuple[TableKind, ...] = (
    # One line for each kind of table.
    COLLECTIVES,
    TRAINING,
    INFERENCE,
)


def estimate_table(
    path: Path, catalog: Catalog, models: Path | None = None
) -> tuple[TableKind, list[RowEstimate]]:
    """Tell the table's kind from its columns, and estimate each row."""
    return estimate_rows(Context(catalog, path, models), KINDS)


__all__ = ["KINDS", "Context", "RowEstimate", "TableKind", "estimate_table"]
