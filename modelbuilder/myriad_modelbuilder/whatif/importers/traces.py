"""A trace of jobs, read from `sacct` output or from any table of jobs in CSV or JSON."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from types import MappingProxyType
from typing import TextIO

import numpy as np

from myriad.errors import InvalidInput, suggest
from myriad.files.grids import RowError, ignored_note, open_grid
from myriad.files.json_rows import holds_json
from myriad.files.text import open_text
from myriad.units import counted, format_duration
from myriad_modelbuilder.safe_csv import write_csv
from myriad_modelbuilder.whatif.importers import headings
from myriad_modelbuilder.whatif.importers.clocks import DATE_ORDERS
from myriad_modelbuilder.whatif.importers.job_times import JobTimes, job_times
from myriad_modelbuilder.whatif.importers.sacct import SacctDump
from myriad_modelbuilder.whatif.importers.scanner import MOST_LINES, UNREADABLE, Scan, Scanner

MOST_BYTES = 8_000_000_000

_NONE: Mapping[str, str] = MappingProxyType({})
_CLEAN_HEADER = ("name", "submit_s", "run_time_s", "chips", "tenant", "time_limit_s", "wait_s")
_DECIMAL_MARKS = {"point": ".", "comma": ","}
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, slots=True)
class TraceJob:
    name: str
    """Unique in its trace."""
    submit_s: float
    """Counted from the first submission."""
    duration_s: float
    chips: int
    tenant: str | None = None
    time_limit_s: float | None = None
    recorded_wait_s: float | None = None


@dataclass(frozen=True)
class Trace:
    jobs: list[TraceJob]
    """In order of submission, and in the file's order where that is equal."""
    rows_read: int
    skipped: Mapping[str, int]
    """Why the other rows are not jobs."""
    notes: list[str]
    """Which column and unit was taken for what, and why."""
    ignored_columns: tuple[str, ...] = ()
    encoding: str = "utf-8"

    @property
    def chip_hours(self) -> float:
        return math.fsum(job.chips * job.duration_s for job in self.jobs) / 3600

    def summary(self) -> list[str]:
        """Lines for a person, which account for every row."""
        used = (
            f"Used {len(self.jobs):,} of {counted(self.rows_read, 'row')}: "
            f"{self.chip_hours:,.0f} chip-hours, "
            f"submitted over {format_duration(self.jobs[-1].submit_s)}."
        )
        skipped = [f"Skipped: {_listed(self.skipped)}."] * bool(self.skipped)
        return [used, *skipped, *self.notes]


def read_trace(
    path: Path, columns: Mapping[str, str] = _NONE, units: Mapping[str, str] = _NONE
) -> Trace:
    """Read a file of jobs, or raise `InvalidInput` with the option that would settle a doubt.

    `columns` maps a role in `headings.ROLES` to a heading, or to `""` to leave the role out.
    `units` maps a role to a unit of time or an order of date, `chips` to a multiplier, and
    `decimal` to `point` or `comma`.
    """
    units = _checked_options(columns, units)
    text = open_text(path, MOST_BYTES, MOST_LINES)
    dump = None if holds_json(text) else SacctDump.find(path, text.lines)
    table = dump or open_grid(text, headings.known_headings(columns))
    if tuple(table.header) == _CLEAN_HEADER:  # Its limits were judged when it was written.
        columns = {"limit": "time_limit_s", **columns}
    if "decimal" in units:
        table.decimal_mark = _DECIMAL_MARKS[units["decimal"]]
    try:
        scan = Scanner(table, columns).scan()
        _require_jobs(scan, len(scan.lines))
        notes: list[str] = []
        times = job_times(scan, units, notes)
        jobs = _uniquely_named(_jobs(scan, times, units, notes), scan, notes)
        _require_jobs(scan, len(jobs))
    except InvalidInput as error:
        if isinstance(error, RowError) or error.reason == "UNREADABLE_FILE":
            raise
        raise InvalidInput(f"{path}: {error}", error.reason) from None
    if scan.first_problem:
        notes.append("The first unreadable row is on line {}: {}".format(*scan.first_problem))
    ignored = headings.ignored(table.header, (scan.headings[role] for role in times.roles))
    notes[1:1] = ignored_note(ignored)
    skipped = dict((+scan.skipped).most_common())
    return Trace(jobs, scan.rows_read, skipped, notes, ignored, text.encoding)


def write_trace(trace: Trace, file: TextIO) -> None:
    """Write CSV that `read_trace` reads back to the same jobs."""
    rows = (
        (j.name, j.submit_s, j.duration_s, j.chips, j.tenant, j.time_limit_s, j.recorded_wait_s)
        for j in trace.jobs
    )
    write_csv(file, _CLEAN_HEADER, rows)


def _checked_options(columns: Mapping[str, str], units: Mapping[str, str]) -> dict[str, str]:
    timed = (*headings.MOMENTS, *headings.SPANS)
    for option, given, roles in (
        ("--column", columns, headings.ROLES),
        ("--unit", units, (*timed, "chips", "decimal")),
    ):
        for role in given:
            if role not in roles:
                raise InvalidInput(f"{option}: {role!r} is not a role. {suggest(role, roles)}")
    checked = {}
    for role, text in units.items():
        checked[role] = unit = headings.UNIT_SPELLINGS.get(text.lower(), text.lower())
        choices = (*headings.UNIT_S, *(DATE_ORDERS if role in headings.MOMENTS else ()))
        if role == "decimal":
            choices = tuple(_DECIMAL_MARKS)
        if role == "chips" and not (unit.isdecimal() and len(unit) < 7 and int(unit)):
            raise InvalidInput(f"--unit chips={text}: give the chips in each, such as 8 a node.")
        if role != "chips" and unit not in choices:
            raise InvalidInput(f"--unit {role}={text}: choose from {', '.join(choices)}.")
    return checked


def _jobs(
    scan: Scan, times: JobTimes, units: Mapping[str, str], notes: list[str]
) -> Iterator[TraceJob]:
    exact = np.frombuffer(scan.chips) * int(units.get("chips", 1))
    if parts := int((exact[times.rows] % 1 > 0).sum()):
        added_s = ((np.ceil(exact) - exact) * times.duration_s)[times.rows].sum()
        share = f" (by {scan.headings['share'].text})" if "share" in scan.headings else ""
        notes.append(
            f"Rounded up to whole chips: {counted(parts, 'job')} with a share of one{share}, "
            f"which adds {added_s / 3600:,.1f} chip-hours."
        )
    columns = (times.submit_s, times.duration_s, times.limit_s, times.wait_s)
    for start in range(0, len(times.rows), _ROWS_AT_ONCE):
        rows = times.rows[start : start + _ROWS_AT_ONCE]
        values = (column[rows].round(6).tolist() for column in (np.ceil(exact), *columns))
        for row, chips, submit_s, run_s, limit_s, wait_s in zip(
            rows.tolist(), *values, strict=True
        ):
            yield TraceJob(
                scan.names[row] or f"job-{scan.ordinals[row]}",
                submit_s,
                run_s,
                int(chips),
                scan.tenants[row],
                limit_s if limit_s > 0 else None,
                wait_s if wait_s >= 0 else None,
            )


def _uniquely_named(jobs: Iterator[TraceJob], scan: Scan, notes: list[str]) -> list[TraceJob]:
    """Number the jobs that share a name, and drop the repeats that overlapping dumps leave."""
    has_ids = "name" in scan.headings and "id" in scan.headings["name"].stem
    named: dict[str, TraceJob] = {}
    uses: dict[str, int] = {}
    reruns: set[TraceJob] = set()
    for job in jobs:
        if job.name not in named:
            named[job.name] = job
        elif has_ids and (job == named[job.name] or job in reruns):
            scan.skipped["repeated row"] += 1
        else:
            if has_ids:
                reruns.add(job)
            name = job.name
            while name in named:
                uses[job.name] = uses.get(job.name, 1) + 1
                name = f"{job.name}#{uses[job.name]}"
            named[name] = replace(job, name=name)
    if uses:
        notes.append(f"Used more than once, so numbered from #2: {counted(len(uses), 'name')}.")
    return list(named.values())


def _require_jobs(scan: Scan, jobs: int) -> None:
    """A few unreadable rows are damage; a majority means that a column was misunderstood."""
    if scan.first_problem and scan.skipped[UNREADABLE] > jobs:
        line, problem = scan.first_problem
        raise InvalidInput(
            f"{scan.skipped[UNREADABLE]:,} of {counted(scan.rows_read, 'row')} cannot be read. "
            f"The first is on line {line}: {problem}",
            "INVALID_TABLE",
        )
    if not jobs:
        why = f"Skipped: {_listed(+scan.skipped)}." if scan.rows_read else "It has only a header."
        raise InvalidInput(f"no row is a finished job on chips. {why}", "NO_JOBS")


def _listed(skipped: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in skipped.items())
