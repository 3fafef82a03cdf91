"""Lays examples out as a prefix tree, so that a pass has no padding and repeats nothing.

Rows of one data set mostly begin alike, with the chat template's system prompt or with the same
instructions, and in short rows that is half of all tokens. In the tree each distinct beginning
stands once. A token attends to its ancestors alone and its position is its depth, so the logits
and gradients are those of the examples taken one at a time.
"""

import heapq
import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Enough for efficient matrix products, while attention over the whole pack still costs little.
PACK_TOKENS = 384
# Assumed: a GPU needs more to be kept busy.
GPU_PACK_TOKENS = 2048


@dataclass(frozen=True, slots=True)
class Example:
    """A rendered conversation. The model learns the tokens in the spans of `answers`."""

    tokens: "array[int]"
    answers: tuple[range, ...]
    # Whether the last answer lost its end to `seq_len`.
    cut: bool = False
    # For DPO: the same prompt with a worse answer, and how much likelier than that answer this one
    # was before tuning, as a log-probability.
    rejected: "Example | None" = None
    first_margin: float = 0.0

    @property
    def sides(self) -> tuple["Example", ...]:
        return (self, self.rejected) if self.rejected else (self,)

    @property
    def size_tokens(self) -> int:
        """A pair has its prompt once."""
        return len(self.tokens) + (self.rejected.answer_tokens if self.rejected else 0)

    @property
    def answer_tokens(self) -> int:
        return sum(map(len, self.answers))


class Pack:
    """The input of one forward pass. A parent comes before its children."""

    def __init__(self) -> None:
        self.examples: list[Example] = []
        self.tokens: list[int] = []
        self.depths: list[int] = []
        # For each answer token in turn: the node that should predict it, and the token.
        self.predictors: list[int] = []
        self.targets: list[int] = []
        # The nodes of each side of each example.
        self.paths: list[list[int]] = []

    def has_room_for(self, example: Example, most_tokens: float, usual_tokens: int) -> bool:
        shared = len(self._shared_path(example))
        fresh = example.size_tokens - 1 - shared
        # Long instructions, which are most worth sharing, would otherwise fill a pack alone.
        room = usual_tokens + (shared if shared > usual_tokens // 2 else 0)
        return len(self.tokens) + fresh <= min(room, most_tokens)

    def add(self, example: Example) -> None:
        self.examples.append(example)
        for side in example.sides:
            self._add_path(side)

    def side_by_side(self) -> tuple[list[list[int]], list[tuple[int, int]]]:
        """With no tree: a line of tokens for each path, and each predictor's line and position.

        Padding comes last, where no token looks, so it needs no mask.
        """
        width = max(map(len, self.paths))
        lines = [[self.tokens[n] for n in path] + [0] * (width - len(path)) for path in self.paths]
        sides = enumerate(side for example in self.examples for side in example.sides)
        return lines, [(n, at - 1) for n, side in sides for span in side.answers for at in span]

    def _add_path(self, example: Example) -> None:
        path = self._shared_path(example)
        # The last token predicts nothing, and so is no input.
        for depth in range(len(path), len(example.tokens) - 1):
            path.append(len(self.tokens))
            self.tokens.append(example.tokens[depth])
            self.depths.append(depth)
        for answer in example.answers:
            self.predictors += path[answer.start - 1 : answer.stop - 1]
            self.targets += example.tokens[answer.start : answer.stop]
        self.paths.append(path)

    def visible(self) -> NDArray[np.bool_]:
        """Whether the token of each row attends to that of each column."""
        together = np.zeros((len(self.tokens), len(self.tokens)), dtype=np.bool_)
        for path in self.paths:
            together[np.ix_(path, path)] = True
        return np.tril(together)

    def _shared_path(self, example: Example) -> list[int]:
        """Examples come sorted, so the latest shares as much with this one as any does."""
        shared = []
        latest = self.paths[-1] if self.paths else []
        for node, token in zip(latest, example.tokens[:-1], strict=False):
            if self.tokens[node] != token:
                break
            shared.append(node)
        return shared


def dealt(examples: Iterable[Example], ranks: int) -> list[list[Example]]:
    """Each rank's examples. The longest go first, each to the rank with the fewest tokens."""
    hands: list[list[Example]] = [[] for _ in range(ranks)]
    loads = [(0, rank) for rank in range(ranks)]
    for example in sorted(examples, key=lambda example: -example.size_tokens):
        tokens, rank = loads[0]
        hands[rank].append(example)
        heapq.heapreplace(loads, (tokens + example.size_tokens, rank))
    return hands


def packed(
    examples: Iterable[Example], most_tokens: float = math.inf, usual_tokens: int = PACK_TOKENS
) -> Iterator[Pack]:
    """An example that fits no pack has one to itself."""
    pack = Pack()
    for example in sorted(examples, key=lambda example: example.tokens):
        if pack.examples and not pack.has_room_for(example, most_tokens, usual_tokens):
            yield pack
            pack = Pack()
        pack.add(example)
    if pack.examples:
        yield pack
