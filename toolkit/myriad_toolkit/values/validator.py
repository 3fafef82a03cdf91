"""JSON Schema validation with a budget of work, since the server's event loop waits for it."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

# About half a second. It is a count and not a time, so that a replay decides as the first run did.
_MOST_CHECKS = 200_000
# An error quotes its value. Writing this much of it costs as much as a check.
_CHARACTERS_A_CHECK = 100

_Keyword = Callable[[Any, Any, Any, Any], Any]


@dataclass
class _Budget:
    checks: int = _MOST_CHECKS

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


_Validator = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {name: _counted(keyword) for name, keyword in Draft202012Validator.VALIDATORS.items()},
)


def first_error(value: Any, schema: dict[str, Any]) -> ValidationError | None:
    _budget.set(_Budget())
    return next(_Validator(schema).iter_errors(value), None)
