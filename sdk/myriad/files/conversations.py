"""A data set's conversations, in the many ways that they are written, as OpenAI's messages."""

from itertools import chain
from typing import Any

from myriad.files.cells import (
    BadRow,
    Row,
    by_key,
    heading_key,
    holds_objects,
    is_filled,
    parsed,
    text_in,
)
from myriad.files.tool_rows import calls_in

Message = dict[str, Any]
Messages = list[Message]

_ROLES = ("system", "user", "assistant", "tool")
# OpenAI's, ShareGPT's, Gemini's and Cohere's other names for them.
_SPEAKERS = {"developer": "system", "human": "user"} | dict.fromkeys(
    ("gpt", "chatgpt", "bing", "bard", "model", "ai", "chatbot"), "assistant"
)
_SPEAKERS |= {"function_call": "assistant", "function": "tool", "observation": "tool"}
_CONTENTS = ("content", "value", "parts")
# Each says of a reply, with 0 or false, that it is not to be learnt.
_SWITCHES = ("weight", "train", "training", "loss")
# A question and its reply as one item of a conversation: Qianfan's, XTuner's and Firefly's.
_TURNS = (("prompt", "response"), ("input", "output"), ("human", "assistant"))
_MESSAGE_FIELDS = {"role", "from", "system", *_CONTENTS, *_SWITCHES, *chain(*_TURNS)}
_MESSAGE_FIELDS |= {"tool_calls", "function_call", "tool_call_id"}


def messages_in(given: Any, column: str) -> Messages:
    if not (given := parsed(given)) or not holds_objects(given):
        raise BadRow(f'`{column}` should be a list of {{"role": …, "content": …}}.')
    messages = [
        _checked(fields, f"message {number}")
        for number, each in enumerate(given, 1)
        for fields in _spoken(by_key(each))
    ]
    return [message for message in messages if message["content"] or message["role"] != "system"]


def _spoken(item: Row) -> list[Row]:
    """An item of a conversation is one message, or a whole turn."""
    turn = next((names for names in _TURNS if item.keys() >= set(names)), None)
    if turn is None or "role" in item:
        return [item]
    question, reply = (item[name] for name in turn)
    return [
        {"role": "system", "content": item.get("system")},
        {"role": "user", "content": question},
        {**item, "role": "assistant", "content": unwrapped(reply)},
    ]


def unwrapped(reply: Any) -> Any:
    """Qianfan writes a reply as [["text"]]."""
    match reply:
        case [[str(text)]]:
            return text
    return reply


def _checked(fields: Row, which: str) -> Message:
    if not (speaker := fields.get("role") or fields.get("from")):
        raise BadRow(f"{which} has no `role`. Found: {', '.join(fields)[:200] or 'nothing'}.")
    role = str(speaker).strip().lower()
    column = next((name for name in _CONTENTS if name in fields), "content")
    if role == "function_call":  # ShareGPT has the call where the text would be.
        fields = {**fields, "function_call": text_in(fields, column, f"{which}'s "), column: ""}
    if (role := _SPEAKERS.get(role, role)) not in _ROLES:
        raise BadRow(f"{which}'s role is {role[:40]!r}. Use {', '.join(_ROLES)}.")
    off = [name for name in _SWITCHES if fields.get(name) in ("0", "0.0", False)]
    if role == "assistant" and off:
        said = "a weight of 0" if off[0] == "weight" else f"`{off[0]}` turned off"
        raise BadRow(f"{which} has {said}, but every reply is tuned on. Leave it out.")
    calls = calls_in(fields.get("tool_calls") or fields.get("function_call"), which)
    if calls and role != "assistant":
        raise BadRow(f"{which} calls a tool, which only the assistant does.")
    may_be_empty = bool(calls) or role in ("system", "tool")
    message = message_from(role, content_in(fields, column, f"{which}'s ", may_be_empty))
    if role == "tool" and fields.get("tool_call_id"):
        message["tool_call_id"] = text_in(fields, "tool_call_id", f"{which}'s ")
    return message | {"tool_calls": calls} if calls else message


def content_in(fields: Row, column: str, owner: str = "", may_be_empty: bool = True) -> str:
    """Text, which may be given in parts."""
    value = fields.get(column)
    if (parts := value.get("parts") if isinstance(value, dict) else value) and holds_objects(parts):
        if not all(isinstance(part.get("text"), str) for part in parts):
            problem = "has a picture or the like, and only text can be tuned on"
            raise BadRow(f"{owner}`{column}` {problem}.")
        fields = {column: "".join(part["text"] for part in parts)}
    return (
        "" if may_be_empty and not is_filled(fields.get(column)) else text_in(fields, column, owner)
    )


def history_in(given: Any) -> Messages:
    """The turns before a row's own, as Alpaca's pairs or as messages."""
    if not (given := parsed(given) if given else given):
        return []
    if holds_objects(given):
        return messages_in(given, "history")
    if not isinstance(given, list) or not all(isinstance(p, list) and len(p) == 2 for p in given):
        raise BadRow("`history` should be a list of [question, reply] pairs.")
    return [
        message_from(role, text_in({"history": text}, "history", "a turn in "))
        for pair in given
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def other_fields(messages: Any, column: str) -> set[str]:
    """Such as `messages.name`, for the list of what is not tuned on."""
    if not holds_objects(messages):
        return set()
    names = {heading_key(name) for message in messages for name, value in message.items() if value}
    return {f"{column}.{name}" for name in names - _MESSAGE_FIELDS}


def message_from(role: str, content: str) -> Message:
    return {"role": role, "content": content}
