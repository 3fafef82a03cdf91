"""Types as people write them, and the JSON Schemas that they stand for."""

import json
from collections.abc import Mapping
from contextlib import suppress
from functools import reduce
from operator import or_
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import AfterValidator, PydanticUserError, TypeAdapter

from myriad.errors import InvalidInput, suggest
from myriad_toolkit.values.json_schemas import DEEPEST, Reference, plain_schema

Schema = dict[str, Any]

ANY: Schema = {}
STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
NUMBER: Schema = {"type": "number"}
BOOLEAN: Schema = {"type": "boolean"}

_WORDS: dict[str, Schema] = {
    "string": STRING,
    "integer": INTEGER,
    "number": NUMBER,
    "boolean": BOOLEAN,
    "object": {"type": "object"},
    "list": {"type": "array"},
    "any": ANY,
}
_SYNONYMS = {
    "str": "string",
    "text": "string",
    "int": "integer",
    "float": "number",
    "bool": "boolean",
    "dict": "object",
    "array": "list",
}


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def object_of(fields: Mapping[str, Schema], optional: frozenset[str] = frozenset()) -> Schema:
    required = [name for name in fields if name not in optional]
    described = {"type": "object", "properties": dict(fields), "required": required}
    return described | {"additionalProperties": False}


def schema_of(written: Any, depth: int = 0) -> Schema:
    """`string`, `list[number]`, `[yes, no]`, `{name: string, age?: integer}` or `{schema: …}`."""
    if depth > DEEPEST:
        raise ValueError("a type is nested too deeply")
    match written:
        case str():
            return _named(written.strip().lower(), depth)
        case [Mapping() as fields]:
            return list_of(schema_of(fields, depth + 1))
        case [str() as word] if (item := _type_named(word, depth + 1)) is not None:
            return list_of(item)
        case [_, *_] if all(isinstance(choice, str) for choice in written):
            return STRING | {"enum": list(written)}
        case {"schema": Mapping() as schema} if len(written) == 1:
            return plain_schema(schema)
        case {"type": str() as word} if _is_json_schema(written, depth):
            raise ValueError(
                f"here `type` would name a field. Write just `{word[:60]}`, `name: type` pairs, "
                "or a JSON Schema as `{schema: …}`"
            )
        case Mapping():
            fields = {str(key).removesuffix("?"): each for key, each in written.items()}
            optional = frozenset(fields.keys() - written.keys())
            return object_of({k: schema_of(v, depth + 1) for k, v in fields.items()}, optional)
    raise ValueError(f"{written!r:.60} is not a type. Write a word, a list of words, or fields")


def _is_json_schema(written: Mapping[str, Any], depth: int) -> bool:
    """`{type: string}` by itself may well be an answer with one field."""
    parts = {"object": "properties", "array": "items"}.get(written["type"])
    return parts in written or (depth > 0 and len(written) == 1)


def _type_named(word: str, depth: int) -> Schema | None:
    with suppress(ValueError):
        return _named(word.strip().lower(), depth)
    return None


def _named(word: str, depth: int) -> Schema:
    if word.startswith("list[") and word.endswith("]"):
        return list_of(schema_of(word[5:-1], depth + 1))
    if (schema := _WORDS.get(_SYNONYMS.get(word, word))) is None:
        raise ValueError(f"unknown type {word[:60]!r}. {suggest(word, _WORDS)}")
    return schema


def written(kind: Any) -> Any:
    """A Python type, such as `list[str]` or a pydantic class, as a spec would have it."""
    match kind:
        case str() | int() | float() | None | {"schema": Mapping()}:
            return kind
        case list() | tuple():
            return [written(each) for each in kind]
        case Mapping():
            return dict(_written_field(name, each) for name, each in kind.items())
    try:
        schema = TypeAdapter(kind).json_schema()
    except PydanticUserError:
        raise InvalidInput(
            f"{kind!r:.60} cannot be a type, since it is not made of JSON data. Use str, int, "
            "float, bool, a list or a dict of those, or a pydantic class."
        ) from None
    words = (*_WORDS, *(f"list[{word}]" for word in _WORDS))
    if word := next((word for word in words if _named(word, 0) == schema), None):
        return word
    return (
        schema["enum"] if "enum" in schema and kind_of(schema) == "string" else {"schema": schema}
    )


def _written_field(name: str, kind: Any) -> tuple[str, Any]:
    choices = get_args(kind) if get_origin(kind) in (Union, UnionType) else ()
    if NoneType not in choices:
        return name, written(kind)
    given = reduce(or_, (each for each in choices if each is not NoneType))
    return f"{name.removesuffix('?')}?", written(given)


def _checked(written: Any) -> Any:
    schema_of(written)
    return written


IS_TYPE = AfterValidator(_checked)
# A field of a spec. It stays as it was written, and `schema_of` gives its meaning.
Type = Annotated[Any, IS_TYPE]


def kind_of(schema: Any) -> str | None:
    """The one JSON type that a schema allows beside null, if there is just one."""
    kind = without_null(schema).get("type")
    return kind if isinstance(kind, str) else None


def without_null(schema: Any) -> Schema:
    if not isinstance(schema, dict):
        return ANY
    others = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    return without_null(others[0]) if len(others) == 1 else schema


def item_of(schema: Schema) -> Schema:
    return without_null(without_null(schema).get("items"))


def fields_of(schema: Schema) -> dict[str, Schema] | None:
    """None where they are unknown."""
    schema = without_null(schema)
    if "properties" not in schema or schema.get("additionalProperties"):
        return None
    return {name: without_null(each) for name, each in schema["properties"].items()}


def mismatch(given: Schema, wanted: Schema) -> str | None:
    """Why no value of `given` can be a `wanted`. What is unknown is left to the run."""
    given, wanted = without_null(given), without_null(wanted)
    has, needs = kind_of(given), kind_of(wanted)
    if has is None or needs is None:
        return None
    if has != needs and (has, needs) != ("integer", "number"):
        return f"should be {describe(wanted)}, but is {describe(given)}"
    if "enum" in wanted and (
        strays := [c for c in given.get("enum", ()) if c not in wanted["enum"]]
    ):
        return f"should be {describe(wanted)}, but may be {strays[0]!r}"
    if has == "array" and (problem := mismatch(item_of(given), item_of(wanted))):
        return f"each item {problem}"
    if has == "object" and (fields := fields_of(given)) is not None:
        return _field_mismatch(fields, wanted)
    return None


def _field_mismatch(fields: dict[str, Schema], wanted: Schema) -> str | None:
    for name in wanted.get("required", ()):
        if name not in fields:
            return f"lacks the field {name!r}"
    known = wanted.get("properties", {})
    for name, field in fields.items():
        if name not in known and wanted.get("additionalProperties") is False:
            return f"has the unknown field {name!r}. {suggest(name, known)}"
        if problem := mismatch(field, known.get(name, ANY)):
            return f"its field {name!r} {problem}"
    return None


def describe(schema: Schema) -> str:
    if choices := schema.get("enum"):
        return f"one of {', '.join(map(str, choices[:10]))}" if choices[1:] else repr(choices[0])
    names = {"string": "text", "array": "a list", "object": "an object", "integer": "an integer"}
    names["null"] = "null"
    kind = kind_of(schema) or "value"
    return names.get(kind, f"a {kind}")


def require_fit(value: Any, schema: Schema, what: str) -> None:
    """Raise `InvalidInput`, about `what`, unless the value fits a schema from this module."""
    is_any = not schema and not isinstance(schema, Reference)
    if is_any or (schema == STRING and isinstance(value, str)):
        return
    from myriad_toolkit.values.validator import TooMuchWork, first_error, problem_in

    try:
        error = first_error(value, schema)
    except (TooMuchWork, RecursionError):
        raise InvalidInput(f"{what}: has too many parts to check against its type.") from None
    except ValueError as problem:  # In a definition that only a deep value reaches.
        raise InvalidInput(f"{what}: its type cannot be checked: {problem}.") from None
    if error:
        path = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in error.absolute_path)
        raise InvalidInput(f"{what}{path}: {problem_in(error, describe)}", "TYPE_MISMATCH")


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)
