"""Data sets for tuning, in JSON or CSV, each row of which becomes a conversation."""

import ast
import csv
import json
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.grids import Grid, column_key
from myriad.files.json_rows import (
    LONGEST_ROW,
    BadJson,
    filled_lines,
    holds_json,
    json_rows,
    parse_json,
    too_long,
)
from myriad.files.tables import Table
from myriad.files.text import TextFile, has_more_lines, open_text
from myriad.registry import DatasetForm

LARGEST_DATASET_BYTES = 200_000_000
MOST_ROWS = 1_000_000

Messages = list[dict[str, str]]
_Row = Mapping[str, Any]

_MOST_LABELS = 1000
_LONGEST_LABEL = 200
_MOST_ERRORS_SHOWN = 5
_MOST_COLUMNS_NOTED = 1000
_ROLES = ("system", "user", "assistant")
# OpenAI's, ShareGPT's, Gemini's and Cohere's other names for them.
_SPEAKERS = {"developer": "system", "human": "user"} | dict.fromkeys(
    ("gpt", "chatgpt", "bing", "bard", "model", "ai", "chatbot"), "assistant"
)
_TOOL_SPEAKERS = ("tool", "function", "function_call", "observation")
_CONTENTS = ("content", "value", "parts")
# Each says of a reply, with 0 or false, that it is not to be learnt.
_SWITCHES = ("weight", "train", "training", "loss")
# A question and its reply as one item of a conversation: Qianfan's, XTuner's and Firefly's.
_TURNS = (("prompt", "response"), ("input", "output"), ("human", "assistant"))
_MESSAGE_FIELDS = {"role", "from", "system", *_CONTENTS, *_SWITCHES, *chain(*_TURNS)}
_LIST_OF_OBJECTS = re.compile(r"\[\s*\{")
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
_HEADINGS = {
    name.replace("_", ""): name
    for names in (_CONVERSATIONS, _SYSTEMS, _QUESTIONS, *_REPLIES.values())
    for name in names
}


@dataclass(frozen=True)
class DatasetFacts:
    form: DatasetForm
    rows: int
    labels: tuple[str, ...]
    unused_columns: tuple[str, ...]


class _BadRow(Exception):
    pass


@dataclass(frozen=True)
class _Columns:
    """Which columns make a conversation. The first row decides for the whole file."""

    form: DatasetForm
    question: str = "messages"
    reply: str = "messages"

    @classmethod
    def of(cls, row: _Row) -> "_Columns":
        for name in _CONVERSATIONS:
            if (name == "messages" and name in row) or _is_list(row.get(name)):
                return cls("messages", name, name)
        if row.keys() >= {"text", "label"} and not row.keys() & {"completion", "label_text"}:
            return cls("label", "text", "label")
        questions = [name for name in _QUESTIONS if name in row]
        if row.keys() >= {"instruction", "output"}:
            # Beside Alpaca's columns, `prompt` is a filled template, which often holds the answer.
            questions = ["instruction"]
        replies = [(form, n) for form, names in _REPLIES.items() for n in names if n in row]
        if not questions or not replies:
            raise _BadRow(
                "a row needs `messages`, or `prompt` and `completion`, or `text` and `label`. "
                f"Found: {', '.join(row)[:200] or 'nothing'}."
            )
        return cls(replies[0][0], questions[0], replies[0][1])

    @property
    def used(self) -> set[str]:
        material = _MATERIAL.get(self.question, ())
        history = ["history"] * (self.form != "label")
        return {*_SYSTEMS, self.question, self.reply, *material, *history}

    def conversation(self, row: _Row) -> Messages:
        history = _history(row.get("history")) if self.form != "label" else []
        if self.form == "messages":
            messages = history + _messages(row.get(self.question), self.question)
        else:
            messages = [*history, *self._question(row), *self._reply(row)]
        if all(m["role"] != "user" for m in messages) or messages[-1]["role"] != "assistant":
            raise _BadRow("the messages should hold a user's, and end with the assistant's reply.")
        system = [_message("system", _content(row, n)) for n in _SYSTEMS if row.get(n)][:1]
        system = [message for message in system if message["content"]]
        return messages if system == messages[:1] else system + messages

    def _question(self, row: _Row) -> Messages:
        if _holds_objects(row.get(self.question)):
            return _messages(row[self.question], self.question)
        material = [name for name in _MATERIAL.get(self.question, ()) if _filled(row.get(name))]
        # Alpaca's instruction may be empty where its input is not.
        asked = [self.question] * (_filled(row.get(self.question)) or not material)
        return [_message("user", "\n\n".join(_text(row, name) for name in asked + material))]

    def _reply(self, row: _Row) -> Messages:
        if self.form == "label":
            label = _text(row, self.reply).strip()
            return [_message("assistant", unicodedata.normalize("NFC", label))]
        if _holds_objects(row.get(self.reply)):
            return _messages(row[self.reply], self.reply)
        reply = {self.reply: _unwrapped(row[self.reply])} if self.reply in row else {}
        return [_message("assistant", _text(reply, self.reply))]


def read_dataset(
    path: Path, take: Callable[[Messages], object] | None = None, quiet: bool = False
) -> DatasetFacts:
    """Check every row, and hand each to `take`. The error lists the first few bad lines."""
    columns, rows = None, 0
    labels: dict[str, str] = {}
    seen: set[str] = set()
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
            columns = columns or _Columns.of(row)
            messages = columns.conversation(row)
            if columns.form == "label":
                _add_label(labels, messages[-1]["content"])
        except (_BadRow, BadJson) as problem:
            problems.append(f"{path}, line {line}: {problem}")
            if columns is None or len(problems) == _MOST_ERRORS_SHOWN:
                break
            continue
        if len(seen) < _MOST_COLUMNS_NOTED:
            seen.update(row, _other_fields(row.get(columns.question), columns.question))
        if take:
            take(messages)
    if problems or columns is None:
        raise InvalidInput("\n".join(problems) or f"{path}: there are no rows.", "INVALID_DATASET")
    unused = sorted(seen - columns.used - {""})[:50]
    return DatasetFacts(columns.form, rows, tuple(sorted(labels.values())), tuple(unused))


def _rows(text: TextFile) -> Iterator[tuple[int, _Row | BadJson]]:
    """The content tells JSON from CSV, since the server does not keep a file under its name."""
    if (table := _as_table(text)) is not None:
        for row in table:
            yield row.line, _with_lists({name: row.optional_text(name) for name in table.columns})
        return
    for line, fields in json_rows(text, list_field="messages"):
        yield line, fields if isinstance(fields, BadJson) else _by_key(fields)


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


def _with_lists(cells: dict[str, str | None]) -> _Row:
    """Where a CSV's prompt is a list of messages, so may its reply be. Other cells are text."""
    with suppress(BadJson):
        asked = _parsed(cells["prompt"]) if _is_list(cells.get("prompt")) else None
        if asked and _holds_objects(asked) and all("role" in message for message in asked):
            replies = (name for name in _REPLIES["completion"] if _is_list(cells.get(name)))
            return cells | {name: _parsed(cells[name]) for name in ("prompt", *replies)}
    return cells


def _parsed(value: Any) -> Any:
    """A list in a CSV cell: in JSON, or as pandas writes it."""
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value)
    except BadJson:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse_json(json.dumps(ast.literal_eval(value)))
        raise


def _by_key(fields: _Row) -> _Row:
    return {_key(name): value for name, value in fields.items()}


@lru_cache(maxsize=256)
def _key(name: str) -> str:
    return column_key(name[:80])


def _is_list(value: Any) -> bool:
    """In CSV, a list is its JSON."""
    return isinstance(value, list) or (
        isinstance(value, str) and bool(_LIST_OF_OBJECTS.match(value))
    )


def _holds_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _messages(given: Any, column: str) -> Messages:
    if not (given := _parsed(given)) or not _holds_objects(given):
        raise _BadRow(f'`{column}` should be a list of {{"role": …, "content": …}}.')
    messages = [
        _checked(fields, f"message {number}")
        for number, each in enumerate(given, 1)
        for fields in _spoken(_by_key(each))
    ]
    return [message for message in messages if message["content"]]


def _spoken(item: _Row) -> list[_Row]:
    """An item of a conversation is one message, or a whole turn."""
    turn = next((names for names in _TURNS if item.keys() >= set(names)), None)
    if turn is None or "role" in item:
        return [item]
    question, reply = (item[name] for name in turn)
    return [
        {"role": "system", "content": item.get("system")},
        {"role": "user", "content": question},
        {**item, "role": "assistant", "content": _unwrapped(reply)},
    ]


def _unwrapped(reply: Any) -> Any:
    """Qianfan writes a reply as [["text"]]."""
    match reply:
        case [[str(text)]]:
            return text
    return reply


def _checked(fields: _Row, which: str) -> dict[str, str]:
    if not (speaker := fields.get("role") or fields.get("from")):
        raise _BadRow(f"{which} has no `role`. Found: {', '.join(fields)[:200] or 'nothing'}.")
    role = str(speaker).strip().lower()
    if role in _TOOL_SPEAKERS or fields.get("tool_calls") or fields.get("function_call"):
        raise _BadRow(f"{which} uses a tool, and only text can be tuned on.")
    if (role := _SPEAKERS.get(role, role)) not in _ROLES:
        raise _BadRow(f"{which}'s role is {role[:40]!r}. Use {', '.join(_ROLES)}.")
    off = [name for name in _SWITCHES if fields.get(name) in ("0", "0.0", False)]
    if role == "assistant" and off:
        said = "a weight of 0" if off[0] == "weight" else f"`{off[0]}` turned off"
        raise _BadRow(f"{which} has {said}, but every reply is tuned on. Leave it out.")
    column = next((name for name in _CONTENTS if name in fields), "content")
    return _message(role, _content(fields, column, f"{which}'s ", may_be_empty=role == "system"))


def _content(fields: _Row, column: str, owner: str = "", may_be_empty: bool = True) -> str:
    """Text, which may be given in parts."""
    value = fields.get(column)
    if (parts := value.get("parts") if isinstance(value, dict) else value) and _holds_objects(
        parts
    ):
        if not all(isinstance(part.get("text"), str) for part in parts):
            problem = "has a picture or the like, and only text can be tuned on"
            raise _BadRow(f"{owner}`{column}` {problem}.")
        fields = {column: "".join(part["text"] for part in parts)}
    return "" if may_be_empty and not _filled(fields.get(column)) else _text(fields, column, owner)


def _history(given: Any) -> Messages:
    """The turns before a row's own, as Alpaca's pairs or as messages."""
    if not (given := _parsed(given) if given else given):
        return []
    if _holds_objects(given):
        return _messages(given, "history")
    if not isinstance(given, list) or not all(isinstance(p, list) and len(p) == 2 for p in given):
        raise _BadRow("`history` should be a list of [question, reply] pairs.")
    return [
        _message(role, _text({"history": text}, "history", "a turn in "))
        for pair in given
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def _other_fields(messages: Any, column: str) -> set[str]:
    """Such as `messages.name`, for the list of what is not tuned on."""
    if not _holds_objects(messages):
        return set()
    names = {_key(name) for message in messages for name, value in message.items() if value}
    return {f"{column}.{name}" for name in names - _MESSAGE_FIELDS}


def _text(row: _Row, column: str, owner: str = "") -> str:
    value = row.get(column)
    if isinstance(value, bool):
        return json.dumps(value)
    if not _filled(value):
        raise _BadRow(f"{owner}`{column}` is {'empty' if column in row else 'missing'}.")
    if not isinstance(value, str):
        raise _BadRow(f"{owner}`{column}` should be text, not a list or an object.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise _BadRow(f"{owner}`{column}` holds half of a \\u surrogate pair.") from None
    return value


def _filled(value: object) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value is not None


def _add_label(labels: dict[str, str], label: str) -> None:
    """A model would take two spellings of a label for two classes."""
    key = unicodedata.normalize("NFKC", label[:_LONGEST_LABEL]).casefold()
    if len(label) > _LONGEST_LABEL or (len(labels) == _MOST_LABELS and key not in labels):
        raise _BadRow(
            f"there may be {_MOST_LABELS:,} labels, of {_LONGEST_LABEL} characters each. "
            "For free text, name the columns `prompt` and `completion`."
        )
    if (earlier := labels.setdefault(key, label)) != label:
        raise _BadRow(
            f"the label {label!a} is {earlier!a} above. Spell it one way or, if they do differ, "
            "name the columns `prompt` and `completion`."
        )


def _message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}
