"""The shapes of torus slices, and how a compiler lays groups of ranks along their axes."""

import functools
import math
from itertools import combinations
from typing import NamedTuple

_MOST_CUBES_ALONG_AN_AXIS = 64


class Slice(NamedTuple):
    """A box of chips, and whether each axis closes into a ring."""

    shape: tuple[int, ...]
    wraps: tuple[bool, ...]

    def links(self, axis: int) -> int:
        """The links along an axis that even the chip at its end has."""
        return min(self.shape[axis] - 1, 2 if self.wraps[axis] else 1)


class Axis(NamedTuple):
    """A group's extent along one axis of a slice."""

    members: int
    spacing: int
    """Hops between members, which is also the number of groups that share each link."""
    closed: bool


@functools.cache
def doubling_order(cube: tuple[int, ...]) -> tuple[int, ...]:
    """The axis that doubles with each bit of a chip's number within its cube.

    Sweeping back and forth makes every aligned run of 2, 4, 8… chips a box of the published
    shapes: 2×2×1, 2×2×2, 2×2×4, 2×4×4.
    """
    order: list[int] = []
    for level in range(max(cube).bit_length() - 1):
        axes = [axis for axis, edge in enumerate(cube) if edge > 1 << level]
        order += reversed(axes) if level else axes
    return tuple(order)


@functools.cache
def arrange_cubes(cubes: int, axes: int, least: int = 1) -> tuple[int, ...] | None:
    """The most compact box of this many cubes, shortest axis first, or None if all are too long."""
    if axes == 1:
        return (cubes,) if least <= cubes <= _MOST_CUBES_ALONG_AN_AXIS else None
    boxes = [
        (edge, *rest)
        for edge in range(least, math.isqrt(cubes) + 1)
        if cubes % edge == 0 and (rest := arrange_cubes(cubes // edge, axes - 1, edge))
    ]
    return min(boxes, key=lambda box: (box[-1], sum(box)), default=None)


@functools.lru_cache(maxsize=4096)
def lay_out(box: Slice, stride: int, members: int) -> tuple[Axis, ...]:
    """The axes of a group whose ranks are `stride` apart.

    As in XLA's device mesh, the faster-varying ranks choose their axes first, and whole axes are
    preferred to split ones.
    """
    inner = _share_out(stride, box.shape)
    left = tuple(length // taken for length, taken in zip(box.shape, inner, strict=True))
    extents = _share_out(members, left)
    if math.prod(extents) < members:
        return (Axis(members, 1, closed=False),)  # No box fits, so it snakes through the slice.
    return tuple(
        Axis(extent, spacing, closed=wraps and extent * spacing == length and extent > 2)
        for extent, spacing, length, wraps in zip(extents, inner, box.shape, box.wraps, strict=True)
        if extent > 1
    )


def _share_out(count: int, lengths: tuple[int, ...]) -> tuple[int, ...]:
    """Factors of `count`, one for each axis, that divide the axes' lengths."""
    axes = range(len(lengths))
    for how_many in range(len(lengths), 0, -1):
        for chosen in combinations(axes, how_many):
            if math.prod(lengths[axis] for axis in chosen) == count:
                return tuple(lengths[axis] if axis in chosen else 1 for axis in axes)
    factors = []
    for length in lengths:
        factors.append(math.gcd(count, length))
        count //= factors[-1]
    return tuple(factors)
