"""One pass over a table of jobs, which keeps the values and leaves their units for later."""

import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import islice

from myriad.errors import InvalidInput
from myriad.files.grids import AmbiguousNumber, Grid
from myriad.files.tables import NO_VALUE
from myriad.units import counted
from myriad_modelbuilder.safe_csv import unguarded
from myriad_modelbuilder.whatif.importers import sacct, times
from myriad_modelbuilder.whatif.importers.headings import (
    LABELS,
    MOMENTS,
    SLURM_ROLES,
    SPANS,
    THOUSANDTHS,
    UNIT_SPELLINGS,
    ColumnHeading,
    candidates,
    squashed,
)

MOST_LINES = 20_000_000
UNREADABLE = "unreadable"

_SAMPLE_ROWS = 2000
_ISO_LENGTH = len("2024-01-31T12:00:00")
_LARGEST_NUMBER = 1e30  # No time in any unit, and safe to add up.
_ABSENT = NO_VALUE | {"", "unknown", "nat", "invalid", "unlimited", "infinite", "partition_limit"}
_TOTALS = frozenset(("total", "totals", "total:", "subtotal", "grand total"))
_UNFINISHED = {
    **dict.fromkeys(("pending", "pd", "queued", "waiting", "containercreating"), "never started"),
    **dict.fromkeys(
        ("running", "r", "suspended", "in_progress", "inprogress", "in progress"), "still running"
    ),
}
_NEEDED = {
    "submit": "the submission time (such as Submit or submit_time)",
    "duration": "the run time (such as Elapsed or duration, or else Start and End)",
    "chips": "the number of chips (such as AllocTRES or num_gpus)",
}


class _BadShare(ValueError):
    pass


class TimeColumn:
    """A column of times. Each row has either `seconds` or a bare number of some unit, or NaN."""

    def __init__(
        self, heading: ColumnHeading, is_moment: bool, number: Callable[[str], float]
    ) -> None:
        self.heading = heading
        self.values = array("d")
        self.is_bare = bytearray()
        self.by_order: dict[str, array[float]] = {}
        """For dates such as 01/02/2024, the column as each order reads it."""
        self.unordered: tuple[int, str] | None = None
        self.short_clock: str | None = None
        self.unreadable: dict[int, str] = {}
        self._is_moment, self._number = is_moment, number

    def append(self, text: str) -> None:
        if len(text) == _ISO_LENGTH and self._is_moment and (seconds := times.read_iso(text)):
            self.values.append(seconds)  # Most of a large dump's time is spent here.
            self.is_bare.append(False)
            return
        value, is_bare = math.nan, False
        if text.lower() not in _ABSENT:
            try:
                value, is_bare = self._read(text)
            except AmbiguousNumber:
                raise
            except ValueError as error:
                self.unreadable[len(self.values)] = "" if self.unreadable else str(error)
        self.values.append(_LARGEST_NUMBER if abs(value) > _LARGEST_NUMBER else value)
        self.is_bare.append(is_bare)

    def _read(self, text: str) -> tuple[float, bool]:
        if ":" not in text:
            try:
                return self._number(text), True
            except AmbiguousNumber:
                raise
            except ValueError:
                pass
        elif len(text) < 16 and (clock := times.read_short_clock(text)) is not None:
            self.short_clock = text
            return clock, True
        if not self._is_moment:
            return times.read_span_s(text), False
        try:
            readings = times.read_date(text)
        except ValueError as error:
            try:
                return times.read_span_s(text), False
            except ValueError:
                raise error from None
        if "" in readings:
            return readings[""], False
        self._keep_each_order(text, readings)
        return math.nan, False

    def _keep_each_order(self, text: str, readings: Mapping[str, float]) -> None:
        row = len(self.values)
        self.unordered = self.unordered or (row, text)
        for order, seconds in readings.items():
            values = self.by_order.setdefault(order, array("d"))
            values.extend([math.nan] * (row - len(values)))
            values.append(seconds)


@dataclass
class Scan:
    """The rows that may be jobs, by column, and a count of those that are not."""

    headings: dict[str, ColumnHeading]
    is_slurm: bool
    times: dict[str, TimeColumn]
    lines: "array[int]" = field(default_factory=lambda: array("q"))
    ordinals: "array[int]" = field(default_factory=lambda: array("q"))
    chips: "array[float]" = field(default_factory=lambda: array("d"))
    names: list[str] = field(default_factory=list)
    tenants: list[str | None] = field(default_factory=list)
    resources: list[sacct.Resources] = field(default_factory=list)
    labels: dict[str, list[str | None]] = field(default_factory=dict)
    preempted: set[int] = field(default_factory=set)
    rows_read: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    first_problem: tuple[int, str] | None = None

    def skip_unreadable(self, line: int, problem: str, rows: int = 1) -> None:
        self.skipped[UNREADABLE] += rows
        self.first_problem = min(self.first_problem or (line, problem), (line, problem))


class Scanner:
    """Reads the rows of a table into a `Scan`."""

    def __init__(self, table: Grid, columns: Mapping[str, str]) -> None:
        self._table = table
        self._is_dump = isinstance(table, sacct.SacctDump)
        is_slurm = sacct.has_slurm_fields(set(map(squashed, table.header)))
        headings = self._choose_headings(columns, is_slurm)
        units = self._row_of_units(headings)
        self._rows_above = 0 if units is None else 1
        for role, unit in (units or {}).items():
            headings[role] = replace(headings[role], unit=unit)
        self._scan = Scan(
            headings,
            is_slurm=is_slurm,
            labels={role: [] for role in LABELS if role in headings},
            times={
                role: TimeColumn(heading, role in MOMENTS, table.parse_number)
                for role, heading in headings.items()
                if role in (*MOMENTS, *SPANS)
            },
        )
        self._positions = {role: heading.position for role, heading in headings.items()}
        self._has_job_ids = "name" in headings and headings["name"].stem.startswith("jobid")
        self._last_job_id = ""
        self._resources_in = lru_cache(maxsize=4096)(self._read_resources)
        self._label_in = lru_cache(maxsize=4096)(lambda text: _text(text.strip()) or None)

    def scan(self) -> Scan:
        scan, width = self._scan, len(self._table.header)
        for line, cells in islice(self._table.records(), self._rows_above, None):
            scan.rows_read += 1
            if line > MOST_LINES:
                raise InvalidInput(
                    f"more than the limit of {MOST_LINES:,} lines.", "FILE_TOO_LARGE"
                )
            # Spreadsheets add and drop empty cells at the end of a row. Slurm never does.
            if len(cells) != width and (self._is_dump or len(cells) == 1 or "".join(cells[width:])):
                scan.skip_unreadable(line, f"{counted(len(cells), 'cell')} under {width} headings.")
                continue
            cells += [""] * (width - len(cells))
            try:
                if reason := self._take(line, cells):
                    scan.skipped[reason] += 1
            except AmbiguousNumber as error:
                raise InvalidInput(
                    f"on line {line}, {error} Or give --unit decimal=comma or decimal=point.",
                    "AMBIGUOUS_UNIT",
                ) from None
            except ValueError as error:
                role = "share" if isinstance(error, _BadShare) else "chips"
                scan.skip_unreadable(line, f"in {scan.headings[role].text}, {error}")
        return scan

    def _take(self, line: int, cells: Sequence[str]) -> str | None:
        """Keep a row, or say why it is no finished job."""
        scan, at = self._scan, self._positions
        name = cells[at["name"]].strip() if "name" in at else ""
        if self._has_job_ids and self._is_step(name):
            return "job step"
        if cells[0].strip().lower() in _TOTALS:
            return "row of totals"
        state = cells[at["state"]].strip().lower() if "state" in at else ""
        if reason := _UNFINISHED.get(state):
            return reason
        resources = cells[at["chips"]].strip()
        if resources.lower() in _ABSENT:
            is_allocation = scan.headings["chips"].stem == "alloctres"
            return "never started" if is_allocation else "no chips"
        taken = self._resources_in(resources)
        if not ((chips := taken.chips) or taken.shards):
            return "no chips"
        if scan.headings["chips"].stem in THOUSANDTHS:
            chips /= 1000
        if "share" in at:
            chips *= self._share_in(cells[at["share"]].strip())
        if state in ("preempted", "pr"):
            scan.preempted.add(len(scan.lines))
        scan.lines.append(line)
        scan.resources.append(taken)
        for role, labels in scan.labels.items():
            labels.append(self._label_in(cells[at[role]]))
        scan.ordinals.append(scan.rows_read - scan.skipped[UNREADABLE])
        scan.chips.append(chips)
        scan.names.append(_text(name.removesuffix(".0") if self._has_job_ids else name))
        scan.tenants.append(self._label_in(cells[at["tenant"]]) if "tenant" in at else None)
        for column in scan.times.values():
            column.append(cells[column.heading.position].strip())
        return None

    def _is_step(self, job_id: str) -> bool:
        # Outside Slurm, `17.0` may be job 17 as a data frame writes it.
        step = sacct.step_of(job_id) if "." in job_id else None
        if step and (self._scan.is_slurm or step[1] or step[0] == self._last_job_id):
            return True
        self._last_job_id = job_id
        return False

    def _read_resources(self, text: str) -> sacct.Resources:
        if text.endswith("+"):
            raise ValueError(f"sacct cut {text[:40]!r} short. Run it with --parsable2.")
        if "=" in text or ":" in text:
            return sacct.read_resources(text)
        chips = self._table.parse_number(text, whole=True)
        if not 0 <= chips <= 1e8:
            raise ValueError(f"{text[:40]!r} is not a number of chips.")
        return sacct.Resources(chips)

    def _share_in(self, text: str) -> float:
        if text.lower() in _ABSENT:
            return 1.0
        with suppress(ValueError):
            if 0 <= (thousandths := self._table.parse_number(text, whole=True)) <= 1000:
                return thousandths / 1000 or 1.0
        raise _BadShare(f"{text[:40]!r} is not a share of a chip, from 0 to 1000.")

    def _choose_headings(
        self, columns: Mapping[str, str], is_slurm: bool
    ) -> dict[str, ColumnHeading]:
        found = candidates(self._table.header, columns)
        if not is_slurm and "origin" not in found:
            found = {k: v for k, v in found.items() if k not in SLURM_ROLES or k in columns}
        has_run_time = "duration" in found or {"start", "end"} <= set(found)
        has_run_time |= "turnaround" in found and bool({"wait", "start"} & set(found))
        have = {*found, *(["duration"] if has_run_time else [])}
        if missing := [role for role in _NEEDED if role not in have]:
            raise self._missing(missing, found)
        for role, (first, *rivals) in found.items():
            for rival in rivals:
                if role not in LABELS and self._differ(first, rival):
                    raise InvalidInput(
                        f"both {first.text!r} and {rival.text!r} could be the {role} column, and "
                        f"they differ. Choose one with --column {role}=NAME.",
                        "AMBIGUOUS_COLUMN",
                    )
        return {role: headings[0] for role, headings in found.items()}

    def _row_of_units(self, headings: Mapping[str, ColumnHeading]) -> dict[str, str] | None:
        """The units in a row such as `-,(min),(s)` just beneath the header, if there is one."""
        _, cells = next(self._table.records(), (0, []))
        if re.search(r"\d", "".join(cells)):
            return None
        units = dict(enumerate(UNIT_SPELLINGS.get(squashed(cell)) for cell in cells))
        found = {role: unit for role, at in headings.items() if (unit := units.get(at.position))}
        return found if found or not any(map(squashed, cells)) else None

    def _differ(self, first: ColumnHeading, second: ColumnHeading) -> bool:
        return any(
            cells[first.position].strip() != cells[second.position].strip()
            for _, cells in islice(self._table.records(), _SAMPLE_ROWS)
            if len(cells) == len(self._table.header)
        )

    def _missing(self, roles: Sequence[str], found: Collection[str]) -> InvalidInput:
        header = [text.strip()[:40] for text in self._table.header if text.strip()]
        options = " ".join(f"--column {role}=NAME" for role in roles if role != "duration")
        advice = [f"Export what is missing, or name it with {options}."] * bool(options)
        if "chips" in roles:
            advice.append(
                "The column of chips must count all of a job's, not a percentage or one node's. "
                "If it counts nodes, add --unit chips=N for the chips in each."
            )
        if "duration" in roles:
            # A moment that is given as the duration would pass for a very long run.
            moments = " ".join(f"--column {r}=NAME" for r in ("start", "end") if r not in found)
            advice.append(
                f"If columns say when each job began and ended, give {moments}. "
                "If one holds the length of the run itself, give --column duration=NAME."
            )
        if self._is_dump:
            advice.insert(0, f"This gives all that a replay uses: {sacct.COMMAND}.")
        return InvalidInput(
            f"no column gives {', nor '.join(_NEEDED[role] for role in roles)}. "
            f"Line {self._table.header_line} has: {', '.join(header[:30])}. " + " ".join(advice),
            "MISSING_COLUMN",
        )


def _text(cell: str) -> str:
    return unguarded(cell if cell.isascii() else unicodedata.normalize("NFC", cell))
