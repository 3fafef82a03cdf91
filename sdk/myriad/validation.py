"""The base of every spec, and validation whose errors name the place and the fix."""

import re
import sys
from collections.abc import Callable, Collection, Mapping
from functools import cache
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticCustomError

from myriad.dates import parse_date_unix_s
from myriad.errors import InvalidInput, InvalidValue, suggest
from myriad.problems import problem_in, sentence
from myriad.units import parse_amount, parse_bytes, parse_count, parse_duration_s

if TYPE_CHECKING:
    from pydantic._internal._model_construction import ModelMetaclass
else:
    ModelMetaclass = type(BaseModel)

T = TypeVar("T")
Location = tuple[str | int, ...]

_LONGEST_S = 100 * 365 * 86400.0
_MOST_ERRORS_SHOWN = 5
_SHORT_LIST = 64
_UNION_TAG = re.compile(r"<.*|.*\[.*|(constrained-)?(str|int|float|bool|bytes)|[A-Z]\w+")
# Protobuf stops at 100 nested messages, and each level of a Struct takes three.
_DEEPEST_DATA = 20
NOT_PLAIN_DATA = "should hold only text, finite numbers, lists and `field: value` pairs"


def _number_from(parse: Callable[[str], float]) -> BeforeValidator:
    def convert(value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("should be a number")
        return parse(value) if isinstance(value, str) else value

    return BeforeValidator(convert)


def _printable(value: Any) -> Any:
    if isinstance(value, str) and any(c < " " or "\x7f" <= c <= "\x9f" for c in value):
        raise ValueError("should be one line without control characters")
    return value


def _enough_memory(size_bytes: int) -> int:
    if size_bytes < 10**6:
        raise ValueError(f"{size_bytes:,} bytes is too little. Give a unit, as in 4GB")
    return size_bytes


def _plain(value: Any, level: int = 0) -> Any:
    if level > _DEEPEST_DATA:
        raise ValueError(f"nested too deeply: the limit is {_DEEPEST_DATA} levels")
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {_plain(key): _plain(item, level + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, level + 1) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()  # Half of a surrogate pair cannot be sent.
    if value is None or (isinstance(value, int | float) and abs(value) <= sys.float_info.max):
        return value
    raise ValueError(NOT_PLAIN_DATA)


Whole = Annotated[int, _number_from(parse_count), Field(ge=0, le=2**31 - 1)]
Count = Annotated[int, _number_from(parse_count), Field(ge=1, le=2**31 - 1)]
LargeCount = Annotated[int, _number_from(parse_count), Field(ge=1, le=10**18)]
Memory = Annotated[int, _number_from(parse_bytes), Field(le=10**18), AfterValidator(_enough_memory)]
Seconds = Annotated[float, _number_from(parse_duration_s), Field(ge=0, le=_LONGEST_S)]
Duration = Annotated[float, _number_from(parse_duration_s), Field(ge=0.001, le=_LONGEST_S)]
# Unix seconds. A day without a time is its first moment, or as an `EndDate` takes in all of it.
Date = Annotated[float, BeforeValidator(lambda given: parse_date_unix_s(given))]
EndDate = Annotated[float, BeforeValidator(lambda given: parse_date_unix_s(given, end=True))]
Amount = Annotated[float, _number_from(parse_amount), Field(ge=0, le=1e15)]
Name = Annotated[str, Field(pattern=r"^\w[\w.-]*$", max_length=63)]
Label = Annotated[str, Field(max_length=256), BeforeValidator(_printable)]
# The content of another file, such as a model's config, which travels as it is.
PlainData = Annotated[dict[str, Any], AfterValidator(lambda data: _plain(data))]
# For a word from a fixed list: `BF16` means `bf16`.
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
# For a list of words: `tools: orders` means `tools: [orders]`.
OneOrMore = BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)


def optional_unit(pattern: str) -> BeforeValidator:
    """For a number whose unit may be written after it, as in `2T tokens`."""
    unit = re.compile(f"(?:{pattern})$", re.IGNORECASE)
    return BeforeValidator(lambda it: unit.sub("", it.strip()) if isinstance(it, str) else it)


def field_name(written: object) -> str:
    """`Global-Batch` and `global batch` both mean `global_batch`."""
    return str(written).strip().lower().replace("-", "_").replace(" ", "_")


def field_error(location: str | Location, problem: str) -> PydanticCustomError:
    """An error for a model's validator to raise about one of its fields."""
    inner = (location,) if isinstance(location, str) else location
    return PydanticCustomError("field", "{problem}", {"inner": inner, "problem": problem})


def _is_number(annotation: Any) -> bool:
    """Whether a field holds only numbers, where pydantic would read `true` as 1."""
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        return _is_number(parts[0])
    if NoneType in parts:
        return all(_is_number(part) for part in parts if part is not NoneType)
    return annotation in (int, float)


def _most_items(field: FieldInfo) -> int:
    limits = (getattr(rule, "max_length", None) for rule in field.metadata)
    return min(filter(None, limits), default=sys.maxsize)


def _unknown_field(name: str, value: object, known: Collection[str]) -> str:
    if value is None and re.fullmatch(r"[0-9][0-9.]*", name):  # As in `{cost: 5,000}`.
        return "a comma has split a number in two. Write it like 5000 or 1.20"
    if len(longer := [each for each in known if each.endswith(f"_{name}")]) == 1:
        return f"unknown field. Did you mean {longer[0]!r}?"
    return f"unknown field. {suggest(name, known)}"


class _SpecClass(ModelMetaclass):
    def __call__(cls, /, *arguments: Any, **fields: Any) -> Any:
        """A spec that is made in Python is refused as one from a file is."""
        try:
            return super().__call__(*arguments, **fields)
        except ValidationError as error:
            raise InvalidValue(str(invalid(error, fields)), "INVALID_SPEC") from None


class Spec(BaseModel, metaclass=_SpecClass):
    """Something that people write. A field left empty takes its default."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _read_fields(cls, data: Any) -> Any:
        return cls._known_fields(data)

    @classmethod
    def _known_fields(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return cls._expand(data)
        known = cls.model_fields
        fields: dict[str, Any] = {}
        for written, value in data.items():
            name = written if written in known else field_name(written)
            if name not in known:
                raise field_error(str(written), _unknown_field(name, value, known))
            if name in fields:
                raise field_error(str(written), "given twice. Keep one")
            if isinstance(value, bool) and _is_number(known[name].annotation):
                raise field_error(str(written), "should be a number")
            if value is not None:
                fields[name] = value
        expanded = cls._expand(fields)
        # Pydantic would first describe every wrong item of a list, however long.
        for name, value in expanded.items():
            is_long = isinstance(value, list | dict) and len(value) > _SHORT_LIST
            if is_long and name in known and len(value) > (most := _most_items(known[name])):
                raise field_error(name, f"should have at most {most:,} items, not {len(value):,}")
        return expanded

    @classmethod
    def _expand(cls, data: Any) -> Any:
        """Rewrite this spec's shorthands as its fields."""
        return data


def validate(kind: type[T], data: object, place: Callable[[Location], str] | None = None) -> T:
    """`data` as `kind`, or `InvalidInput`. `place` says where in a file a value stands."""
    try:
        value: T = _adapter(kind).validate_python(data)  # type: ignore[arg-type]
    except ValidationError as error:
        raise invalid(error, data, place) from None
    return value


def invalid(
    error: ValidationError, data: object, place: Callable[[Location], str] | None = None
) -> InvalidInput:
    """What pydantic found wrong with `data`, a line for each value."""
    by_location: dict[Location, list[ErrorDetails]] = {}
    for details in error.errors(include_url=False):
        location = _as_written((*details["loc"], *details.get("ctx", {}).get("inner", ())), data)
        by_location.setdefault(location, []).append(details)
    # A list with a wrong item is also reported as too short, or as none of a union's other kinds.
    outer = {location[:end] for location in by_location for end in range(len(location))}
    found = [location for location in by_location if location not in outer]
    lines = [_describe(each, by_location[each], place) for each in found[:_MOST_ERRORS_SHOWN]]
    if len(found) > len(lines):
        lines.append(f"… and {len(found) - len(lines)} more.")
    return InvalidInput("\n".join(lines), "INVALID_SPEC")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _describe(
    location: Location, errors: list[ErrorDetails], place: Callable[[Location], str] | None
) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part!s:.80}" for part in location)
    parts = (place(location) if place else "", path.lstrip("."), problem_in(errors))
    return sentence(": ".join(part for part in parts if part))


def _as_written(location: Location, data: Any) -> Location:
    """Follow pydantic's location through the input, dropping the tags of unions."""
    written: list[str | int] = []
    for index, part in enumerate(location):
        if isinstance(data, Mapping):
            keys: dict[Any, Any] = (
                {part: part} if part in data else {field_name(k): k for k in data}
            )
            if part in keys:
                written.append(keys[part])
                data = data[keys[part]]
            elif index == len(location) - 1 and not _UNION_TAG.fullmatch(str(part)):
                written.append(part)
        elif isinstance(data, list | tuple) and isinstance(part, int) and part < len(data):
            written.append(part)
            data = data[part]
    return tuple(written)
