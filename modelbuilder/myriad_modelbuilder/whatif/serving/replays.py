"""A trace of requests on a fleet, beside the smallest fixed fleet that meets the same target."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from myriad.specs.scaling import MOST_REPLICAS, LatencyTarget
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign
from myriad_modelbuilder.whatif.serving.fleet import Fleet, FleetStage, simulate
from myriad_modelbuilder.whatif.serving.outcome import FleetOutcome, Seconds, quantile
from myriad_modelbuilder.whatif.serving.traffic import Requests

REQUEST_COLUMNS = ("arrival_s", "input_tokens", "output_tokens", "ttft_s", "tpot_s", "on_target")


class RequestReplay(NamedTuple):
    fleet: Fleet
    outcome: FleetOutcome
    # None for a split fleet, and where no fleet in the pool is large enough.
    smallest_fixed: FleetOutcome | None

    @property
    def saving(self) -> float | None:
        """The share of the fixed fleet's chip-hours that autoscaling saved."""
        if not (self.fleet.autoscale and self.smallest_fixed):
            return None
        return 1 - self.outcome.chip_hours / self.smallest_fixed.chip_hours


def replay_requests(fleet: Fleet, traffic: Requests, target: LatencyTarget) -> RequestReplay:
    outcome = simulate(fleet, traffic, target)
    # A request that is too long for one replica is too long for any number.
    if len(fleet.stages) > 1 or outcome.answered.mean() < target.share:
        return RequestReplay(fleet, outcome, None)
    design = fleet.stages[0].design
    guess = round(outcome.mean_replicas)
    return RequestReplay(fleet, outcome, smallest_fixed_fleet(design, traffic, target, guess))


def smallest_fixed_fleet(
    design: ReplicaDesign, traffic: Requests, target: LatencyTarget, guess: int = 1
) -> FleetOutcome | None:
    """It is chosen with hindsight, and pays for no start-up."""

    @cache
    def outcome(replicas: int) -> FleetOutcome:
        return simulate(Fleet((FleetStage(design, replicas),)), traffic, target)

    replicas = fewest(lambda count: outcome(count).meets_target, guess, most_replicas(design))
    return outcome(replicas) if replicas else None


def most_replicas(design: ReplicaDesign) -> int:
    return min(design.pool.chips // design.layout.chips, MOST_REPLICAS)


def fewest(suffices: Callable[[int], bool], guess: int, most: int, stride: int = 1) -> int | None:
    """The least count from 1 to `most` that suffices, in few trials if the guess is near."""
    too_few, enough, count = 0, most + 1, min(max(guess, 1), most)
    while enough - too_few > 1:
        if suffices(count):
            enough, count = count, count - stride
        else:
            too_few, count = count, min(count + stride, most)
        stride *= 2
        if not too_few < count < enough:
            count = (too_few + enough) // 2
    return enough if enough <= most else None


def summary(outcome: FleetOutcome) -> dict[str, Any]:
    """Latencies are those of the requests that were answered."""
    answered, share = outcome.answered, outcome.target.share
    has_more = answered & (outcome.traffic.output_tokens > 1)
    ordered_s = np.array([life.ordered_s for life in outcome.lifetimes])
    return {
        "requests": len(outcome.traffic),
        "refused": int((~answered).sum()),
        "elapsed_s": outcome.elapsed_s,
        "share_on_target": outcome.share_on_target,
        "meets_target": outcome.meets_target,
        "ttft_s": _spread(outcome.ttft_s[answered], share),
        "tpot_s": _spread(outcome.tpot_s[has_more], share),
        "mean_replicas": outcome.mean_replicas,
        "most_replicas": int(outcome.replicas_at(ordered_s).max(initial=0)),
        "starts": outcome.starts,
        "chip_hours": outcome.chip_hours,
        "start_up_chip_hours": outcome.start_up_chip_hours,
        "cost": outcome.cost,
    }


def request_rows(outcome: FleetOutcome) -> Iterator[list[Any]]:
    """Under `REQUEST_COLUMNS`. A refused request has no times."""
    traffic, times_s = outcome.traffic, (outcome.ttft_s.round(6), outcome.tpot_s.round(6))
    columns = traffic.arrival_s, traffic.input_tokens, traffic.output_tokens, *times_s
    for row in zip(*(it.tolist() for it in (*columns, outcome.on_target)), strict=True):
        yield [None if cell == math.inf else cell for cell in row]


def _spread(times_s: Seconds, share: float) -> dict[str, float] | None:
    if not len(times_s):
        return None
    marks = {"median": 0.5, "tail": share, "max": 1.0}
    return {"mean": float(times_s.mean())} | {k: quantile(times_s, at) for k, at in marks.items()}
