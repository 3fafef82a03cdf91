"""Converts between pydantic models and protos, whose fields have the same names.

The proto's descriptor drives both directions: enums are lower-case words, durations are seconds,
the text in `x_json` is the value `x`, and the fields of a `oneof kind` lie flat beside the others,
with `kind` naming the one in use.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from google.protobuf import json_format
from google.protobuf.message import Message
from pydantic import BaseModel
from pydantic_core import from_json

from myriad.errors import InvalidInput
from myriad.validation import validate

M = TypeVar("M", bound=Message)
T = TypeVar("T")

# `simulated_serve` is `kind: serve` with `simulate: true`.
_SIMULATED = "simulated_"
# For users' own data, in which a Struct would lose large integers and the order of fields.
_JSON = "_json"


def to_message(kind: type[M], value: BaseModel | Mapping[str, Any]) -> M:
    return kind(**_encode(kind.DESCRIPTOR, value))


def from_message(kind: type[T], message: Message) -> T:
    return validate(kind, to_fields(message))


def to_fields(message: Message) -> dict[str, Any]:
    """A message as plain data. Optional fields that were not set are left out."""
    fields: dict[str, Any] = {}
    for field in _fields(message.DESCRIPTOR):
        if field.has_presence and not message.HasField(field.name):
            continue
        value = field.decode(getattr(message, field.name))
        if field.is_kind:
            fields |= value | {"kind": field.name.removeprefix(_SIMULATED)}
            fields |= {"simulate": True} if field.name.startswith(_SIMULATED) else {}
        elif value is not None:
            fields[field.attribute] = value
    return fields


def _encode(descriptor: Any, value: BaseModel | Mapping[str, Any]) -> dict[str, Any]:
    given = value.__dict__ if isinstance(value, BaseModel) else value
    encoded = {}
    for field in _fields(descriptor):
        if field.is_kind:
            if field.name == _SIMULATED * given.get("simulate", False) + given["kind"]:
                encoded[field.name] = field.encode(given)
        elif given.get(field.attribute) is not None:
            encoded[field.name] = field.encode(given[field.attribute])
    return encoded


Convert = Callable[[Any], Any]


@dataclass(frozen=True, slots=True)
class _Field:
    name: str
    attribute: str
    has_presence: bool
    is_kind: bool
    encode: Convert
    decode: Convert


@cache
def _fields(descriptor: Any) -> tuple[_Field, ...]:
    return tuple(
        _Field(
            field.name,
            field.name.removesuffix(_JSON),
            field.has_presence,
            field.containing_oneof is not None and field.containing_oneof.name == "kind",
            *_converters(field),
        )
        for field in descriptor.fields
    )


def _converters(field: Any) -> tuple[Convert, Convert]:
    if field.message_type and field.message_type.GetOptions().map_entry:
        return dict, dict
    encode, decode = _item_converters(field)
    if field.is_repeated:
        return lambda items: list(map(encode, items)), lambda items: list(map(decode, items))
    return encode, decode


def _item_converters(field: Any) -> tuple[Convert, Convert]:
    if field.enum_type:
        prefix = re.sub(r"(?<!^)(?=[A-Z])", "_", field.enum_type.name).upper() + "_"
        words = {v.number: v.name.removeprefix(prefix).lower() for v in field.enum_type.values}
        numbers = {word: number for number, word in words.items()}
        # An unknown number stays a number, so that validation refuses it rather than defaulting.
        return numbers.__getitem__, lambda number: words.get(number, number) if number else None
    if field.name.endswith(_JSON):
        return _to_json, lambda text: _from_json(field.name, text)
    if field.message_type is None:
        return _same, _same
    if field.message_type.full_name == "google.protobuf.Duration":
        return _duration, lambda duration: duration.seconds + duration.nanos / 1e9
    if field.message_type.full_name == "google.protobuf.Struct":
        return _same, _from_struct
    return lambda value: _encode(field.message_type, value), to_fields


def _same(value: T) -> T:
    return value


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _from_json(name: str, text: str) -> Any:
    try:
        return from_json(text or "null", allow_inf_nan=False)
    except ValueError as error:
        raise InvalidInput(f"{name}: not JSON: {error}.") from None


def _duration(seconds: float) -> dict[str, int]:
    whole, nanos = divmod(round(seconds * 1e9), 10**9)
    return {"seconds": whole, "nanos": nanos}


def _from_struct(struct: Message) -> Any:
    try:
        return _with_integers(json_format.MessageToDict(struct))
    except (ValueError, json_format.Error):
        raise InvalidInput("A config holds a number that is not finite.") from None


def _with_integers(value: Any) -> Any:
    """A Struct has only doubles, but the documents that it carries count in whole numbers."""
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in sorted(value.items())}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
