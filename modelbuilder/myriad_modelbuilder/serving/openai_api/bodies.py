"""The bodies of requests: the SDK's specs, with what only OpenAI's API has."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import Field, model_validator
from pydantic_core import from_json

from myriad.errors import InvalidInput
from myriad.specs.chat import ChatSpec, EmbedSpec, JsonSchema
from myriad.validation import Count, Spec, field_error, validate
from myriad_modelbuilder.serving.provider_wire import ANY_OBJECT

T = TypeVar("T")

# Millions fit in a body, and reading them would take gigabytes and hold up every other caller.
_MOST_VALUES = 100_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
# These change nothing that a reply must hold.
_HINTS = frozenset(
    {
        "metadata",
        "prediction",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "reasoning_effort",
        "safety_identifier",
        "service_tier",
        "store",
        "user",
        "verbosity",
    }
)
_UNSUPPORTED = {
    "audio": "replies are text only",
    "modalities": "replies are text only",
    "functions": "use `tools`",
    "function_call": "use `tool_choice`",
    "moderation": "the gateway moderates nothing",
    "web_search_options": "the gateway does not search the web",
}


class _StreamOptions(Spec):
    include_usage: bool = False
    include_obfuscation: bool = False


class _NamedSchema(Spec):
    name: str = ""
    description: str = ""
    schema_: Annotated[JsonSchema, Field(alias="schema")] = ANY_OBJECT
    # Every schema is enforced.
    strict: bool = True

    @model_validator(mode="before")
    @classmethod
    def _read_fields(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


class _ResponseFormat(Spec):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None

    @model_validator(mode="after")
    def _check_schema(self) -> Self:
        if self.type == "json_schema" and self.json_schema is None:
            raise field_error("json_schema", "missing. Add it")
        return self


class ChatBody(ChatSpec):
    n: Annotated[Count, Field(le=16)] = 1
    stream: bool = False
    stream_options: _StreamOptions = Field(default_factory=_StreamOptions)
    max_completion_tokens: Count | None = None
    response_format: _ResponseFormat | None = None

    def spec(self) -> ChatSpec:
        changes: dict[str, Any] = {"max_tokens": self.max_completion_tokens or self.max_tokens}
        if (wanted := self.response_format) and wanted.type != "text":
            changes["json_schema"] = (
                wanted.json_schema.schema_ if wanted.json_schema else ANY_OBJECT
            )
        return self.model_copy(update=changes)


class EmbedBody(EmbedSpec):
    encoding_format: Literal["float", "base64"] = "float"


def read(kind: type[T], body: bytes) -> T:
    if _has_too_many_values(body):
        raise InvalidInput(
            f"The body holds more than the limit of {_MOST_VALUES:,} values.", "REQUEST_TOO_LARGE"
        )
    try:
        document = from_json(body.removeprefix(b"\xef\xbb\xbf"), allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput(f"The body is not JSON: {error}.", "INVALID_JSON") from None
    if not isinstance(document, Mapping):
        raise InvalidInput("The body should be a JSON object.", "INVALID_JSON")
    fields = {
        name: value
        for name, value in document.items()
        if value is not None and name not in _HINTS and (name, value) != ("modalities", ["text"])
    }
    for name in fields.keys() & _UNSUPPORTED:
        raise InvalidInput(f"{name}: not supported; {_UNSUPPORTED[name]}.", "UNSUPPORTED_PARAMETER")
    return validate(kind, fields)


def _has_too_many_values(body: bytes) -> bool:
    def count(text: bytes) -> int:
        return sum(map(text.count, (b",", b"[", b"{")))

    # A value and its key are two strings at most.
    return count(body) > _MOST_VALUES < count(_STRING.sub(b"", body, count=2 * _MOST_VALUES))
