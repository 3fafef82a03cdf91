"""A client's groups of methods, such as `client.models`."""

from importlib import import_module
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class LazyPart(Generic[T]):
    """A class in the module that has this attribute's name.

    It is imported on first use, since a command needs one part and should start quickly.
    """

    def __init__(self, class_name: str) -> None:
        self._class_name = class_name

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @property
    def kind(self) -> Any:
        return getattr(import_module(f"myriad.client.{self._name}"), self._class_name)

    def __get__(self, client: Any, owner: type) -> T:
        if client is None:
            return self.kind  # type: ignore[no-any-return]
        part: T = self.kind(client._transport)
        setattr(client, self._name, part)
        return part
