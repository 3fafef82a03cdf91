"""What is minimised, and what is measured on held-out rows: for answers, and for pairs of them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch.nn.functional import softplus

from myriad_modelbuilder.models.tuning.packs import Example

# Longer answers have many good wordings, so an exact match would say nothing.
_SHORT_ANSWER_TOKENS = 32


class Score(NamedTuple):
    """The loss of each answer token, and whether it was the likeliest. A pair has two of these."""

    losses: torch.Tensor
    hits: torch.Tensor


Scored = tuple[Example, Sequence[Score]]


class Objective(Protocol):
    def size(self, examples: Sequence[Example]) -> int:
        """What the sum of their losses is divided by."""

    def loss(self, example: Example, scores: Sequence[Score]) -> torch.Tensor: ...

    def tally(self, example: Example, scores: Sequence[Score]) -> Sequence[float]:
        """Two counts, which are summed over all examples and ranks."""

    def figures(self, examples: Sequence[Example], tallies: Sequence[float]) -> dict[str, float]:
        """Those beside `eval_loss`."""


class Imitation:
    """Supervised tuning: the mean loss of an answer's token."""

    def __init__(self, has_labels: bool = False) -> None:
        self._has_labels = has_labels

    def size(self, examples: Sequence[Example]) -> int:
        return sum(example.answer_tokens for example in examples)

    def loss(self, example: Example, scores: Sequence[Score]) -> torch.Tensor:
        return scores[0].losses.sum()

    def tally(self, example: Example, scores: Sequence[Score]) -> Sequence[float]:
        """Greedy generation gives an answer just when each of its tokens, the end of the turn
        included, is the likeliest after those before it. So accuracy needs no generation.
        """
        answers = scores[0].hits.split([len(answer) for answer in example.answers])
        return sum(bool(hits.all()) for hits in answers[: len(answers) - example.cut]), len(answers)

    def figures(self, examples: Sequence[Example], tallies: Sequence[float]) -> dict[str, float]:
        is_short = all(len(example.answers[-1]) <= _SHORT_ANSWER_TOKENS for example in examples)
        return {"accuracy": tallies[0] / tallies[1]} if self._has_labels or is_short else {}


class Preference:
    """DPO (Rafailov et al., 2023): the mean loss of a pair."""

    def __init__(self, beta: float) -> None:
        self._beta = beta

    def size(self, examples: Sequence[Example]) -> int:
        return len(examples)

    def loss(self, example: Example, scores: Sequence[Score]) -> torch.Tensor:
        return softplus(self._beta * (example.first_margin - margin(scores)))

    def tally(self, example: Example, scores: Sequence[Score]) -> Sequence[float]:
        # Rounding must not pass for a gain before the first step.
        now = margin(scores).item()
        return now > 0, now > example.first_margin + 1e-3

    def figures(self, examples: Sequence[Example], tallies: Sequence[float]) -> dict[str, float]:
        return {"preferred": tallies[0] / len(examples), "improved": tallies[1] / len(examples)}


def margin(scores: Sequence[Score]) -> torch.Tensor:
    """The log-probability of a pair's chosen answer, less that of its rejected one."""
    return scores[1].losses.sum() - scores[0].losses.sum()


def totals(objective: Objective, scored: Iterable[Scored]) -> list[float]:
    """The sums of the losses and of the two tallies."""
    rows = [(objective.loss(*each).item(), *objective.tally(*each)) for each in scored]
    return [float(sum(column)) for column in zip((0, 0, 0), *rows, strict=True)]
