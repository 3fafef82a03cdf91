"""Converts messages and tool calls between the gateway's form and Pydantic AI's."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_core import from_json

from myriad_toolkit.tools.spec import Tool
from myriad_toolkit.values.types import as_text

_MOST_IN_A_REPLY = 32


class ToolCalls:
    """Numbers the calls of one run for the trace, and leaves out repeated ones."""

    def __init__(self, tools: Mapping[str, Tool]) -> None:
        self._changing = {name for name, tool in tools.items() if tool.changes_things}
        self._numbers: dict[str, str] = {}
        # The calls since the last one that changed things. An earlier call may give a new result.
        self._recent: set[tuple[str, str]] = set()

    def admit(self, step: int, asked: Iterable[Mapping[str, Any]]) -> list[ToolCallPart]:
        calls = {(call["name"], _canonical(call["arguments"])): call for call in asked}
        fresh = [key for key in calls if key not in self._recent][:_MOST_IN_A_REPLY]
        if any(name in self._changing for name, _ in fresh):
            self._recent &= calls.keys()
        self._recent.update(fresh)
        parts = []
        for index, key in enumerate(fresh, 1):
            # A provider's ids may repeat. Some providers accept only nine letters and digits.
            call_id = f"call{step:03}{index:02}"
            self._numbers[call_id] = f"{step}.{index}"
            call, extra = calls[key], calls[key].get("extra_fields")
            parts.append(
                ToolCallPart(call["name"], call["arguments"], call_id, provider_details=extra)
            )
        return parts

    def number(self, call_id: str) -> str:
        """`2.1` for the first call of the second reply."""
        return self._numbers[call_id]


def _canonical(arguments: str) -> str:
    with suppress(ValueError):
        return json.dumps(from_json(arguments or "{}"), sort_keys=True)
    return arguments


def chat_messages(
    instructions: str, messages: Sequence[ModelMessage], model: str
) -> list[dict[str, Any]]:
    said = [{"role": "system", "content": instructions}] if instructions else []
    for message in messages:
        said += _asked(message) if isinstance(message, ModelRequest) else _answered(message, model)
    return said


def chat_tool(tool: ToolDefinition) -> dict[str, Any]:
    parameters = tool.parameters_json_schema
    return {"name": tool.name, "description": tool.description or "", "parameters": parameters}


def _asked(request: ModelRequest) -> Iterator[dict[str, Any]]:
    """Pydantic AI has by now turned its other kinds of part into these two."""
    for part in request.parts:
        if isinstance(part, ToolReturnPart):
            result = part.model_response_str()
            yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": result}
        elif isinstance(part, UserPromptPart):
            yield {"role": "user", "content": as_text(part.content)}


def _answered(response: ModelResponse, model: str) -> Iterator[dict[str, Any]]:
    """After a hand-off to another model, its provider would not know the first one's fields."""
    is_own = response.model_name == model
    calls = [
        {"id": call.tool_call_id, "name": call.tool_name, "arguments": as_text(call.args) or "{}"}
        | ({"extra_fields": call.provider_details} if is_own and call.provider_details else {})
        for call in response.tool_calls
    ]
    if response.text or calls:
        details = (is_own and response.provider_details) or {}
        yield {"role": "assistant", "content": response.text, "tool_calls": calls} | details
