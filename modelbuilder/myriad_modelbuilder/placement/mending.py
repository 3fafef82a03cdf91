"""Swapping a gang's failed trays for others, while every other rank stays where it is."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.topology import Pool
from myriad_kernel.chipset import ChipSet, blocks_touched, set_of
from myriad_modelbuilder.placement.greedy import best_fit
from myriad_modelbuilder.placement.room import Want, pick

Ranks = NDArray[np.int64]


class Mender:
    """Mends one pool's gangs in turn, each from the chips that the last one left in `free`."""

    def __init__(self, pool: Pool, free: ChipSet, unfit: ChipSet) -> None:
        self.free = free & ~unfit
        self._pool = pool
        self._unfit = unfit

    def mend(self, ranks: Ranks, bad: ChipSet, groups: Sequence[int]) -> None:
        """Replace as many of the `bad` chips in `ranks` as can be.

        A tray of the same domain changes nothing for the job. Failing that, the run of ranks around
        the tray moves whole: `groups` gives the sizes to try, the most desirable first.
        """
        system = self._pool.system
        swap = system.fabric.swap_chips
        for block in blocks_touched(bad, swap):
            domain = self._pool.domain_of(block * swap)
            places = np.flatnonzero(ranks // swap == block)
            if not set_of(ranks[places].tolist()) & bad:
                continue  # It went with a group that has moved already.
            if chips := pick(self._pool, self.free, domain, len(places)):
                self._move(ranks, places, chips)
                continue
            for size in groups if not system.fabric.slice_sizes else [len(ranks)]:
                first = int(places[0]) // size * size
                group = np.arange(first, min(first + size, len(ranks)))
                if chips := best_fit(self._pool, self.free, Want(len(group), len(group))):
                    self._move(ranks, group, chips)
                    break

    def _move(self, ranks: Ranks, places: Ranks, chips: list[int]) -> None:
        self.free = self.free ^ set_of(chips) | set_of(ranks[places].tolist()) & ~self._unfit
        ranks[places] = chips
