"""Times collectives on groups of chips in one pool."""

import math
from copy import copy
from dataclasses import dataclass, replace

from numpy.typing import ArrayLike

from myriad.errors import InvalidInput
from myriad_hwsim.collectives.algorithms import Curve, curves, pod_crossings
from myriad_hwsim.collectives.conditions import IDEAL, Conditions
from myriad_hwsim.collectives.constants import fitted_constants
from myriad_hwsim.collectives.ops import Op
from myriad_hwsim.collectives.spread import analyse
from myriad_hwsim.topology import Pool


@dataclass(frozen=True)
class CollectiveTime:
    """A simulated collective. The time is infinite when broken parts leave no route."""

    time_s: float
    algorithm: str
    limiting_link: str
    """The link that would take longest to carry its bytes, whatever the latency."""
    wire_s: float
    """How long that link is busy. The rest of the time is latency."""


class Communicator:
    """Groups of chips that all run the same collective at once; the slowest group counts.

    `groups` holds pool chip numbers: a row for each group, or one list for one group. For a send,
    each row is a sender and a receiver. The job is taken to hold just those chips, which
    matters where links depend on it: in a torus or a ring.

    The placement is studied here, once. Every time after that is a few multiplications.
    """

    def __init__(self, pool: Pool, groups: ArrayLike, conditions: Conditions = IDEAL) -> None:
        self.pool = pool
        self._spread = analyse(pool, groups, conditions)
        self._curves: dict[Op, tuple[Curve, ...]] = {}

    def with_uplink_share(self, share: float) -> "Communicator":
        """The same groups beside other neighbours, with no need to study them again."""
        other = copy(self)
        other._spread, other._curves = replace(self._spread, uplink_share=share), {}
        return other

    @property
    def members(self) -> int:
        """The chips in each group."""
        return self._spread.members

    @property
    def domains(self) -> int:
        """The most scale-up domains that one group lies in."""
        return self._spread.domains

    def time_s(self, op: Op, size_bytes: float) -> float:
        """The time of the fastest algorithm, with the size as nccl-tests counts it."""
        best_s = math.inf
        for curve in self._candidates(op, size_bytes):
            if (time_s := curve.time_s(size_bytes)) < best_s:
                best_s = time_s
        return best_s

    def time(self, op: Op, size_bytes: float) -> CollectiveTime:
        """The same time, with the algorithm chosen and the link that limits it."""
        return _evaluate(self._fastest(op, size_bytes), size_bytes)

    def alternatives(self, op: Op, size_bytes: float) -> list[CollectiveTime]:
        """Every algorithm that could run it, fastest first."""
        times = (_evaluate(curve, size_bytes) for curve in self._candidates(op, size_bytes))
        return sorted(times, key=lambda time: time.time_s)

    def uplink_bytes(self, op: Op, size_bytes: float) -> dict[int, float]:
        """What all the groups push through each pod's uplink, in its busier direction."""
        each = self._fastest(op, size_bytes).uplink_factor * size_bytes
        return {pod: each * times for pod, times in pod_crossings(op, self._spread).items()}

    def _fastest(self, op: Op, size_bytes: float) -> Curve:
        return min(self._candidates(op, size_bytes), key=lambda curve: curve.time_s(size_bytes))

    def _candidates(self, op: Op, size_bytes: float) -> tuple[Curve, ...]:
        if not 0 <= size_bytes < 1e30:
            raise InvalidInput(
                f"A collective's size must be from 0 to 1e30 bytes, not {size_bytes!s:.40}."
            )
        if (found := self._curves.get(op)) is None:
            found = curves(Op.parse(op), self._spread, self.pool.system, fitted_constants())
            self._curves[op] = found
        return found


def _evaluate(curve: Curve, size_bytes: float) -> CollectiveTime:
    wire_s = size_bytes * curve.s_per_byte
    return CollectiveTime(curve.time_s(size_bytes), curve.algorithm, curve.limiting_link, wire_s)
