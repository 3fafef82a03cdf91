"""OpenAI's API from the client's side: what is sent to a provider, and what is read back."""

import base64
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, cast, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from myriad_modelbuilder.serving.requests import (
    ChatRequest,
    Delta,
    FinishReason,
    Image,
    Message,
    TokenLogprob,
    TokenUsage,
    ToolCallDelta,
)

ANY_OBJECT = {"type": "object"}
_DEFAULTS = ChatRequest(messages=())
_OPTIONS = "max_tokens temperature top_p frequency_penalty presence_penalty logit_bias seed stop"
_IMAGE_TYPES = {b"\xff\xd8\xff": "jpeg", b"GIF": "gif", b"RIF": "webp"}


def chat_body(model: str, request: ChatRequest, stream: bool) -> dict[str, Any]:
    """Defaults are left out, since providers differ in the options that they know."""
    body: dict[str, Any] = {"model": model, "messages": list(map(_message, request.messages))}
    for name in _OPTIONS.split():
        if getattr(request, name) != getattr(_DEFAULTS, name):
            body[name] = getattr(request, name)
    if request.tools:
        body |= _tool_options(request)
    if request.json_schema is not None:
        body["response_format"] = _response_format(request.json_schema)
    if request.top_logprobs is not None:
        body |= {"logprobs": True, "top_logprobs": request.top_logprobs}
    if stream:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    return body


def function_call(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _message(message: Message) -> dict[str, Any]:
    content: Any = list(map(_part, message.parts))
    if all(isinstance(part, str) for part in message.parts):
        content = "\n".join(map(str, message.parts))
    written: dict[str, Any] = {"role": message.role, "content": content}
    if message.tool_calls:
        calls = [function_call(c.id, c.name, c.arguments) for c in message.tool_calls]
        written |= {"content": content or None, "tool_calls": calls}
    if message.tool_call_id:
        written["tool_call_id"] = message.tool_call_id
    return written


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    kind = _IMAGE_TYPES.get(part.data[:3], "png")
    url = f"data:image/{kind};base64,{base64.b64encode(part.data).decode()}"
    return {"type": "image_url", "image_url": {"url": url}}


def _tool_options(request: ChatRequest) -> dict[str, Any]:
    functions = (
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in request.tools
    )
    options: dict[str, Any] = {"tools": [{"type": "function", "function": f} for f in functions]}
    if request.tool_choice != "auto":
        options["tool_choice"] = request.tool_choice
    if not request.parallel_tool_calls:
        options["parallel_tool_calls"] = False
    return options


def _response_format(schema: Mapping[str, Any]) -> dict[str, Any]:
    if schema == ANY_OBJECT:
        return {"type": "json_object"}
    described = {"name": "reply", "schema": schema}
    return {"type": "json_schema", "json_schema": described | {"strict": _is_strict(schema)}}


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


class _Read(BaseModel):
    """Providers write null where others leave a field out."""

    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"message": data} if cls is Error else data
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value is not None}
        return data


class Error(_Read):
    message: str = ""
    code: str = ""


class _Usage(_Read):
    prompt_tokens: Annotated[int, Field(ge=0, lt=2**31)] = 0
    completion_tokens: Annotated[int, Field(ge=0, lt=2**31)] = 0

    def tokens(self) -> TokenUsage:
        return TokenUsage(self.prompt_tokens, self.completion_tokens)


class Reply(_Read):
    error: Error | None = None


R = TypeVar("R", bound=Reply)


def error_in(body: bytes) -> Error | None:
    try:
        error = Reply.model_validate_json(body).error or Error.model_validate_json(body)
    except ValidationError:
        return None
    return error if error.message else None


class _Function(_Read):
    name: str = ""
    arguments: str = ""


class _ToolCall(_Read):
    index: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    id: str = ""
    function: _Function = Field(default_factory=_Function)

    def delta(self, position: int, is_whole: bool) -> ToolCallDelta:
        index = position if is_whole or self.index is None else self.index
        return ToolCallDelta(index, self.id, self.function.name, self.function.arguments)


class _Message(_Read):
    content: str = ""
    refusal: str = ""
    tool_calls: list[_ToolCall] = []


class _Token(_Read):
    token: str
    logprob: float
    bytes: list[Annotated[int, Field(ge=0, le=255)]] | None = None
    top_logprobs: list["_Token"] = []

    def read(self) -> TokenLogprob:
        encoded = self.token.encode() if self.bytes is None else bytes(self.bytes)
        top = tuple(token.read() for token in self.top_logprobs)
        return TokenLogprob(self.token, self.logprob, encoded, top)


class _Logprobs(_Read):
    content: list[_Token] = []


class _Choice(_Read):
    message: _Message | None = None
    delta: _Message = Field(default_factory=_Message)
    logprobs: _Logprobs = Field(default_factory=_Logprobs)
    finish_reason: str = ""


class Completion(Reply):
    """A whole completion, or one chunk of a stream."""

    choices: list[_Choice] = []
    usage: _Usage | None = None

    def delta(self) -> Delta:
        choice = self.choices[0] if self.choices else _Choice()
        said, reason = choice.message or choice.delta, choice.finish_reason
        if (reason or choice.message) and reason not in get_args(FinishReason):
            reason = "tool_calls" if said.tool_calls else "stop"
        return Delta(
            text=said.content or said.refusal,
            tool_calls=tuple(
                call.delta(position, is_whole=said is choice.message)
                for position, call in enumerate(said.tool_calls)
            ),
            logprobs=tuple(token.read() for token in choice.logprobs.content),
            finish_reason=cast(FinishReason, reason) or None,
            usage=self.usage.tokens() if self.usage else None,
        )


class _Embedding(_Read):
    index: int = 0
    embedding: Annotated[list[float], Field(min_length=1)]


class EmbeddingList(Reply):
    data: list[_Embedding] = []
    usage: _Usage = Field(default_factory=_Usage)
