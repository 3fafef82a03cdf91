"""JSON Schema validation, with its errors in the words that specs use.

It has a budget of work, since the server's event loop waits for it.
"""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from myriad.errors import suggest
from myriad_toolkit.values.json_schemas import Reference
from myriad_toolkit.values.patterns import MOST_PATTERNS, compiled

# About half a second. It is a count and not a time, so that a replay decides as the first run did.
_MOST_CHECKS = 200_000
# An error quotes its value. Writing this much of it costs as much as a check.
_CHARACTERS_A_CHECK = 100
# So does trying a character in this many of a pattern's states.
_STATES_A_CHECK = 300
_CHECKS_TO_COMPILE = _MOST_CHECKS // (4 * MOST_PATTERNS)
_CHECKS_TO_READ_A_CHARACTER = 4

_Describe = Callable[[dict[str, Any]], str]
_Keyword = Callable[[Any, Any, Any, Any], Any]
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


@dataclass
class _Budget:
    checks: int = _MOST_CHECKS
    patterns: set[str] = field(default_factory=set)
    # Written out, by their `id`.
    definitions: dict[int, dict[str, Any]] = field(default_factory=dict)

    def spend(self, checks: int) -> None:
        self.checks -= checks
        if self.checks < 0:
            raise TooMuchWork


class TooMuchWork(Exception):
    """The value and the schema together take more checks than the budget has."""


_budget: ContextVar[_Budget] = ContextVar("budget")


def _counted(keyword: _Keyword) -> _Keyword:
    def check(validator: Any, rule: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        budget = _budget.get()
        # A rule that is a word or a number never looks inside the value.
        parts = (rule, value) if isinstance(rule, list | dict | bool) else ()
        budget.spend(1 + max((len(p) for p in parts if isinstance(p, list | dict)), default=0))
        for error in keyword(validator, rule, value, schema) or ():
            budget.spend(len(error.message) // _CHARACTERS_A_CHECK)
            yield error

    return check


def _pattern(_: Any, rule: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if not isinstance(value, str):
        return
    budget = _budget.get()
    budget.spend(0 if rule in budget.patterns else _CHECKS_TO_COMPILE)
    budget.patterns.add(rule)
    # Only an app that was deployed before patterns were checked has one that does not compile.
    if pattern := compiled(rule):
        budget.spend(len(value) * pattern.states // _STATES_A_CHECK)
        if not pattern.is_in(value):
            yield ValidationError("does not match")


def _reference(validator: Any, rule: Reference, value: Any, _: Any) -> Iterator[ValidationError]:
    budget = _budget.get()
    if (key := id(rule.definition)) not in budget.definitions:
        budget.spend(_CHECKS_TO_READ_A_CHARACTER * len(str(rule.definition)))
        budget.definitions[key] = rule.written_out()
    yield from validator.descend(value, budget.definitions[key])


def _unique_items(_: Any, rule: bool, value: Any, __: Any) -> Iterator[ValidationError]:
    """jsonschema's own compares every pair of objects."""
    if rule and isinstance(value, list) and len(set(map(_identity, value))) < len(value):
        yield ValidationError("repeats an item")


def _identity(value: Any) -> Hashable:
    """The same for values that JSON holds equal: 1 is 1.0, but is not true."""
    _budget.get().spend(1)
    match value:
        case list():
            return tuple(map(_identity, value))
        case dict():
            return frozenset((key, _identity(each)) for key, each in value.items())
        case float() if value.is_integer():
            value = int(value)
    # As text, since numbers can be chosen so that their hashes collide.
    return repr(value)


def _rules(schema: Any) -> Iterable[tuple[str, Any]]:
    return [("$ref", schema)] if isinstance(schema, Reference) else schema.items()


_OWN = {"pattern": _pattern, "uniqueItems": _unique_items, "$ref": _reference}
_Validator: Any = validators.create(
    Draft202012Validator.META_SCHEMA,
    {name: _counted(each) for name, each in {**Draft202012Validator.VALIDATORS, **_OWN}.items()},
    type_checker=Draft202012Validator.TYPE_CHECKER,
    applicable_validators=_rules,
)


def first_error(value: Any, schema: dict[str, Any]) -> ValidationError | None:
    _budget.set(_Budget())
    return next(_Validator(schema).iter_errors(value), None)


def problem_in(error: ValidationError, describe: _Describe) -> str:
    """A sentence about the value at the error's path. `describe` puts a type in words."""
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
    return f"should {_wanted(error, describe)}, not {_brief(value)}."


def _wanted(error: ValidationError, describe: _Describe) -> str:
    keyword = str(error.validator)
    rule: Any = error.validator_value
    match keyword:
        case "type":
            kinds = [rule] if isinstance(rule, str) else rule
            return f"be {' or '.join(describe({'type': kind}) for kind in kinds)}"
        case "pattern":
            return f"match {rule[:200]}"
        case "uniqueItems":
            return "have each item only once"
        case "enum" | "const":
            choices = rule if keyword == "enum" else [rule]
            listed = ", ".join(map(_brief, choices[:40])) + ", …" * (len(choices) > 40)
            return f"be {'one of ' * (len(choices) > 1)}{listed}"
        case "anyOf" | "oneOf" if error.context and not any(e.path for e in error.context):
            each = (_wanted(e, describe) for e in error.context[:5])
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
