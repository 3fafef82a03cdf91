"""Data sets for tuning, in JSON or CSV, each row of which becomes a conversation."""

import csv
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from myriad.errors import InvalidInput
from myriad.files.cells import (
    BadRow,
    Row,
    by_key,
    holds_objects,
    is_filled,
    is_list,
    parsed,
    text_in,
)
from myriad.files.conversations import (
    Message,
    Messages,
    content_in,
    history_in,
    message_from,
    messages_in,
    other_fields,
    unwrapped,
)
from myriad.files.grids import Grid
from myriad.files.json_rows import (
    LONGEST_ROW,
    BadJson,
    filled_lines,
    holds_json,
    json_rows,
    too_long,
)
from myriad.files.tables import Table
from myriad.files.text import TextFile, has_more_lines, open_text
from myriad.files.tool_rows import pair_calls, tools_in
from myriad.registry import DatasetForm

LARGEST_DATASET_BYTES = 200_000_000
MOST_ROWS = 1_000_000
# The column that marks a row as model-labelled, and names the model.
LABELLER = "labelled_by_model"
# A digest of what else decided such a row's reply.
LABELLING = "labelled_with"

_MOST_LABELS = 1000
_LONGEST_LABEL = 200
_MOST_LABELLERS = 20
_MOST_ERRORS_SHOWN = 5
_MOST_COLUMNS_NOTED = 1000
# In each, an earlier heading wins over a later one.
_CONVERSATIONS = ("messages", "conversations", "conversation", "contents")
_SYSTEMS = ("system", "system_prompt", "system_instruction")
_QUESTIONS = ("prompt", "instruction", "question", "query", "text", "sentence", "input")
# What follows a question in the user's turn, as in Alpaca and Dolly.
_MATERIAL = {
    "instruction": ("input", "question", "context"),
    "prompt": ("input",),
    "question": ("context",),
}
_REPLIES: dict[DatasetForm, tuple[str, ...]] = {
    "completion": ("completion", "response", "output", "answer", "expected"),
    "label": ("label_text", "label", "category", "intent"),
}
_PAIR = ("chosen", "rejected")
_TOOLS = ("tools", "functions")
_HEADINGS = {
    name.replace("_", ""): name
    for names in (_CONVERSATIONS, _SYSTEMS, _QUESTIONS, *_REPLIES.values(), _PAIR)
    for name in names
}


class DataRow(TypedDict):
    """A row as tuning sees it, in OpenAI's terms."""

    # They end with the assistant's reply, which in a pair is the chosen one.
    messages: Messages
    tools: NotRequired[list[dict[str, Any]]]
    # A worse reply, in place of the last message.
    rejected: NotRequired[Message]


@dataclass(frozen=True)
class DatasetFacts:
    form: DatasetForm
    rows: int
    labels: tuple[str, ...]
    unused_columns: tuple[str, ...]
    labelled_by: tuple[str, ...] = ()
    labelled_with: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Columns:
    """Which columns make a conversation. The first row decides for the whole file."""

    form: DatasetForm
    question: str = "messages"
    reply: str = "messages"

    @classmethod
    def of(cls, row: Row) -> "_Columns":
        if row.keys() >= set(_PAIR) and "completion" not in row:
            asked = (name for name in _CONVERSATIONS if is_list(row.get(name)))
            question = next(chain(asked, filter(row.__contains__, _QUESTIONS)), "")
            if not question and not is_list(row["chosen"]):
                raise BadRow("a row with `chosen` and `rejected` needs a `prompt` too.")
            return cls("preference", question)
        for name in _CONVERSATIONS:
            if (name == "messages" and name in row) or is_list(row.get(name)):
                return cls("messages", name, name)
        if row.keys() >= {"text", "label"} and not row.keys() & {"completion", "label_text"}:
            return cls("label", "text", "label")
        questions = [name for name in _QUESTIONS if name in row]
        if row.keys() >= {"instruction", "output"}:
            # Beside Alpaca's columns, `prompt` is a filled template, which often holds the answer.
            questions = ["instruction"]
        replies = [(form, n) for form, names in _REPLIES.items() for n in names if n in row]
        if not questions or not replies:
            raise BadRow(
                "a row needs `messages`, or `prompt` and `completion`, or `text` and `label`, "
                "or `prompt`, `chosen` and `rejected`. "
                f"Found: {', '.join(row)[:200] or 'nothing'}."
            )
        return cls(replies[0][0], questions[0], replies[0][1])

    @property
    def used(self) -> set[str]:
        material = _MATERIAL.get(self.question, ())
        history = ["history"] * (self.form != "label")
        replies = _PAIR if self.form == "preference" else [self.reply]
        return {*_SYSTEMS, self.question, *replies, *material, *history}

    def read(self, row: Row) -> DataRow:
        tools = [tool for name in _TOOLS if name in row for tool in tools_in(row[name])]
        if self.form != "preference":
            read = DataRow(messages=self._conversation(row, self.reply, tools))
        else:
            chosen, rejected = (self._conversation(row, name, tools) for name in _PAIR)
            if chosen[:-1] != rejected[:-1]:
                raise BadRow("`chosen` and `rejected` should differ only in their last message.")
            read = DataRow(messages=chosen, rejected=rejected[-1])
        if tools:
            read["tools"] = tools
        return read

    def _conversation(self, row: Row, reply: str, tools: list[dict[str, Any]]) -> Messages:
        history = history_in(row.get("history")) if self.form != "label" else []
        if self.form == "messages":
            messages = history + messages_in(row.get(self.question), self.question)
        elif self.form == "preference":
            messages = history + self._side_of_pair(row, reply)
        else:
            messages = [*history, *self._question(row), *self._reply(row, reply)]
        pair_calls(messages, tools)
        if all(m["role"] != "user" for m in messages) or messages[-1]["role"] != "assistant":
            raise BadRow("the messages should hold a user's, and end with the assistant's reply.")
        system = [message_from("system", content_in(row, n)) for n in _SYSTEMS if row.get(n)][:1]
        system = [message for message in system if message["content"]]
        return messages if system == messages[:1] else system + messages

    def _side_of_pair(self, row: Row, side: str) -> Messages:
        """It may be only a reply, or the whole conversation."""
        reply = self._reply({side: [row[side]]} if isinstance(row.get(side), dict) else row, side)
        if not self.question or any(message["role"] == "user" for message in reply):
            return reply
        if self.question in _CONVERSATIONS:
            asked = messages_in(row.get(self.question), self.question)
        else:
            asked = self._question(row)
        return asked[: -1 if asked and asked[-1]["role"] == "assistant" else None] + reply

    def _question(self, row: Row) -> Messages:
        if holds_objects(row.get(self.question)):
            return messages_in(row[self.question], self.question)
        material = [name for name in _MATERIAL.get(self.question, ()) if is_filled(row.get(name))]
        # Alpaca's instruction may be empty where its input is not.
        asked = [self.question] * (is_filled(row.get(self.question)) or not material)
        return [message_from("user", "\n\n".join(text_in(row, name) for name in asked + material))]

    def _reply(self, row: Row, column: str) -> Messages:
        if self.form == "label":
            label = text_in(row, column).strip()
            return [message_from("assistant", unicodedata.normalize("NFC", label))]
        if holds_objects(row.get(column)):
            return messages_in(row[column], column)
        reply = {column: unwrapped(row[column])} if column in row else {}
        return [message_from("assistant", text_in(reply, column))]


def read_dataset(
    path: Path,
    take: Callable[[DataRow], object] | None = None,
    quiet: bool = False,
    *,
    prompts_only: bool = False,
) -> DatasetFacts:
    """Check every row, and hand each to `take`. The error lists the first few bad lines.

    With `prompts_only` a row needs no reply, and loses any that it has.
    """
    columns, rows, has_tools = None, 0, False
    labels: dict[str, str] = {}
    seen: set[str] = set()
    marks: dict[str, set[str]] = {LABELLER: set(), LABELLING: set()}
    problems: list[str] = []
    text = open_text(path, LARGEST_DATASET_BYTES, quiet=quiet)
    too_many = InvalidInput(f"{path}: more than the limit of {MOST_ROWS:,} rows.", "TOO_LARGE")
    # A row may take several lines, but counting rows is still much quicker than checking them.
    if has_more_lines(path, MOST_ROWS) and any(islice(_rows(text), MOST_ROWS, None)):
        raise too_many
    for line, row in _rows(text):
        if (rows := rows + 1) > MOST_ROWS:
            raise too_many
        try:
            if isinstance(row, BadJson):
                raise row
            row = _with_any_reply(row) if prompts_only else row
            columns = columns or _Columns.of(row)
            read = columns.read(row)
            for name, found in marks.items():
                if is_filled(row.get(name)) and len(found) < _MOST_LABELLERS:
                    found.add(text_in(row, name).strip()[:_LONGEST_LABEL])
            if columns.form == "label":
                _add_label(labels, read["messages"][-1]["content"])
        except (BadRow, BadJson) as problem:
            problems.append(f"{path}, line {line}: {problem}")
            if columns is None or len(problems) == _MOST_ERRORS_SHOWN:
                break
            continue
        if len(seen) < _MOST_COLUMNS_NOTED:
            seen.update(row, other_fields(row.get(columns.question), columns.question))
        has_tools |= "tools" in read
        if prompts_only:
            read["messages"].pop()
        if take:
            take(read)
    if problems or columns is None:
        raise InvalidInput("\n".join(problems) or f"{path}: there are no rows.", "INVALID_DATASET")
    unused = sorted(seen - columns.used - {"", *marks, *_TOOLS * has_tools})[:50]
    named = (tuple(sorted(each)) for each in (labels.values(), unused, *marks.values()))
    return DatasetFacts(columns.form, rows, *named)


def _with_any_reply(row: Row) -> Row:
    replies = {*_PAIR, *chain(*_REPLIES.values())}
    rest = {name: value for name, value in row.items() if name not in replies}
    for name in _CONVERSATIONS:
        if is_list(row.get(name)):
            asked = messages_in(rest.pop(name), name)
            asked = asked[: -1 if asked and asked[-1]["role"] == "assistant" else None]
            return rest | {"messages": [*asked, message_from("assistant", "?")]}
    if rest.keys().isdisjoint(_QUESTIONS):
        found = ", ".join(row)[:200] or "nothing"
        raise BadRow(
            f"a row needs `prompt`, `text` or `messages`. Found: {found}. "
            "A table names its columns in its first line."
        )
    return rest | {"completion": "?"}


def _rows(text: TextFile) -> Iterator[tuple[int, Row | BadJson]]:
    """The content tells JSON from CSV, since the server does not keep a file under its name."""
    if (table := _as_table(text)) is not None:
        for row in table:
            yield row.line, _with_lists({name: row.optional_text(name) for name in table.columns})
        return
    for line, fields in json_rows(text, list_field="messages"):
        yield line, fields if isinstance(fields, BadJson) else by_key(fields)


def _as_table(text: TextFile) -> Table | None:
    def short_lines() -> Iterator[str]:
        for number, line in enumerate(text.lines(), 1):
            if len(line) > LONGEST_ROW:
                raise too_long(text, number)
            yield line

    if holds_json(text) or not (head := list(islice(filled_lines(short_lines()), 3))):
        return None
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    table = Table(Grid(text.path, short_lines, _HEADINGS), _HEADINGS)
    has_header = not set(_HEADINGS.values()).isdisjoint(table.columns) and all(
        not heading.startswith("{") for heading in table.header
    )
    # JSON beneath a stray first line, which is then what the error names.
    return table if has_header or all(line[:2] != '{"' for _, line in head) else None


def _with_lists(cells: dict[str, str | None]) -> Row:
    """Where a CSV's prompt is a list of messages, so may its reply be, and a pair always may.

    Other cells are text.
    """
    is_chat = is_list(cells.get("prompt")) and _as_messages(cells["prompt"])
    names = ("prompt", *_REPLIES["completion"]) if is_chat else ()
    return cells | {name: it for name in (*names, *_PAIR) if (it := _as_messages(cells.get(name)))}


def _as_messages(cell: str | None) -> Any:
    with suppress(BadJson):
        if cell and cell.startswith(("[", "{")):
            listed = given if isinstance(given := parsed(cell), list) else [given]
            if holds_objects(listed) and all(map(_is_message, listed)):
                return listed
    return None


def _is_message(item: Row) -> bool:
    return "role" in item or item.keys() >= {"from", "value"}


def _add_label(labels: dict[str, str], label: str) -> None:
    """A model would take two spellings of a label for two classes."""
    key = unicodedata.normalize("NFKC", label[:_LONGEST_LABEL]).casefold()
    if len(label) > _LONGEST_LABEL or (len(labels) == _MOST_LABELS and key not in labels):
        raise BadRow(
            f"there may be {_MOST_LABELS:,} labels, of {_LONGEST_LABEL} characters each. "
            "For free text, name the columns `prompt` and `completion`."
        )
    if (earlier := labels.setdefault(key, label)) != label:
        raise BadRow(
            f"the label {label!a} is {earlier!a} above. Spell it one way or, if they do differ, "
            "name the columns `prompt` and `completion`."
        )
