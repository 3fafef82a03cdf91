"""Readies a JSON Schema for decoding. What the result allows, the original allows too."""

import json
from collections.abc import Mapping
from typing import Any

from myriad.errors import InvalidInput

# Whitespace is fixed, since a small model that may write more of it often writes nothing else.
_LAYOUT = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
_KNOWN_FORMATS = (
    *("date-time", "time", "date", "duration", "email"),
    *("hostname", "ipv4", "ipv6", "uuid", "uri"),
)
_BY_NAME = ("properties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf")
# Beside these, an object may need more members than it lists.
_EXTENDING = ("allOf", "anyOf", "oneOf", "$ref", "patternProperties", "minProperties")


def for_answer(schema: Mapping[str, Any]) -> str:
    try:
        text = json.dumps(dict(schema), allow_nan=False)
        narrowed = _narrowed(json.loads(text), closing='"allOf"' not in text)
    except (ValueError, TypeError, RecursionError) as error:
        raise InvalidInput(f"A schema is malformed: {error}") from None
    return json.dumps({**narrowed, "x-guidance": _LAYOUT})


def for_arguments(parameters: Mapping[str, Any]) -> str:
    if parameters.get("type", "object") != "object":
        raise InvalidInput("A tool's parameters must be a schema of the type `object`.")
    return for_answer({**(parameters or {"properties": {}}), "type": "object"})


def _narrowed(schema: Any, closing: bool) -> Any:
    """Close objects to the members that they list, so that a model cannot go on inventing more."""
    if isinstance(schema, list):
        return [_narrowed(item, closing) for item in schema]
    if not isinstance(schema, dict):
        return schema
    listed = schema.get("properties")
    if isinstance(listed, dict):
        closing = closing and not any(key in schema for key in _EXTENDING)
        if closing and set(schema.get("required", ())) <= set(listed):
            schema.setdefault("additionalProperties", False)
    # By the standard, a format that is not known constrains nothing.
    if schema.get("format") not in _KNOWN_FORMATS:
        schema.pop("format", None)
    for key, value in schema.items():
        if key in _NESTED:
            schema[key] = _narrowed(value, closing)
        elif key in _BY_NAME and isinstance(value, dict):
            schema[key] = {name: _narrowed(item, closing) for name, item in value.items()}
    return schema
