"""Direct full meshes, in one dimension (an 8-chip server) or several (UB-Mesh)."""

import math
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.fabric.base import UNDAMAGED, Damage, DirectFabric, Link, Reach
from myriad_hwsim.fabric.crews import Crews, Ints
from myriad_hwsim.fabric.masks import bits, pick_trays, span, tightest_block, whole_blocks

_LONGEST_DIMENSION = 63  # Positions along a dimension are the bits of an int64.
_MOST_PODS = 8
_POD_SWITCH = "pod switch"


class Dimension(NamedTuple):
    size: int
    stride: int
    """The difference in number between neighbours along it."""
    link_bytes_per_s: float
    switched: bool = False
    """One link to a switch stands in for a link to each peer."""


@dataclass(frozen=True, kw_only=True)
class FullMesh(DirectFabric):
    """Two chips are linked when they differ in exactly one coordinate.

    A crew can use only the links between its own members: k chips of 8 get (k − 1) / 7 of the
    bandwidth. For the same reason crews never compete.
    """

    kind = "full-mesh"
    family = "mesh"

    shape: tuple[int, ...] = ()
    """The size of each dimension, nearest first. Empty means one dimension."""

    def __post_init__(self) -> None:
        shape = self.shape or (self.chips,)
        if not all(2 <= size <= _LONGEST_DIMENSION for size in shape):
            raise ValueError(f"fabric.shape: a dimension joins 2 to {_LONGEST_DIMENSION} chips.")
        if math.prod(dimension.size for dimension in self.dimensions) != self.chips:
            raise ValueError(
                f"fabric.shape: {list(shape)} does not make a domain of {self.chips} chips."
            )

    @cached_property
    def dimensions(self) -> tuple[Dimension, ...]:
        return _lay_out(self.shape or (self.chips,), 1, self.bytes_per_s)

    @property
    def summary(self) -> str:
        sizes = [str(dimension.size) for dimension in self.dimensions]
        return f"full mesh {'of ' if len(sizes) == 1 else 'per axis, '}{'×'.join(sizes)}"

    @property
    def bisection_bytes_per_s(self) -> float:
        def across(dim: Dimension) -> float:
            low = dim.size // 2
            links = low if dim.switched else low * (dim.size - low)
            return self.chips // dim.size * links * dim.link_bytes_per_s

        return min(across(dimension) for dimension in self.dimensions)

    @property
    def diameter(self) -> int:
        return self.hops(0, self.chips - 1)

    def neighbours(self, chip: int) -> dict[int, float]:
        return {
            chip + (position - chip // stride % size) * stride: bytes_per_s
            for size, stride, bytes_per_s, switched in self.dimensions
            for position in range(size)
            if not switched and position != chip // stride % size
        }

    def route(self, source: int, target: int) -> list[Hashable]:
        path: list[Hashable] = [source]
        for size, stride, _, switched in self.dimensions:
            if move := (target // stride % size - source // stride % size) * stride:
                path += [f"{_POD_SWITCH} {source % stride}"] if switched else []
                source += move
                path.append(source)
        return path

    def reach(self, crews: Crews) -> Reach:
        extents, fills, direct_bytes_per_s = self._wiring(crews)
        members, spanned = crews.sizes, extents > 1
        links = self._link_rates(extents)
        # Where members share no link, chips outside the crew relay, and each hop takes a link.
        relayed = np.where(spanned, links, np.inf).min(axis=0) / spanned.sum(axis=0)
        # Gathering is bound by a member's own links, and by the thinnest dimension's cut.
        cuts = np.where(spanned, links * fills, np.inf)
        gather = np.minimum(direct_bytes_per_s, cuts.min(axis=0) * (members - 1))
        exchange = np.minimum(gather, (cuts * extents).min(axis=0) * (members - 1) / members)
        steps, dimensions = int((extents - 1).sum(axis=0).max()), int(spanned.sum(axis=0).max())
        return Reach(
            gather_bytes_per_s=float(np.maximum(gather, relayed).min()) / crews.overlap,
            exchange_bytes_per_s=float(np.maximum(exchange, relayed).min()) / crews.overlap,
            steps=steps,
            pass_latency_s=steps * self.latency_s,
            farthest_latency_s=dimensions * self.latency_s,
            link="mesh link",
            dimensions=dimensions,
        )

    def surviving_share(self, crews: Crews, domain: int, damage: Damage) -> float:
        members = crews.members_in(domain, self.chips)
        if self.cuts_off(members, damage):
            return 0.0
        share = 1.0
        for crew in map(set, members):
            lost: Counter[int] = Counter()
            for link in damage.links:
                lost.update(link if crew.issuperset(link) else ())
            for chip in lost:
                rates = {peer: rate for peer, rate in self.neighbours(chip).items() if peer in crew}
                working = sum(
                    rate
                    for peer, rate in rates.items()
                    if (min(chip, peer), max(chip, peer)) not in damage.links
                )
                detour = min(rates.values()) / 2
                share = min(share, max(working, detour) / sum(rates.values()))
        return share

    def pick(self, free: int, count: int) -> list[int] | None:
        """As on any fabric, but in the smallest row, rack or row of racks that has room."""
        tray = self.chips_per_tray
        free &= span(0, self.chips)
        anywhere = pick_trays(free, count, tray, self.chips)
        if anywhere is None or len(self.dimensions) == 1:
            return anywhere
        if count < tray:
            first = anywhere[0] - anywhere[0] % tray
            row = tightest_block(free & span(first, tray), count, self.dimensions[0].size)
            return list(islice(bits(row), count)) or anywhere
        whole = whole_blocks(free, tray, self.chips) * span(0, tray)
        rest = count % tray
        if whole.bit_count() < count:
            return anywhere  # It takes every whole tray, so there is no choice to make.
        picked = self._pick_compactly(whole, count + -count % tray, len(self.dimensions) - 1)
        if not rest:
            return picked
        # The partial tray may be one that is already broken into, if it is in the same rack.
        rack = self.dimensions[0].size * self.dimensions[1].size
        near = free & ~whole & span(picked[-1] - picked[-1] % rack, rack)
        return picked[: count - rest] + (
            pick_trays(near, rest, tray, self.chips) or picked[-tray:][:rest]
        )

    def _pick_compactly(self, free: int, count: int, level: int) -> list[int]:
        """From whole trays: one block of the lowest level that has room, else the fullest first."""
        tray = self.chips_per_tray
        blocks = [dim.stride for dim in self.dimensions[: level + 1] if dim.stride > tray]
        if not blocks:
            return pick_trays(free, count, tray, self.chips) or []
        for block in blocks:
            if count <= block and (inside := tightest_block(free, count, block)):
                return self._pick_compactly(inside, count, level - 1)
        parts = [free & span(first, blocks[-1]) for first in range(0, self.chips, blocks[-1])]
        fullest = max(parts, key=int.bit_count)
        taken = fullest.bit_count()
        rest = self._pick_compactly(free ^ fullest, count - taken, level)
        return (pick_trays(fullest, taken, tray, self.chips) or []) + rest

    def _wiring(self, crews: Crews) -> tuple[Ints, NDArray[np.float64], NDArray[np.float64]]:
        """How well the crews' members are linked to each other.

        For each dimension and crew: the positions that it covers, and the share of a full grid's
        links that it has. Then for each crew, the bandwidth of its worst-linked member.
        """
        local = crews.chips % self.chips
        covered = np.bitwise_or.reduceat(self._position_bits.take(local, axis=1), crews.starts, 1)
        extents = np.bitwise_count(covered).astype(np.int64)
        links = self._link_rates(extents)
        if (extents.prod(axis=0) == crews.sizes).all():
            return extents, np.ones(extents.shape), ((extents - 1) * links).sum(axis=0)

        crew_of = np.repeat(np.arange(len(crews.starts)), crews.sizes)
        fills, direct = np.ones(extents.shape), np.zeros(len(local))
        for index, dimension in enumerate(self.dimensions):
            lines = crew_of * (self.chips // dimension.size) + self._lines[index].take(local)
            peers = _occurrences(lines) - 1
            direct += peers * links[index].take(crew_of)
            possible = crews.sizes * np.maximum(extents[index] - 1, 1)
            fills[index] = np.add.reduceat(peers, crews.starts) / possible
        return extents, fills, np.minimum.reduceat(direct, crews.starts)

    def _link_rates(self, extents: Ints) -> NDArray[np.float64]:
        """Bytes a second to one peer, for each dimension and crew."""
        rates = np.array([[dim.link_bytes_per_s] for dim in self.dimensions])
        switched = np.array([[dim.switched] for dim in self.dimensions])
        return np.asarray(rates / np.where(switched, np.maximum(extents - 1, 1), 1))

    @cached_property
    def _lines(self) -> Ints:
        """For each dimension and chip, a number shared by the chips that it is linked to there."""
        chips = np.arange(self.chips)
        return np.array(
            [
                chips // (stride * size) * stride + chips % stride
                for size, stride, _, _ in self.dimensions
            ]
        )

    @cached_property
    def _position_bits(self) -> Ints:
        chips = np.arange(self.chips)
        return np.array([1 << (chips // dim.stride % dim.size) for dim in self.dimensions])


@dataclass(frozen=True, kw_only=True)
class UbMesh(FullMesh):
    """Racks that are two-dimensional meshes, in a mesh of thinner optical links: a pod.

    A domain of several pods joins them through switches, which take as much of the bandwidth
    between racks as one dimension of the mesh does.
    """

    kind = "ub-mesh"

    between_racks_bytes_per_s: float
    """The part of `bytes_per_s` that leaves the rack."""

    def __post_init__(self) -> None:
        if len(self.shape) < 3:
            raise ValueError("fabric.shape: give two dimensions in a rack, then those of the pod.")
        pod = math.prod(self.shape)
        if self.chips % pod or self.chips > _MOST_PODS * pod:
            raise ValueError(f"chips_per_domain: expected 1 to {_MOST_PODS} pods of {pod} chips.")
        if self.between_racks_bytes_per_s >= self.bytes_per_s:
            raise ValueError("fabric.bandwidth_between_racks: must be below fabric.bandwidth.")
        super().__post_init__()

    @cached_property
    def dimensions(self) -> tuple[Dimension, ...]:
        rack, outer, pod = self.shape[:2], self.shape[2:], math.prod(self.shape)
        between = self.between_racks_bytes_per_s
        inner = _lay_out(rack, 1, self.bytes_per_s - between)
        if self.chips == pod:
            return inner + _lay_out(outer, math.prod(rack), between)
        upward = between / (len(outer) + 1)
        pods = Dimension(self.chips // pod, pod, upward, switched=True)
        return (*inner, *_lay_out(outer, math.prod(rack), between - upward), pods)

    def links(self, damage: Damage = UNDAMAGED) -> Iterator[Link]:
        yield from super().links(damage)
        if (pods := self.dimensions[-1]).switched:
            for chip in range(self.chips):
                yield chip, f"{_POD_SWITCH} {chip % pods.stride}", pods.link_bytes_per_s


def _occurrences(values: Ints) -> Ints:
    """How often each element's value appears."""
    if values.max() > 32 * len(values):  # Too sparse to count in place, so renumber them.
        values = np.unique(values, return_inverse=True)[1]
    return np.bincount(values).take(values)


def _lay_out(shape: tuple[int, ...], stride: int, bytes_per_s: float) -> tuple[Dimension, ...]:
    """Dimensions whose links share `bytes_per_s` equally."""
    link_bytes_per_s = bytes_per_s / sum(size - 1 for size in shape)
    return tuple(
        Dimension(size, stride * math.prod(shape[:index]), link_bytes_per_s)
        for index, size in enumerate(shape)
    )
