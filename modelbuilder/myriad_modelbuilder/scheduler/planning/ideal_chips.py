"""The chips that a job would get on an empty pool, on which layouts are compared."""

import math

import numpy as np
from numpy.typing import NDArray

from myriad_hwsim.models import ModelShape
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout, Ranks, expert_tp
from myriad_modelbuilder.scheduler.planning.space import divisors


class IdealChips:
    """`count` of an empty pool's chips. Layouts that would use the same ones share one study."""

    def __init__(self, pool: Pool, count: int, segment: int | None = None) -> None:
        self.pool, self.count, self._segment = pool, count, segment or 1
        self._ranks: dict[int, Ranks] = {}
        self._group_sizes: dict[tuple[int, ...], int] = {}

    def group_size(self, *groups: int) -> int:
        """The longest of these runs of ranks that the pool can keep inside domains.

        If it can keep none, that is the largest equal part of the first.
        """
        if groups not in self._group_sizes:
            sizes = (*groups, *divisors(groups[0]))
            self._group_sizes[groups] = max(filter(self._has_room, sizes), default=1)
        return self._group_sizes[groups]

    def training_group_size(self, shape: ModelShape, layout: Layout) -> int:
        """Of the groups that talk in every layer."""
        sequence, experts = layout.tp * layout.cp, layout.ep * expert_tp(shape, layout)
        return self.group_size(layout.tp, sequence, experts, math.lcm(sequence, experts))

    def suits_lone_trays(self, shape: ModelShape, layout: Layout) -> bool:
        return self.training_group_size(shape, layout) <= self.pool.system.chips_per_tray

    def training_ranks(self, shape: ModelShape, layout: Layout) -> Ranks:
        group_size = self.training_group_size(shape, layout)
        used = self._used_per_domain(group_size)
        if used not in self._ranks:
            self._ranks[used] = Ranks(self.pool, self.chips(group_size))
        return self._ranks[used]

    def chips(self, group_size: int) -> NDArray[np.int64]:
        """The pool's first chips, skipping the end of a domain where a run would straddle it."""
        ranks = np.arange(self.count, dtype=np.int64)
        domains, places = np.divmod(ranks, self._used_per_domain(group_size))
        chips: NDArray[np.int64] = domains * self.pool.system.chips_per_domain + places
        return chips

    def _has_room(self, group_size: int) -> bool:
        return room_in(self.pool, math.lcm(group_size, self._segment)) >= self.count

    def _used_per_domain(self, group_size: int) -> int:
        domain, unit = self.pool.system.chips_per_domain, math.lcm(group_size, self._segment)
        return domain // unit * unit if self._has_room(group_size) else domain


def room_in(pool: Pool, unit: int) -> int:
    """The chips that the pool can give in runs of `unit`, each inside one domain."""
    domain = pool.system.chips_per_domain
    whole, rest = divmod(pool.chips, domain)
    return (whole * (domain // unit) + rest // unit) * unit
