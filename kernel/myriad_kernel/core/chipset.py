"""Sets of chips as the bits of an integer.

A set of 30,720 chips takes 4 kB, is immutable, and joins or meets another in a microsecond, so a
snapshot of the cluster costs nothing and "what if these jobs had ended?" is one `|`.
"""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

ChipSet: TypeAlias = int
# Half-open ranges of chips. They keep an order, which a set does not.
Runs: TypeAlias = tuple[tuple[int, int], ...]


def span(start: int, stop: int) -> ChipSet:
    return (1 << stop) - (1 << start)


def union(sets: Iterable[ChipSet]) -> ChipSet:
    joined = 0
    for chips in sets:
        joined |= chips
    return joined


def set_of(chips: Iterable[int]) -> ChipSet:
    return set_of_runs(to_runs(chips))


def set_of_runs(runs: Runs) -> ChipSet:
    joined = 0
    for start, stop in runs:
        joined |= (1 << stop - start) - 1 << start
    return joined


def lowest(chips: ChipSet) -> int:
    return (chips & -chips).bit_length() - 1


def highest_of(chips: ChipSet, count: int) -> ChipSet:
    """So many of them, or all if there are fewer."""
    for _ in range(chips.bit_count() - count):
        chips &= chips - 1
    return chips


def to_runs(chips: Iterable[int]) -> Runs:
    runs, start, stop = [], 0, 0
    for chip in chips:
        if chip != stop:
            if start < stop:
                runs.append((start, stop))
            start = chip
        stop = chip + 1
    return (*runs, (start, stop)) if start < stop else ()


def blocks_touched(chips: ChipSet, block_chips: int) -> Iterator[int]:
    """The indices of the blocks, such as trays or domains, that hold any of `chips`."""
    passed = 0
    while chips:
        skipped = lowest(chips) // block_chips + 1
        passed += skipped
        chips >>= skipped * block_chips
        yield passed - 1
