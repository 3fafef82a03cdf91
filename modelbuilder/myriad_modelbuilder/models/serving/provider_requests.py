"""What is sent to a provider, in the words of OpenAI's API."""

import base64
from collections.abc import Mapping
from typing import Any

from myriad.replies import ToolCall
from myriad.specs.chat import ToolSpec
from myriad_modelbuilder.models.serving.requests import ChatRequest, Image, Message

ANY_OBJECT = {"type": "object"}
_DEFAULTS = ChatRequest(messages=())
_OPTIONS = "max_tokens temperature top_p frequency_penalty presence_penalty logit_bias seed stop"
_IMAGE_TYPES = {b"\xff\xd8\xff": "jpeg", b"GIF": "gif", b"RIF": "webp"}


def chat_body(model: str, request: ChatRequest, stream: bool) -> dict[str, Any]:
    """Defaults are left out, since providers differ in the options that they know."""
    body = {**request.extra_body, "model": model}
    if request.is_raw:
        body["prompt"] = request.raw_prompt
    else:
        body["messages"] = list(map(_message, request.messages))
    for name in _OPTIONS.split():
        if getattr(request, name) != getattr(_DEFAULTS, name):
            body[name] = getattr(request, name)
    if request.tools:
        body |= _tool_options(request)
    if request.json_schema is not None:
        body["response_format"] = _response_format(request.json_schema, request.strict)
    if request.top_logprobs is not None:
        top = request.top_logprobs
        body |= {"logprobs": top} if request.is_raw else {"logprobs": True, "top_logprobs": top}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def path_for(body: Mapping[str, Any]) -> str:
    return "chat/completions" if "messages" in body else "completions"


def function_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return with_extra({"id": call.id, "type": "function", "function": function}, call.extra_fields)


def with_extra(own: dict[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """`own` and a provider's fields, which may add to its objects but replace nothing."""
    if not extra:
        return own
    merged = own | {name: value for name, value in extra.items() if name not in own}
    for name in own.keys() & extra.keys():
        if isinstance(own[name], dict) and isinstance(extra[name], dict):
            merged[name] = extra[name] | own[name]
    return merged


def _message(message: Message) -> dict[str, Any]:
    content: Any
    if not message.part_fields and all(isinstance(part, str) for part in message.parts):
        content = "\n".join(map(str, message.parts))
    else:
        parts = enumerate(map(_part, message.parts))
        content = [with_extra(part, message.part_fields.get(at, {})) for at, part in parts]
    written: dict[str, Any] = {"role": message.role, "content": content}
    if message.tool_calls:
        calls = list(map(function_call, message.tool_calls))
        written |= {"content": content or None, "tool_calls": calls}
    if message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    if message.reasoning_content is not None:
        written["reasoning_content"] = message.reasoning_content
    return with_extra(written, message.extra_fields)


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    kind = _IMAGE_TYPES.get(part.data[:3], "png")
    url = f"data:image/{kind};base64,{base64.b64encode(part.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _tool(tool: ToolSpec) -> dict[str, Any]:
    function: dict[str, Any] = {
        "name": tool.name,
        "description": tool.description,
        "parameters": tool.parameters,
    }
    if tool.strict is not None:
        function["strict"] = tool.strict
    return with_extra({"type": "function", "function": function}, tool.extra_fields)


def _tool_options(request: ChatRequest) -> dict[str, Any]:
    options: dict[str, Any] = {"tools": list(map(_tool, request.tools))}
    if request.tool_choice != "auto":
        options["tool_choice"] = request.tool_choice
    if not request.parallel_tool_calls:
        options["parallel_tool_calls"] = False
    return options


def _response_format(schema: Mapping[str, Any], strict: bool | None) -> dict[str, Any]:
    if schema == ANY_OBJECT:
        return {"type": "json_object"}
    strict = _is_strict(schema) if strict is None else strict
    described = {"name": "reply", "schema": schema, "strict": strict}
    return {"type": "json_schema", "json_schema": described}


def _is_strict(schema: Any) -> bool:
    """OpenAI enforces a schema only if all its objects are closed, and refuses to otherwise."""
    if isinstance(schema, list):
        return all(map(_is_strict, schema))
    if not isinstance(schema, Mapping):
        return True
    if schema.get("type") == "object":
        properties, required = schema.get("properties", {}), schema.get("required", [])
        if not (isinstance(properties, Mapping) and isinstance(required, list)):
            return False
        if schema.get("additionalProperties") is not False or len(required) != len(properties):
            return False
    return all(map(_is_strict, schema.values()))
