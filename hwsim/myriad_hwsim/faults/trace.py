"""Faults replayed from a record of a real cluster, with the InfiniteHBD trace's fields."""

import heapq
import itertools
import math
import random
import re
import unicodedata
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad.files.grids import RowError
from myriad.files.tables import Row, read_table
from myriad_hwsim.faults.closed_form import CHIPS_PER_NODE, DAY_S
from myriad_hwsim.faults.fault import Fault, FaultKind, Incident
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.topology import Pool

TRACED_SERVERS = 400
"""The InfiniteHBD cluster. Servers that never failed are absent from its file."""
_MAX_BYTES = 20_000_000
_LAST_DAY = 36_500
_FIELDS = ("node_id", "event_time", "event_type")
_CAUSE = {"fault_type_class": ("class",), "fault_type_desc": ("desc", "description")}
_START, _END = "fault_start", "fault_end"

# Each record is a server out of service, so each becomes a fault that stops its tray's work. The
# first match of class and description wins; any other record takes the whole board down.
_MAPPING: tuple[tuple[str, str, FaultKind, int | None], ...] = (
    ("gpu", "ecc", FaultKind.CARD, 48),
    ("gpu", "p2p", FaultKind.CARD, 74),
    ("gpu", "timeout", FaultKind.CARD, 119),
    ("gpu", "", FaultKind.CARD, 79),
    ("power supply", "", FaultKind.CARD, 54),
    ("cpu", "", FaultKind.CPU, None),
    ("memory", "", FaultKind.MEMORY, None),
    ("nic", "", FaultKind.NIC, None),
    ("parameter plane cable", "", FaultKind.NIC, None),
    ("raid card", "", FaultKind.DISK, None),
    ("file system", "", FaultKind.DISK, None),
)


class _Outage(NamedTuple):
    start_s: float
    length_s: float
    server: str
    kind: FaultKind
    xid: int | None


class _Record(NamedTuple):
    time_s: float
    starts: bool
    server: str
    cause: tuple[str, str]
    line: int


def read_fault_trace(
    path: Path, pools: Iterable[Pool], seed: int, servers: int = TRACED_SERVERS
) -> Iterator[Incident]:
    """Endless incidents with the trace's own bursts, repeats and repair times.

    Every eight chips play one traced server. A larger cluster is tiled with copies of the trace,
    each shuffled and begun on its own seeded day, and each wrapping round at the end. Outages that
    are under way on that day come first, at time 0, with the time that they have left.
    """
    records = _read_records(Path(path))
    period_s = max(math.ceil(records[-1].time_s / DAY_S), 1) * DAY_S
    outages = _pair(records, period_s, path)
    cast: list[str | None] = [*dict.fromkeys(outage.server for outage in outages)]
    cast += [None] * (servers - len(cast))
    nodes = [
        (parts, first)
        for parts in map(Parts, pools)
        for first in range(0, parts.pool.chips, CHIPS_PER_NODE)
    ]
    rng = random.Random(f"trace {seed}")
    tiles = []
    for first in range(0, len(nodes), len(cast)):
        roles = dict(zip(rng.sample(cast, len(cast)), nodes[first:], strict=False))
        tiles.append(_loop(_place(outages, roles, rng), rng.uniform(0, period_s), period_s))
    return heapq.merge(*tiles, key=lambda incident: incident.time_s)


def _place(
    outages: Sequence[_Outage], roles: Mapping[str | None, tuple[Parts, int]], rng: random.Random
) -> list[Incident]:
    """A server's faults all strike one of its chips, so that repeats return to the same tray."""
    weak_chip = {
        server: first + rng.randrange(CHIPS_PER_NODE) for server, (_, first) in roles.items()
    }
    incidents = []
    for outage in outages:
        if outage.server not in roles:
            continue
        parts, chip = roles[outage.server][0], weak_chip[outage.server]
        if chip < parts.pool.chips:
            tray, card = divmod(chip, parts.per_tray)
            index = card % parts.count(outage.kind, tray)
            fault = parts.checked(Fault(outage.kind, tray, index, outage.xid))
            incidents.append(Incident(outage.start_s, parts.pool.name, fault, outage.length_s))
    return incidents


def _loop(incidents: list[Incident], offset_s: float, period_s: float) -> Iterator[Incident]:
    for lap in itertools.count() if incidents else ():
        for incident in incidents:
            time_s = incident.time_s + lap * period_s - offset_s
            if time_s >= 0:
                yield incident._replace(time_s=time_s)
            elif (left_s := time_s + incident.repair_s) > 0:
                yield incident._replace(time_s=0.0, repair_s=left_s)


def _pair(records: Sequence[_Record], period_s: float, path: Path) -> list[_Outage]:
    """Starts matched to ends, oldest first. A fault that never ends lasts to the trace's end."""
    begun: defaultdict[tuple[str, tuple[str, str]], deque[_Record]] = defaultdict(deque)
    spans = []
    for record in records:
        waiting = begun[record.server, record.cause]
        if record.starts:
            waiting.append(record)
        elif waiting:
            spans.append((waiting.popleft(), record.time_s))
        else:
            problem = f"{path}, line {record.line}: it ends a fault that has not started."
            raise InvalidInput(problem, "INVALID_FAULT_TRACE")
    spans += [(start, period_s) for waiting in begun.values() for start in waiting]
    return [
        _Outage(start.time_s, end_s - start.time_s, start.server, *_kind_of(*start.cause))
        for start, end_s in sorted(spans)
    ]


def _kind_of(category: str, description: str) -> tuple[FaultKind, int | None]:
    for known, word, kind, xid in _MAPPING:
        if category == known and word in description:
            return kind, xid
    return FaultKind.BOARD, None


def _read_records(path: Path) -> list[_Record]:
    try:
        table = read_table(path, _FIELDS, _CAUSE, _MAX_BYTES)
        table.require(*_FIELDS)
        records = [_read_record(row) for row in table]
    except RowError as error:
        raise InvalidInput(str(error), "INVALID_FAULT_TRACE") from None
    if not records:
        raise InvalidInput(f"{path}: there are no events.", "INVALID_FAULT_TRACE")
    # Starts go first, so that a fault that lasts no time is open when its end comes.
    return sorted(records, key=lambda it: (it.time_s, not it.starts, it.server, it.cause))


def _read_record(row: Row) -> _Record:
    written = row.text("event_time")
    # A date is no number, and is refused below with what is wanted instead.
    days = math.nan if re.search(r"\d[-/:]\d", written) else row.number("event_time")
    if not 0 <= days <= _LAST_DAY:
        problem = f"it counts days from the start, such as 3.9, not {written[:40]!r}."
        raise row.error(problem, "event_time")
    event_type = _folded(row.text("event_type"))
    if event_type not in (_START, _END):
        raise row.error(f"it is {_START} or {_END}, not {event_type[:40]!r}.", "event_type")
    category, description = (_folded(row.optional_text(name) or "") for name in _CAUSE)
    server = _folded(row.text("node_id"))
    return _Record(days * DAY_S, event_type == _START, server, (category, description), row.line)


def _folded(written: str) -> str:
    return unicodedata.normalize("NFKC", written).strip().removesuffix(".").lower()
