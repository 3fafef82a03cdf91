"""Ranks every passage by BM25 and by its vector, and fuses the two rankings."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from myriad_toolkit.knowledge.block_cache import Array, PassageBlock

MOST_RESULTS = 100

# The customary constants of BM25, of reciprocal rank fusion and of Rocchio's feedback.
_SATURATION = 1.2
_LENGTH_DISCOUNT = 0.75
_RANK_OFFSET = 60
_DEPTH = 1000
_FEEDBACK = 0.75
_TRUSTED = 3


@dataclass(frozen=True)
class Query:
    # By key.
    weights: Mapping[int, float]
    vector: Array | None = None
    # Beside 1 for the keywords.
    vector_weight: float = 1.0


@dataclass
class Ranking:
    # Ids and scores, best first.
    best: list[tuple[int, float]] = field(default_factory=list)
    passages: int = 0
    without_vectors: int = 0


def rank(
    blocks: Iterable[PassageBlock],
    query: Query,
    vectors_of: Callable[[list[int]], bytes] | None = None,
) -> Ranking:
    """Takes the blocks one at a time, so that they need not all fit in memory.

    Feedback needs `vectors_of`, which gives the vectors of some passages by their ids.
    """
    keywords, block_ids, similar = _Keywords(query.weights), [], []
    for block in blocks:
        block_ids.append(block.ids)
        keywords.gather(block)
        if query.vector is not None:
            similar.append(block.similarities(query.vector))
    if not block_ids:
        return Ranking()
    by_keywords = _by_rank(keywords.scores(), floor=0.0)
    similarities = np.concatenate(similar) if similar else None
    scores = _fused(by_keywords, similarities, query)
    best = _best(scores, 0.0, MOST_RESULTS)
    ids, scores = np.concatenate(block_ids)[best], scores[best]
    lacking = 0 if similarities is None else int(np.isneginf(similarities).sum())
    if vectors_of and similar and not lacking and len(best) > _TRUSTED:
        vectors = np.frombuffer(vectors_of(ids.tolist()), "<f4").reshape(len(ids), -1)
        scores = _with_feedback(scores, by_keywords[best], vectors, query)
    order = np.argsort(-scores, kind="stable")
    pairs = zip(ids[order].tolist(), scores[order].tolist(), strict=True)
    return Ranking(list(pairs), len(by_keywords), lacking)


def _fused(by_keywords: Array, similarities: Array | None, query: Query) -> Array:
    if similarities is None:
        return by_keywords
    # While a passage waits for its vector, its keywords stand in for that.
    by_vector = np.where(np.isneginf(similarities), by_keywords, _by_rank(similarities, -np.inf))
    # Where the two disagree evenly, the words that were asked for come first.
    weight = query.vector_weight * (1 - 1e-6)
    return (by_keywords + weight * by_vector) / (1 + weight)


def _with_feedback(scores: Array, by_keywords: Array, vectors: Array, query: Query) -> Array:
    """Rocchio's: the rest are scored again, with the query's vector moved towards the best few.

    Those few stay as they are, so a question that has one answer loses nothing by it.
    """
    moved = query.vector + _FEEDBACK * vectors[:_TRUSTED].mean(axis=0)
    rest = _fused(by_keywords, np.vecdot(vectors, moved), query)[_TRUSTED:]
    return np.concatenate([scores[:_TRUSTED], rest * min(1, scores[_TRUSTED] / rest.max())])


class _Keywords:
    def __init__(self, weights: Mapping[int, float]) -> None:
        self._keys = np.fromiter(weights, np.uint64)
        self._weights = list(weights.values())
        self._found: list[list[tuple[Array, Array]]] = [[] for _ in weights]
        self._lengths: list[Array] = []
        self._passages = 0

    def gather(self, block: PassageBlock) -> None:
        for term, rows, counts in block.postings(self._keys):
            self._found[term].append((rows + np.int32(self._passages), counts))
        self._lengths.append(block.lengths)
        self._passages += len(block.ids)

    def scores(self) -> Array:
        lengths = np.concatenate(self._lengths)
        relative = lengths / max(lengths.mean(), 1)
        halfway = _SATURATION * (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * relative)
        scores = np.zeros(self._passages, np.float32)
        for weight, found in zip(self._weights, self._found, strict=True):
            if found:
                rows, counts = (np.concatenate(part) for part in zip(*found, strict=True))
                rarity = np.log1p((self._passages - len(rows) + 0.5) / (len(rows) + 0.5))
                saturated = counts / (counts + halfway.take(rows))
                np.add.at(scores, rows, np.float32(weight * rarity) * saturated)
        return scores


def _by_rank(scores: Array, floor: float) -> Array:
    """1 for the best, and less for each rank below it. Equal scores share a rank."""
    best = _best(scores, floor, _DEPTH)
    ahead = np.searchsorted(-scores[best], -scores[best])
    shares = np.zeros(len(scores))
    shares[best] = (_RANK_OFFSET + 1) / (_RANK_OFFSET + 1 + ahead)
    return shares


def _best(scores: Array, floor: float, most: int) -> Array:
    """The positions of the highest scores above `floor`. The earlier of two equals is first."""
    found = np.flatnonzero(scores > floor)
    if len(found) > most:
        found = found[scores[found] >= np.partition(scores[found], -most)[-most]]
    return found[np.argsort(-scores[found], kind="stable")][:most]
