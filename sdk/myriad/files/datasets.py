"""Data sets for tuning: JSONL or CSV, each row of which becomes a conversation."""

import json
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from myriad.errors import InvalidInput
from myriad.files.tables import Table, column_key
from myriad.files.text import Lines, has_more_lines, open_lines
from myriad.registry import DatasetForm

LARGEST_DATASET_BYTES = 200_000_000
MOST_ROWS = 1_000_000

Messages = list[dict[str, str]]
_Row = Mapping[str, Any]

# Parsed, a line can take thirty times its size.
_LONGEST_LINE = 1_000_000
_MOST_LABELS = 1000
_LONGEST_LABEL = 200
_MOST_ERRORS_SHOWN = 5
_MOST_COLUMNS_NOTED = 1000
_ROLES = ("system", "user", "assistant")
# In each, an earlier heading wins over a later one.
_QUESTIONS = ("prompt", "instruction", "question", "text", "sentence", "input")
_REPLIES: dict[DatasetForm, tuple[str, ...]] = {
    "completion": ("completion", "response", "output", "answer", "expected"),
    "label": ("label_text", "label", "category", "intent"),
}
_HEADINGS = ("messages", "system", *_QUESTIONS, *_REPLIES["completion"], *_REPLIES["label"])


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
        if "messages" in row:
            return cls("messages")
        if row.keys() >= {"text", "label"} and not row.keys() & {"completion", "label_text"}:
            return cls("label", "text", "label")
        questions = [name for name in _QUESTIONS if name in row]
        replies = [(form, n) for form, names in _REPLIES.items() for n in names if n in row]
        if not questions or not replies:
            raise _BadRow(
                "a row needs `messages`, or `prompt` and `completion`, or `text` and `label`. "
                f"Found: {', '.join(row)[:200] or 'nothing'}."
            )
        return cls(replies[0][0], questions[0], replies[0][1])

    @property
    def used(self) -> set[str]:
        return {"system", self.question, self.reply, *["input"] * (self.question == "instruction")}

    def conversation(self, row: _Row) -> Messages:
        system = [_message("system", _text(row, "system"))] if _filled(row.get("system")) else []
        if self.form == "messages":
            return system + _checked_messages(row.get("messages"))
        question, reply = _text(row, self.question), _text(row, self.reply)
        if self.question == "instruction" and _filled(row.get("input")):
            question += "\n\n" + _text(row, "input")
        reply = reply.strip() if self.form == "label" else reply
        return [*system, _message("user", question), _message("assistant", reply)]


def read_dataset(path: Path, take: Callable[[Messages], object] | None = None) -> DatasetFacts:
    """Check every row, and hand each to `take`. The error lists the first few bad lines."""
    columns, rows = None, 0
    labels: dict[str, str] = {}
    seen: set[str] = set()
    problems: list[str] = []
    lines = _short_lines(path)
    too_many = InvalidInput(f"{path}: more than the limit of {MOST_ROWS:,} rows.", "TOO_LARGE")
    # A row may take several lines, but counting rows is still much quicker than checking them.
    if has_more_lines(path, MOST_ROWS) and any(islice(_rows(path, lines), MOST_ROWS, None)):
        raise too_many
    for line, read_row in _rows(path, lines):
        if (rows := rows + 1) > MOST_ROWS:
            raise too_many
        try:
            row = read_row()
            columns = columns or _Columns.of(row)
            messages = columns.conversation(row)
            if columns.form == "label":
                _add_label(labels, messages[-1]["content"])
        except _BadRow as problem:
            problems.append(f"{path}, line {line}: {problem}")
            if columns is None or len(problems) == _MOST_ERRORS_SHOWN:
                break
            continue
        if len(seen) < _MOST_COLUMNS_NOTED:
            seen.update(row)
        if take:
            take(messages)
    if problems or columns is None:
        raise InvalidInput("\n".join(problems) or f"{path}: there are no rows.", "INVALID_DATASET")
    unused = sorted(seen - columns.used - {""})[:50]
    return DatasetFacts(columns.form, rows, tuple(sorted(labels.values())), tuple(unused))


def _short_lines(path: Path) -> Lines:
    whole = open_lines(path, LARGEST_DATASET_BYTES)

    def lines() -> Iterator[str]:
        for number, line in enumerate(whole(), 1):
            if len(line) > _LONGEST_LINE:
                raise InvalidInput(
                    f"{path}, line {number}: more than the limit of {_LONGEST_LINE:,} characters. "
                    "Each row goes on a line of its own.",
                    "TOO_LARGE",
                )
            yield line

    return lines


def _rows(path: Path, lines: Lines) -> Iterator[tuple[int, Callable[[], _Row]]]:
    """The content tells JSONL from CSV, since the server does not keep a file under its name."""
    first, *more = [text for _, text in islice(_filled_lines(lines()), 3)] or ["{"]
    if first == "[" or first.replace(" ", "").startswith(("[{", "[]")):
        raise InvalidInput(
            f"{path}: this is a JSON array. Write one object on each line, as `jq -c '.[]'` does.",
            "INVALID_DATASET",
        )
    # After a stray first line too, which is then what the error names.
    if first.startswith("{") or any(text.startswith('{"') for text in more):
        for line, text in _filled_lines(lines()):
            yield line, partial(_json_row, text)
        return
    table = Table(path, lines, {name.replace("_", ""): name for name in _HEADINGS})
    for row in table:
        yield row.line, {name: row.optional_text(name) for name in table.columns}.copy


def _filled_lines(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(lines, 1):
        # Files that were joined keep a byte-order mark each.
        if (text := line.strip().lstrip("\ufeff")) and not text.startswith(("#", "//", "```")):
            yield number, text


def _json_row(text: str) -> _Row:
    if not isinstance(row := _parse(text), dict):
        raise _BadRow("each line should hold one JSON object.")
    return {_key(name): value for name, value in row.items()}


def _parse(text: str) -> Any:
    try:
        # Numbers stay as they were written: the label 1.0 is not the label 1.
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        raise _BadRow(
            f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}. "
            "Each row goes on one line."
        ) from None
    except RecursionError:
        raise _BadRow("nested too deeply.") from None


@lru_cache(maxsize=256)
def _key(name: str) -> str:
    return column_key(name[:80])


def _checked_messages(given: Any) -> Messages:
    given = _parse(given) if isinstance(given, str) else given
    if not given or not isinstance(given, list) or not all(isinstance(m, dict) for m in given):
        raise _BadRow('`messages` should be a list of {"role": …, "content": …}.')
    messages = []
    for number, written in enumerate(given, 1):
        fields = {_key(name): value for name, value in written.items()}
        role = str(fields.get("role")).strip().lower().replace("developer", "system")
        if role == "tool" or fields.get("tool_calls"):
            raise _BadRow(f"message {number} uses a tool, and only text can be tuned on.")
        if role not in _ROLES:
            raise _BadRow(f"message {number}'s role is {role[:40]!r}. Use {', '.join(_ROLES)}.")
        messages.append(_message(role, _text(fields, "content", f"message {number}'s ")))
    if messages[-1]["role"] != "assistant" or all(m["role"] != "user" for m in messages):
        raise _BadRow("the messages should hold a user's, and end with the assistant's reply.")
    return messages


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
