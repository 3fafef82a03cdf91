"""What is wrong with a value or a text, in users' words instead of a library's."""

import json
import re
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from pydantic_core import ErrorDetails, from_json

from myriad.errors import suggest
from myriad.units import counted

PAIRS = "`field: value` pairs"
_LONGEST_SHOWN = 60
# By the first word of pydantic's type of error.
_KINDS = {
    "bool": "true or false",
    "int": "a whole number",
    "bytes": "bytes",
    "string": "text",
    "none": "empty",
    "url": "a URL",
    "uuid": "a UUID",
    "date": "a date, such as 2026-12-31",
    "datetime": "a date and time, such as 2026-12-31T18:00",
    "time": "a time",
    "path": "a path",
    **dict.fromkeys(("float", "decimal", "finite"), "a number"),
    **dict.fromkeys(("list", "tuple", "set", "frozen", "iterable", "sequence"), "a list"),
    **dict.fromkeys(("dict", "mapping", "model", "dataclass"), PAIRS),
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
_PATTERNS = {
    r"^\w[\w.-]*$": "is not a name. Use letters, digits, '.', '_' and '-'",
    r"^[\w.-]+$": "is not a name. Use letters, digits, '.', '_' and '-'",
    r"^[A-Za-z0-9_-]*$": "is not a name. Use letters, digits, '_' and '-'",
    r"^[A-Za-z_][A-Za-z0-9_]*$": "is not a name. Use letters, digits and '_', and no digit first",
}
# By a part of the message of pydantic's parser, or of Python's.
_JSON_FAULTS = {
    "EOF|Unterminated": "it ends too early",
    "trailing comma": "a comma has nothing after it",
    "trailing characters|Extra data": "there is more after its end",
    "key must be|property name": "a field's name in double quotes is missing",
    "expected `:`|':'": "a colon is missing",
    "expected `,`|','": "a comma or a closing bracket is missing",
    "control character": "a text holds a line break or a tab",
    "escape": "a backslash is misused",
    "unicode": "it is not UTF-8",
    "number": "a number is miswritten",
    "recursion": "it is nested too deeply",
}


def shown(value: object) -> str:
    """A value as people write it. Of one that holds others, only its kind."""
    if isinstance(value, Enum):
        value = value.value
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, str):
        return repr(value[:_LONGEST_SHOWN] + "…" * (len(value) > _LONGEST_SHOWN))
    if isinstance(value, int) and value.bit_length() > 128:
        return "a number that large"
    if isinstance(value, int | float):
        return repr(value)
    if isinstance(value, Mapping | list | tuple | set):
        return PAIRS if isinstance(value, Mapping) else "a list"
    return "bytes" if isinstance(value, bytes) else f"a {type(value).__name__}"


def sentence(words: str) -> str:
    return words if words.endswith((".", "?")) else f"{words}."


def problem_in(errors: Sequence[ErrorDetails]) -> str:
    """Of pydantic's errors about one value: several if it may be of several kinds."""
    # A key and its value have one location.
    errors = [each for each in errors if shown(each["input"]) == shown(errors[0]["input"])]
    kinds = list(map(_wanted_kind, errors))
    if None in kinds:  # It is of one of those kinds, and has another fault.
        return _problem(errors[kinds.index(None)])
    wanted = " or ".join(dict.fromkeys(map(str, kinds)))
    return f"should be {wanted}, not {shown(errors[0]['input'])}"


def _wanted_kind(details: ErrorDetails) -> str | None:
    fault = details["type"]
    if fault.endswith(("_short", "_long", "_mismatch", "_unicode", "_size")):
        return None
    return "a duration" if fault.startswith("time_delta") else _KINDS.get(fault.partition("_")[0])


def _problem(details: ErrorDetails) -> str:
    context, given = details.get("ctx", {}), details["input"]
    match details["type"]:
        case "missing":
            return "missing. Add it"
        case "extra_forbidden":
            return "unknown field"
        case "field":
            return details["msg"]
        case "value_error" | "assertion_error":
            return str(context["error"])
        case "greater_than" | "greater_than_equal" | "less_than" | "less_than_equal":
            ((rule, bound),) = context.items()
            return f"should be {_BOUNDS[rule]} {_number(bound)}, not {shown(given)}"
        case "too_short" | "too_long":
            return _wrong_length(context, context.get("actual_length"), "item")
        case "string_too_short" | "string_too_long" | "bytes_too_short" | "bytes_too_long":
            return _wrong_length(context, None, "byte" if isinstance(given, bytes) else "character")
        case "literal_error" | "enum":
            return _wrong_choice(given, context["expected"])
        case "string_pattern_mismatch":
            fault = _PATTERNS.get(context["pattern"], "holds a character that is not allowed here")
            return f"{shown(given)} {fault}"
        case "string_unicode":
            return "holds half of a character, which UTF-8 cannot carry"
    return f"cannot be {shown(given)}"


def _number(bound: object) -> str:
    if isinstance(bound, float) and bound.is_integer():
        bound = int(bound)
    return f"{bound:,}" if isinstance(bound, int) else str(bound)


def _wrong_length(context: Mapping[str, Any], length: int | None, noun: str) -> str:
    if (least := context.get("min_length")) == 1:
        return "should not be empty"
    bound = (
        f"least {counted(least, noun)}" if least else f"most {counted(context['max_length'], noun)}"
    )
    return f"should have at {bound}" + ("" if length is None else f", not {length:,}")


def _wrong_choice(given: object, expected: str) -> str:
    choices = [each.strip("'") for each in re.split(r", | or ", expected)]
    choices = [each.lower() if each in ("True", "False") else each for each in choices]
    return f"cannot be {shown(given)}. {suggest(given if isinstance(given, str) else '', choices)}"


def json_fault(error: ValueError) -> str:
    faults = (words for sign, words in _JSON_FAULTS.items() if re.search(sign, str(error)))
    return next(faults, "a value is missing, or is text without double quotes")


def parse_json(text: str | bytes, allow_inf_nan: bool = False) -> Any:
    """The value, or a `ValueError` that can follow "is", as in "not JSON: it ends too early"."""
    try:
        encoded = text.encode(errors="surrogatepass") if isinstance(text, str) else text
        return from_json(encoded, allow_inf_nan=allow_inf_nan)
    except ValueError as error:
        fault = json_fault(error)
        place = re.search(r"line (\d+) column (\d+)", str(error))
        at = f" (line {place[1]}, column {max(int(place[2]), 1)})" if place else ""
        raise ValueError(f"not JSON: {fault}{at}" if text.strip() else "empty, not JSON") from None
