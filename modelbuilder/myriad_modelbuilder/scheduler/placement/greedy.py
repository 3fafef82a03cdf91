"""Placement without a solver: quick, and the hint and fallback for CP-SAT."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from myriad_hwsim.fabric.masks import tightest_blocks
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, lowest, span
from myriad_modelbuilder.scheduler.placement.feasibility import (
    ChipRequest,
    Counts,
    FreeChips,
    pick,
    pick_slices,
    tail_domains,
)

# Chips in rank order, or None when the gang does not fit.
Strategy: TypeAlias = Callable[[Pool, ChipSet, ChipRequest], list[int] | None]

_NEVER = np.iinfo(np.int64).max
# Up to this many, a loop over pods costs less than setting up arrays.
_FEW_PODS = 16


def best_fit(pool: Pool, free: ChipSet, want: ChipRequest) -> list[int] | None:
    """The tightest tray, domain or pod that holds the gang, else the fewest pods and domains."""
    fabric = pool.system.fabric
    if fabric.slice_sizes:
        return pick_slices(pool, free, want)
    if want.chips <= fabric.chips_per_tray == fabric.chips and pool.pods <= _FEW_PODS:
        if (tray := _tightest_tray(pool, free, want.chips)) is None:
            return None
        return pick(pool, free, tray, want.chips)
    room = FreeChips(pool, free)
    if (domain := _tightest_domain(room, want.chips)) is not None:
        return pick(pool, free, domain, want.chips)
    return _across_domains(room, want, _fewest)


def first_fit(pool: Pool, free: ChipSet, want: ChipRequest) -> list[int] | None:
    """The lowest-numbered trays that keep the rules. A baseline that knows no topology."""
    if pool.system.fabric.slice_sizes:
        return pick_slices(pool, free, want)
    return _across_domains(FreeChips(pool, free), want, _first)


def ranks_for(room: FreeChips, counts: Mapping[int, int]) -> list[int]:
    """Chips for a count in each domain, in the order given."""
    fabric, ranks = room.pool.system.fabric, list[int]()
    size = fabric.chips
    # Most domains of a large gang are wholly free, and the fabric orders them all alike.
    whole = room.whole_trays == room.on_tray.shape[1]
    orders: dict[int, Counts] = {}
    for domain, count in counts.items():
        if not whole[domain]:
            ranks += pick(room.pool, room.free, domain, count) or []
            continue
        if count not in orders:
            orders[count] = np.array(fabric.pick(span(0, size), count) or [], np.int64)
        ranks += (orders[count] + domain * size).tolist()
    return ranks


def _tightest_tray(pool: Pool, free: ChipSet, chips: int) -> int | None:
    """The same as `_tightest_domain`, where each tray is a domain."""
    size = pool.system.chips_per_tray
    if not (tied := tightest_blocks(free, chips, size, pool.chips)):
        return None
    if tied & (tied - 1) and pool.pods > 1:
        pods = [
            pod for start, stop in pairwise(pool.pod_edges) if tied & (pod := span(start, stop))
        ]
        tied &= min(pods, key=lambda pod: (free & pod).bit_count())
    return lowest(tied) // size


def _tightest_domain(room: FreeChips, chips: int) -> int | None:
    in_domain = room.on_tray.sum(axis=1)
    if chips < room.tray_chips:
        slack = np.where(room.on_tray >= chips, room.on_tray, _NEVER).min(axis=1)
    else:
        slack = np.where(room.trays_left_by(chips) >= 0, room.whole_trays, _NEVER)
    if (least := slack.min()) == _NEVER:
        return None
    tied = np.flatnonzero(slack == least)
    if len(tied) == 1:
        return int(tied[0])
    in_pod = room.by_pod(in_domain)[room.pod_of(tied)]
    return int(tied[np.lexsort((in_pod, in_domain[tied]))[0]])


def _across_domains(
    room: FreeChips, want: ChipRequest, take: Callable[[Counts, int], dict[int, int]]
) -> list[int] | None:
    unit = want.unit(room.pool)
    units, tail = divmod(want.chips, unit)
    hosts = np.flatnonzero(tail_domains(room, unit, units, tail))
    if not len(hosts):
        return None
    have = room.units(unit)
    pods = list(take(room.by_pod(have), min(units + bool(tail), int(have.sum()))))
    inside = np.isin(room.pod_of(np.arange(len(have))), pods)
    if tail:
        left = room.trays_left_by(tail) // (unit // room.tray_chips)
        breaks_up = (have - left)[hosts] * (take is _fewest)
        host = int(hosts[np.lexsort((breaks_up, ~inside[hosts] * bool(units)))[0]])
        have[host] = left[host]
    counts = {domain: n * unit for domain, n in sorted(take(have * inside, units).items())}
    if tail:
        counts[host] = counts.pop(host, 0) + tail  # The partial tray is ranked last.
    return ranks_for(room, counts)


def _fewest(have: Counts, needed: int) -> dict[int, int]:
    """Take from the largest until what is left fits one place, and then from the tightest."""
    order = np.argsort(-have, kind="stable")
    emptied = order[: int(np.searchsorted(have[order].cumsum(), needed))]
    taken = {int(place): int(have[place]) for place in emptied}
    if rest := needed - sum(taken.values()):
        others = order[len(emptied) :]
        able = others[have[others] >= rest]
        taken[int(able[have[able].argmin()])] = rest
    return taken


def _first(have: Counts, needed: int) -> dict[int, int]:
    taken = np.diff(np.minimum(have.cumsum(), needed), prepend=0)
    return {int(place): int(taken[place]) for place in np.flatnonzero(taken)}
