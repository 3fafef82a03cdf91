"""Two- and three-dimensional tori, leased as slices: Google's TPU pods. None is twisted."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np

from myriad_hwsim.fabric.base import Damage, DirectFabric, Reach
from myriad_hwsim.fabric.crews import Crews
from myriad_hwsim.fabric.masks import bits, span, whole_blocks
from myriad_hwsim.fabric.slices import Axis, Slice, arrange_cubes, doubling_order, lay_out

Point = tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Torus(DirectFabric):
    """Cubes of copper-linked chips, each a consecutive run of chip numbers.

    Optical circuit switches join any free cubes into a larger torus and close its rings, so a
    slice is defined by its size alone. Without them the domain is a single cube, wired as a torus.
    Routes and the graph describe the whole domain as one slice.
    """

    kind = "torus"
    family = "torus"

    cube: tuple[int, ...]
    optical: bool = False
    small_slices: tuple[int, ...] = ()
    """The sizes below one cube that are granted. Empty means every power of two."""
    largest_slice: int | None = None

    def __post_init__(self) -> None:
        if len(self.cube) not in (2, 3) or any(e < 4 or e.bit_count() > 1 for e in self.cube):
            raise ValueError("fabric.cube: expected 2 or 3 edges, each a power of two from 4.")
        cubes, rest = divmod(self.chips, self.cube_chips)
        if rest or (cubes > 1 and not self.optical) or not arrange_cubes(cubes, len(self.cube)):
            several = "a box of whole cubes" if self.optical else "one cube, without optical links,"
            raise ValueError(f"chips_per_domain: expected {several} of {self.cube_chips} chips.")
        sizes = (*self.small_slices, self.chips_per_tray)
        if any(size.bit_count() > 1 or size >= self.cube_chips for size in sizes):
            raise ValueError(
                "fabric.small_slices and chips_per_tray: expected powers of two below "
                f"{self.cube_chips}."
            )

    @property
    def swap_chips(self) -> int:
        return self.cube_chips

    @property
    def cube_chips(self) -> int:
        return math.prod(self.cube)

    @property
    def link_bytes_per_s(self) -> float:
        return self.bytes_per_s / (2 * len(self.cube))

    @property
    def slice_sizes(self) -> tuple[int, ...]:
        return self._slice_sizes

    @cached_property
    def _slice_sizes(self) -> tuple[int, ...]:
        small = self.small_slices or [1 << bit for bit in range(len(doubling_order(self.cube)))]
        most = min(self.chips, self.largest_slice or self.chips) // self.cube_chips
        large = [cubes for cubes in range(1, most + 1) if arrange_cubes(cubes, len(self.cube))]
        return (*sorted(small), *(cubes * self.cube_chips for cubes in large))

    def slice_of(self, count: int) -> Slice:
        """The smallest box that holds `count` chips."""
        if count > self.cube_chips // 2:
            cubes = -(-count // self.cube_chips)
            while (box := arrange_cubes(cubes, len(self.cube))) is None:
                cubes += 1
            shape = tuple(edge * along for edge, along in zip(self.cube, box, strict=True))
            return Slice(shape, (True,) * len(shape))
        doubled = doubling_order(self.cube)[: (count - 1).bit_length()]
        shape = tuple(1 << doubled.count(axis) for axis in range(len(self.cube)))
        # The optical switches close the rings of whole cubes only.
        spans_cube = (length == edge for length, edge in zip(shape, self.cube, strict=True))
        return Slice(shape, tuple(spans and not self.optical for spans in spans_cube))

    @property
    def summary(self) -> str:
        edges = "×".join(map(str, self.cube))
        return f"{len(self.cube)}D torus, " + (f"{edges} cubes, optical" if self.optical else edges)

    @property
    def bisection_bytes_per_s(self) -> float:
        return 2 * self.chips // max(self._shape) * self.link_bytes_per_s

    @property
    def diameter(self) -> int:
        return sum(length // 2 for length in self._shape)

    def point_of(self, chip: int) -> Point:
        """A chip's coordinates when the whole domain is one slice."""
        cube, inside = divmod(chip, self.cube_chips)
        point, scale = [0] * len(self.cube), [1] * len(self.cube)
        for bit, axis in enumerate(doubling_order(self.cube)):
            point[axis] += (inside >> bit & 1) * scale[axis]
            scale[axis] *= 2
        for axis, edge in enumerate(self.cube):
            cube, position = divmod(cube, self._shape[axis] // edge)
            point[axis] += position * edge
        return tuple(point)

    def neighbours(self, chip: int) -> dict[int, float]:
        point = self.point_of(chip)
        moves = ((axis, step) for axis in range(len(point)) for step in (-1, 1))
        return {self._chip_at[self._moved(point, *move)]: self.link_bytes_per_s for move in moves}

    def route(self, source: int, target: int) -> list[Hashable]:
        point, goal = self.point_of(source), self.point_of(target)
        path: list[Hashable] = [source]
        for axis, length in enumerate(self._shape):
            step = 1 if 2 * ((goal[axis] - point[axis]) % length) <= length else -1
            while point[axis] != goal[axis]:
                point = self._moved(point, axis, step)
                path.append(self._chip_at[point])
        return path

    def reach(self, crews: Crews) -> Reach:
        domains = crews.chips[crews.starts] // self.chips
        held = np.bincount(crews.job_chips // self.chips)[domains]
        ranks = np.searchsorted(crews.job_chips, crews.chips[[crews.starts, crews.starts + 1]])
        base = self.chips + 1
        keys = np.unique((held * base + crews.sizes) * base + ranks[1] - ranks[0]).tolist()
        cases = [self._axes(key // base**2, key // base % base, key % base) for key in keys]
        reaches = [self._reach_along(axes) for axes in cases]
        return min(reaches, key=lambda reach: reach.gather_bytes_per_s).scaled(1 / crews.overlap)

    def surviving_share(self, crews: Crews, domain: int, damage: Damage) -> float:
        members = crews.members_in(domain, self.chips)
        if not members:
            return 1.0
        if self.cuts_off(members, damage):
            return 0.0
        held = set((crews.job_chips_in(domain, self.chips) % self.chips).tolist())
        box = self.slice_of(len(held))
        # A link on a cube's face serves whichever cube the optical switch has put next to it.
        needs = any if len(held) >= self.cube_chips and self.optical else all
        lost = Counter(
            chip
            for link in damage.links
            if needs(end in held for end in link)
            for chip in link
            if chip in held
        )
        links = sum(box.links(axis) for axis in range(len(box.shape)))
        # With no link left inside the slice, traffic detours over two links outside it.
        return max(links - max(lost.values(), default=0), 0.5) / links

    def pick(self, free: int, count: int) -> list[int] | None:
        """A valid slice: any wholly free cubes, or the tightest free box inside one cube."""
        sizes = self.slice_sizes
        if count > sizes[-1] or sizes[bisect_left(sizes, count)] != count:
            return None
        cube = self.cube_chips
        if count >= cube:
            firsts = list(islice(bits(whole_blocks(free, cube, self.chips)), count // cube))
            picked = [chip for first in firsts for chip in range(first, first + cube)]
            return picked if len(picked) == count else None
        # As a buddy allocator does, split a larger free box only when no smaller one will do.
        size, boxes = count, whole_blocks(free, count, self.chips)
        while size < cube:
            doubles = whole_blocks(free, 2 * size, self.chips)
            if lone := boxes & ~(doubles | doubles << size):
                boxes = lone
                break
            size, boxes = 2 * size, doubles
        first = next(bits(boxes & span(0, self.chips)), None)
        return None if first is None else list(range(first, first + count))

    def _axes(self, held: int, members: int, stride: int) -> tuple[Axis, ...]:
        box = self.slice_of(held)
        if members == held:  # The whole job, even if it leaves part of its box unused.
            return lay_out(box, 1, math.prod(box.shape))
        return lay_out(box, stride, members)

    def _reach_along(self, axes: tuple[Axis, ...]) -> Reach:
        members = math.prod(axis.members for axis in axes)
        rates = [self.link_bytes_per_s * (2 if axis.closed else 1) / axis.spacing for axis in axes]
        steps = [axis.members // 2 if axis.closed else axis.members - 1 for axis in axes]
        hops = sum(count * axis.spacing for count, axis in zip(steps, axes, strict=True))
        # An all-to-all is bound by the axis whose middle carries the most for its links.
        exchange = min(
            rate * axis.members / ((axis.members // 2) * (axis.members - axis.members // 2))
            for rate, axis in zip(rates, axes, strict=True)
        )
        return Reach(
            gather_bytes_per_s=sum(rates),
            exchange_bytes_per_s=exchange * (members - 1) / members,
            steps=sum(steps),
            pass_latency_s=hops * self.latency_s,
            farthest_latency_s=hops * self.latency_s,
            link="torus link",
            dimensions=len(axes),
        )

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return self.slice_of(self.chips).shape

    @cached_property
    def _chip_at(self) -> dict[Point, int]:
        return {self.point_of(chip): chip for chip in range(self.chips)}

    def _moved(self, point: Point, axis: int, step: int) -> Point:
        return (*point[:axis], (point[axis] + step) % self._shape[axis], *point[axis + 1 :])
