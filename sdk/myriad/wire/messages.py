"""Converts between pydantic models and protos, whose fields have the same names.

The proto's descriptor drives both directions: enums are lower-case words, durations are seconds,
the text in `x_json` is the value `x`, and the fields of a `oneof kind` lie flat beside the others,
with `kind` naming the one in use. So do those of a `program`, where there is a `command`.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from google.protobuf import json_format, message_factory
from google.protobuf.message import Message
from pydantic import BaseModel

from myriad.errors import InvalidInput, suggest
from myriad.problems import PAIRS, parse_json, shown
from myriad.validation import NOT_PLAIN_DATA, validate

M = TypeVar("M", bound=Message)
T = TypeVar("T")

# `simulated_serve` is `kind: serve` with `simulate: true`.
_SIMULATED = "simulated_"
_PROGRAM = "program"
# For users' own data, in which a Struct would lose large integers and the order of fields.
_JSON = "_json"
_MISFITS = (
    TypeError,
    ValueError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
    SystemError,
)


def to_message(kind: type[M], value: BaseModel | Mapping[str, Any]) -> M:
    """Raises a `ValueError` that names the field which cannot hold its value."""
    try:
        return kind(**_encode(kind.DESCRIPTOR, value))
    except _MISFITS as error:
        raise ValueError(_misfit(kind.DESCRIPTOR, value) or NOT_PLAIN_DATA) from error


def from_json_fields(kind: type[M], fields: Mapping[str, Any]) -> M:
    """A message from its proto3 JSON form."""
    try:
        return json_format.ParseDict(dict(fields), kind())
    except (json_format.ParseError, *_MISFITS):
        if len(fields) > 1:
            for name, value in fields.items():
                from_json_fields(kind, {name: value})
    known, (name, value) = kind.DESCRIPTOR.fields_by_name, next(iter(fields.items()))
    if len(fields) > 1:
        raise InvalidInput("These fields cannot be given together.")
    if name not in known:
        raise InvalidInput(f"{name[:80]}: unknown field. {suggest(name, known)}")
    raise InvalidInput(f"{name}: {_problem(known[name], value)}.")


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
        elif field.name == _PROGRAM:
            fields |= value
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
        elif field.name == _PROGRAM and given.get("command") is not None:
            encoded[field.name] = field.encode(given)
        elif given.get(field.attribute) is not None:
            encoded[field.name] = field.encode(given[field.attribute])
    return encoded


def _misfit(descriptor: Any, value: Any) -> str | None:
    """Protobuf does not say which field it refused, so they are tried one by one."""
    given = value.__dict__ if isinstance(value, BaseModel) else value
    for field in _fields(descriptor):
        if (held := given.get(field.attribute)) is None:
            continue
        try:
            message_factory.GetMessageClass(descriptor)(**{field.name: field.encode(held)})
        except _MISFITS:
            declared = descriptor.fields_by_name[field.name]
            is_nested = declared.message_type and isinstance(held, BaseModel | Mapping)
            if is_nested and (inner := _misfit(declared.message_type, held)):
                return f"{field.attribute}.{inner}"
            return f"{field.attribute}: {_problem(declared, held)}"
    return None


def _problem(field: Any, value: object) -> str:
    is_map = field.message_type and field.message_type.GetOptions().map_entry
    if field.name.endswith(_JSON) or (field.message_type and isinstance(value, Mapping)):
        return "holds a field or a value of the wrong kind"
    if field.is_repeated and not is_map:
        return f"should be a list, of which each item is {_kind(field)}"
    if isinstance(value, str) and field.type == field.TYPE_STRING:
        return "holds half of a character, which UTF-8 cannot carry"
    if type(value) is int and _kind(field) in ("a whole number", "a number"):
        return f"cannot be {shown(value)}, which is out of range"
    return f"should be {_kind(field)}, not {shown(value)}"


def _kind(field: Any) -> str:
    if field.enum_type:
        return "one of its choices"
    if field.message_type:
        return "a duration" if field.message_type.name == "Duration" else PAIRS
    kinds = {field.TYPE_STRING: "text", field.TYPE_BYTES: "bytes", field.TYPE_BOOL: "true or false"}
    numbers = dict.fromkeys((field.TYPE_DOUBLE, field.TYPE_FLOAT), "a number")
    return (kinds | numbers).get(field.type, "a whole number")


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
    if field.message_type and field.message_type.name == "SweepVariable":  # A map has no order.
        return (
            lambda sweep: [{"name": name, "values": values} for name, values in sweep.items()],
            _from_sweep,
        )
    encode, decode = _item_converters(field)
    if field.is_repeated and encode is decode is _same:
        return list, list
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
    if field.is_repeated and all(map(_is_plain, field.message_type.fields)):
        return _plain_converters(field.message_type)
    return partial(_encode, field.message_type), to_fields


def _is_plain(field: Any) -> bool:
    is_special = field.message_type or field.enum_type or field.name.endswith(_JSON)
    return not (is_special or field.has_presence)


def _plain_converters(descriptor: Any) -> tuple[Convert, Convert]:
    """The same with no call for each field, since a placement may list thousands of trays."""
    names = [field.name for field in descriptor.fields]
    lists = [field.name for field in descriptor.fields if field.is_repeated]

    def encode(value: BaseModel | Mapping[str, Any]) -> dict[str, Any]:
        given = value.__dict__ if isinstance(value, BaseModel) else value
        return {name: held for name in names if (held := given.get(name)) is not None}

    def decode(message: Message) -> dict[str, Any]:
        fields = {name: getattr(message, name) for name in names}
        for name in lists:
            fields[name] = fields[name][:]
        return fields

    return encode, decode


def _from_sweep(variables: Any) -> dict[str, list[str]]:
    if len(sweep := {each.name: list(each.values) for each in variables}) < len(variables):
        raise InvalidInput("sweep: names a variable twice.")
    return sweep


def _same(value: T) -> T:
    return value


def _to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _from_json(name: str, text: str) -> Any:
    try:
        return parse_json(text or "null")
    except ValueError as error:
        raise InvalidInput(f"{name}: {error}.") from None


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
