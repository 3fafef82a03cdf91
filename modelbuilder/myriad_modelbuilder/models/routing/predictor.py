"""Predicts from a prompt how each cheaper model will score, beside the best one."""

import base64
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from myriad.errors import InvalidInput
from myriad.specs.routes import PredictorArrays
from myriad_modelbuilder.models.routing.features import Floats, KnownTerms, familiarity, terms_of


@dataclass(frozen=True)
class ScorePredictor:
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
