"""The links among a replica's chips, as an inference engine uses them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from myriad.errors import InvalidInput
from myriad_hwsim.collectives import Communicator, Conditions, Op
from myriad_hwsim.collectives.conditions import IDEAL
from myriad_hwsim.topology import Pool


class Links:
    """Chips in rank order. Each pattern of groups is studied once, when first used."""

    def __init__(self, pool: Pool, chips: ArrayLike, conditions: Conditions = IDEAL) -> None:
        self.pool, self._conditions = pool, conditions
        self.chips = np.asarray(chips, dtype=np.int64).ravel()
        distinct = set(self.chips.tolist())
        if len(distinct) < len(self.chips) or not all(0 <= chip < pool.chips for chip in distinct):
            raise InvalidInput(f"A replica needs distinct chips from 0 to {pool.chips - 1:,}.")
        self._groups: dict[int, tuple[Communicator, bool]] = {}
        self._hops: dict[int, Communicator] = {}

    def collective_s(self, op: Op, members: int, size_bytes: float, latency_share: float) -> float:
        """Among each run of `members` ranks.

        Inside a domain, engines read their peers' memory directly from a captured graph, and pay
        only `latency_share` of the general library's latency.
        """
        if members == 1:
            return 0.0
        if members not in self._groups:
            rows = self.chips.reshape(-1, members)
            domains = self.pool.domain_of(rows)
            local = bool((domains == domains[:, :1]).all())
            self._groups[members] = Communicator(self.pool, rows, self._conditions), local
        communicator, local = self._groups[members]
        time_s = communicator.time_s(op, size_bytes)
        if not local or math.isinf(time_s):
            return time_s
        return time_s - communicator.time_s(op, 0) * (1 - latency_share)

    def hop_s(self, stride: int, size_bytes: float) -> float:
        """For every rank to send to the one `stride` further on, in the next stage."""
        if stride not in self._hops:
            pairs = np.column_stack((self.chips[:-stride], self.chips[stride:]))
            self._hops[stride] = Communicator(self.pool, pairs, self._conditions)
        return self._hops[stride].time_s(Op.SEND, size_bytes)
