"""The curve of cost against quality, and random routing to set beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from myriad_modelbuilder.models.routing.choosing import Choices
from myriad_modelbuilder.models.routing.features import Floats
from myriad_modelbuilder.models.routing.scores import Scores


@dataclass(frozen=True)
class Point:
    """What one threshold gives. Cost and qualities are shares of the best model's alone."""

    threshold: float | None
    cost: float
    quality: float
    # The quality less the safety margin.
    quality_low: float
    # What choosing at random gives for the same cost.
    random_quality: float
    # Of the prompts, those that each model answers.
    shares: dict[str, float]


def outcomes(table: Scores, choices: Choices, cascade: bool) -> tuple[Floats, Floats]:
    """Each row's score and cost. A cascade pays for every model up to the one that answers."""
    costs = table.costs.cumsum(axis=1) if cascade else table.costs
    rows = np.arange(len(choices))
    return table.scores[rows, choices], costs[rows, choices]


class RandomRouting:
    """The best that tossing a coin between models can do. They run from cheapest to best."""

    def __init__(self, table: Scores) -> None:
        costs, scores = table.costs.mean(axis=0), table.scores.mean(axis=0)
        self._costs, self._qualities = costs / (costs[-1] or 1), scores / scores[-1]
        self._pairs = [list(pair) for pair in combinations(range(len(costs)), 2)]

    def quality_at(self, cost: float) -> float:
        mixes = [np.interp(cost, self._costs[p], self._qualities[p], left=0) for p in self._pairs]
        return float(max([self._qualities[0], *mixes]))

    def cost_at(self, quality: float) -> float:
        mixes = [
            np.interp(quality, self._qualities[p], self._costs[p], right=1) for p in self._pairs
        ]
        return float(min(mixes, default=1))

    def apgr(self, curve: Sequence[Point]) -> float:
        """The gap from the cheapest model to the best that a curve recovers, averaged over cost.

        Random routing between two models gives 0.5.
        """
        costs, qualities = np.array(sorted((point.cost, point.quality) for point in curve)).T
        mean = np.interp(np.linspace(self._costs[0], 1, 1001), costs, qualities).mean()
        return float((mean - self._qualities[0]) / (1 - self._qualities[0]))
