"""The two rules by which a route picks a model. Training and serving share them."""

import base64
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from myriad.errors import InvalidInput
from myriad.specs.routes import PredictorArrays, TrainedRoute
from myriad_modelbuilder.models.routing.features import Floats, KnownTerms, familiarity, terms_of

Choices = NDArray[np.intp]


@dataclass(frozen=True)
class ScorePredictor:
    """Predicts from a prompt how each cheaper model will score, beside the best one."""

    vocabulary: KnownTerms
    # A row for each feature, and a column for each cheaper model.
    weights: Floats
    biases: Floats
    least_familiar: float

    def gains(self, prompt: str) -> Floats:
        """Each cheaper model's predicted score less the best's, in units of the top score."""
        terms = terms_of(prompt)
        columns, values = self.vocabulary.vector(terms)
        if familiarity(terms, len(columns)) < self.least_familiar:
            # Another script, say. The table tells nothing about it, so no risk is taken.
            return np.full_like(self.biases, -np.inf)
        gains: Floats = (values[:, None] * self.weights[columns]).sum(axis=0) + self.biases
        return gains

    def to_arrays(self) -> PredictorArrays:
        return PredictorArrays(
            keys=_encode(self.vocabulary.keys, "<u4"),
            rarity=_encode(self.vocabulary.rarity, "<f2"),
            weights=tuple(_encode(column, "<f2") for column in self.weights.T),
            biases=tuple(self.biases),
            least_familiar=self.least_familiar,
        )

    @classmethod
    def from_arrays(cls, arrays: PredictorArrays, cheaper_models: int) -> Self:
        keys, rarity = _decode(arrays.keys, "<u4"), _decode(arrays.rarity, "<f2")
        vocabulary = KnownTerms(keys.astype(np.uint32), rarity.astype(float))
        weights = [_decode(column, "<f2") for column in arrays.weights]
        if not (
            len(weights) == len(arrays.biases) == cheaper_models
            and len(rarity) == len(keys)
            and all(len(column) == vocabulary.width for column in weights)
            and (keys[1:] > keys[:-1]).all()
            and (rarity > 0).all()
        ):
            raise _damaged()
        matrix = np.column_stack(weights).astype(float)
        return cls(vocabulary, matrix, np.array(arrays.biases), arrays.least_familiar)


def _encode(array: NDArray[Any], kind: str) -> str:
    return base64.b64encode(array.astype(kind).tobytes()).decode()


def _decode(text: str, kind: str) -> NDArray[Any]:
    try:
        array = np.frombuffer(base64.b64decode(text), kind)
    except ValueError:
        raise _damaged() from None
    if not np.isfinite(array).all():
        raise _damaged()
    return array


def _damaged() -> InvalidInput:
    return InvalidInput("The trained route's predictor is damaged. Train it again.")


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
