"""What planning hands to scheduling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from myriad.resources import Plan
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout

# For each of a candidate's shares, the pool and its chips in rank order.
Placement: TypeAlias = Sequence[tuple[Pool, NDArray[np.int64]]]


@dataclass(frozen=True)
class Candidate:
    """One way to run a workload, before it has chips."""

    shares: tuple[tuple[str, int], ...]  # each pool's name and chips
    # For each share, the run of consecutive ranks that should stay inside one scale-up domain.
    grains: tuple[int, ...]
    step_s: float  # on ideal chips
    layout: Layout

    @property
    def grain(self) -> int:
        """One grain that suits every share."""
        return int(np.gcd.reduce(self.grains))


@dataclass(frozen=True)
class Evaluation:
    """A candidate on particular chips."""

    plan: Plan
    uplink_bytes_per_s: dict[tuple[str, int], float]  # the mean load, by pool name and pod
