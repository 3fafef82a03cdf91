"""Refuses the JSON Schemas that would be checked only in part.

This is done at deployment and not on parsing, so that an app which is stored with one still opens.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from myriad.errors import InvalidInput
from myriad_toolkit.values.patterns import MOST_PATTERNS, compiled
from myriad_toolkit.values.types import IS_TYPE

_DATA = ("const", "default", "enum", "examples")
_BY_NAME = ("properties", "$defs", "dependentSchemas")


def refuse_unchecked_types(spec: BaseModel) -> None:
    patterns: set[str] = set()
    for place, schema in _schemas_in_spec(spec, ()):
        refuse_unchecked(schema, ".".join(place), patterns)


def refuse_unchecked(schema: Mapping[str, Any], place: str, patterns: set[str]) -> None:
    """`patterns` gains the schema's, which are limited because each takes time to compile."""
    definitions = schema.get("$defs")
    names = definitions if isinstance(definitions, Mapping) else ()
    references = {f"#/$defs/{name}" for name in names}
    for part in _parts(schema):
        if problem := _problem_in(part, references, patterns):
            raise InvalidInput(f"{place}: {problem}.", "INVALID_SPEC")


def _problem_in(part: Mapping[str, Any], references: set[str], patterns: set[str]) -> str | None:
    from jsonschema import Draft202012Validator

    for keyword in {"patternProperties", "$dynamicRef"} & part.keys():
        return f"`{keyword}` cannot be checked. Use `properties` or `additionalProperties`"
    if isinstance(reference := part.get("$ref"), str):
        if reference not in references:
            return f"{reference[:60]!r} names nothing under the schema's own `$defs`"
        for keyword in part.keys() & Draft202012Validator.VALIDATORS.keys() - {"$ref"}:
            return f"`{keyword}` beside `$ref` cannot be checked. List the two under `allOf`"
    if not isinstance(part.get("uniqueItems", True), bool):
        return "`uniqueItems` should be true or false"
    if (pattern := part.get("pattern")) is None:
        return None
    if not (isinstance(pattern, str) and compiled(pattern)):
        return (
            f"the pattern {pattern!r:.60} cannot be checked. Write a regular expression with no "
            "look-ahead, look-behind or back-reference, and use `maxLength` for a long repeat"
        )
    patterns.add(pattern)
    return f"more than {MOST_PATTERNS} patterns in all" if len(patterns) > MOST_PATTERNS else None


def _parts(schema: Any) -> Iterator[Mapping[str, Any]]:
    pending = [schema]
    while pending:
        if isinstance(part := pending.pop(), list):
            pending += part
        elif isinstance(part, Mapping):
            yield part
            for key, each in part.items():
                if key in _BY_NAME and isinstance(each, Mapping):
                    pending += each.values()
                elif key not in _DATA:
                    pending.append(each)


_Place = tuple[str, ...]
_Found = Iterator[tuple[_Place, Mapping[str, Any]]]


def _schemas_in_spec(part: Any, place: _Place) -> _Found:
    if isinstance(part, BaseModel):
        for name, field in type(part).model_fields.items():
            search = _schemas_in_type if IS_TYPE in field.metadata else _schemas_in_spec
            yield from search(getattr(part, name), (*place, name))
    elif isinstance(part, Mapping):
        for name, each in part.items():
            yield from _schemas_in_spec(each, (*place, str(name)))


def _schemas_in_type(written: Any, place: _Place) -> _Found:
    match written:
        case {"schema": Mapping() as schema} if len(written) == 1:
            yield place, schema
        case Mapping():
            for name, each in written.items():
                yield from _schemas_in_type(each, (*place, str(name).removesuffix("?")))
        case [item]:
            yield from _schemas_in_type(item, place)
