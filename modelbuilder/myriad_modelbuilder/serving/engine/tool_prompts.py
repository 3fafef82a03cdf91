"""Tools in plain words, for a model whose chat template knows nothing of them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from myriad_modelbuilder.serving.engine.call_syntax import TAUGHT
from myriad_modelbuilder.serving.requests import Message, Tool, ToolCall

RULE = "Call a tool whenever one fits the request. Otherwise answer in words."


def _example_tool(name: str, description: str, **types: str) -> Tool:
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": [*types][:1]}
    return Tool(name, description, parameters)


def _example_call(name: str, **arguments: object) -> Message:
    return Message("assistant", tool_calls=(ToolCall(name, name, json.dumps(arguments)),))


_EXAMPLE_TOOLS = (
    _example_tool("find_train", "Find a train.", town="string", day="string", direct="boolean"),
    _example_tool("to_euros", "Convert dollars to euros.", dollars="number", day="string"),
)
_EXAMPLE = (
    Message("user", ("How much is 40 dollars in euros?",)),
    _example_call("to_euros", dollars=40),
    Message("tool", ('{"euros": 36.5}',), tool_call_id="to_euros"),
    Message("assistant", ("40 dollars is 36.5 euros.",)),
    Message("user", ("Thanks! Who painted the Mona Lisa?",)),
    Message("assistant", ("Leonardo da Vinci painted it.",)),
    Message("user", ("Get me a direct train to Leeds.",)),
    _example_call("find_train", town="Leeds", direct=True),
)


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


def with_lesson(messages: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
    """A worked example with other tools, and then the real ones in the system message.

    A small model follows an example where it ignores a rule. The example comes first and never
    changes, so a replica reads it only once.
    """
    own, rest = (
        (messages[0].parts, messages[1:]) if messages[0].role == "system" else ((), messages)
    )
    example = [Message("system", (_offer(_EXAMPLE_TOOLS),)), *in_plain_turns(_EXAMPLE)]
    return [*example, Message("system", (*own, _offer(tools))), *rest]


def without_system_role(messages: Sequence[Message]) -> list[Message]:
    """For a template that allows one or none, each system message leads the next turn."""
    turns: list[Message] = []
    for message in messages:
        lead = turns.pop().parts if turns and turns[-1].role == "system" else ()
        turns.append(replace(message, parts=(*lead, *message.parts)))
    return turns


def _offer(tools: Sequence[Tool]) -> str:
    listing = "\n".join(json.dumps(described(tool), ensure_ascii=False) for tool in tools)
    return f"You have these tools:\n{listing}\n{RULE}"
