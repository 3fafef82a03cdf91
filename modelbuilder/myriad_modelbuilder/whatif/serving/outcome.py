"""What a simulated fleet delivered, and what it cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from myriad.specs.scaling import LatencyTarget
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign
from myriad_modelbuilder.whatif.serving.traffic import Requests

Seconds = NDArray[np.float64]
_HOUR_S = 3600


class Lifetime(NamedTuple):
    """A replica holds its chips from when it is ordered until it has drained."""

    stage: int
    ordered_s: float
    ready_s: float
    stopped_s: float


@dataclass(frozen=True)
class FleetOutcome:
    """Times are infinite for a request that was refused."""

    traffic: Requests
    target: LatencyTarget
    first_token_s: Seconds
    end_s: Seconds
    designs: Sequence[ReplicaDesign]  # by stage
    lifetimes: Sequence[Lifetime]
    elapsed_s: float

    @cached_property
    def answered(self) -> NDArray[np.bool_]:
        return np.isfinite(self.end_s)

    @cached_property
    def ttft_s(self) -> Seconds:
        return self.first_token_s - self.traffic.arrival_s

    @cached_property
    def tpot_s(self) -> Seconds:
        """Each request's mean over its later tokens, or zero if it has none."""
        writing_s = self.end_s - np.where(self.answered, self.first_token_s, 0)
        return writing_s / np.maximum(1, self.traffic.output_tokens - 1)

    @cached_property
    def on_target(self) -> NDArray[np.bool_]:
        return (self.ttft_s <= self.target.ttft) & (self.tpot_s <= (self.target.tpot or np.inf))

    @property
    def share_on_target(self) -> float:
        return float(self.on_target.mean())

    @property
    def meets_target(self) -> bool:
        return self.share_on_target >= self.target.share

    @property
    def starts(self) -> int:
        """Of replicas beyond those that the fleet began with."""
        return sum(it.ready_s > 0 for it in self.lifetimes)

    @property
    def mean_replicas(self) -> float:
        return sum(it.stopped_s - it.ordered_s for it in self.lifetimes) / (self.elapsed_s or 1)

    @property
    def chip_hours(self) -> float:
        return sum(self._chip_hours(it, it.stopped_s) for it in self.lifetimes)

    @property
    def start_up_chip_hours(self) -> float:
        return sum(self._chip_hours(it, it.ready_s) for it in self.lifetimes)

    @property
    def cost(self) -> float | None:
        """Unknown unless every pool has a price."""
        prices = [design.pool.price for design in self.designs]
        if None in prices:
            return None
        return sum(
            self._chip_hours(it, it.stopped_s) * (prices[it.stage] or 0) for it in self.lifetimes
        )

    def replicas_at(self, times_s: Seconds, ready: bool = False) -> NDArray[np.intp]:
        """How many hold chips at each time or, with `ready`, have finished starting."""
        began = sorted(it.ready_s if ready else it.ordered_s for it in self.lifetimes)
        stopped = sorted(it.stopped_s for it in self.lifetimes)
        return np.searchsorted(began, times_s, "right") - np.searchsorted(stopped, times_s, "right")

    def _chip_hours(self, life: Lifetime, until_s: float) -> float:
        return self.designs[life.stage].layout.chips * (until_s - life.ordered_s) / _HOUR_S


def quantile(values: Seconds, share: float) -> float:
    """The least of the values that this share of them does not exceed."""
    return float(np.quantile(values, share, method="inverted_cdf"))
