"""Groups of methods, such as `client.models`, written once for both clients.

A method that is `one_call` returns its call, which each client sends in its own way. One that is
`several_calls` blocks, since it mixes calls with slow work on files. The asyncio client runs it in
a thread, whose calls come back to the loop to be sent.
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from concurrent.futures import CancelledError
from importlib import import_module
from typing import Any, ClassVar, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from myriad.client.rpc import Call
from myriad.client.transport import AsyncTransport

P = ParamSpec("P")
T = TypeVar("T")
Via = TypeVar("Via", covariant=True)


class Sender(Protocol):
    def send(self, call: Call[T]) -> T: ...


class Part(Generic[Via]):
    """With a `Sender` its methods block, and with an `AsyncTransport` they are awaited."""

    _is_async: ClassVar[bool] = False

    def __init__(self, transport: Via) -> None:
        self._transport = transport


class _Method(Generic[P, T]):
    _blocking: Callable[..., T]
    _awaited: Callable[..., Coroutine[Any, Any, T]]

    @overload
    def __get__(
        self, part: Part[AsyncTransport], owner: Any
    ) -> Callable[P, Coroutine[Any, Any, T]]: ...

    @overload
    def __get__(self, part: Part[Sender], owner: Any) -> Callable[P, T]: ...

    def __get__(self, part: Any, owner: Any) -> Any:
        return (self._awaited if owner._is_async else self._blocking).__get__(part, owner)


class one_call(_Method[P, T]):
    def __init__(self, method: Callable[Concatenate[Any, P], Call[T]]) -> None:
        @functools.wraps(method)
        def blocking(part: Part[Sender], /, *args: P.args, **kwargs: P.kwargs) -> T:
            return part._transport.send(method(part, *args, **kwargs))

        @functools.wraps(method)
        async def awaited(part: Part[AsyncTransport], /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await part._transport.send(method(part, *args, **kwargs))

        self._blocking, self._awaited = blocking, awaited


class several_calls(_Method[P, T]):
    """In the asyncio client, callbacks such as `progress` are called from another thread."""

    def __init__(self, method: Callable[Concatenate[Any, P], T]) -> None:
        @functools.wraps(method)
        async def awaited(part: Part[AsyncTransport], /, *args: P.args, **kwargs: P.kwargs) -> T:
            return await in_thread(
                part._transport, lambda sender: method(self._owner(sender), *args, **kwargs)
            )

        self._blocking, self._awaited = method, awaited

    def __set_name__(self, owner: Callable[[Sender], Any], name: str) -> None:
        self._owner = owner


class _Bridge:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self.abandoned = False

    def send(self, call: Call[T]) -> T:
        if self.abandoned:
            raise CancelledError
        return asyncio.run_coroutine_threadsafe(self._transport.send(call), self._loop).result()


async def in_thread(transport: AsyncTransport, work: Callable[[Sender], T]) -> T:
    """If the caller is cancelled, the work stops at its next call."""
    bridge = _Bridge(transport)
    try:
        return await asyncio.to_thread(work, bridge)
    finally:
        bridge.abandoned = True


class LazyPart(Generic[T]):
    """It is imported on first use, since a command needs one part and should start quickly."""

    def __init__(self, module: str, class_name: str) -> None:
        self._module, self._class_name = module, class_name

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, client: Any, owner: Any) -> T:
        kind = getattr(import_module(f"myriad.client.{self._module}"), self._class_name)
        if owner._is_async and not kind._is_async:
            kind = type(f"Async{self._class_name}", (kind,), {"_is_async": True})
        if client is None:
            return kind  # type: ignore[no-any-return]
        part: T = kind(client._transport)
        setattr(client, self._name, part)
        return part
