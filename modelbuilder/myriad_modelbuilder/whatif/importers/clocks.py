"""Settles the unit of each column of times from the evidence in the file, or refuses to guess."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from myriad.errors import InvalidInput
from myriad.units import format_duration
from myriad_modelbuilder.whatif.importers.headings import MOMENTS, UNIT_S
from myriad_modelbuilder.whatif.importers.scanner import Scan, TimeColumn

Seconds = NDArray[np.float64]
DATE_ORDERS = ("dmy", "mdy", "ymd")

_YEAR_S = 365 * 86400.0
_UNIX_TIME_S = (1.2e9, 2.5e9)  # 2008 to 2049.
_SPREADSHEET_DAYS = (39448, 54789)  # The same years, as spreadsheets count days.
_LONGEST_TRACE_S = 10 * _YEAR_S
_LONGEST_USUAL_JOB_S = 30 * 86400.0
_FINE_UNITS = ("s", "ms", "us", "ns")


class Clocks:
    """Each time column in seconds, with NaN where it has no value. `notes` says what was taken."""

    def __init__(self, scan: Scan, units: Mapping[str, str], notes: list[str]) -> None:
        self._scan, self._columns, self._notes = scan, scan.times, notes
        self._given = units
        self._units = {
            role: unit for role in self._columns if (unit := self._stated_unit(role)) is not None
        }
        self._order = self._date_order()

    def moments(self) -> dict[str, Seconds]:
        """Submissions, starts and ends, which share one unit unless they state their own."""
        roles = [role for role in MOMENTS if role in self._columns]
        if unsettled := [role for role in roles if self._is_unsettled(role)]:
            stated = [self._units[role] for role in roles if role in self._units]
            unit, why = (stated[0], "like the others") if stated else self._moment_unit(unsettled)
            for role in unsettled:
                self._take(role, unit, why)
        moments = {role: self._seconds(role) for role in roles}
        if _usual(moments["submit"]) >= _UNIX_TIME_S[0]:
            for seconds in moments.values():  # Among dates, the start of 1970 stands for never.
                seconds[seconds < UNIT_S["d"]] = np.nan
        return moments

    def span(self, role: str) -> Seconds:
        """A run time or a wait. With no unit it is in seconds, if nothing suggests otherwise."""
        if self._is_unsettled(role):
            others = {unit for other, unit in self._units.items() if other != "limit"} - {"s"}
            values = self._bare(role)
            if others:
                raise self._ask(role, f"has no unit, and other columns are in {min(others)}")
            if np.median(values) > _LONGEST_USUAL_JOB_S or values.max() > _LONGEST_TRACE_S:
                raise self._ask(role, "has no unit, and its values are too large for seconds")
            self._take(role, "s", f"assumed; if not, give --unit {role}=UNIT")
        return self._seconds(role)

    def limits(self, durations_s: Seconds) -> Seconds:
        """Time limits. With no unit they are in the smallest one under which they held."""
        if self._is_unsettled("limit"):
            values = np.frombuffer(self._columns["limit"].values)
            known = (values > 0) & (durations_s >= 0)
            for unit in ("s", "min", "h"):
                held = durations_s[known] <= values[known] * UNIT_S[unit] * 1.05
                if not known.any() or held.mean() >= 0.9:
                    self._take("limit", unit, "the smallest unit in which jobs kept their limits")
                    break
            else:
                raise self._ask("limit", "has no unit, and the jobs outrun it")
        return self._seconds("limit")

    def _stated_unit(self, role: str) -> str | None:
        column = self._columns[role]
        if self._given.get(role) in UNIT_S:
            return self._given[role]
        if column.short_clock and self._scan.is_slurm:
            return "min"
        return column.heading.unit

    def _is_unsettled(self, role: str) -> bool:
        column = self._columns[role]
        if column.short_clock and self._units.get(role) not in ("min", "h"):
            problem = f"holds {column.short_clock!r}, which may be in hours or minutes"
            raise self._ask(role, problem, "h or min")
        return role not in self._units and any(column.is_bare)

    def _take(self, role: str, unit: str, why: str) -> None:
        self._units[role] = unit
        self._notes.append(f"{self._columns[role].heading.text} is in {unit}: {why}.")

    def _moment_unit(self, roles: list[str]) -> tuple[str, str]:
        values = self._bare(roles[0])
        for unit in _FINE_UNITS:
            share = _share_within(values[values > 0] * UNIT_S[unit], _UNIX_TIME_S)
            if share == 1:
                return unit, "its values are Unix times"
            if share > 0.9:
                raise self._ask(roles[0], "mixes Unix times with other numbers", unit)
        if len(values) < np.isfinite(self._seconds(roles[0])).sum():
            raise self._ask(roles[0], "mixes dates with bare numbers")
        if _share_within(values, _SPREADSHEET_DAYS) > 0.9 and (values % 1).any():
            raise self._ask(roles[0], "may hold a spreadsheet's day numbers", "d or s")
        if "duration" not in self._columns:
            runs = self._seconds("end") - self._seconds("start") if "end" in roles else values * 0
            if _usual(runs) > _LONGEST_USUAL_JOB_S or np.ptp(values) > _LONGEST_TRACE_S:
                raise self._ask(roles[0], "has no unit, and its values are too large for seconds")
            return "s", f"assumed; if not, give --unit {roles[0]}=UNIT"
        if {"start", "end"} <= set(roles) and not self._is_unsettled("duration"):
            run = _usual(self._seconds("end") - self._seconds("start"))
            for unit, unit_s in UNIT_S.items():
                if np.isclose(run * unit_s, _usual(self._seconds("duration")), rtol=0.1):
                    return unit, "only then do the starts and ends match the run times"
        if (unit := self._units.get("duration", "s")) != "s":
            raise self._ask(roles[0], f"has no unit, and the run times are in {unit}")
        return self._unit_beside(roles[0], self._seconds("duration"))

    def _unit_beside(self, role: str, durations_s: Seconds) -> tuple[str, str]:
        """The one unit in which the submissions span a time that suits the jobs' lengths."""
        extent = float(np.ptp(self._bare(role)))
        durations_s = durations_s[durations_s >= 0]
        shortest_s = max(durations_s.max(initial=0), 3600)
        suits = [
            unit
            for unit in _FINE_UNITS
            if extent * UNIT_S[unit] <= _LONGEST_TRACE_S
            and (unit == "s" or extent * UNIT_S[unit] >= shortest_s)
        ]
        is_busy_in_seconds = extent <= min(_YEAR_S, 10 * durations_s.sum())
        if suits == ["s"] or is_busy_in_seconds:
            return "s", f"assumed, as it suits the run times; if not, give --unit {role}=UNIT"
        if len(suits) != 1:
            raise self._ask(role, "has no unit", " or ".join(suits) or "UNIT")
        spanned = format_duration(extent * UNIT_S[suits[0]])
        return suits[0], f"the trace then spans {spanned}, and no other unit suits the run times"

    def _date_order(self) -> str | None:
        """The order of day and month that reads the most dates, in all columns together."""
        columns = {role: column for role, column in self._columns.items() if column.unordered}
        if given := [unit for unit in self._given.values() if unit in DATE_ORDERS]:
            return given[0]
        if not columns:
            return None
        readings = {
            order: np.concatenate([_in_order(column, order) for column in columns.values()])
            for order in DATE_ORDERS
        }
        read = {order: np.isfinite(values).sum() for order, values in readings.items()}
        best, *tied = [order for order in DATE_ORDERS if read[order] == max(read.values())]
        if any(not np.array_equal(readings[best], readings[o], equal_nan=True) for o in tied):
            role, column = next(iter(columns.items()))
            row, text = column.unordered or (0, "")
            problem = f"holds {text!r} on line {self._scan.lines[row]}, and no date shows the order"
            raise self._ask(role, f"{problem} of day and month", " or ".join([best, *tied]))
        self._notes.append(f"Dates are in the order {best}: no other reads them differently.")
        return best

    def _bare(self, role: str) -> Seconds:
        column = self._columns[role]
        return np.compress(np.frombuffer(column.is_bare, dtype=bool), np.frombuffer(column.values))

    def _seconds(self, role: str) -> Seconds:
        column = self._columns[role]
        values = np.frombuffer(column.values)
        if column.unordered and self._order:
            values = np.fmin(values, _in_order(column, self._order))
        is_bare = np.frombuffer(column.is_bare, dtype=bool)
        unit_s = UNIT_S[self._units.get(role, "s")]
        return np.where(is_bare, values * unit_s, values)

    def _ask(self, role: str, problem: str, choices: str = "UNIT") -> InvalidInput:
        options = " or ".join(f"--unit {role}={choice}" for choice in choices.split(" or "))
        units = f" ({', '.join(UNIT_S)})" if choices == "UNIT" else ""
        heading = self._columns[role].heading.text
        return InvalidInput(f"{heading} {problem}. Give {options}{units}.", "AMBIGUOUS_UNIT")


def _in_order(column: TimeColumn, order: str) -> Seconds:
    values = np.full(len(column.values), np.nan)
    read = column.by_order.get(order, ())
    values[: len(read)] = read
    return values


def _share_within(values: Seconds, bounds: tuple[float, float]) -> float:
    return int(((bounds[0] <= values) & (values <= bounds[1])).sum()) / max(len(values), 1)


def _usual(values: Seconds) -> float:
    positive = values[values > 0]
    return float(np.median(positive)) if len(positive) else 0.0
