"""Scores prompts by running the models on them, and comparing with the expected answers."""

import math
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from myriad import Client
from myriad.errors import InvalidInput, NotFound, suggest
from myriad.files.conversations import Messages
from myriad.specs.routes import MAX_MODELS
from myriad_modelbuilder.models.evaluation.matching import MATCHES, require_matchable
from myriad_modelbuilder.models.routing.chooser import confidence_of
from myriad_modelbuilder.models.routing.scores import Scores

_ROUNDS_A_TURN = 4

# A score, a cost and a confidence, for each model.
Results = list[tuple[float, float, float]]


@dataclass(frozen=True)
class Scorer:
    """Asks greedily. Without `costs`, a reply costs its measured CPU seconds."""

    client: Client
    models: Sequence[str]
    costs: Mapping[str, float]
    match: str = "exact"
    max_tokens: int = 256
    with_confidence: bool = False
    parallel: int = 4

    def check(self, rows: Sequence[Messages]) -> None:
        """Refuse now what would otherwise show only once the models had been paid for."""
        if self.match not in MATCHES:
            raise InvalidInput(f"--match: unknown {self.match!r}. {suggest(self.match, MATCHES)}")
        require_matchable(self.match, (row[-1]["content"] for row in rows))
        if not 2 <= len(set(self.models)) == len(self.models) <= MAX_MODELS:
            raise InvalidInput(f"--run: name 2 to {MAX_MODELS} different models.")
        if self.costs and set(self.costs) != set(self.models):
            raise InvalidInput("--cost: give it for every model of --run, or for none.")
        served = {each.name: each for each in self.client.endpoints() if each.source != "route"}
        for name in self.models:
            if name not in served:
                raise NotFound(f"--run: no model answers as {name!r}. {suggest(name, served)}")
            if served[name].source == "remote" and not self.costs:
                raise InvalidInput(
                    f"{name} is remote, so its CPU time cannot be measured. "
                    "Give --cost NAME=X for every model."
                )

    def results(self, rows: Sequence[Messages]) -> Iterator[Results]:
        """In the order of the rows, each of which ends with the expected answer."""
        pool = ThreadPoolExecutor(self.parallel)
        try:
            # The models take turns, so that each is measured with the same number of calls at once.
            for start in range(0, len(rows), size := _ROUNDS_A_TURN * self.parallel):
                turn = rows[start : start + size]
                by_model = [list(pool.map(partial(self._try, name), turn)) for name in self.models]
                yield from map(list, zip(*by_model, strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def table(self, rows: Sequence[Messages], results: Sequence[Results]) -> Scores:
        """Of as many rows as have results."""
        prompts = [
            next(message["content"] for message in reversed(row) if message["role"] == "user")
            for row in rows[: len(results)]
        ]
        ids = [str(number) for number in range(1, len(prompts) + 1)]
        return Scores(ids, prompts, list(self.models), *np.array(results).transpose(2, 0, 1))

    def _try(self, model: str, row: Messages) -> tuple[float, float, float]:
        try:
            reply = self.client.chat(
                model,
                row[:-1],
                temperature=0,
                max_tokens=self.max_tokens,
                logprobs=self.with_confidence,
            )
        except InvalidInput as error:
            if error.reason != "CONTEXT_LENGTH_EXCEEDED":
                raise
            return 0.0, self.costs.get(model, 0.0), 0.0 if self.with_confidence else math.nan
        if reply.ran_out_thinking:  # Scored as wrong, the best model would look like the worst.
            raise InvalidInput(
                f"--max-tokens: {model} used up {self.max_tokens:,} tokens by thinking. Give more."
            )
        return (
            float(MATCHES[self.match](reply.text, row[-1]["content"])),
            self.costs.get(model, reply.usage.cpu_s),
            confidence_of(t.logprob for t in reply.logprobs) if self.with_confidence else math.nan,
        )
