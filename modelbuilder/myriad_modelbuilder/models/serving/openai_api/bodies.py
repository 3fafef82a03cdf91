"""The bodies of requests: the SDK's specs, with what only OpenAI's API has."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NoReturn, Self, TypeVar

from pydantic import Field, model_validator

from myriad.errors import InvalidInput
from myriad.problems import parse_json
from myriad.specs.chat import UNSUPPORTED_FIELDS, ChatSpec, EmbedSpec, JsonSchema
from myriad.typos import typo_of
from myriad.validation import Count, Spec, field_error, field_name, validate
from myriad_modelbuilder.models.serving.provider_requests import ANY_OBJECT

T = TypeVar("T")

# Millions fit in a body, and reading them would take gigabytes and hold up every other caller.
_MOST_VALUES = 100_000
_MOST_FIELDS = 128
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
# These are about the caller's account, which is at the gateway.
_IGNORED = frozenset({"metadata", "safety_identifier", "store", "user"})
Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=16),
]


class _StreamOptions(Spec):
    include_usage: bool = False
    include_obfuscation: bool = False


class _NamedSchema(Spec):
    name: str = ""
    description: str = ""
    schema_: Annotated[JsonSchema, Field(alias="schema")] = ANY_OBJECT
    strict: bool | None = None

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

    @model_validator(mode="before")
    @classmethod
    def _read_fields(cls, data: Any) -> Any:
        """An unknown field is a provider's, unless it is a slip for one of ours."""
        if len(data) > _MOST_FIELDS:
            raise ValueError(f"the body may have at most {_MOST_FIELDS} fields")
        known = cls.model_fields
        extra = {
            name: value
            for name, value in data.items()
            if field_name(name) not in known and not typo_of(field_name(name), known)
        }
        own = {name: value for name, value in data.items() if name not in extra}
        if isinstance(given := own.get("extra_body", {}), dict):
            own["extra_body"] = given | extra
        return cls._known_fields(own)

    def spec(self) -> ChatSpec:
        changes: dict[str, Any] = {"max_tokens": self.max_completion_tokens or self.max_tokens}
        if (wanted := self.response_format) and wanted.type != "text":
            named = wanted.json_schema or _NamedSchema()
            changes |= {"json_schema": named.schema_, "strict": named.strict}
        return self.model_copy(update=changes)


class EmbedBody(EmbedSpec):
    encoding_format: Literal["float", "base64"] = "float"


def parse_object(text: bytes, what: str = "The body") -> dict[str, Any]:
    """Its fields that are not null."""
    if _has_too_many_values(text):
        raise InvalidInput(
            f"{what} holds more than the limit of {_MOST_VALUES:,} values.", "REQUEST_TOO_LARGE"
        )
    try:
        document = parse_json(text.removeprefix(b"\xef\xbb\xbf"))
    except ValueError as error:
        raise InvalidInput(f"{what} is {error}.", "INVALID_JSON") from None
    if not isinstance(document, Mapping):
        raise InvalidInput(f"{what} should be a JSON object.", "INVALID_JSON")
    return {name: value for name, value in document.items() if value is not None}


def read(kind: type[T], given: Mapping[str, Any]) -> T:
    fields = {
        name: value
        for name, value in given.items()
        if name not in _IGNORED and (name, value) != ("modalities", ["text"])
    }
    for name in fields.keys() & UNSUPPORTED_FIELDS:
        refuse(name, UNSUPPORTED_FIELDS[name])
    return validate(kind, fields)


def refuse(field: str, why: str) -> NoReturn:
    raise InvalidInput(f"{field}: not supported; {why}.", "UNSUPPORTED_PARAMETER")


def _has_too_many_values(body: bytes) -> bool:
    def count(text: bytes) -> int:
        return sum(map(text.count, (b",", b"[", b"{")))

    # A value and its key are two strings at most.
    return count(body) > _MOST_VALUES < count(_STRING.sub(b"", body, count=2 * _MOST_VALUES))
