"""The curve of cost against quality, its safety margin, and random routing to set beside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from myriad_modelbuilder.models.routing.chooser import Choices
from myriad_modelbuilder.models.routing.features import Floats
from myriad_modelbuilder.models.routing.scores import Scores

DEFAULT_CONFIDENCE = 0.975
# Below this, the normal approximation is not to be trusted.
MIN_ROWS = 30


@dataclass(frozen=True)
class QualityTarget:
    """With this `confidence`, the next `sample` prompts get `quality` of the best model's score.

    Both the table and the sample are draws from the traffic, so the luck of both is allowed for.
    """

    quality: float
    confidence: float
    sample: int

    def lowest_quality(self, routed: Floats, best: Floats, rows: int, top_score: float) -> float:
        """A one-sided prediction bound on the ratio of two paired means.

        `rows` counts the independent ones among them.
        """
        # A few rows without a loss do not show that there are none, so the variance is taken as
        # if one more row had lost everything.
        variance = (routed - self.quality * best).var() + top_score**2 / rows
        error = math.sqrt(variance * (1 / rows + 1 / self.sample))
        return float((routed.mean() - NormalDist().inv_cdf(self.confidence) * error) / best.mean())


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
