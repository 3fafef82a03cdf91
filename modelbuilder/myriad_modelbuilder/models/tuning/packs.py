"""Lays examples out as a prefix tree, so that a pass has no padding and repeats nothing.

Rows of one data set mostly begin alike, with the chat template's system prompt or with the same
instructions, and in short rows that is half of all tokens. In the tree each distinct beginning
stands once. A token attends to its ancestors alone and its position is its depth, so the logits
and gradients are those of the examples taken one at a time.
"""

import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

# Enough for efficient matrix products, while attention over the whole pack still costs little.
PACK_TOKENS = 384


@dataclass(frozen=True, slots=True)
class Example:
    """A rendered conversation. The model learns the tokens in the spans of `answers`."""

    tokens: "array[int]"
    answers: tuple[range, ...]
    # Whether the last answer lost its end to `seq_len`.
    cut: bool = False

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
        self._paths: list[list[int]] = []

    def has_room_for(self, example: Example, most_tokens: float) -> bool:
        shared = len(self._shared_path(example))
        fresh = len(example.tokens) - 1 - shared
        # Long instructions, which are most worth sharing, would otherwise fill a pack alone.
        room = PACK_TOKENS + (shared if shared > PACK_TOKENS // 2 else 0)
        return len(self.tokens) + fresh <= min(room, most_tokens)

    def add(self, example: Example) -> None:
        path = self._shared_path(example)
        # The last token predicts nothing, and so is no input.
        for depth in range(len(path), len(example.tokens) - 1):
            path.append(len(self.tokens))
            self.tokens.append(example.tokens[depth])
            self.depths.append(depth)
        for answer in example.answers:
            self.predictors += path[answer.start - 1 : answer.stop - 1]
            self.targets += example.tokens[answer.start : answer.stop]
        self.examples.append(example)
        self._paths.append(path)

    def visible(self) -> NDArray[np.bool_]:
        """Whether the token of each row attends to that of each column."""
        together = np.zeros((len(self.tokens), len(self.tokens)), dtype=np.bool_)
        for path in self._paths:
            together[np.ix_(path, path)] = True
        return np.tril(together)

    def _shared_path(self, example: Example) -> list[int]:
        """Examples come sorted, so the latest shares as much with this one as any does."""
        shared = []
        latest = self._paths[-1] if self._paths else []
        for node, token in zip(latest, example.tokens[:-1], strict=False):
            if self.tokens[node] != token:
                break
            shared.append(node)
        return shared


def packed(examples: Iterable[Example], most_tokens: float = math.inf) -> Iterator[Pack]:
    """An example that fits no pack has one to itself."""
    pack = Pack()
    for example in sorted(examples, key=lambda example: example.tokens):
        if pack.examples and not pack.has_room_for(example, most_tokens):
            yield pack
            pack = Pack()
        pack.add(example)
    if pack.examples:
        yield pack
