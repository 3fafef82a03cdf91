"""When each job came, waited and ran, from whichever columns a file has."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from myriad.errors import InvalidInput
from myriad.units import counted
from myriad_modelbuilder.whatif.importers.clocks import Clocks, Seconds
from myriad_modelbuilder.whatif.importers.headings import LABELS, SPANS
from myriad_modelbuilder.whatif.importers.scanner import Scan

# If a wait is no part of a duration, some jobs wait for longer than they last. Where n such jobs
# are expected and there are none, the odds of chance are about e^-n.
_SUSPICIOUS_ABSENCES = 3.0
_CONVINCING_ABSENCES = 7.0
_COPIED_SHARE = 0.95
_LONGEST_S = 100 * 365 * 86400.0


@dataclass(frozen=True)
class JobTimes:
    """Times for each scanned row, NaN where unknown, and the usable `rows` by submission."""

    rows: NDArray[np.intp]
    submit_s: Seconds
    duration_s: Seconds
    wait_s: Seconds
    limit_s: Seconds
    held_s: Seconds
    """From submission until it was eligible to start."""
    origin_s: float
    """The first submission, as the file gives it."""
    roles: frozenset[str]
    """Those whose columns had a part in the jobs."""


def job_times(scan: Scan, units: Mapping[str, str], notes: list[str]) -> JobTimes:
    """Settle every time, counting in `scan.skipped` the rows that have none."""
    _drop_columns_of_text(scan, notes)
    clocks = Clocks(scan, units, notes)
    moments = clocks.moments()
    unknown = np.full(len(scan.lines), np.nan)
    sources = {role: heading.text for role, heading in scan.headings.items()}
    taken = {role: sources.get(role) for role in ("name", "submit", "chips", "tenant")}
    roles = set(scan.headings) - set(SPANS)

    wait_s = unknown
    if "wait" in scan.times and (scan.headings["wait"].chosen or "start" not in moments):
        wait_s, taken["wait"] = clocks.span("wait"), sources["wait"]
        roles.add("wait")
    elif "start" in moments and sources["start"] != sources["submit"]:
        wait_s = moments["start"] - moments["submit"]
        taken["wait"] = f"{sources['start']} minus {sources['submit']}"

    timing = _run_time_roles(scan)
    if timing == ("end", "start"):
        duration_s = moments["end"] - moments["start"]
    else:
        duration_s = clocks.span(timing[0])
    taken["duration"] = " minus ".join(sources[role] for role in timing)
    if timing == ("turnaround",) or _includes_wait(scan, timing, duration_s, wait_s, notes):
        duration_s = duration_s - wait_s
        taken["duration"] = f"{taken['duration']} minus the wait"

    limit_s = clocks.limits(duration_s) if "limit" in scan.times else unknown
    if _copies_durations(scan, limit_s, duration_s, notes):
        limit_s = unknown
    elif "limit" in scan.times:
        taken["limit"] = sources["limit"]
        roles.add("limit")
    taken |= {role: sources.get(role) for role in ("share", "state", "eligible", *LABELS[:-1])}
    notes.insert(0, f"Columns: {'; '.join(f'{k} = {v}' for k, v in taken.items() if v)}.")

    rows = _usable_rows(scan, ("submit", *timing), moments, duration_s)
    if early := int((wait_s[rows] < 0).sum()):
        notes.append(f"No wait is kept where it is negative: {counted(early, 'job')}.")
    submit_s = moments["submit"]
    rows = rows[np.argsort(submit_s[rows], kind="stable")]
    held_s = np.fmax(np.fmin(np.fmax(moments.get("eligible", unknown) - submit_s, 0), wait_s), 0)
    origin_s, used = float(submit_s[rows].min(initial=1e300)), frozenset({*roles, *timing})
    return JobTimes(rows, submit_s - origin_s, duration_s, wait_s, limit_s, held_s, origin_s, used)


def _drop_columns_of_text(scan: Scan, notes: list[str]) -> None:
    """`queue` may name a partition, and an optional value that is unreadable costs no row."""
    for role in ("wait", "limit"):
        if (column := scan.times.get(role)) and column.unreadable:
            row, problem = next(iter(column.unreadable.items()))
            notes.append(
                f"{column.heading.text} is left out for {counted(len(column.unreadable), 'row')}, "
                f"first on line {scan.lines[row]}: {problem}"
            )
            if len(column.unreadable) == len(column.values) and "turnaround" not in scan.times:
                del scan.times[role]


def _run_time_roles(scan: Scan) -> tuple[str, ...]:
    """The columns that give the run time. A start and an end beat a loosely named `duration`."""
    for role in ("duration", "turnaround"):
        if role in scan.times and scan.headings[role].chosen:
            return (role,)
    duration = scan.headings.get("duration")
    if {"start", "end"} <= set(scan.times) and not (duration and scan.is_slurm):
        return ("end", "start")
    return ("duration",) if duration else ("turnaround",)


def _includes_wait(
    scan: Scan, timing: tuple[str, ...], duration_s: Seconds, wait_s: Seconds, notes: list[str]
) -> bool:
    """Whether a column named `duration` runs from submission, which its values can betray."""
    heading = scan.headings[timing[0]]
    known = (duration_s >= 0) & (wait_s >= 0)
    if heading.chosen or "duration" not in heading.stem or not (wait_s[known] > 0).any():
        return False
    durations, waits = duration_s[known], wait_s[known]
    if (durations < waits).any():
        return False
    expected = np.searchsorted(np.sort(durations), waits).sum() / len(durations)
    as_run_time, as_both = (
        f"--column {role}={heading.text}" for role in ("duration", "turnaround")
    )
    if expected < _SUSPICIOUS_ABSENCES:
        notes.append(f"If {heading.text} includes the wait, give {as_both}.")
        return False
    evidence = f"no job's is shorter than its wait, where chance would give {expected:.0f}"
    if expected < _CONVINCING_ABSENCES:
        raise InvalidInput(
            f"{heading.text} may include the wait: {evidence}. "
            f"Give {as_both} if it does, or {as_run_time} if not.",
            "AMBIGUOUS_COLUMN",
        )
    notes.append(f"{heading.text} includes the wait: {evidence}. If not, give {as_run_time}.")
    return True


def _copies_durations(scan: Scan, limit_s: Seconds, duration_s: Seconds, notes: list[str]) -> bool:
    """Limits filled in after the fact would let backfill see the future."""
    known = (limit_s > 0) & (duration_s >= 0)
    if not known.any() or scan.headings["limit"].chosen or scan.is_slurm:
        return False
    if (np.abs(limit_s[known] - duration_s[known]) < 1).mean() < _COPIED_SHARE:
        return False
    heading = scan.headings["limit"].text
    notes.append(
        f"{heading} is left out: it copies the true run times, which a scheduler cannot know. "
        f"To keep it, give --column limit={heading}."
    )
    return True


def _usable_rows(
    scan: Scan, needed: tuple[str, ...], moments: Mapping[str, Seconds], duration_s: Seconds
) -> NDArray[np.intp]:
    usable = np.ones(len(scan.lines), dtype=bool)
    for column in (scan.times[role] for role in needed):
        if rows := [row for row in column.unreadable if usable[row]]:
            row, problem = next(iter(column.unreadable.items()))
            scan.skip_unreadable(scan.lines[row], f"in {column.heading.text}, {problem}", len(rows))
            usable[rows] = False
    lacks_run_time = np.isnan(duration_s) | scan.is_slurm
    for reason, fails in (
        ("no submission time", np.isnan(moments["submit"])),
        ("never started", np.isnan(moments.get("start", 0.0)) & lacks_run_time),
        ("still running", np.isnan(moments.get("end", 0.0)) & lacks_run_time),
        ("no run time", np.isnan(duration_s)),
        ("impossible run time", (duration_s < 0) | (duration_s > _LONGEST_S)),
    ):
        scan.skipped[reason] += int((usable & fails).sum())
        usable &= ~fails
    return np.flatnonzero(usable)
