"""Pydantic AI's messages and tools, as the gateway takes them."""

from collections.abc import Iterator, Sequence
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)

from myriad_toolkit.values.types import as_text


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
