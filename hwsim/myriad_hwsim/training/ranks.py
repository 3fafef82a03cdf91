"""A job's chips in rank order, and the groups that a layout forms from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Communicator, Conditions
from myriad_hwsim.collectives.conditions import IDEAL
from myriad_hwsim.topology import Pool
from myriad_hwsim.training.layout import Layout, expert_tp
from myriad_hwsim.training.run import TrainingRun


class Groups(NamedTuple):
    """All the groups along one axis, which run their collectives at the same time."""

    communicator: Communicator
    span_domains: bool


class Ranks:
    """Chips by rank: tp varies fastest, then cp, dp and pp.

    Studying a placement is the slow part of an estimate, so each pattern of groups is studied
    once, when first used, and shared by every layout that has it.
    """

    def __init__(self, pool: Pool, chips: ArrayLike, conditions: Conditions = IDEAL) -> None:
        self.pool, self.conditions = pool, conditions
        self.chips = np.asarray(chips, dtype=np.int64).ravel()
        self._strided: dict[tuple[int, int], Groups] = {}
        self._pipelines: dict[int, Groups] = {}

    def links(self, run: TrainingRun, layout: Layout) -> "Links":
        if layout.chips != len(self.chips):
            raise InvalidInput(
                f"The layout's tp × pp × dp × cp is {layout.chips:,}, "
                f"but the job has {len(self.chips):,} chips."
            )
        return Links(self, layout, expert_tp(run.shape, layout))

    def strided(self, stride: int, size: int) -> Groups:
        """The groups of `size` ranks that lie `stride` apart."""
        if (groups := self._strided.get((stride, size))) is None:
            if not size or len(self.chips) % (stride * size):
                raise InvalidInput("ep must divide a pipeline stage's tp × cp × dp chips.")
            rows = self.chips.reshape(-1, size, stride).transpose(0, 2, 1).reshape(-1, size)
            groups = self._strided[stride, size] = self._study(rows)
        return groups

    def pipeline(self, stages: int) -> Groups:
        """Every chip paired with its counterpart in the next stage."""
        if stages == 1:
            return self.strided(1, 1)
        if (groups := self._pipelines.get(stages)) is None:
            width = len(self.chips) // stages
            pairs = np.column_stack((self.chips[:-width], self.chips[width:]))
            groups = self._pipelines[stages] = self._study(pairs)
        return groups

    def _study(self, rows: NDArray[np.int64]) -> Groups:
        domains = self.pool.domain_of(rows)
        communicator = Communicator(self.pool, rows, self.conditions)
        return Groups(communicator, span_domains=bool((domains != domains[:, :1]).any()))


class Links:
    """The groups of one layout on one placement, by the name that a `Transfer` gives them."""

    def __init__(self, ranks: Ranks, layout: Layout, expert_tp: int) -> None:
        tp, cp, ep = layout.tp, layout.cp, layout.ep
        self._ranks, self._pp = ranks, layout.pp
        self._strides_and_sizes = {
            "tp": (1, tp),
            "cp": (tp, cp),
            "dp": (tp, cp * layout.dp),
            "ep": (expert_tp, ep),
            "edp": (expert_tp * ep, tp * cp * layout.dp // (expert_tp * ep)),
        }

    def __getitem__(self, name: str) -> Groups:
        if name == "pp":
            return self._ranks.pipeline(self._pp)
        return self._ranks.strided(*self._strides_and_sizes[name])
