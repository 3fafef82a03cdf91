"""A data set's rows: which to evaluate on, and their tokens, with each prompt as it is served."""

import hashlib
import heapq
import json
import math
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap
from typing import Any

from myriad.errors import InvalidInput
from myriad.replies import ToolCall
from myriad.specs.chat import ToolSpec
from myriad_modelbuilder.models.registry.versions import ResolvedDataset
from myriad_modelbuilder.models.serving.engine.prompts import Prompts
from myriad_modelbuilder.models.serving.engine.turns import TurnEncoder
from myriad_modelbuilder.models.serving.requests import ChatRequest, Message
from myriad_modelbuilder.models.tuning.packs import Example

FEWEST_ROWS_TO_SPLIT = 10
_HELD_OUT_SHARE = 0.1
_MOST_EVAL_ROWS = 500

# The tokens of a prompt, and of its answer.
_Turn = tuple[list[int], list[int]]


@dataclass(frozen=True, slots=True)
class NumberedRow:
    # For messages, such as `tickets@2, row 7`.
    place: str
    messages: list[dict[str, Any]]
    tools: Sequence[dict[str, Any]] = ()
    rejected: dict[str, Any] | None = None

    @property
    def lot(self) -> bytes:
        """A random draw that rows with the same question share, in every run and version."""
        question = json.dumps(self.messages[:-1], sort_keys=True)
        return hashlib.blake2b(question.encode(), digest_size=8).digest()


def split(
    data: ResolvedDataset, eval_data: ResolvedDataset | None
) -> tuple[Iterator[NumberedRow], list[NumberedRow]]:
    """The rows to train on, and those to evaluate on in an order that is fair to cut short."""
    if eval_data:
        return _read(data), heapq.nsmallest(_MOST_EVAL_ROWS, _read(eval_data), lambda r: r.lot)
    lots = {row.lot for row in _read(data)}
    drawn = set(heapq.nsmallest(held_out_count(len(lots)), lots))
    held = {row.lot: row for row in _read(data) if row.lot in drawn}
    return (row for row in _read(data) if row.lot not in held), [held[n] for n in sorted(held)]


def held_out_count(questions: int) -> int:
    count = min(round(_HELD_OUT_SHARE * questions), _MOST_EVAL_ROWS)
    return count if questions >= FEWEST_ROWS_TO_SPLIT else 0


def _read(data: ResolvedDataset) -> Iterator[NumberedRow]:
    with data.path.open("rb") as file:
        for number, line in enumerate(file, 1):
            yield NumberedRow(f"{data.reference}, row {number:,}", **json.loads(line))


@dataclass
class Encoded:
    # For each row that has anything to learn. It takes several examples where the template
    # rewrites earlier turns, as those of reasoning models do.
    rows: list[list[Example]] = field(default_factory=list)
    # Rows that lost part of their answers to `seq_len`, and rows that lost all.
    cut: int = 0
    skipped: int = 0
    longest_tokens: int = 0
    # Pairs that were left out, since their two answers are the same.
    ties: int = 0

    @property
    def examples(self) -> list[Example]:
        return [example for row in self.rows for example in row]


class RowEncoder:
    def __init__(
        self, tokenizer: Any, end_tokens: Sequence[int], seq_len: int, in_pairs: bool = False
    ) -> None:
        if not end_tokens:
            raise InvalidInput("The model has no token that ends a reply.", "NOT_TUNABLE")
        self._encoder = TurnEncoder(tokenizer, Prompts(tokenizer), end_tokens)
        self._seq_len, self._in_pairs = seq_len, in_pairs

    def encode(self, rows: Iterable[NumberedRow], most_tokens: float = math.inf) -> Encoded:
        """Stops at the row that reaches `most_tokens`."""
        encoded, tokens = Encoded(), 0
        for row in rows:
            turns = self._pair(row) if self._in_pairs else self._answers(row)
            longest = max(len(prompt) + len(answer) for prompt, answer in turns)
            encoded.longest_tokens = max(encoded.longest_tokens, longest)
            examples = self._as_pair(turns) if self._in_pairs else self._examples(turns)
            if any(each.rejected and each.rejected.tokens == each.tokens for each in examples):
                encoded.ties += 1
            elif examples:
                encoded.rows.append(examples)
                encoded.cut += longest > self._seq_len
            else:
                encoded.skipped += 1
            tokens += sum(example.size_tokens for example in examples)
            if tokens >= most_tokens:
                break
        return encoded

    def _as_pair(self, turns: list[_Turn]) -> list[Example]:
        chosen, rejected = (self._examples([turn]) for turn in turns)
        return [replace(chosen[0], rejected=rejected[0])] if chosen and rejected else []

    def _examples(self, turns: list[_Turn]) -> list[Example]:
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

    def _answers(self, row: NumberedRow) -> list[_Turn]:
        """Each of the assistant's turns, but for an opening one."""
        replies = (n for n, each in enumerate(row.messages) if n and each["role"] == "assistant")
        return [self._last_turn(row, row.messages[: n + 1]) for n in replies]

    def _pair(self, row: NumberedRow) -> list[_Turn]:
        assert row.rejected
        sides = row.messages, [*row.messages[:-1], row.rejected]
        return [self._last_turn(row, messages) for messages in sides]

    def _last_turn(self, row: NumberedRow, messages: Sequence[dict[str, Any]]) -> _Turn:
        try:
            return self._encoder.encode(_request(messages, row.tools))
        except InvalidInput as error:
            raise InvalidInput(f"{row.place}: {error}", "INVALID_DATASET") from None


def _request(messages: Sequence[dict[str, Any]], offered: Sequence[dict[str, Any]]) -> ChatRequest:
    """As the gateway would make it of a client's request."""
    tools = {each["function"]["name"]: ToolSpec.model_validate(each) for each in offered}

    def call(index: int, given: dict[str, Any]) -> ToolCall:
        name, arguments = given["function"]["name"], json.loads(given["function"]["arguments"])
        written = json.dumps(_in_order(arguments, tools[name].parameters), ensure_ascii=False)
        return ToolCall(id=given["id"], name=name, arguments=written, index=index)

    def message(given: dict[str, Any]) -> Message:
        calls = tuple(starmap(call, enumerate(given.get("tool_calls", ()))))
        parts = (given["content"],) if given["content"] or not calls else ()
        return Message(given["role"], parts, calls, given.get("tool_call_id", ""))

    return ChatRequest(tuple(map(message, messages)), tuple(tools.values()))


def _in_order(value: Any, schema: Any) -> Any:
    """The engine's grammar lets a model write properties only in their schema's order."""
    if not isinstance(schema, dict):
        return value
    if isinstance(value, list):
        return [_in_order(item, schema.get("items")) for item in value]
    if isinstance(value, dict) and isinstance(listed := schema.get("properties"), dict):
        names = [name for name in listed | value if name in value]
        return {name: _in_order(value[name], listed.get(name)) for name in names}
    return value
