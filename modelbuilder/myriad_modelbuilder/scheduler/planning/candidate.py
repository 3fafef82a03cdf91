"""What planning hands to scheduling."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from myriad.resources import Plan
from myriad_hwsim.inference import ServingLayout
from myriad_hwsim.training import Layout
from myriad_hwsim.training.mixed import BatchSplit, LayerSplit


class PrefillDesign(NamedTuple):
    layout: ServingLayout
    workers: int
    # Across two pools: which of them prefills, and what a chip can send to the other.
    side: int | None = None
    link_bytes_per_s: float = math.inf


class ServingDesign(NamedTuple):
    """With `prefill`, workers of `layout` decode on the rest of the chips."""

    layout: ServingLayout
    concurrency: int
    prefill: PrefillDesign | None = None


class Alone(NamedTuple):
    """The best that one pool's share of the chips does by itself, with any layout."""

    batch: int
    tokens_per_s: float


class MixedDesign(NamedTuple):
    split: BatchSplit | LayerSplit
    bridge_bytes_per_s: float
    alone: tuple[Alone | None, ...]  # None for a share that cannot hold the model


@dataclass(frozen=True)
class Candidate:
    """One way to run a workload, before it has chips."""

    shares: tuple[tuple[str, int], ...]  # each pool's name and chips
    # For each share, the run of consecutive ranks that should stay inside one scale-up domain.
    group_sizes: tuple[int, ...]
    step_s: float  # on ideal chips
    design: Layout | ServingDesign | MixedDesign

    @property
    def group_size(self) -> int:
        """One group size that suits every share."""
        return math.gcd(*self.group_sizes)


@dataclass(frozen=True)
class Evaluation:
    """A candidate on particular chips."""

    plan: Plan
    uplink_bytes_per_s: dict[tuple[str, int], float]  # the mean load, by pool name and pod
