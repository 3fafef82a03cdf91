"""The `tool` decorator. Every tool's process imports this, so it imports almost nothing."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "_myriad_changes_things"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, changes_things: bool = False) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, changes_things: bool = False) -> Any:
    """Mark a function as a tool. If it `changes_things`, an agent asks a person before a call."""

    def mark(function: F) -> F:
        setattr(function, _MARK, changes_things)
        return function

    return mark if function is None else mark(function)


def mark_of(value: object) -> bool | None:
    """Whether it changes things, or None if it is not marked."""
    mark = getattr(value, _MARK, None)
    return mark if isinstance(mark, bool) else None
