"""A job's chips in rank order, and the groups that can be formed from them."""

from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Communicator, Conditions
from myriad_hwsim.collectives.conditions import IDEAL
from myriad_hwsim.collectives.spread import chip_rows
from myriad_hwsim.topology import Pool


class Groups(NamedTuple):
    """All the groups along one axis, which run their collectives at the same time."""

    communicator: Communicator
    span_domains: bool


class Ranks:
    """The chips of a pool that a job holds, by rank: tp varies fastest, then cp, dp and pp.

    Studying a placement is the slow part of an estimate, so reuse one `Ranks` for many layouts.
    """

    pool: Pool
    chips: NDArray[np.int64]
    conditions: Conditions

    def __init__(self, pool: Pool, chips: ArrayLike, conditions: Conditions = IDEAL) -> None:
        self.pool, self.conditions = pool, conditions
        self.chips = chip_rows(pool, chips, "chips").ravel()
        if np.bincount(self.chips).max() > 1:
            raise InvalidInput("A job needs distinct chips, but one of these appears twice.")
        self._strided: dict[tuple[int, int], Groups] = {}
        self._pipelines: dict[int, Groups] = {}

    def with_uplink_share(self, share: float) -> "Ranks":
        """What has been studied so far is not studied again."""

        def shared(groups: Groups) -> Groups:
            return groups._replace(communicator=groups.communicator.with_uplink_share(share))

        other = copy(self)
        other.conditions = replace(self.conditions, uplink_share=share)
        other._strided = {key: shared(groups) for key, groups in self._strided.items()}
        other._pipelines = {key: shared(groups) for key, groups in self._pipelines.items()}
        return other

    def links(self, run: object, layout: object) -> "Ranks":
        return self


def strided_groups(ranks: Ranks, stride: int, size: int) -> Groups:
    """The groups of `size` ranks that lie `stride` apart."""
    if (groups := ranks._strided.get((stride, size))) is None:
        rows = ranks.chips.reshape(-1, size, stride).transpose(0, 2, 1).reshape(-1, size)
        groups = ranks._strided[stride, size] = _study(ranks, rows)
    return groups


def pipeline_pairs(ranks: Ranks, stages: int) -> Groups:
    """Every chip paired with its counterpart in the next stage."""
    if stages == 1:
        return strided_groups(ranks, 1, 1)
    if (groups := ranks._pipelines.get(stages)) is None:
        width = len(ranks.chips) // stages
        pairs = np.column_stack((ranks.chips[:-width], ranks.chips[width:]))
        groups = ranks._pipelines[stages] = _study(ranks, pairs)
    return groups


def _study(ranks: Ranks, rows: NDArray[np.int64]) -> Groups:
    communicator = Communicator(ranks.pool, rows, ranks.conditions)
    return Groups(communicator, span_domains=communicator.domains > 1)
