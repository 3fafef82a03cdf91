"""Tools in plain words, for a model whose chat template knows nothing of them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from myriad.replies import ToolCall
from myriad.specs.chat import ToolSpec
from myriad_modelbuilder.models.serving.engine.call_syntax import TAUGHT
from myriad_modelbuilder.models.serving.requests import Image, Message

RULE = (
    "You cannot see or do anything yourself. If a tool could help, reply with <tool_call>. "
    "Answer in words only for small talk and common knowledge."
)
_CLOSING = "Answer me in words, from this result."


def _example_tool(name: str, description: str, **types: str) -> ToolSpec:
    properties = {parameter: {"type": kind} for parameter, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": [*types][:1]}
    return ToolSpec(name=name, description=description, parameters=parameters, extra_fields={})


def _example_call(name: str, **arguments: object) -> Message:
    call = ToolCall(id=name, name=name, arguments=json.dumps(arguments), index=0)
    return Message("assistant", tool_calls=(call,))


def _example_use(name: str, result: str, answer: str, **arguments: object) -> tuple[Message, ...]:
    told = Message("tool", (result,), tool_call_id=name)
    return _example_call(name, **arguments), told, Message("assistant", (answer,))


_HOUSE_TOOLS = (
    ToolSpec(name="list_alarms", description="List the alarms that are on.", extra_fields={}),
    _example_tool("fix_heater", "Explain why a heater is cold.", room="string"),
)
_HOUSE_TALK = (
    Message("user", ("Why is it so cold in here?",)),
    *_example_use(
        "fix_heater", "A valve is shut.", "It is cold because a valve is shut.", room="here"
    ),
    Message("user", ("Who painted the Mona Lisa?",)),
    Message("assistant", ("Leonardo da Vinci painted it.",)),
    Message("user", ("How many alarms are on?",)),
    *_example_use("list_alarms", "[]", "No alarm is on."),
)
_TRAVEL_TOOLS = (
    _example_tool("to_euros", "Convert dollars to euros.", dollars="number", day="string"),
    _example_tool("find_train", "Find a train.", town="string", day="string", direct="boolean"),
)
_TRAVEL_TALK = (
    Message("user", ("How much is 40 dollars in euros?",)),
    *_example_use("to_euros", '{"euros": 36.5}', "40 dollars is 36.5 euros.", dollars=40),
    Message("user", ("Thanks! What is a glacier?",)),
    Message("assistant", ("It is a slow river of ice.",)),
    Message("user", ("Get me a direct train to Leeds.",)),
    _example_call("find_train", town="Leeds", direct=True),
)


def text_of(message: Message) -> str:
    return "\n".join(part for part in message.parts if isinstance(part, str))


def described(tool: ToolSpec) -> dict[str, Any]:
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
            earlier = turns.pop().parts if index and messages[index - 1].role == "tool" else ()
            turns.append(Message("user", (*earlier, result, *_pictures_of(message))))
        else:
            turns.append(message)
    return turns


def without_calls(messages: Sequence[Message]) -> list[Message]:
    """For a reply that may call nothing. Results join the user's turn that led to them.

    A small model that is shown its earlier calls writes one more, as text.
    """
    calls = {call.id: call for message in messages for call in message.tool_calls}
    turns: list[Message] = []
    for message in messages:
        if message.role == "tool":
            call = calls.get(message.tool_call_id)
            source = f"{call.name} {call.arguments}".removesuffix(" {}") if call else "the tool"
            earlier = turns.pop().parts if turns and turns[-1].role == "user" else ()
            result = f"\nResult of {source}: {text_of(message)}"
            turns.append(Message("user", (*earlier, result, *_pictures_of(message))))
        elif not message.tool_calls:
            turns.append(message)
    if messages[-1].role == "tool":
        turns[-1] = replace(turns[-1], parts=(*turns[-1].parts, f"\n{_CLOSING}"))
    return turns


def with_lesson(messages: Sequence[Message], tools: Sequence[ToolSpec]) -> list[Message]:
    """Two worked examples with other tools, and then the real ones in the system message.

    A small model follows an example where it ignores a rule. Without the first, which has
    instructions, one that is told to answer questions does so by guessing. The examples come
    first and never change, so a replica reads them only once.
    """
    own, rest = (
        (messages[0].parts, messages[1:]) if messages[0].role == "system" else ((), messages)
    )
    return [
        _offer(_HOUSE_TOOLS, "You answer questions about a house. Be brief."),
        *in_plain_turns(_HOUSE_TALK),
        _offer(_TRAVEL_TOOLS),
        *in_plain_turns(_TRAVEL_TALK),
        _offer(tools, *own),
        *rest,
    ]


def without_system_role(messages: Sequence[Message]) -> list[Message]:
    """For a template that allows one or none, each system message leads the next turn."""
    turns: list[Message] = []
    for message in messages:
        lead = turns.pop().parts if turns and turns[-1].role == "system" else ()
        turns.append(replace(message, parts=(*lead, *message.parts)))
    return turns


def _offer(tools: Sequence[ToolSpec], *instructions: str | Image) -> Message:
    listing = "\n".join(json.dumps(_briefly(tool), ensure_ascii=False) for tool in tools)
    return Message("system", (*instructions, f"You have these tools:\n{listing}\n{RULE}"))


def _briefly(tool: ToolSpec) -> dict[str, Any]:
    """The name follows the description, since a small model copies what follows the words that it
    recognises. The grammar allows no other arguments, so that need not be said."""
    kept = {k: v for k, v in tool.parameters.items() if (k, v) != ("additionalProperties", False)}
    return {"description": tool.description, "name": tool.name, "parameters": kept}


def _pictures_of(message: Message) -> list[Image]:
    return [part for part in message.parts if not isinstance(part, str)]
