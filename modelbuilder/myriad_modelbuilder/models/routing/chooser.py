"""The two rules by which a route picks a model. Training and serving share them."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from myriad.specs.routes import TrainedRoute
from myriad_modelbuilder.models.routing.features import Floats
from myriad_modelbuilder.models.routing.predictor import ScorePredictor

Choices = NDArray[np.intp]


def by_prediction(gains: Floats, costs: Floats, threshold: float) -> Choices:
    """For each row, the model whose predicted gain plus the worth of its saving is greatest.

    `gains` has a column for each model but the last, and `threshold` is a saving's worth in score.
    """
    worth = gains + threshold * (costs[-1] - costs[:-1])
    return np.where(worth.max(axis=1) > 0, worth.argmax(axis=1), len(costs) - 1)


def by_confidence(confidences: Floats, threshold: float) -> Choices:
    """For each row, the first model that is sure enough, or else the last."""
    sure = confidences >= threshold
    choices: Choices = np.where(sure.any(axis=1), sure.argmax(axis=1), confidences.shape[1])
    return choices


def confidence_of(logprobs: Iterable[float]) -> float:
    """The probability of a reply's least likely token, and zero where that is unknown.

    The probability of the whole reply would mostly measure its length.
    """
    return math.exp(min(0.0, min(logprobs, default=-math.inf)))


class ModelChooser:
    """A trained route, unpacked and checked."""

    def __init__(self, route: TrainedRoute) -> None:
        self._names = [model.name for model in route.models]
        self._costs = np.array([model.cost for model in route.models])
        self._threshold = route.threshold
        self._predictor: ScorePredictor | None = None
        if route.predictor:
            self._predictor = ScorePredictor.from_arrays(route.predictor, len(route.models) - 1)

    def for_prompt(self, prompt: str) -> str:
        """The model that a learned route asks."""
        if self._predictor is None or self._threshold is None:
            return self._names[-1]
        gains = self._predictor.gains(prompt)[None]
        return self._names[by_prediction(gains, self._costs, self._threshold).item()]

    def for_confidences(self, confidences: Iterable[float]) -> str:
        """The model whose reply a cascade accepts, given how sure all but the last were."""
        if self._threshold is None:
            return self._names[-1]
        return self._names[by_confidence(np.array([[*confidences]]), self._threshold).item()]
