"""Whether a gang fits a pool's free chips. Chips here are in the pool's own numbering.

The tray rule: a gang smaller than a tray stays on one, and a larger one takes whole trays and at
most one partial tray.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.fabric.masks import tightest_block, whole_blocks
from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, span

Counts: TypeAlias = NDArray[np.int64]


@dataclass(frozen=True, slots=True)
class ChipRequest:
    """`chips` chips, of which every domain holds a multiple of `segment`."""

    chips: int
    segment: int = 1
    most_pods: int | None = None

    def unit(self, pool: Pool) -> int:
        """All domains but one hold a multiple of this. That one has the tail as well."""
        return math.lcm(self.segment, pool.system.chips_per_tray)

    def tighter(self, group_size: int) -> "ChipRequest":
        return ChipRequest(self.chips, math.lcm(self.segment, group_size), self.most_pods)


class FreeChips:
    """Free chips, counted by tray and by domain."""

    def __init__(self, pool: Pool, free: ChipSet) -> None:
        self.pool = pool
        self.free = free
        self.tray_chips = pool.system.chips_per_tray
        # One row a domain, one column a tray.
        self.on_tray = _free_on_each_tray(pool, free).reshape(pool.domains, -1)
        self.whole_trays: Counts = (self.on_tray == self.tray_chips).sum(axis=1)

    def units(self, unit: int) -> Counts:
        return self.whole_trays // (unit // self.tray_chips)

    def trays_left_by(self, chips: int) -> Counts:
        """Each domain's whole trays once it has given `chips`; negative where it cannot."""
        whole, rest = divmod(chips, self.tray_chips)
        left = self.whole_trays - whole
        if rest:
            left -= ~((self.on_tray >= rest) & (self.on_tray < self.tray_chips)).any(axis=1)
        return left

    def by_pod(self, by_domain: Counts) -> Counts:
        return np.add.reduceat(
            by_domain, _first_domains(self.pool.pod_edges, self.pool.system.chips_per_domain)
        )

    def pod_of(self, domains: Counts) -> Counts:
        return self.pool.pod_of(domains * self.pool.system.chips_per_domain)


def counts_by_block(chips: ChipSet, block_chips: int) -> dict[int, int]:
    """For the blocks that hold any, in one pass. A mask for each would take quadratic time."""
    raw = np.frombuffer(chips.to_bytes(-(-chips.bit_length() // 8), "little"), np.uint8)
    numbers = np.flatnonzero(np.unpackbits(raw, bitorder="little").view(bool))
    touched, counts = np.unique(numbers // block_chips, return_counts=True)
    return dict(zip(touched.tolist(), counts.tolist(), strict=True))


def _free_on_each_tray(pool: Pool, free: ChipSet) -> Counts:
    tray, padded = pool.system.chips_per_tray, pool.domains * pool.system.chips_per_domain
    raw = np.frombuffer(free.to_bytes(-(-padded // 8), "little"), np.uint8)
    if 8 % tray == 0:  # Most trays, for which a table is three times as quick.
        return _counts_in_a_byte(tray).take(raw, axis=0).ravel()[: padded // tray]
    return _counted(np.unpackbits(raw, count=padded, bitorder="little"), tray)


@lru_cache(maxsize=64)
def _first_domains(pod_edges: tuple[int, ...], domain_chips: int) -> Counts:
    return np.array(pod_edges[:-1], np.int64) // domain_chips


@cache
def _counts_in_a_byte(tray: int) -> Counts:
    bits = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little")
    return _counted(bits, tray).reshape(256, -1)


def _counted(bits: NDArray[np.uint8], tray: int) -> Counts:
    counts: Counts = np.matmul(bits.reshape(-1, tray), np.ones(tray, np.int64))
    return counts


def pick(pool: Pool, free: ChipSet, domain: int, count: int) -> list[int] | None:
    """The fabric's choice of `count` chips in one domain, in rank order, or its veto."""
    fabric = pool.system.fabric
    first = domain * fabric.chips
    picked = fabric.pick(free >> first & span(0, fabric.chips), count)
    return picked and [first + chip for chip in picked]


def fits(pool: Pool, free: ChipSet, want: ChipRequest) -> bool:
    """Whether `best_fit` would find the gang a place."""
    if free.bit_count() < want.chips:
        return False
    if (fabric := pool.system.fabric).slice_sizes:
        return pick_slices(pool, free, want) is not None
    if want.chips == 1 and not want.most_pods:
        return True
    tray = fabric.chips_per_tray
    if want.most_pods:
        room, unit = FreeChips(pool, free), want.unit(pool)
        largest = np.sort(room.by_pod(room.units(unit)))[-want.most_pods :]
        return bool(unit * largest.sum() >= want.chips)
    if tray % want.segment == 0:
        return _fits_trays(pool, free, want.chips)
    room, unit = FreeChips(pool, free), want.unit(pool)
    units, tail = divmod(want.chips, unit)
    return bool(tail_domains(room, unit, units, tail).any())


def tail_domains(room: FreeChips, unit: int, units: int, tail: int) -> NDArray[np.bool_]:
    """The domains that can take the tail and still leave enough units in the pool."""
    have, left = room.units(unit), room.trays_left_by(tail)
    lost = have - left // (unit // room.tray_chips)
    hosts: NDArray[np.bool_] = (left >= 0) & (have.sum() - lost >= units)
    return hosts


def _fits_trays(pool: Pool, free: ChipSet, chips: int) -> bool:
    tray = pool.system.chips_per_tray
    wanted, rest = divmod(chips, tray)
    whole = whole_blocks(free, tray, pool.chips)
    spare = whole.bit_count() - wanted
    if spare or not rest:
        return spare >= 0
    return bool(tightest_block(free ^ whole * span(0, tray), rest, tray))


def slice_size(pool: Pool, want: ChipRequest) -> int | None:
    """A torus grants one valid slice or, past its largest, equal slices in several domains."""
    sizes = pool.system.fabric.slice_sizes or ()
    allowed = sizes[::-1] if want.chips > sizes[-1] else sizes[bisect_left(sizes, want.chips) :][:1]
    valid = (size for size in allowed if want.chips % size == 0 and size % want.segment == 0)
    size = next(valid, None)
    return size if size and (size == want.chips or size % pool.system.chips_per_tray == 0) else None


def pick_slices(pool: Pool, free: ChipSet, want: ChipRequest) -> list[int] | None:
    if (size := slice_size(pool, want)) is None:
        return None
    per_domain = pool.system.chips_per_domain
    fullest_first = sorted(
        range(pool.domains),
        key=lambda d: (free >> d * per_domain & span(0, per_domain)).bit_count(),
    )
    ranks: list[int] = []
    for domain in fullest_first:
        ranks += pick(pool, free, domain, size) or []
        if len(ranks) == want.chips:
            return ranks
    return None


def largest_fit(pool: Pool, want: ChipRequest, works: Callable[[ChipRequest], bool]) -> int:
    """The most chips, fewer than `want` asks and with its segment, that would work."""
    smaller: Sequence[int] = range(want.segment, want.chips, want.segment)
    if sizes := pool.system.fabric.slice_sizes:
        smaller = [size for size in sizes if size in smaller]
    first_misfit = bisect_left(
        smaller, True, key=lambda size: not works(ChipRequest(size, want.segment))
    )
    return smaller[first_misfit - 1] if first_misfit else 0
