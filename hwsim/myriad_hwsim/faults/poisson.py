"""Faults drawn at a steady rate, with the causes of Llama 3's interruptions.

Each incident strikes one tray, and is independent of the others. So no fault of a cabinet is drawn,
nor a network switch that cuts off many trays, and silent corruption is found like any card's fault.
"""

import math
import random
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad_hwsim.faults.closed_form import mttf_s
from myriad_hwsim.faults.fault import Fault, FaultKind, Incident
from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.topology import Pool

HANG_SHARE = 0.099
"""Published by ByteRobust. It replaces Llama 3's seven watchdog timeouts."""
WARNING_SHARE = 0.2
"""Assumed: the memory faults, of cards and hosts, that are preceded by correctable errors."""
USUAL_REPAIR_S = 20 * 3600.0
_WARNING_RANGE_S = (600.0, 7200.0)
_SLOW_SPEED_RANGE = (0.5, 0.9)


class Cause(NamedTuple):
    name: str
    interruptions: int
    kind: FaultKind
    xids: tuple[int, ...] = ()
    may_warn: bool = False


# The counts are from arXiv 2407.21783, table 5. The kinds and Xids are assumed, and are chosen so
# that hardware causes stop the job and need a repair, as they did there.
LLAMA3_CAUSES = (
    Cause("faulty GPU", 148, FaultKind.CARD, (79, 62, 109, 143)),
    Cause("GPU HBM", 72, FaultKind.CARD, (48, 64, 95), may_warn=True),
    Cause("software bug", 54, FaultKind.SOFTWARE),
    Cause("network switch or cable", 35, FaultKind.LINK, (74,)),
    Cause("host maintenance", 32, FaultKind.BOARD),
    Cause("GPU SRAM", 19, FaultKind.CARD, (95, 140), may_warn=True),
    Cause("GPU system processor", 17, FaultKind.CARD, (119, 120)),
    Cause("NIC", 7, FaultKind.NIC),
    Cause("silent data corruption", 6, FaultKind.CARD, (140,)),
    Cause("GPU thermal interface or sensor", 6, FaultKind.SLOW_CHIP),
    Cause("SSD", 3, FaultKind.DISK),
    Cause("power supply", 3, FaultKind.CARD, (54,)),
    Cause("server chassis", 2, FaultKind.BOARD),
    Cause("IO expansion board", 2, FaultKind.BOARD),
    Cause("dependency", 2, FaultKind.SOFTWARE),
    Cause("CPU", 2, FaultKind.CPU),
    Cause("system memory", 2, FaultKind.MEMORY, may_warn=True),
)
_HANG = Cause("hang", 0, FaultKind.HANG)
_WEIGHTS = [cause.interruptions for cause in LLAMA3_CAUSES]


def random_faults(
    pools: Iterable[Pool], rate: float, seed: int, repair_s: float = USUAL_REPAIR_S
) -> Iterator[Incident]:
    """Endless incidents at `rate` per 1,000 eight-chip node-days, on busy and idle chips alike.

    A fault that warns first is repaired `repair_s` after it strikes.
    """
    for name, value in (("failure rate", rate), ("repair time", repair_s)):
        if not 0 <= value < math.inf:
            raise InvalidInput(f"The {name} must be 0 or more, not {value:g}.")
    return _draw([Parts(pool) for pool in pools], rate, random.Random(f"faults {seed}"), repair_s)


def _draw(
    pools: list[Parts], rate: float, rng: random.Random, repair_s: float
) -> Iterator[Incident]:
    sizes = [parts.pool.chips for parts in pools]
    mean_gap_s, time_s = mttf_s(sum(sizes), rate), 0.0
    while mean_gap_s < math.inf:
        time_s += rng.expovariate(1 / mean_gap_s)
        (parts,) = rng.choices(pools, sizes)
        fault = _draw_fault(parts, rng)
        needs_s = 0.0 if fault.clears_itself else fault.warning_s + repair_s
        yield Incident(time_s, parts.pool.name, fault, needs_s)


def _draw_fault(parts: Parts, rng: random.Random) -> Fault:
    cause = _HANG if rng.random() < HANG_SHARE else rng.choices(LLAMA3_CAUSES, _WEIGHTS)[0]
    tray = rng.randrange(parts.pool.trays)
    if not parts.count(cause.kind, tray):
        cause = cause._replace(kind=FaultKind.NIC, xids=())  # A wafer's only cables.
    warns = cause.may_warn and rng.random() < WARNING_SHARE
    fault = Fault(
        cause.kind,
        tray,
        rng.randrange(parts.count(cause.kind, tray)),
        xid=rng.choice(cause.xids) if cause.xids else None,
        speed=rng.uniform(*_SLOW_SPEED_RANGE) if cause.kind is FaultKind.SLOW_CHIP else None,
        warning_s=rng.uniform(*_WARNING_RANGE_S) if warns else 0.0,
    )
    return parts.checked(fault)
