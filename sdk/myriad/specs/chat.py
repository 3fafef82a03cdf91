"""Requests to models. Messages and tools may also be written as OpenAI's API has them."""

import base64
import json
from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictStr,
    model_validator,
)

from myriad.errors import suggest
from myriad.problems import parse_json
from myriad.validation import NOT_PLAIN_DATA, Count, Name, Spec, Whole, field_error

LARGEST_REQUEST_BYTES = 16 * 2**20
# Parts and calls, over all messages. Checking more would hold up the server's other callers.
MOST_ITEMS = 10_000
_LONGEST_SCHEMA = 2**18
_MOST_MESSAGES = 2048
_CHOICES = ("auto", "none", "required")
UNSUPPORTED_FIELDS = {
    "audio": "replies are text only",
    "modalities": "replies are text only",
    "functions": "use `tools`",
    "function_call": "use `tool_choice`",
    "models": "a name stands for one model. Use a route to choose among several",
    "moderation": "the gateway moderates nothing",
    "web_search_options": "the gateway does not search the web",
}
# What OpenAI's replies and client add to a message or a call, and no provider wants back.
_REPLY_FIELDS = frozenset(
    {"annotations", "audio", "function_call", "index", "parsed", "parsed_arguments", "refusal"}
)
# The gateway writes these for a provider, as it does the fields of `ChatSpec`.
_OWN_FIELDS = ("n", "stream", "stream_options", "max_completion_tokens", "response_format")


def _read_schema(schema: Any) -> Any:
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        return schema.model_json_schema()
    if not isinstance(schema, str):
        return schema
    try:
        return parse_json(schema)
    except ValueError as error:
        raise ValueError(f"should be a JSON Schema, but is {error}") from None


def _check_schema(schema: dict[str, Any]) -> dict[str, Any]:
    if len(json.dumps(_check_json(schema))) > _LONGEST_SCHEMA:
        raise ValueError(f"a schema may have at most {_LONGEST_SCHEMA:,} characters")
    return schema


def _check_json(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()
    except (TypeError, ValueError, RecursionError):
        raise ValueError(NOT_PLAIN_DATA) from None
    return fields


# It travels as text, because a Struct would lose the order in which a model writes the properties.
JsonSchema = Annotated[
    dict[str, Any],
    BeforeValidator(_read_schema),
    AfterValidator(_check_schema),
    PlainSerializer(json.dumps),
]
_ExtraFields = Annotated[dict[str, Any], AfterValidator(_check_json), Field(default_factory=dict)]
ModelName = Annotated[str, Field(min_length=1, max_length=256)]
_Text = Annotated[StrictStr, Field(min_length=1)]
_OneOrMore = BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)
_Penalty = Annotated[float, Field(ge=-2, le=2)]


class _Item(BaseModel):
    """Unlike a `Spec` it takes unknown fields, which a provider may know, as `extra_fields`."""

    model_config = ConfigDict(frozen=True, defer_build=True, from_attributes=True)

    extra_fields: _ExtraFields

    @model_validator(mode="before")
    @classmethod
    def _read_fields(cls, data: Any) -> Any:
        if isinstance(data, BaseModel) and not isinstance(data, _Item):
            data = data.model_dump()
        if isinstance(data, Mapping):
            data = {name: value for name, value in data.items() if value is not None}
        data = cls._expand(data)
        if not isinstance(data, dict) or not isinstance(data.get("extra_fields", {}), dict):
            return data
        return data | {"extra_fields": cls._unknown(data.get("extra_fields", {}) | data)}

    @classmethod
    def _unknown(cls, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in fields.items()
            if not (name in cls.model_fields or name in _REPLY_FIELDS or name == "type")
            and (value or name not in ("function", "image_url"))
        }

    @classmethod
    def _expand(cls, data: Any) -> Any:
        """OpenAI wraps a tool, and a call to one, in `{"type": "function", "function": …}`."""
        if not isinstance(data, dict):
            return data
        if data.get("type", "function") != "function":
            raise field_error("type", "only tools of the type `function` are supported")
        if not isinstance(data.get("function", {}), Mapping):
            raise field_error("function", "should be `field: value` pairs")
        inner = {k: v for k, v in data.get("function", {}).items() if v is not None}
        known = {name: value for name, value in inner.items() if name in cls.model_fields}
        return data | known | ({"function": cls._unknown(inner)} if inner else {})


class ContentPart(_Item):
    text: StrictStr | None = None
    image: Annotated[bytes, Field(min_length=1, strict=True)] | None = Field(None, repr=False)

    @classmethod
    def _expand(cls, data: Any) -> Any:
        match data:
            case str():
                return {"text": data}
            case bytes():
                return {"image": data}
            case {"image_url": str(url), **others}:
                return others | {"image": _read_data_url(url)}
            case {"image_url": {"url": str(url), **inner}, **others}:
                return others | {"image": _read_data_url(url), "image_url": inner}
            case {"refusal": text}:
                return {"text": text}
        return data

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.text is None) == (self.image is None):
            raise ValueError("a part should have either `text` or an `image_url`")
        return self


def _read_data_url(url: str) -> bytes:
    head, _, encoded = url.partition(",")
    if not head.lower().startswith("data:") or not head.lower().endswith(";base64"):
        raise field_error(
            "image_url",
            "the server fetches no URL. Send the image itself, as data:image/png;base64,…",
        )
    try:
        return base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError:
        raise field_error("image_url", "what follows the comma is not base64") from None


class ToolCallSpec(_Item):
    id: _Text
    name: _Text
    arguments: StrictStr = "{}"


class ChatMessage(_Item):
    role: Literal["system", "user", "assistant", "tool"]
    content: Annotated[tuple[ContentPart, ...], _OneOrMore] = ()
    tool_calls: tuple[ToolCallSpec, ...] = ()
    tool_call_id: str = ""
    reasoning_content: StrictStr | None = None

    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and data.get("role") == "developer":
            return data | {"role": "system"}
        return data

    @model_validator(mode="after")
    def _check_role(self) -> Self:
        if not self.content and self.role != "assistant":
            raise field_error("content", "missing. Add it")
        if self.tool_calls and self.role != "assistant":
            raise field_error("tool_calls", "only an assistant's message makes calls")
        if self.role == "tool" and not self.tool_call_id:
            raise field_error("tool_call_id", "missing. Add the id of the call that this answers")
        return self


class ToolSpec(_Item):
    name: Annotated[str, Field(pattern=r"^[\w.-]+$", max_length=128)]
    description: str = ""
    parameters: JsonSchema = Field(default_factory=lambda: {"type": "object", "properties": {}})
    strict: bool | None = None


class SamplingExtras(Spec):
    """What open engines add to OpenAI's options. They travel in `extra_body`."""

    # Either 0 or -1 keeps all tokens.
    top_k: Annotated[int, Field(ge=-1, lt=2**31)] = 0
    min_p: Annotated[float, Field(ge=0, le=1)] = 0.0
    # By default the model's own.
    repetition_penalty: Annotated[float, Field(ge=0.01, le=100)] | None = None
    min_tokens: Whole = 0
    ignore_eos: bool = False


class ChatSpec(Spec):
    model: ModelName
    tenant: Name | None = None
    messages: Annotated[tuple[ChatMessage, ...], Field(min_length=1, max_length=_MOST_MESSAGES)]
    tools: Annotated[tuple[ToolSpec, ...], Field(max_length=128)] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    allowed_tools: Annotated[tuple[str, ...], Field(max_length=128)] = ()
    parallel_tool_calls: bool = True
    json_schema: JsonSchema | None = None
    strict: bool | None = None
    max_tokens: Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] = 1.0
    frequency_penalty: _Penalty = 0.0
    presence_penalty: _Penalty = 0.0
    logit_bias: Annotated[
        dict[Annotated[int, Field(ge=0, lt=2**31)], Annotated[float, Field(ge=-100, le=100)]],
        Field(max_length=1024),
    ] = Field(default_factory=dict)
    seed: Annotated[int, Field(ge=-(2**63), lt=2**63)] | None = None
    stop: Annotated[
        tuple[Annotated[_Text, Field(max_length=1024)], ...], _OneOrMore, Field(max_length=16)
    ] = ()
    logprobs: bool = False
    top_logprobs: Annotated[int, Field(ge=0, le=20)] = 0
    extra_body: _ExtraFields

    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and _holds_too_many(data.get("messages")):
            raise field_error("messages", f"together they may hold {MOST_ITEMS:,} parts and calls")
        match data:
            case {"tool_choice": str(name) | {"function": {"name": name}}} if name not in _CHOICES:
                return data | {"tool_choice": "required", "allowed_tools": [name]}
            case {"tool_choice": {"allowed_tools": {"mode": mode, "tools": list(tools)}}}:
                names = [_tool_name(tool) for tool in tools[:MOST_ITEMS]]
                return data | {"tool_choice": mode if names else "none", "allowed_tools": names}
        return data

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        names = Counter(tool.name for tool in self.tools)
        if twice := [name for name, count in names.items() if count > 1]:
            raise field_error("tools", f"two are named {twice[0]!r}")
        if unknown := [name for name in self.allowed_tools if name not in names]:
            hint = suggest(unknown[0], names)
            raise field_error("tool_choice", f"no tool is named {unknown[0][:128]!r}. {hint}")
        if self.tool_choice == "required" and not names:
            raise field_error("tool_choice", "a call is required, but there are no tools")
        if self.top_logprobs and not self.logprobs:
            raise field_error("top_logprobs", "needs `logprobs` to be true")
        return self

    @model_validator(mode="after")
    def _check_extra_body(self) -> Self:
        for name in self.extra_body:
            if name in ChatSpec.model_fields or name in _OWN_FIELDS:
                raise field_error(("extra_body", name), "the gateway writes this field itself")
            if why := UNSUPPORTED_FIELDS.get(name):
                raise field_error(("extra_body", name), f"not supported; {why}")
        return self


def _holds_too_many(messages: Any) -> bool:
    listed = messages[:_MOST_MESSAGES] if isinstance(messages, list | tuple) else ()
    values = (value for each in listed if isinstance(each, Mapping) for value in each.values())
    return sum(len(value) for value in values if isinstance(value, list | tuple)) > MOST_ITEMS


def _tool_name(tool: Any) -> Any:
    match tool:
        case {"function": {"name": name}}:
            return name
    return tool


class EmbedSpec(Spec):
    model: ModelName
    tenant: Name | None = None
    input: Annotated[tuple[_Text, ...], _OneOrMore, Field(min_length=1, max_length=2048)]
    dimensions: Count | None = None

    @classmethod
    def _expand(cls, data: Any) -> Any:
        match data:
            case {"input": [int() | [int(), *_], *_]}:
                raise field_error("input", "send text. Token ids belong to another tokenizer")
        return data
