"""A job's chips in rank order, and the groups that a layout forms from them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Communicator, Conditions
from myriad_hwsim.collectives.conditions import IDEAL
from myriad_hwsim.topology import Pool
from myriad_hwsim.training.layout import Layout, expert_tp
from myriad_hwsim.training.run import TrainingRun
from myriad_hwsim.training.traffic import Transfer


class Ranks:
    """Chips by rank: tp varies fastest, then cp, dp and pp.

    Studying a placement is the slow part of an estimate, so each pattern of groups is studied
    once, when first used, and shared by every layout that has it.
    """

    def __init__(self, pool: Pool, chips: ArrayLike, conditions: Conditions = IDEAL) -> None:
        self.pool, self.conditions = pool, conditions
        self.chips = np.asarray(chips, dtype=np.int64).ravel()
        self._communicators: dict[tuple[int, int], Communicator] = {}
        self._pipelines: dict[int, Communicator] = {}
        self._within_domain: dict[int, bool] = {}

    def links(self, run: TrainingRun, layout: Layout) -> "Links":
        if layout.chips != len(self.chips):
            raise InvalidInput(
                f"The layout's tp × pp × dp × cp is {layout.chips:,}, "
                f"but the job has {len(self.chips):,} chips."
            )
        return Links(self, layout, expert_tp(run.shape, layout))

    def groups(self, stride: int, size: int) -> Communicator:
        """All the groups of `size` ranks that lie `stride` apart."""
        if (stride, size) not in self._communicators:
            rows = self.chips.reshape(-1, size, stride).transpose(0, 2, 1).reshape(-1, size)
            self._communicators[stride, size] = Communicator(self.pool, rows, self.conditions)
        return self._communicators[stride, size]

    def pipeline(self, stages: int) -> Communicator:
        """Every chip paired with its counterpart in the next stage."""
        if stages not in self._pipelines:
            width = len(self.chips) // stages
            pairs = np.column_stack((self.chips[:-width], self.chips[width:]))
            self._pipelines[stages] = Communicator(self.pool, pairs, self.conditions)
        return self._pipelines[stages]

    def within_domain(self, size: int) -> bool:
        """Whether each run of `size` consecutive ranks stays inside one scale-up domain."""
        if size not in self._within_domain:
            domains = self.pool.domain_of(self.chips).reshape(-1, size)
            self._within_domain[size] = bool((domains == domains[:, :1]).all())
        return self._within_domain[size]


class Links:
    """The groups of one layout on one placement."""

    def __init__(self, ranks: Ranks, layout: Layout, expert_tp: int) -> None:
        tp, cp, ep = layout.tp, layout.cp, layout.ep
        self._ranks, self._pp = ranks, layout.pp
        self.tp_within_domain = ranks.within_domain(tp)
        self._strides_and_sizes = {
            "tp": (1, tp),
            "cp": (tp, cp),
            "dp": (tp, cp * layout.dp),
            "ep": (expert_tp, ep),
            "edp": (expert_tp * ep, tp * cp * layout.dp // (expert_tp * ep)),
        }

    def time_s(self, transfers: Iterable[Transfer]) -> float:
        """For the transfers one after another, with nothing else running."""
        total_s = 0.0
        for group, op, size_bytes, times in transfers:
            total_s += times * self.communicator(group).time_s(op, size_bytes)
        return total_s

    def communicator(self, group: str) -> Communicator:
        if group != "pp":
            return self._ranks.groups(*self._strides_and_sizes[group])
        return self._ranks.pipeline(self._pp) if self._pp > 1 else self._ranks.groups(1, 1)
