"""The safety margin: how far below a measured quality the next sample's may fall."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from myriad_modelbuilder.models.routing.features import Floats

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
