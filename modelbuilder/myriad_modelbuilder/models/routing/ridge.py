"""Fits the predictor by ridge regression, and predicts each row from the others alone."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from myriad_modelbuilder.models.routing.chooser import ScorePredictor
from myriad_modelbuilder.models.routing.features import (
    Floats,
    KnownTerms,
    Terms,
    familiarity,
    terms_of,
)

_FOLDS = 10
# Tried in this order, until the held-out error rises.
_PENALTIES = (30, 10, 3, 1, 0.3)
_MAX_TERMS = 60_000
_VOCABULARY_PROMPTS = 20_000
_TOLERANCE = 1e-2
_MAX_ITERATIONS = 100

Block = NDArray[np.float32]


def cross_fit(prompts: Sequence[str], gains: Floats) -> tuple[ScorePredictor, Floats]:
    """The mean of the folds' predictors, and each row's gains as predicted without its fold."""
    terms = [terms_of(prompt) for prompt in prompts]
    vocabulary = _vocabulary(terms[:: len(terms) // _VOCABULARY_PROMPTS + 1])
    features = _matrix(vocabulary, terms)
    # Repeats of a prompt share a fold, or each would give away the other's score.
    folds = np.array([zlib.crc32(row.keys.tobytes()) % _FOLDS for row in terms])
    centre, mean_gains = np.asarray(features.mean(axis=0)).ravel(), gains.mean(axis=0)

    # All folds and models are solved together, as the columns of one block.
    models = gains.shape[1]
    taught = np.repeat(folds[:, None] != np.arange(_FOLDS), models, axis=1)
    targets = np.tile(gains - mean_gains, _FOLDS).astype(np.float32)

    def predict(weights: Block) -> Any:
        return features @ weights - centre @ weights

    def correlate(errors: Block) -> Any:
        errors = errors * taught
        return features.T @ errors - np.outer(centre, errors.sum(axis=0))

    best = weights = np.zeros((vocabulary.width, _FOLDS * models), np.float32)
    least_error, wanted = np.inf, correlate(targets)
    for penalty in _PENALTIES:
        weights = _solve(lambda block: correlate(predict(block)), penalty, wanted, weights)
        error = np.square((predict(weights) - targets)[~taught]).sum(dtype=float)
        if error >= least_error:
            break
        best, least_error = weights, error

    held_out = predict(best)[~taught].reshape(-1, models) + mean_gains
    mean = best.reshape(-1, _FOLDS, models).mean(axis=1, dtype=float)
    familiar = list(map(familiarity, terms, np.diff(features.indptr)))
    # Far below nearly every row, so that it leaves traffic like the table's as it was measured.
    least_familiar = float(np.quantile(familiar, 0.01)) / 4
    return ScorePredictor(vocabulary, mean, mean_gains - centre @ mean, least_familiar), held_out


def _vocabulary(terms: Sequence[Terms]) -> KnownTerms:
    """The commonest terms. One that stands in a single prompt could only be memorised."""
    keys, prompts = np.unique(np.concatenate([row.keys for row in terms]), return_counts=True)
    kept = np.sort(np.argsort(-prompts, kind="stable")[: min(_MAX_TERMS, int((prompts > 1).sum()))])
    rarity = 1 + np.log(len(terms) / prompts[kept])
    return KnownTerms(keys[kept], rarity.astype(np.float16).astype(float))


def _matrix(vocabulary: KnownTerms, terms: Sequence[Terms]) -> Any:
    rows = [
        (columns.astype(np.int32), values.astype(np.float32))
        for columns, values in map(vocabulary.vector, terms)
    ]
    columns, values = map(np.concatenate, zip(*rows, strict=True))
    starts = np.cumsum([0, *(len(row) for row, _ in rows)], dtype=np.int32)
    return sparse.csr_array((values, columns, starts), shape=(len(rows), vocabulary.width))


def _solve(gram: Callable[[Block], Block], penalty: float, wanted: Block, start: Block) -> Block:
    """Solve `gram(x) + penalty * x = wanted` for each column, by conjugate gradients."""

    def dot(a: NDArray[Any], b: NDArray[Any]) -> Any:
        return np.einsum("ij,ij->j", a, b) + 1e-20  # A solved column must not divide by zero.

    solution = start
    direction = residual = wanted - gram(start) - penalty * start
    size, enough = dot(residual, residual), _TOLERANCE**2 * dot(wanted, wanted) + 1e-12
    for _ in range(_MAX_ITERATIONS):
        if (size <= enough).all():
            break
        pushed = gram(direction) + penalty * direction
        step = size / dot(direction, pushed)
        solution, residual = solution + step * direction, residual - step * pushed
        previous, size = size, dot(residual, residual)
        direction = residual + size / previous * direction
    return solution
