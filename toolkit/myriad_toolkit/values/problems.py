"""Why a value does not fit its type, in the words that specs use."""

import json
from typing import Any

from jsonschema import ValidationError

from myriad.errors import suggest
from myriad_toolkit.values.types import describe

_BOUNDS = {
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "multipleOf": "be a multiple of {}",
}
_SIZES = {
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} fields",
    "maxProperties": "at most {} fields",
}


def problem_in(error: ValidationError) -> str:
    """A sentence about the value at the error's path."""
    keyword, value = str(error.validator), error.instance
    rule: Any = error.validator_value
    schema: Any = error.schema
    if schema is False:
        return f"should not hold {_brief(value)}."
    if keyword == "required" and isinstance(value, dict):
        return f"lacks the field {next(name for name in rule if name not in value)!r}."
    if keyword == "additionalProperties" and isinstance(value, dict):
        known = schema.get("properties", {})
        name = next(name for name in value if name not in known)
        return f"has the unknown field {name[:63]!r}. {suggest(name, known)}"
    if keyword in _SIZES and isinstance(value, str | list | dict):
        return f"should have {_SIZES[keyword].format(rule)}, not {len(value):,}."
    return f"should {_wanted(error, keyword, rule)}, not {_brief(value)}."


def _wanted(error: ValidationError, keyword: str, rule: Any) -> str:
    match keyword:
        case "type":
            kinds = [rule] if isinstance(rule, str) else rule
            return f"be {' or '.join(describe({'type': kind}) for kind in kinds)}"
        case "enum" | "const":
            choices = rule if keyword == "enum" else [rule]
            listed = ", ".join(map(_brief, choices[:40])) + ", …" * (len(choices) > 40)
            return f"be {'one of ' * (len(choices) > 1)}{listed}"
        case "anyOf" | "oneOf" if error.context and not any(e.path for e in error.context):
            each = (_wanted(e, str(e.validator), e.validator_value) for e in error.context[:5])
            return ", or ".join(dict.fromkeys(each))
    return (
        _BOUNDS[keyword].format(rule)
        if keyword in _BOUNDS
        else f"fit {_brief({keyword: rule}, 200)}"
    )


def _brief(value: Any, most: int = 60) -> str:
    text = (
        repr(value)
        if isinstance(value, str)
        else json.dumps(value, ensure_ascii=False, default=str)
    )
    return text if len(text) <= most else f"{text[: most - 1]}…"
