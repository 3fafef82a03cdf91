"""A data set's rows: which to evaluate on, and their tokens, with each prompt as it is served."""

import hashlib
import heapq
import json
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from myriad.errors import InvalidInput
from myriad_modelbuilder.models.registry.versions import ResolvedDataset
from myriad_modelbuilder.models.serving.engine.prompts import Prompts
from myriad_modelbuilder.models.serving.engine.turns import TurnEncoder
from myriad_modelbuilder.models.serving.requests import ChatRequest, Message
from myriad_modelbuilder.models.tuning.packs import Example

FEWEST_ROWS_TO_SPLIT = 10
_HELD_OUT_SHARE = 0.1
_MOST_EVAL_ROWS = 500


@dataclass(frozen=True, slots=True)
class DataRow:
    # For messages, such as `tickets@2, row 7`.
    place: str
    messages: list[dict[str, Any]]

    @property
    def lot(self) -> bytes:
        """A random draw that rows with the same question share, in every run and version."""
        question = json.dumps(self.messages[:-1], sort_keys=True)
        return hashlib.blake2b(question.encode(), digest_size=8).digest()


def split(
    data: ResolvedDataset, eval_data: ResolvedDataset | None
) -> tuple[Iterator[DataRow], list[DataRow]]:
    """The rows to train on, and those to evaluate on in an order that is fair to cut short."""
    if eval_data:
        return _read(data), heapq.nsmallest(_MOST_EVAL_ROWS, _read(eval_data), lambda r: r.lot)
    lots = {row.lot for row in _read(data)}
    count = min(round(_HELD_OUT_SHARE * len(lots)), _MOST_EVAL_ROWS)
    drawn = set(heapq.nsmallest(count if len(lots) >= FEWEST_ROWS_TO_SPLIT else 0, lots))
    held = {row.lot: row for row in _read(data) if row.lot in drawn}
    return (row for row in _read(data) if row.lot not in held), [held[n] for n in sorted(held)]


def _read(data: ResolvedDataset) -> Iterator[DataRow]:
    with data.path.open("rb") as file:
        for number, line in enumerate(file, 1):
            yield DataRow(f"{data.reference}, row {number:,}", json.loads(line)["messages"])


@dataclass
class Encoded:
    # For each row that has anything to learn. It takes several examples where the template
    # rewrites earlier turns, as those of reasoning models do.
    rows: list[list[Example]] = field(default_factory=list)
    # Rows that lost part of their answers to `seq_len`, and rows that lost all.
    cut: int = 0
    skipped: int = 0
    longest_tokens: int = 0

    @property
    def examples(self) -> list[Example]:
        return [example for row in self.rows for example in row]


class RowEncoder:
    def __init__(self, tokenizer: Any, end_tokens: Sequence[int], seq_len: int) -> None:
        if not end_tokens:
            raise InvalidInput("The model has no token that ends a reply.", "NOT_TUNABLE")
        self._encoder = TurnEncoder(tokenizer, Prompts(tokenizer), end_tokens)
        self._seq_len = seq_len

    def encode(self, rows: Iterable[DataRow], most_tokens: float = math.inf) -> Encoded:
        """Stops at the row that reaches `most_tokens`."""
        encoded, tokens = Encoded(), 0
        for row in rows:
            turns = list(self._turns(row))
            longest = max(len(prompt) + len(answer) for prompt, answer in turns)
            encoded.longest_tokens = max(encoded.longest_tokens, longest)
            if examples := self._examples(turns):
                encoded.rows.append(examples)
                encoded.cut += longest > self._seq_len
            else:
                encoded.skipped += 1
            tokens += sum(len(example.tokens) for example in examples)
            if tokens >= most_tokens:
                break
        return encoded

    def _examples(self, turns: list[tuple[list[int], list[int]]]) -> list[Example]:
        examples: list[Example] = []
        for prompt, answer in turns:
            # A prompt is never cut, since its answer would then no longer follow from it.
            if not 0 < len(prompt) < self._seq_len:
                continue
            tokens = array("i", prompt + answer)[: self._seq_len]
            answers: tuple[range, ...] = (range(len(prompt), len(tokens)),)
            if examples and prompt[: len(examples[-1].tokens)] == examples[-1].tokens.tolist():
                answers = examples.pop().answers + answers
            examples.append(Example(tokens, answers, len(prompt) + len(answer) > len(tokens)))
        return examples

    def _turns(self, row: DataRow) -> Iterator[tuple[list[int], list[int]]]:
        """The prompt and the answer of each of the assistant's turns, but for an opening one."""
        for index, message in enumerate(row.messages):
            if not index or message["role"] != "assistant":
                continue
            turns = row.messages[: index + 1]
            messages = (Message(each["role"], (each["content"],)) for each in turns)
            try:
                yield self._encoder.encode(ChatRequest(tuple(messages)))
            except InvalidInput as error:
                raise InvalidInput(f"{row.place}: {error}", "INVALID_DATASET") from None
