"""How a job's chips and batch divide among the pools that it spans."""

import math
from collections.abc import Sequence

from myriad_hwsim.topology import Pool
from myriad_modelbuilder.planning.ideal import room_in


def chip_shares(chips: int, pools: Sequence[Pool], segment: int | None = None) -> list[int]:
    """In proportion to the pools' sizes, in whole trays and segments as far as `chips` allows.

    Every pool gets some, so `chips` must hold a segment for each. Pools are asked for more than
    they have only when they lack the room together.
    """
    segment = segment or 1
    sliced = [index for index, pool in enumerate(pools) if pool.system.fabric.slice_sizes]
    if sliced and len(pools) > 1:
        # A torus grants only valid slices, so it takes the nearest and the others share the rest.
        torus, others = pools[sliced[0]], [*pools[: sliced[0]], *pools[sliced[0] + 1 :]]
        fair = chips * torus.chips / sum(pool.chips for pool in pools)
        least, most = chips - sum(pool.chips for pool in others), chips - segment * len(others)
        sizes = torus.system.fabric.slice_sizes or ()
        valid = [n for n in sizes if least <= n <= min(most, torus.chips) and n % segment == 0]
        if valid:
            size = min(valid, key=lambda size: abs(size - fair))
            rest = chip_shares(chips - size, others, segment)
            return [*rest[: sliced[0]], size, *rest[sliced[0] :]]
    units = [math.lcm(pool.system.chips_per_tray, segment) for pool in pools]
    rooms = [room_in(pool, segment) for pool in pools]
    if sum(units) > chips:
        units = [segment] * len(pools)
    installed = sum(pool.chips for pool in pools)
    parts = [chips * pool.chips / installed for pool in pools]
    shares = list(units)
    while left := chips - sum(shares):
        steps = [min(unit, left) for unit in units]
        index = max(
            range(len(pools)),
            key=lambda i: (
                shares[i] + steps[i] <= rooms[i],
                left % units[i] == 0 or left > max(units),
                parts[i] - shares[i] - steps[i] / 2,
            ),
        )
        shares[index] += steps[index]
    return shares


def in_proportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers of at least 1 that add up to `total`, if it has one for each weight."""
    fair = [total * weight / sum(weights) for weight in weights]
    parts = [max(1, int(share)) for share in fair]
    while sum(parts) < total:
        parts[max(range(len(parts)), key=lambda i: fair[i] - parts[i])] += 1
    while sum(parts) > max(total, len(parts)):
        parts[parts.index(max(parts))] -= 1
    return parts
