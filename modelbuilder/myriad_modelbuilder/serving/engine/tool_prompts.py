"""Tools in plain words, for a model whose chat template knows nothing of them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from myriad_modelbuilder.serving.engine.call_syntax import TAUGHT
from myriad_modelbuilder.serving.requests import Message, Tool


def text_of(message: Message) -> str:
    return "\n".join(part for part in message.parts if isinstance(part, str))


def described(tool: Tool) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "parameters": dict(tool.parameters)}


def in_plain_turns(messages: Sequence[Message]) -> list[Message]:
    """Calls become the assistant's own words, and each run of results one turn of the user's."""
    names = {call.id: call.name for message in messages for call in message.tool_calls}
    turns: list[Message] = []
    for index, message in enumerate(messages):
        if message.tool_calls:
            calls = TAUGHT.write((call.name, call.arguments) for call in message.tool_calls)
            turns.append(Message(message.role, (*filter(None, message.parts), calls)))
        elif message.role == "tool":
            result = f"Result of {names.get(message.tool_call_id, 'the tool')}: {text_of(message)}"
            pictures = [part for part in message.parts if not isinstance(part, str)]
            earlier = turns.pop().parts if index and messages[index - 1].role == "tool" else ()
            turns.append(Message("user", (*earlier, result, *pictures)))
        else:
            turns.append(message)
    return turns


def with_lesson(
    messages: Sequence[Message], tools: Sequence[Tool], required: bool
) -> list[Message]:
    """Add the tools, and how to call them, to the system message."""
    listing = "\n".join(json.dumps(described(tool), ensure_ascii=False) for tool in tools)
    example = TAUGHT.write([("NAME", '{"PARAMETER": VALUE}')])
    lesson = f"You have these tools:\n{listing}\nTo call one, reply with:\n{example}"
    if messages[0].role == "system":
        return [Message("system", (*messages[0].parts, lesson)), *messages[1:]]
    return [Message("system", (lesson,)), *messages]


def without_system_role(messages: Sequence[Message]) -> list[Message]:
    """For a template that has none, the system message leads the next one."""
    system, *rest = messages
    first = rest[0] if rest else Message("user")
    return [replace(first, parts=(*system.parts, *first.parts)), *rest[1:]]
