"""Collectives between pools, whose libraries cannot talk to each other directly."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from myriad.errors import InvalidInput
from myriad_hwsim.collectives.communicator import CollectiveTime, Communicator
from myriad_hwsim.collectives.ops import Op
from myriad_hwsim.topology import Pool


class BridgedCommunicator:
    """Groups that span pools: row i of every side's groups forms group i.

    Each side runs its own library's collective, and the sides exchange the result over a slower
    path, spread across their members. For a send, every chip in a row of the first side sends the
    size to that row of the second. The path's default rate and latency are assumptions.
    """

    def __init__(
        self,
        sides: Sequence[tuple[Pool, ArrayLike]],
        bytes_per_s_per_chip: float = 5e9,
        latency_s: float = 100e-6,
    ) -> None:
        if len(sides) < 2:
            raise InvalidInput("A bridge joins two or more pools. For one, use a Communicator.")
        if not 0 < bytes_per_s_per_chip < math.inf:
            raise InvalidInput(
                f"The rate between pools must be above zero, not {bytes_per_s_per_chip:g}."
            )
        self._sides = [Communicator(pool, groups) for pool, groups in sides]
        if len({len(np.atleast_2d(groups)) for _, groups in sides}) > 1:
            raise InvalidInput("Every side of a bridge needs the same number of groups.")
        self._latency_s = latency_s
        self._side_bytes_per_s = [
            side.members * min(bytes_per_s_per_chip, side.pool.nic_bytes_per_s)
            for side in self._sides
        ]
        self.members = sum(side.members for side in self._sides)

    def time_s(self, op: Op, size_bytes: float) -> float:
        return self.time(op, size_bytes).time_s

    def time(self, op: Op, size_bytes: float) -> CollectiveTime:
        op = Op.parse(op)
        bridge_s = size_bytes * max(
            self._bridged_share(op, side.members) / bytes_per_s
            for side, bytes_per_s in zip(self._sides, self._side_bytes_per_s, strict=True)
        )
        if op is Op.SEND:
            return CollectiveTime(self._latency_s + bridge_s, "direct", "bridge", bridge_s)

        if op is Op.ALL_TO_ALL:
            own = self._slowest_side(op, size_bytes, own_part_only=True)
            total_s = max(own.time_s, self._latency_s + bridge_s)
        else:
            own = self._slowest_side(op, size_bytes, own_part_only=False)
            steps = (len(self._sides) - 1) * (2 if op is Op.ALL_REDUCE else 1)
            total_s = own.time_s + steps * self._latency_s + bridge_s
        algorithm = "direct" if op is Op.ALL_TO_ALL else "hierarchical"
        link = "bridge" if bridge_s >= own.wire_s else own.limiting_link
        return CollectiveTime(total_s, algorithm, link, max(bridge_s, own.wire_s))

    def _bridged_share(self, op: Op, members: int) -> float:
        """The bytes that cross into or out of one side, for each byte of the size."""
        elsewhere = 1 - members / self.members
        match op:
            case Op.SEND:
                if len(self._sides) != 2:
                    raise InvalidInput(f"A send joins 2 pools, not {len(self._sides)}.")
                return self._sides[0].members
            case Op.ALL_TO_ALL:
                return members * elsewhere
            case Op.ALL_GATHER | Op.REDUCE_SCATTER:
                # What one side takes in, its neighbour on the ring of sides must put out.
                return 1 - min(side.members for side in self._sides) / self.members
        return op.bus_factor(len(self._sides))

    def _slowest_side(self, op: Op, size_bytes: float, own_part_only: bool) -> CollectiveTime:
        times = (
            side.time(op, size_bytes * (side.members / self.members if own_part_only else 1))
            for side in self._sides
        )
        return max(times, key=lambda time: time.time_s)
