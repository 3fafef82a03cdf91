"""Sets of chips as the bits of one integer, and the tray rule on such sets."""

import functools
from collections.abc import Iterator
from itertools import islice


def bits(mask: int) -> Iterator[int]:
    """The set bits, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def span(first: int, count: int) -> int:
    return ((1 << count) - 1) << first


@functools.cache
def block_firsts(block: int, chips: int) -> int:
    """The first bit of every aligned block."""
    return span(0, -(-chips // block) * block) // span(0, block)


def whole_blocks(free: int, block: int, chips: int) -> int:
    """The first bit of every aligned block that is wholly free."""
    for step in _doublings(block):
        free &= free >> step
    return free & block_firsts(block, chips)


@functools.cache
def _doublings(block: int) -> tuple[int, ...]:
    """The shifts that widen a run of one chip to a block."""
    widths = (1 << power for power in range((block - 1).bit_length()))
    return tuple(min(width, block - width) for width in widths)


def tightest_blocks(free: int, count: int, block: int, chips: int) -> int:
    """The first bit of every aligned block that has the fewest free chips, yet `count` or more."""
    if count == block:
        return whole_blocks(free, block, chips)
    firsts, counts = block_firsts(block, chips), 0
    for place in range(block):  # Each block's own bits come to hold its count.
        counts += free >> place & firsts
    for found in range(count, block + 1):
        if equal := whole_blocks(~(counts ^ firsts * found), block, chips):
            return equal
    return 0


def tightest_block(free: int, count: int, block: int) -> int:
    """The free chips of the block that has the fewest, yet `count` or more; 0 if none has."""
    best, best_free = 0, block + 1
    while free:
        lowest = (free & -free).bit_length() - 1
        here = free & span(lowest - lowest % block, block)
        if count <= (found := here.bit_count()) < best_free:
            if found == count:
                return here
            best, best_free = here, found
        free ^= here
    return best


def pick_trays(free: int, count: int, tray: int, chips: int) -> list[int] | None:
    """The lowest wholly free trays, then the rest on the one tray that fits it most tightly."""
    picked = _pick_trays(free, count, tray, chips)
    return None if picked is None else list(picked)


# A node of eight chips has only 256 states. What this returns is shared, and so copied above.
@functools.lru_cache(maxsize=2048)
def _pick_trays(free: int, count: int, tray: int, chips: int) -> list[int] | None:
    wanted, rest = divmod(count, tray)
    whole = whole_blocks(free, tray, chips)
    if whole.bit_count() < wanted:
        return None
    firsts = list(islice(bits(whole), wanted + 1))
    picked = [chip for first in firsts[:wanted] for chip in range(first, first + tray)]
    if not rest:
        return picked
    if broken_into := tightest_block(free ^ whole * span(0, tray), rest, tray):
        return picked + list(islice(bits(broken_into), rest))
    return picked + list(range(firsts[-1], firsts[-1] + rest)) if len(firsts) > wanted else None
