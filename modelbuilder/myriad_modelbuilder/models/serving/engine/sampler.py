"""Chooses each next token of one request."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from myriad.errors import InvalidInput, MyriadError
from myriad_modelbuilder.models.serving.requests import ChatRequest

_GREEDY_BELOW = 1e-5
# Nearly always enough to reach `top_p`, and far quicker than sorting the vocabulary.
_LIKELY_TOKENS = 256


class Sampler:
    """It has its own random numbers, so a seed gives the same reply in any batch."""

    def __init__(
        self, request: ChatRequest, prompt: Iterable[int], vocab_size: int, repetition: float
    ) -> None:
        """`repetition` is the model's own penalty, which transformers applies even when greedy."""
        if (token := max(request.logit_bias, default=0)) >= vocab_size:
            raise InvalidInput(
                f"logit_bias names the token {token}, but the model's are 0 to {vocab_size - 1}."
            )
        self._request = request
        self._temperature = 1.0 if request.temperature is None else request.temperature
        self._extras = request.sampling_extras
        self._repetition = self._extras.repetition_penalty or repetition
        self._random = random.Random(None if request.seed is None else request.seed % 2**64)
        self._biased = torch.tensor(list(request.logit_bias), dtype=torch.long)
        self._biases = torch.tensor(list(request.logit_bias.values()), dtype=torch.float32)
        self._in_prompt = set(prompt)
        self._counts: Counter[int] = Counter()

    def choose(self, logits: Any, forbidden: Any = None, ends: Sequence[int] = ()) -> int:
        """A grammar, which gives `forbidden`, decides by itself where the reply may end."""
        scores, extras = self._adjusted(logits), self._extras
        if forbidden is not None:
            scores.masked_fill_(forbidden, -math.inf)
        elif extras.ignore_eos or self._counts.total() < extras.min_tokens:
            scores[list(ends)] = -math.inf
        # numpy's is ten times quicker than torch's, and like it prefers NaN.
        best = int(scores.numpy().argmax())
        if not math.isfinite(scores[best]):
            raise MyriadError("The model's output is not a number. Its weights may have diverged.")
        if self._temperature < _GREEDY_BELOW:
            return best
        scores = (scores - scores[best]) / self._temperature
        if 0 < extras.top_k < len(scores):
            scores.masked_fill_(scores < scores.topk(extras.top_k).values[-1], -math.inf)
        if extras.min_p:
            scores.masked_fill_(scores < math.log(extras.min_p), -math.inf)
        return self._draw(scores.softmax(0))

    def record(self, token: int) -> None:
        self._counts[token] += 1

    def _adjusted(self, logits: Any) -> Any:
        request, scores = self._request, logits.clone()
        if self._repetition != 1:
            seen = torch.tensor(list(self._in_prompt.union(self._counts)), dtype=torch.long)
            old = scores[seen]
            scores[seen] = torch.where(old < 0, old * self._repetition, old / self._repetition)
        if self._counts and (request.frequency_penalty or request.presence_penalty):
            counts = torch.tensor(list(self._counts.values()))
            penalties = counts * float(request.frequency_penalty) + request.presence_penalty
            scores[torch.tensor(list(self._counts))] -= penalties
        if request.logit_bias:
            scores[self._biased] += self._biases
        return scores

    def _draw(self, chances: Any) -> int:
        top_p = self._request.top_p
        if top_p >= 1:
            return self._pick(chances)
        likely, tokens = chances.topk(min(_LIKELY_TOKENS, len(chances)))
        if likely.sum() < top_p:
            likely, tokens = chances.sort(descending=True)
        kept = int(torch.searchsorted(likely.cumsum(0), top_p)) + 1
        return int(tokens[self._pick(likely[:kept])])

    def _pick(self, weights: Any) -> int:
        totals = weights.cumsum(0, dtype=torch.float64)
        return int(torch.searchsorted(totals, totals[-1] * self._random.random(), right=True))
