"""Swapping a gang's failed trays for others, while every other rank stays where it is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, blocks_touched, set_of, span, union
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, pick
from myriad_modelbuilder.scheduler.placement.greedy import best_fit

_Chips = NDArray[np.int64]


class MoveSizes(NamedTuple):
    """The runs of ranks that may go to another domain together."""

    sizes: Sequence[int]  # largest first
    group_size: int  # the shortest run that keeps every layer's traffic inside its domain
    stage: int  # the ranks in a pipeline stage, which exchange gradients; 0 without a model


class ChipReplacer:
    """Repairs one pool's gangs in turn, each from the chips that the last one left in `free`."""

    def __init__(self, pool: Pool, free: ChipSet, unfit: ChipSet) -> None:
        self.free = free & ~unfit
        self._pool = pool
        self._unfit = unfit

    def replace(self, ranks: _Chips, bad: ChipSet, moves: MoveSizes) -> None:
        """Replace as many of the `bad` chips in `ranks` as can be.

        A tray of the same domain changes nothing for the job. Failing that, the run of ranks around
        the tray moves whole.
        """
        swap = self._pool.system.fabric.swap_chips
        for block in blocks_touched(bad, swap):
            domain = self._pool.domain_of(block * swap)
            places = np.flatnonzero((block * swap <= ranks) & (ranks < (block + 1) * swap))
            if not set_of(ranks[places].tolist()) & bad:
                continue  # It went with a group that has moved already.
            if chips := pick(self._pool, self.free, domain, len(places)):
                self._move(ranks, places, chips)
                continue
            for size, free in self._tries(ranks, int(places[0]), moves):
                first = int(places[0]) // size * size
                group = np.arange(first, min(first + size, len(ranks)))
                if free.bit_count() >= len(group) and (
                    chips := best_fit(self._pool, free, ChipRequest(len(group), len(group)))
                ):
                    self._move(ranks, group, chips)
                    break

    def _tries(self, ranks: _Chips, place: int, moves: MoveSizes) -> list[tuple[int, ChipSet]]:
        """How many ranks to move, and onto which chips, the most desirable first."""
        if self._pool.system.fabric.slice_sizes:
            return [(len(ranks), self.free)]
        anywhere = [(size, self.free) for size in moves.sizes]
        if not (moves.stage and moves.group_size in moves.sizes):
            return anywhere
        # Beside others of its stage, a group shares their NICs and needs to take no neighbour.
        first, size = place // moves.stage * moves.stage, self._pool.system.chips_per_domain
        domains = set((ranks[first : first + moves.stage : moves.group_size] // size).tolist())
        beside = union(span(domain * size, (domain + 1) * size) for domain in domains)
        return [(moves.group_size, self.free & beside), *anywhere]

    def _move(self, ranks: _Chips, places: _Chips, chips: list[int]) -> None:
        self.free = self.free ^ set_of(chips) | set_of(ranks[places].tolist()) & ~self._unfit
        ranks[places] = chips
