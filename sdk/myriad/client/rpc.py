"""A call as data: its method, its request, and how to read its reply."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Generic, TypeVar

from google.protobuf import message_factory
from google.protobuf.message import Message
from pydantic import BaseModel

from myriad.dates import GivenDate
from myriad.errors import InvalidInput, suggest
from myriad.validation import Date, Duration, EndDate, validate
from myriad.wire.messages import from_message, to_message

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel)

PAGE_SIZE = 200


@dataclass(frozen=True)
class Call(Generic[T]):
    path: str
    request: bytes
    # Gives the result or, where there is more to fetch, the call that goes on.
    read: Callable[[bytes], "T | Call[T]"]
    # Whether the call may be repeated when it is unknown whether the server acted on it.
    repeatable: bool
    # In place of the client's own.
    timeout_s: float | None = None

    def within(self, timeout_s: float | None) -> "Call[T]":
        return replace(self, timeout_s=timeout_s)


class Methods:
    """Makes calls to the services of some generated `_pb2` modules."""

    def __init__(self, *modules: ModuleType) -> None:
        self._by_name = {
            method.name: method
            for module in modules
            for service in module.DESCRIPTOR.services_by_name.values()
            for method in service.methods
        }

    def call(
        self, name: str, read: Callable[[Any], T], repeatable: bool = True, /, **fields: Any
    ) -> Call[T]:
        method = self._by_name[name]
        reply = message_factory.GetMessageClass(method.output_type)
        try:
            request = to_message(message_factory.GetMessageClass(method.input_type), fields)
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"{name} cannot carry its arguments: {error}") from None
        return Call(
            f"/{method.containing_service.full_name}/{name}",
            request.SerializeToString(),
            lambda data: read(reply.FromString(data)),
            repeatable,
        )

    def pages(
        self, name: str, kind: type[R], field: str, limit: int = sys.maxsize, /, **fields: Any
    ) -> Call[list[R]]:
        """The items in `field` of every page, up to `limit`."""
        items: list[R] = []

        def read(reply: Any) -> Any:
            items.extend(many(kind, field)(reply))
            if reply.next_page_token and len(items) < limit:
                return page(reply.next_page_token)
            return items[: max(limit, 0)]

        def page(token: str) -> Call[list[R]]:
            size = max(min(limit - len(items), PAGE_SIZE), 1)
            return self.call(name, read, page_size=size, page_token=token, **fields)

        return page("")


def one(kind: type[R]) -> Callable[[Message], R]:
    return lambda message: from_message(kind, message)


def many(kind: type[R], field: str) -> Callable[[Any], list[R]]:
    return lambda reply: list(map(one(kind), getattr(reply, field)))


def raw(reply: Any) -> Any:
    return reply


def word(name: str, given: str, choices: Any) -> str:
    if given.lower() not in list(choices):
        words = [str(choice) for choice in choices]
        raise InvalidInput(f"Unknown {name} {given!r}. {suggest(given, words)}")
    return given.lower()


def seconds(name: str, given: float | str | None) -> float | None:
    return None if given is None else validate(Duration, given, lambda _: name)


def period(start: GivenDate | None, end: GivenDate | None, month: str | None) -> dict[str, Any]:
    """Dates are read here, so that they are in the caller's zone."""
    return {
        "from_unix_s": None if start is None else validate(Date, start, lambda _: "start"),
        "to_unix_s": None if end is None else validate(EndDate, end, lambda _: "end"),
        "month": month,
    }
