"""A trace of jobs, read from `sacct` output or from any table of jobs in CSV or JSON."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import count
from operator import attrgetter
from pathlib import Path
from types import MappingProxyType
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from myriad.errors import InvalidInput, suggest
from myriad.files.grids import Grid, RowError, ignored_note, open_grid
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
_COUNTS = {"chips": "the chips in each, such as 8 a node", "shards": "those in a GPU, such as 4"}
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
    held_s: float = 0.0
    """The part of the wait before it was eligible: for a dependency, a hold or a begin time."""
    chip_share: float = 1.0
    """Of its one chip, for a MIG slice or shards."""
    partition: str | None = None
    chip_type: str | None = None
    qos: str | None = None
    priority: float | None = None
    nodes: int | None = None
    was_preempted: bool = False

    @property
    def queued_for_s(self) -> float | None:
        return None if self.recorded_wait_s is None else self.recorded_wait_s - self.held_s

    @property
    def chip_hours(self) -> float:
        return self.chips * self.chip_share * self.duration_s / 3600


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
    slurm_origin_s: float | None = None
    """For a history that Slurm ran, the Unix time of the first submission."""

    @property
    def chip_hours(self) -> float:
        return math.fsum(job.chip_hours for job in self.jobs)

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
    `units` maps a role to a unit of time or an order of date, `chips` to a multiplier, `shards` to
    those in a GPU, and `decimal` to `point` or `comma`.
    """
    units = _checked_options(columns, units)
    text = open_text(path, MOST_BYTES, MOST_LINES)
    dump = None if holds_json(text) else SacctDump.find(path, text.lines)
    table = dump or open_grid(text, headings.known_headings(columns))
    # A clean trace's limits were judged when it was written.
    if tuple(table.header[: len(_CLEAN_HEADER)]) == _CLEAN_HEADER:
        columns = {"limit": "time_limit_s", **columns}
    if "decimal" in units:
        table.decimal_mark = _DECIMAL_MARKS[units["decimal"]]
    try:
        scan = Scanner(table, columns).scan()
        _require_jobs(scan, len(scan.lines))
        notes: list[str] = []
        times = job_times(scan, units, notes)
        origin_s = _slurm_origin_s(scan, times, table)
        chips = _chips(scan, times, units, origin_s is not None, notes)
        jobs = _uniquely_named(_jobs(scan, times, chips, table), scan, notes)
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
    return Trace(jobs, scan.rows_read, skipped, notes, ignored, text.encoding, origin_s)


def write_trace(trace: Trace, file: TextIO) -> None:
    """Write CSV that `read_trace` reads back to the same jobs."""
    jobs = trace.jobs
    further: dict[str, Callable[[TraceJob], object]] = {
        "eligible_s": lambda job: round(job.submit_s + job.held_s, 6) if job.held_s else None,
        **{name: attrgetter(name) for name in ("partition", "chip_type", "qos")},
        **{name: attrgetter(name) for name in ("priority", "nodes")},
        "state": lambda job: "PREEMPTED" if job.was_preempted else None,
        "slurm_origin_s": lambda _: trace.slurm_origin_s,
    }
    further = {k: read for k, read in further.items() if any(read(j) is not None for j in jobs)}
    columns = (
        *(map(attrgetter(name), jobs) for name in ("name", "submit_s", "duration_s")),
        (job.chips if job.chip_share == 1 else job.chip_share for job in jobs),
        *(map(attrgetter(name), jobs) for name in ("tenant", "time_limit_s", "recorded_wait_s")),
        *(map(read, jobs) for read in further.values()),
    )
    write_csv(file, (*_CLEAN_HEADER, *further), zip(*columns, strict=True))


def _checked_options(columns: Mapping[str, str], units: Mapping[str, str]) -> dict[str, str]:
    timed = (*headings.MOMENTS, *headings.SPANS)
    for option, given, roles in (
        ("--column", columns, headings.ROLES),
        ("--unit", units, (*timed, "chips", "shards", "decimal")),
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
        if role in _COUNTS and not (unit.isdecimal() and len(unit) < 7 and int(unit)):
            raise InvalidInput(f"--unit {role}={text}: give {_COUNTS[role]}.")
        if role not in _COUNTS and unit not in choices:
            raise InvalidInput(f"--unit {role}={text}: choose from {', '.join(choices)}.")
    return checked


def _slurm_origin_s(scan: Scan, times: JobTimes, table: Grid) -> float | None:
    if "origin" in scan.labels:
        return (_number(scan.labels["origin"][0], table) or 0.0) + times.origin_s
    return times.origin_s if scan.is_slurm else None


def _number(text: str | None, table: Grid) -> float | None:
    """An optional value that is unreadable costs no row."""
    try:
        number = table.parse_number(text) if text else math.nan
    except ValueError:
        return None
    return number if 0 <= number < 1e18 else None


def _chips(
    scan: Scan, times: JobTimes, units: Mapping[str, str], keeps_shares: bool, notes: list[str]
) -> NDArray[np.float64]:
    """Each row's: whole ones, or in Slurm's jobs a share of one."""
    exact = np.frombuffer(scan.chips) * int(units.get("chips", 1))
    if sharded := {row: taken for row, taken in enumerate(scan.resources) if taken.shards}:
        # Slurm takes a job's shards on a node from one GPU.
        most = math.ceil(max(taken.shards / (taken.nodes or 1) for taken in sharded.values()))
        if "shards" not in units:
            notes.append(
                f"A GPU is assumed to have {counted(most, 'shard')}, the most that a job took "
                "on a node. If not, give --unit shards=N."
            )
        exact[list(sharded)] = [t.shards / int(units.get("shards", most)) for t in sharded.values()]
    exact = np.fmax(exact.round(6), 1e-6)
    chips: NDArray[np.float64] = np.where(keeps_shares & (exact < 1), exact, np.ceil(exact))
    if shares := int((chips[times.rows] < 1).sum()):
        notes.append(f"With a share of a chip, such as a MIG slice: {counted(shares, 'job')}.")
    if parts := int((chips > exact)[times.rows].sum()):
        added_s = ((chips - exact) * times.duration_s)[times.rows].sum()
        share = f" (by {scan.headings['share'].text})" if "share" in scan.headings else ""
        notes.append(
            f"Rounded up to whole chips: {counted(parts, 'job')} with a share of one{share}, "
            f"which adds {added_s / 3600:,.1f} chip-hours."
        )
    return chips


def _jobs(
    scan: Scan, times: JobTimes, all_chips: NDArray[np.float64], table: Grid
) -> Iterator[TraceJob]:
    columns = (all_chips, times.submit_s, times.duration_s, times.limit_s, times.wait_s)
    nothing: list[str | None] = [None] * len(scan.lines)
    partitions, types, qoses, priorities, nodes = (
        scan.labels.get(role, nothing) for role in ("partition", "type", "qos", "priority", "nodes")
    )
    number = lru_cache(maxsize=4096)(partial(_number, table=table))
    for start in range(0, len(times.rows), _ROWS_AT_ONCE):
        rows = times.rows[start : start + _ROWS_AT_ONCE]
        values = (column[rows].round(6).tolist() for column in (*columns, times.held_s))
        for row, chips, submit_s, run_s, limit_s, wait_s, held_s in zip(
            rows.tolist(), *values, strict=True
        ):
            yield TraceJob(
                scan.names[row] or f"job-{scan.ordinals[row]}",
                submit_s,
                run_s,
                math.ceil(chips),
                scan.tenants[row],
                limit_s if limit_s > 0 else None,
                wait_s if wait_s >= 0 else None,
                held_s or 0.0,
                chips if chips < 1 else 1.0,
                partitions[row],
                types[row] or scan.resources[row].chip_type,
                qoses[row],
                number(priorities[row]),
                scan.resources[row].nodes or int(number(nodes[row]) or 0) or None,
                row in scan.preempted,
            )


def _uniquely_named(jobs: Iterator[TraceJob], scan: Scan, notes: list[str]) -> list[TraceJob]:
    """Number the jobs that share a name, and drop the repeats that overlapping dumps leave."""
    has_ids = "name" in scan.headings and "id" in scan.headings["name"].stem
    named: dict[str, TraceJob] = {}
    # The names given to the jobs that have each name which repeats.
    uses: dict[str, list[str]] = {}
    reruns: set[TraceJob] = set()
    for job in jobs:
        if job.name not in named:
            named[job.name] = job
        elif has_ids and (job == named[job.name] or job in reruns):
            scan.skipped["repeated row"] += 1
        else:
            if has_ids:
                reruns.add(job)
            given = uses.setdefault(job.name, [job.name])
            name = next(n for i in count(len(given) + 1) if (n := f"{job.name}#{i}") not in named)
            given.append(name)
            named[name] = replace(job, name=name)
    if uses and scan.is_slurm and has_ids:
        for given in uses.values():
            named |= {run.name: run for run in _in_sequence([named[name] for name in given])}
        notes.append(
            f"Requeued, with each later run numbered from #2: {counted(len(uses), 'job')}."
        )
    elif uses:
        notes.append(f"Used more than once, so numbered from #2: {counted(len(uses), 'name')}.")
    return list(named.values())


def _in_sequence(runs: list[TraceJob]) -> Iterator[TraceJob]:
    """`sacct --duplicates` has a row for each run, and none is eligible before the last ended."""
    ended_s = 0.0
    for run in sorted(runs, key=lambda run: run.submit_s + (run.recorded_wait_s or 0.0)):
        wait_s = run.recorded_wait_s
        held_s = max(run.held_s, ended_s - run.submit_s)
        run = replace(run, held_s=held_s if wait_s is None else min(held_s, wait_s))
        ended_s = run.submit_s + (wait_s or run.held_s) + run.duration_s
        yield run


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
        if scan.is_slurm and scan.skipped["no chips"]:
            why += (
                " Slurm records GPUs only if its AccountingStorageTRES has gres/gpu. If jobs take "
                "whole nodes, export NNodes, and give --column chips=NNodes --unit chips=8."
            )
        raise InvalidInput(f"no row is a finished job on chips. {why}", "NO_JOBS")


def _listed(skipped: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} ({count:,})" for reason, count in skipped.items())
