"""Estimates for tables of runs, such as those in `measurements/`."""

from myriad_hwsim.tables.estimating import RowEstimate, estimate_table
from myriad_hwsim.tables.kind import TableKind

__all__ = ["RowEstimate", "TableKind", "estimate_table"]
