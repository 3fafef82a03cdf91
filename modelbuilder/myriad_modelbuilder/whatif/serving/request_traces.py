"""A trace of requests: when each arrived, and its tokens in and out."""

import os
from array import array
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path
from types import MappingProxyType

import numpy as np

from myriad.errors import InvalidInput, suggest
from myriad.files.grids import AmbiguousNumber, Grid, RowError, ignored_note, open_grid
from myriad.files.text import open_text
from myriad.units import counted, format_duration
from myriad_modelbuilder.whatif.importers.clocks import DATE_ORDERS, Clocks
from myriad_modelbuilder.whatif.importers.headings import (
    UNIT_S,
    UNIT_SPELLINGS,
    ColumnHeading,
    ignored,
    read_heading,
    squashed,
)
from myriad_modelbuilder.whatif.importers.scanner import UNREADABLE, Scan, TimeColumn
from myriad_modelbuilder.whatif.serving.traffic import Requests

MOST_BYTES = 200_000_000
MOST_LINES = 2_000_000
LONGEST_S = 31 * 86400.0
_MOST_TOKENS = 100_000_000

_NONE: Mapping[str, str] = MappingProxyType({})
_DECIMAL_MARKS = {"point": ".", "comma": ","}
# Each role's headings, from the likeliest to the least. Arrivals are called what jobs' are.
_HEADINGS = {
    "submit": "arrival arrivaltime arrivedat submit submittime requesttime timestamp time datetime "
    "createdat created starttime start ts at date",
    "input": "inputtokens prompttokens contexttokens requesttokens numprefilltokens prefilltokens "
    "numprompttokens numinputtokens inputlength promptlength inputlen promptlen tokensin isl "
    "usageprompttokens usageinputtokens",
    "output": "outputtokens completiontokens generatedtokens responsetokens numdecodetokens "
    "decodetokens numoutputtokens outputlength outputlen completionlength tokensout osl "
    "usagecompletiontokens usageoutputtokens",
}
_MEANINGS = {
    "submit": "the arrival time (such as timestamp)",
    "input": "the prompt's tokens (such as input_tokens)",
    "output": "the reply's tokens (such as output_tokens)",
}


@dataclass(frozen=True)
class RequestTrace:
    traffic: Requests
    """Times count from the first arrival."""
    rows_read: int
    skipped: Mapping[str, int]
    notes: list[str]

    def summary(self) -> list[str]:
        """Lines for a person, which account for every row."""
        span = format_duration(self.traffic.span_s)
        used = f"Used {len(self.traffic):,} of {counted(self.rows_read, 'row')}, over {span}."
        skipped = ", ".join(f"{reason} ({count:,})" for reason, count in self.skipped.items())
        return [used, *([f"Skipped: {skipped}."] * bool(skipped)), *self.notes]


def holds_requests(path: Path) -> bool:
    """Whether the file is a table with columns of tokens in and out."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path's raises on a long name)
        return False  # A pipe cannot be read twice.
    try:
        stems = {squashed(text) for text in _grid(path, _NONE).header}
    except InvalidInput:
        return False
    return all(stems & set(_HEADINGS[role].split()) for role in ("input", "output"))


def read_requests(
    path: Path, columns: Mapping[str, str] = _NONE, units: Mapping[str, str] = _NONE
) -> RequestTrace:
    """Read a file of requests, or raise `InvalidInput` with the option that would settle a doubt.

    `columns` maps `submit`, `input` or `output` to a heading. `units` maps `submit` to a unit of
    time or an order of date, and `decimal` to `point` or `comma`.
    """
    units = _checked_options(columns, units)
    table = _grid(path, columns, MOST_LINES)
    if "decimal" in units:
        table.decimal_mark = _DECIMAL_MARKS[units["decimal"]]
    try:
        headings = _choose_headings(table, columns)
        taken = "; ".join(f"{role} = {heading.text}" for role, heading in headings.items())
        notes = [f"Columns: {taken}.", *ignored_note(ignored(table.header, headings.values()))]
        return _trace(*_scan(table, headings), units, notes)
    except InvalidInput as error:
        if isinstance(error, RowError) or error.reason == "UNREADABLE_FILE":
            raise
        raise InvalidInput(f"{path}: {error}", error.reason) from None


def _checked_options(columns: Mapping[str, str], units: Mapping[str, str]) -> dict[str, str]:
    choices = {"submit": (*UNIT_S, *DATE_ORDERS), "decimal": tuple(_DECIMAL_MARKS)}
    for option, given, roles in (("--column", columns, _HEADINGS), ("--unit", units, choices)):
        for role in given.keys() - roles.keys():
            hint = suggest(role, roles)
            raise InvalidInput(f"{option}: {role!r} is not a role in a trace of requests. {hint}")
    checked = {role: UNIT_SPELLINGS.get(text.lower(), text.lower()) for role, text in units.items()}
    for role, unit in checked.items():
        if unit not in choices[role]:
            raise InvalidInput(f"--unit {role}={unit}: choose from {', '.join(choices[role])}.")
    return checked


def _grid(path: Path, columns: Mapping[str, str], max_lines: int | None = None) -> Grid:
    known = {stem: role for role, stems in _HEADINGS.items() for stem in stems.split()}
    known |= {squashed(heading): role for role, heading in columns.items()}
    return open_grid(open_text(path, MOST_BYTES, max_lines), known)


def _choose_headings(table: Grid, columns: Mapping[str, str]) -> dict[str, ColumnHeading]:
    headings = [read_heading(text, position) for position, text in enumerate(table.header)]
    chosen = {}
    for role, stems in _HEADINGS.items():
        if role in columns:
            found = [it for it in headings if squashed(it.text) == squashed(columns[role])]
        else:
            found = [it for stem in stems.split() for it in headings if it.stem == stem]
        if not found:
            names = ", ".join(it.text[:40] for it in headings[:30] if it.text)
            wanted = (
                f"is named {columns[role]!r}" if role in columns else f"gives {_MEANINGS[role]}"
            )
            raise InvalidInput(
                f"no column {wanted}. Line {table.header_line} has: {names}. "
                f"Name it with --column {role}=NAME.",
                "MISSING_COLUMN",
            )
        if len(found) > 1 and squashed(found[0].text) == squashed(found[1].text):
            raise InvalidInput(
                f"two columns are {found[0].text!r}. Rename one.", "AMBIGUOUS_COLUMN"
            )
        chosen[role] = found[0]
    # A spreadsheet may keep the day in a column of its own.
    days = [it for it in headings if squashed(it.text) == "date"]
    if days and squashed(chosen["submit"].text) == "time":
        chosen["day"] = days[0]
    return chosen


def _scan(table: Grid, headings: dict[str, ColumnHeading]) -> tuple[Scan, "array[int]"]:
    """The rows that hold requests, and their tokens in pairs."""
    if unit := _unit_beneath(table, headings["submit"]):
        headings["submit"] = replace(headings["submit"], unit=unit)
    times = TimeColumn(headings["submit"], is_moment=True, number=table.parse_number)
    scan, tokens = Scan(headings, is_slurm=False, times={"submit": times}), array("q")
    positions, width = [headings[role].position for role in _HEADINGS], len(table.header)
    day = headings["day"].position if "day" in headings else None

    @lru_cache(maxsize=1 << 16)
    def count(role: str, text: str) -> int:
        with suppress(ValueError):
            number = table.parse_number(text, whole=True)
            if number.is_integer() and 0 <= number <= _MOST_TOKENS:
                return int(number)
        raise ValueError(f"in {headings[role].text}, {text[:40]!r} is not a number of tokens.")

    for line, cells in islice(table.records(), bool(unit), None):
        scan.rows_read += 1
        if line > MOST_LINES:
            raise InvalidInput(f"more than the limit of {MOST_LINES:,} lines.", "FILE_TOO_LARGE")
        try:
            if len(cells) <= max(*positions, day or 0) or "".join(cells[width:]).strip():
                raise ValueError(f"{counted(len(cells), 'cell')} under {width} headings.")
            time, prompt, reply = (cells[position].strip() for position in positions)
            # An empty reply still took a step.
            pair = count("input", prompt), max(1, count("output", reply))
            if not pair[0]:
                scan.skipped["no prompt"] += 1
                continue
            times.append(time if day is None else f"{cells[day].strip()} {time}")
        except AmbiguousNumber as error:
            advice = "Or give --unit decimal=comma or decimal=point."
            raise InvalidInput(f"on line {line}, {error} {advice}", "AMBIGUOUS_UNIT") from None
        except ValueError as error:
            scan.skip_unreadable(line, str(error))
        else:
            scan.lines.append(line)
            tokens.extend(pair)
    return scan, tokens


def _unit_beneath(table: Grid, heading: ColumnHeading) -> str | None:
    """From a row of units just beneath the header, if there is one."""
    _, cells = next(table.records(), (0, []))
    return UNIT_SPELLINGS.get(squashed("".join(cells[heading.position :][:1])))


def _trace(
    scan: Scan, tokens: "array[int]", units: Mapping[str, str], notes: list[str]
) -> RequestTrace:
    arrival_s = Clocks(scan, units, notes).moments()["submit"] if tokens else np.empty(0)
    if len(untimed := np.flatnonzero(np.isnan(arrival_s))):
        problem = scan.times["submit"].unreadable.get(int(untimed[0])) or "it has no time."
        scan.skip_unreadable(scan.lines[untimed[0]], problem, len(untimed))
    rows = np.argsort(arrival_s, kind="stable")[: len(arrival_s) - len(untimed)]
    if scan.first_problem:
        where = "on line {}: {}".format(*scan.first_problem)
        if (unreadable := scan.skipped[UNREADABLE]) > len(rows):
            share = f"{unreadable:,} of {counted(scan.rows_read, 'row')}"
            raise InvalidInput(f"{share} cannot be read. The first is {where}", "INVALID_TABLE")
        notes.append(f"The first unreadable row is {where}")
    if not len(rows):
        raise InvalidInput("no row is a request with a prompt.", "NO_REQUESTS")
    pairs = np.frombuffer(tokens, dtype=np.int64).reshape(-1, 2)[rows]
    traffic = Requests((arrival_s[rows] - arrival_s[rows[0]]).round(6), pairs[:, 0], pairs[:, 1])
    if traffic.span_s > LONGEST_S:
        raise InvalidInput(
            f"lines {scan.lines[rows[0]]} and {scan.lines[rows[-1]]} are more than the limit of "
            f"{format_duration(LONGEST_S)} apart. Replay a part, or give --unit submit=UNIT if "
            "the times are not in seconds.",
            "TRACE_TOO_LONG",
        )
    return RequestTrace(traffic, scan.rows_read, dict(+scan.skipped), notes)
