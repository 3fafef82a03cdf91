"""The output of nccl-tests and rccl-tests.

A log need not name its collective or list all its ranks. The rows betray both: the bus bandwidth
is the size over the time, times a factor that depends on the collective and the number of ranks.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Op
from myriad_hwsim.topology import MAX_CHIPS

_LAUNCHER_PREFIX = re.compile(r"^\s*(\[[\d,]+\]<stdout>:|\d+: |\d{4}-\d\d-\d\dt\S+ )|\x1b\[[\d;]*m")
_ROW = re.compile(r"([0-9]{1,15}) ([0-9]{1,15}) ([a-z]\w*) (?:([a-z]+) )?(.*)")
_NUMBER = re.compile(r"[0-9]{1,12}(\.[0-9]{1,12})?(e[+-]?[0-9]{1,2})?")
_RANK = re.compile(r"rank (\d{1,7}) (?:group (\d+) )?pid \d+ on (\S+) device \d+ \[\S*\] (.*)")
_PROGRAM = re.compile(r"(?<![a-z_])([a-z_]{1,30})_perf\b")
_SIGNATURE = re.compile(r"nthread|\bcount\W{1,99}type\b|^ *\d+ +\d+ +[a-z]\w* +[a-z]+ +-?\d", re.M)
_ONLY_PART_IS_COUNTED = (Op.ALL_GATHER, Op.REDUCE_SCATTER, Op.ALL_TO_ALL)
_NEVER_IN_PLACE = (Op.ALL_TO_ALL, Op.SEND)
_ELEMENT_BYTES = (1, 2, 4, 8)
_ROWS_OF_EVIDENCE = 24
_SHORTEST_LINE = len("busbw")
MOST_RUNS = 200
MOST_ROWS = 5000


@dataclass(frozen=True)
class Run:
    """One sweep of one collective over message sizes."""

    op: Op
    chips: int
    chips_per_host: int | None
    """None unless the log lists every rank."""
    device: str | None
    times_s: list[tuple[int, float]]
    """Each size in bytes, with its out-of-place time."""


@dataclass(frozen=True)
class Log:
    runs: list[Run]
    skipped: Counter[str]


class _Row(NamedTuple):
    size_bytes: int
    elements: int
    reduces: bool
    has_root: bool
    time_us: Decimal
    bus_gbytes_per_s: Decimal
    runs_in_place: bool | None
    """None where results were not checked, which is all that shows it."""


@dataclass
class _Section:
    line: int = 0
    program: str | None = None
    hosts: dict[int, str] = field(default_factory=dict)
    groups: set[str] = field(default_factory=set)
    device: str | None = None
    rows: list[_Row] = field(default_factory=list)


def is_log(text: str) -> bool:
    """Whether this is a benchmark's output, rather than a table that quotes its bandwidths."""
    return bool(_SIGNATURE.search(text.lower()))


def is_possible(time_s: float) -> bool:
    """Whether a time could have been measured."""
    return 1e-8 < time_s < 1e6


def read_log(
    path: Path, text: str, chips_per_tray: int, op: Op | None = None, chips: int | None = None
) -> Log:
    """Every run in a log. `op` and `chips` are used only where the log leaves a choice."""
    skipped: Counter[str] = Counter()
    runs = []
    for section in _sections(path, text, skipped):
        try:
            candidates = _candidate_ops(section, path, op)
            run_op, ranks = _op_and_ranks(section, candidates, chips_per_tray, chips)
        except ValueError as error:
            raise InvalidInput(f"{path}, line {section.line}: {error}", "INVALID_LOG") from None
        per_host = Counter(section.hosts.values()) if len(section.hosts) == ranks else Counter()
        times = [(row.size_bytes, float(row.time_us) / 1e6) for row in section.rows]
        runs.append(Run(run_op, ranks, max(per_host.values(), default=None), section.device, times))
    if not runs:
        why = "".join(f" Skipped as {reason}: {count}." for reason, count in skipped.items())
        raise InvalidInput(f"{path}: it holds no usable row of results.{why}", "INVALID_LOG")
    return Log(runs, skipped)


def _sections(path: Path, text: str, skipped: Counter[str]) -> list[_Section]:
    sections, rows = [_Section()], 0
    commas_separate = bool(re.search(r"algbw\s*,\s*busbw", text, re.IGNORECASE))
    for number, raw in enumerate(text.lower().split("\n"), start=1):
        if len(raw) < _SHORTEST_LINE:
            continue
        line = _LAUNCHER_PREFIX.sub("", raw[:1000])
        line = line.replace(",", " " if commas_separate else ".")
        line = " ".join(re.sub('[;|"]', " ", line).split())
        program, rank = _PROGRAM.search(line), _RANK.search(line)
        if program and "concluded" in line:
            continue
        if sections[-1].rows and (program or rank or "nthread" in line or "busbw" in line):
            sections.append(_Section())
        section = sections[-1]
        if program:
            section.program = program[1]
        elif rank:
            section.hosts[int(rank[1])], section.device = rank[3], rank[4]
            section.groups.add(rank[2])
        elif found := _ROW.fullmatch(line):
            if isinstance(row := _read_row(found), str):
                skipped[row] += 1
            else:
                section.line = section.line or number
                section.rows.append(row)
                if (rows := rows + 1) > MOST_ROWS or len(sections) > MOST_RUNS:
                    limits = f"{MOST_RUNS} runs or {MOST_ROWS:,} times"
                    raise InvalidInput(f"{path}: over the limit of {limits}.", "INVALID_LOG")
    return [section for section in sections if section.rows]


def _read_row(found: re.Match[str]) -> _Row | str:
    """The row, or why it cannot be used."""
    cells = found[5].split()
    # After any root come time, algbw, busbw and errors: out of place, then in place.
    root = cells.pop(0) if cells[0] == "-1" or len(cells) == 5 or len(cells) > 8 else "-1"
    if len(cells) < 4 or not all(map(_NUMBER.fullmatch, cells[:3])):
        return "incomplete"
    if int(found[1]) == 0 or int(found[2]) == 0 or Decimal(cells[0]) == 0:
        return "empty message"
    if not is_possible(float(cells[0]) / 1e6):
        return "impossible time"
    if cells[3].isdecimal() and cells[3].strip("0"):
        return "wrong result"
    return _Row(
        size_bytes=int(found[1]),
        elements=int(found[2]),
        reduces=found[4] not in (None, "none"),
        has_root=root != "-1",
        time_us=Decimal(cells[0]),
        bus_gbytes_per_s=Decimal(cells[2]),
        runs_in_place=None if cells[3] == "n/a" or len(cells) < 8 else cells[7] != "n/a",
    )


def _candidate_ops(section: _Section, path: Path, given: Op | None) -> list[Op]:
    if len(section.groups) > 1:
        raise ValueError("the ranks are split into groups. Run it without NCCL_TESTS_SPLIT.")
    if section.program:
        try:
            return [Op.parse(section.program)]
        except InvalidInput:
            raise ValueError(f"{section.program} is not simulated; {', '.join(Op)} are.") from None
    row = section.rows[-1]
    if row.has_root:
        ops = [] if row.reduces else [Op.BROADCAST]
    elif row.reduces:
        ops = [Op.ALL_REDUCE, Op.REDUCE_SCATTER, Op.SEND]
    else:
        ops = [Op.ALL_GATHER, Op.ALL_TO_ALL, Op.SEND]
    name = re.sub("[^a-z]", "", path.name.lower())
    named = [op for op in ops if op.replace("_", "") in name]
    if given and given in ops:
        return [given]
    if len(named) == 1:
        return named
    return [op for op in ops if row.runs_in_place in (None, op not in _NEVER_IN_PLACE)]


def _op_and_ranks(
    section: _Section, ops: list[Op], chips_per_tray: int, given: int | None
) -> tuple[Op, int]:
    listed = max(section.hosts, default=-1) + 1
    possible = {op: ranks for op in ops if (ranks := _possible_ranks(section.rows, op))}
    if len(section.hosts) == listed > 1:
        # A whole list outranks the arithmetic, unless the arithmetic shows that it was cut short.
        possible = {op: [listed] for op, ranks in possible.items() if listed in ranks} or possible
    if not possible:
        raise ValueError(
            "the sizes, times and bus bandwidths do not agree with any simulated collective "
            f"({', '.join(Op)})."
        )
    if len(possible) > 1:
        options = " or ".join(f"--op {op}" for op in possible)
        raise ValueError(f"the log does not say which collective it timed. Give {options}.")
    ((op, counts),) = possible.items()
    counts = [count for count in counts if count >= listed] or counts
    for preferred in ({given}, {listed}, range(0, MAX_CHIPS + 1, chips_per_tray)):
        counts = [count for count in counts if count in preferred] or counts
    if len(counts) > 1:
        raise ValueError(
            f"the log does not list its ranks, and its figures fit {counts[0]:,} to "
            f"{counts[-1]:,}. Give --chips N."
        )
    return op, counts[0]


def _possible_ranks(rows: list[_Row], op: Op) -> list[int]:
    """The numbers of ranks for which this collective would have printed these rows."""
    ranks = np.arange(2, MAX_CHIPS + 1)
    # A collective's bus factor is a constant less another over the number of ranks.
    limit = 2 * op.bus_factor(2) - op.bus_factor(1)
    factors = limit - (limit - op.bus_factor(1)) / ranks
    parts = ranks if op in _ONLY_PART_IS_COUNTED else np.ones_like(ranks)
    evidence = sorted(rows)[-_ROWS_OF_EVIDENCE:]
    size_bytes, elements = evidence[-1][:2]
    sound = np.isin(size_bytes / elements / parts, _ELEMENT_BYTES)
    for row in reversed(evidence):
        ranks, factors = ranks[sound], factors[sound]
        time_us, bus = float(row.time_us), float(row.bus_gbytes_per_s)
        slack = _rounding(row.bus_gbytes_per_s) + bus * _rounding(row.time_us) / time_us
        sound = np.abs(factors * row.size_bytes / time_us / 1e3 - bus) <= slack * 1.05
    return list(map(int, ranks[sound]))


def _rounding(number: Decimal) -> float:
    return float(Decimal(5).scaleb(int(number.as_tuple().exponent) - 1))
