"""The power and temperature of many trays at once, as each one's own report would give them."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.faults.parts import Parts
from myriad_hwsim.rack import thermal
from myriad_hwsim.rack.climate import LoadHistory
from myriad_hwsim.rack.power import IDLE_DRAW
from myriad_hwsim.rack.snapshot import Snapshot


class Survey(NamedTuple):
    """Of consecutive trays, in whole watts and degrees."""

    first_tray: int
    watts: list[int]
    celsius: list[int]


class Activity(NamedTuple):
    busy: int
    crashed: int
    history: LoadHistory


def survey(
    parts: Parts, chips: int, load: Activity, troubled: Iterable[Snapshot], now_s: float
) -> Survey:
    """From the first tray of `chips` to the last. Only troubled cabinets are read one by one."""
    first = ((chips & -chips).bit_length() - 1) // parts.per_tray
    trays = range(first, (chips.bit_length() - 1) // parts.per_tray + 1)
    working = _count_by_tray(parts, trays, load.busy & ~load.crashed)
    watts = (working + (parts.per_tray - working) * IDLE_DRAW) * parts.pool.system.watts_per_chip
    celsius = _healthy_c(parts, trays, load, now_s)
    for view in troubled:
        for tray, zone in view.climate.zones.items():
            if tray in trays:
                watts[tray - first] = view.tray_watts(tray)
                celsius[tray - first] = zone.celsius(now_s)
    return Survey(first, watts.round().astype(int).tolist(), celsius.round().astype(int).tolist())


def _healthy_c(parts: Parts, trays: range, load: Activity, now_s: float) -> NDArray[np.float64]:
    cooling = thermal.LIQUID if parts.design.liquid else thermal.AIR
    celsius, since_s = np.zeros(len(trays)), -math.inf
    for until_s, was_busy in (*load.history, (now_s, load.busy)):
        is_busy = _count_by_tray(parts, trays, was_busy) > 0
        steady_c = np.where(is_busy, cooling.steady_c(1.0), cooling.steady_c(IDLE_DRAW))
        celsius = steady_c + (celsius - steady_c) * thermal.lagged(1.0, 0.0, until_s - since_s)
        since_s = until_s
    return celsius


def _count_by_tray(parts: Parts, trays: range, chips: int) -> NDArray[np.float64]:
    count = len(trays) * parts.per_tray
    inside = chips >> trays.start * parts.per_tray & (1 << count) - 1
    packed = np.frombuffer(inside.to_bytes(-(-count // 8), "little"), np.uint8)
    bits = np.unpackbits(packed, count=count, bitorder="little")
    counts: NDArray[np.float64] = bits.reshape(-1, parts.per_tray).sum(axis=1, dtype=np.float64)
    return counts
