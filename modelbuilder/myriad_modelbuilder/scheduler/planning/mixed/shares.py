"""How a job's chips and batch divide among the pools that it spans."""

import itertools
import math
from collections.abc import Sequence

from myriad_hwsim.topology import Pool
from myriad_modelbuilder.scheduler.planning.ideal_chips import room_in

# A pool's part may be this far from its proportion, if that makes it a rounder number.
_LEEWAY = 0.1
# For `share_choices`. Each costs a model a search, at every size of its range if it has one.
GANG_CUTS, MODEL_CUTS, RANGE_CUTS = (3 / 4, 1 / 2, 1 / 4, 0), (1 / 2, 1 / 4), (1 / 2,)


def share_choices(
    chips: int, pools: Sequence[Pool], segment: int | None, cuts: Sequence[float]
) -> list[tuple[int, ...]]:
    """In proportion to the pools' sizes, and then with each pool's part cut to each of `cuts`.

    The other pools make up for a cut, as far as they have room.
    """
    rooms, total = [room_in(pool, segment or 1) for pool in pools], sum(p.chips for p in pools)
    choices = [chip_shares(chips, pools, segment)]
    for cut, (at, pool) in itertools.product(cuts, enumerate(pools)):
        others = sum(rooms) - rooms[at]
        own = max(cut * chips * pool.chips / total, chips - others, 1)
        if others and own < chips:
            parts = [(chips - own) * room / others for room in rooms]
            shares = chip_shares(chips, pools, segment, [*parts[:at], own, *parts[at + 1 :]])
            if all(0 < share <= room for share, room in zip(shares, rooms, strict=True)):
                choices.append(shares)
    return list(dict.fromkeys(map(tuple, choices)))


def chip_shares(
    chips: int, pools: Sequence[Pool], segment: int | None = None, weights: Sequence[float] = ()
) -> list[int]:
    """About in proportion to `weights`, or else to the pools' sizes, in whole trays and segments
    if `chips` allows.

    Every pool gets some, so `chips` must hold a segment for each. Pools are asked for more than
    they have only when they lack the room together.
    """
    segment, weights = segment or 1, weights or [pool.chips for pool in pools]
    parts = [chips * weight / sum(weights) for weight in weights]
    if len(pools) > 1 and (shares := _around_a_torus(chips, pools, segment, parts)):
        return shares
    units = [math.lcm(pool.system.chips_per_tray, segment) for pool in pools]
    rooms = [room_in(pool, segment) for pool in pools]
    # A count such as 472, which is 8 × 59, has few layouts, and none of them is good.
    unit = math.lcm(*units)
    for round_unit in (unit << power for power in reversed(range(chips.bit_length()))):
        if chips % round_unit == 0 and round_unit * len(pools) <= chips:
            shares = [round_unit * n for n in in_proportion(chips // round_unit, parts)]
            if all(
                share <= room and abs(share - part) <= _LEEWAY * part
                for share, room, part in zip(shares, rooms, parts, strict=True)
            ):
                return shares
    return _dealt(chips, units if sum(units) <= chips else [segment] * len(pools), parts, rooms)


def _around_a_torus(
    chips: int, pools: Sequence[Pool], segment: int, parts: list[float]
) -> list[int] | None:
    """A torus grants only valid slices, so it takes the nearest and the others share the rest."""
    at = next((at for at, pool in enumerate(pools) if pool.system.fabric.slice_sizes), None)
    if at is None:
        return None
    torus, others = pools[at], [*pools[:at], *pools[at + 1 :]]
    least, most = chips - sum(pool.chips for pool in others), chips - segment * len(others)
    sizes = torus.system.fabric.slice_sizes or ()
    valid = [n for n in sizes if least <= n <= min(most, torus.chips) and n % segment == 0]
    if not valid:
        return None
    size = min(valid, key=lambda size: abs(size - parts[at]))
    rest = chip_shares(chips - size, others, segment, [*parts[:at], *parts[at + 1 :]])
    return [*rest[:at], size, *rest[at:]]


def _dealt(chips: int, units: list[int], parts: list[float], rooms: list[int]) -> list[int]:
    """A unit at a time, to the pool with room that is furthest from its part."""
    shares = list(units)
    while left := chips - sum(shares):
        steps = [min(unit, left) for unit in units]
        index = max(
            range(len(units)),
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
