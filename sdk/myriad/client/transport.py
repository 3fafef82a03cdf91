"""Carrying calls to the server, with deadlines and retries: blocking, and for asyncio."""

import asyncio
import os
import threading
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

import grpc

from myriad.client.connection import (
    CHANNEL_OPTIONS,
    FAILOVER_OPTIONS,
    LEADER_GONE,
    Backoff,
    Connection,
    Deadline,
)
from myriad.client.rpc import Call
from myriad.errors import DeadlineExceeded, MyriadError, Unauthenticated, Unavailable
from myriad.home import Home
from myriad.wire.status import NeverSent, from_status

T = TypeVar("T")
# The call for what follows an item of a stream, or for all of it after None.
Resume = Callable[[T | None], Call[T]]

_TOO_LATE = "The server did not answer in time."
_FAILOVER_S = 20.0
# A server that broke off a call may be frozen, and each try at it would take seconds in which the
# standby gets ready.
_AVOID_S = 3.0


@dataclass(frozen=True)
class ClientSettings:
    address: str | None
    token: str | None = field(repr=False)
    ca_file: str | Path | None
    timeout_s: float
    retry_s: float
    reconnect_s: float
    home: Home = field(default_factory=Home.from_environment)


class _Channels:
    def __init__(self, settings: ClientSettings, stack: Any) -> None:
        self.settings = settings
        self._stack = stack
        self._channels: dict[str, Any] = {}
        self._connections: list[Connection] = []
        # Of the server to call. It stays with one for as long as that answers.
        self._choice = 0
        self._avoided_until_s: dict[int, float] = defaultdict(float)
        has_standby = "," in (settings.address or os.environ.get("MYRIAD_ADDRESS", ""))
        self._failover_s = _FAILOVER_S if settings.retry_s and has_standby else 0.0

    def _connect(self) -> tuple[Connection, Any]:
        settings = self.settings
        connections = self._connections = self._connections or Connection.find(
            settings.address, settings.token, settings.home, settings.ca_file
        )
        connection = connections[self._choice % len(connections)]
        if connection.address not in self._channels:
            self._channels[connection.address] = self._open(connection, len(connections) > 1)
        return connection, self._channels[connection.address]

    def _open(self, connection: Connection, has_others: bool) -> Any:
        options: tuple[tuple[str, object], ...] = CHANNEL_OPTIONS
        options += FAILOVER_OPTIONS if has_others else ()
        if connection.tls is None:
            return self._stack.insecure_channel(connection.address, options)
        # The address has `localhost` resolved already.
        options += (("grpc.ssl_target_name_override", connection.tls.host),)
        credentials = grpc.ssl_channel_credentials(connection.tls.authorities)
        return self._stack.secure_channel(connection.address, credentials, options)

    def _error(self, failure: grpc.RpcError, connection: Connection) -> MyriadError:
        error, connections = from_status(failure, connection.address), self._connections
        if error.reason in (*LEADER_GONE, "TLS_FAILED") and connection in connections:
            self._move_on(connections.index(connection), error)
        if isinstance(error, Unavailable | Unauthenticated) and len(connections) < 2:
            self._connections = []  # The home may name another port by now, or another token.
        return error

    def _move_on(self, place: int, error: MyriadError) -> None:
        """By place, so that calls which fail together move on only once."""
        now_s = time.monotonic()
        if error.reason == "SERVER_UNREACHABLE" and not isinstance(error, NeverSent):
            self._avoided_until_s[place] = now_s + _AVOID_S
        count = len(self._connections)
        later = [(place + step) % count for step in range(1, count + 1)]
        self._choice = next((it for it in later if self._avoided_until_s[it] <= now_s), later[0])

    def _patience(self, call: Call[T]) -> tuple[Deadline, Backoff]:
        timeout_s, retry_s = call.timeout_s or self.settings.timeout_s, self.settings.retry_s
        turn_s = retry_s and timeout_s
        return Deadline(timeout_s), Backoff(retry_s * call.repeatable, turn_s, self._failover_s)

    def _stream_patience(self, timeout_s: float | None) -> tuple[Deadline, Backoff]:
        """Only what comes before any reply is retried: a refusal at the gate, or no connection."""
        turn_s = self.settings.retry_s and (timeout_s or self.settings.timeout_s)
        return Deadline(timeout_s), Backoff(0, turn_s, self._failover_s)


class Transport(_Channels):
    def __init__(self, settings: ClientSettings) -> None:
        super().__init__(settings, grpc)

    def send(self, call: Call[T]) -> T:
        deadline, backoff = self._patience(call)
        while True:
            connection, channel = self._connect()
            method = channel.unary_unary(call.path)
            try:
                result = call.read(method(call.request, deadline.left_s, connection.metadata))
                if not isinstance(result, Call):
                    return result
                call, (deadline, backoff) = result, self._patience(result)
            except grpc.RpcError as failure:
                time.sleep(backoff.delay_s(self._error(failure, connection)))

    def stream(self, call: Call[T], timeout_s: float | None) -> Generator[T, None, None]:
        deadline, backoff = self._stream_patience(timeout_s)
        while True:
            connection, channel = self._connect()
            method = channel.unary_stream(call.path)
            replies = method(call.request, deadline.left_s, connection.metadata)
            try:
                yield from cast("Iterator[T]", map(call.read, replies))
                return
            except grpc.RpcError as failure:
                time.sleep(backoff.delay_s(self._error(failure, connection)))
            finally:
                replies.cancel()

    def exchange(self, call: Call[T], later: Iterable[bytes]) -> Generator[T, None, None]:
        """A stream both ways, which is never repeated once it has been sent.

        Another thread sends the `later` requests, once the first has been answered.
        """
        _, backoff = self._stream_patience(None)
        while True:
            try:
                return (yield from self._exchange(call, later))
            except NeverSent as error:
                time.sleep(backoff.delay_s(error))

    def _exchange(self, call: Call[T], later: Iterable[bytes]) -> Generator[T, None, None]:
        answered, is_open = threading.Event(), True

        def requests() -> Iterator[bytes]:
            yield call.request
            answered.wait()
            yield from later if is_open else ()

        connection, channel = self._connect()
        replies = channel.stream_stream(call.path)(requests(), None, connection.metadata)
        try:
            for reply in replies:
                answered.set()
                yield cast(T, call.read(reply))
        except grpc.RpcError as failure:
            raise self._error(failure, connection) from None
        finally:
            is_open = False
            answered.set()
            replies.cancel()

    def follow(
        self, resume: Resume[T], timeout_s: float | None, gap: T | None = None
    ) -> Generator[T, None, None]:
        """A stream that outlasts a restart of the server. `gap` is yielded where it broke."""
        deadline, backoff, item = Deadline(timeout_s), Backoff(self.settings.reconnect_s), None
        while deadline.left_s != 0:
            began_s = time.monotonic()
            try:
                for item in self.stream(resume(item), deadline.left_s):  # noqa: B020
                    backoff.succeeded()
                    yield item
                return
            except MyriadError as error:
                time.sleep(backoff.delay_after_s(error, began_s))
            if gap:
                yield gap
        raise DeadlineExceeded(_TOO_LATE)

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()


class AsyncTransport(_Channels):
    def __init__(self, settings: ClientSettings) -> None:
        super().__init__(settings, grpc.aio)

    async def send(self, call: Call[T]) -> T:
        deadline, backoff = self._patience(call)
        while True:
            connection, channel = self._connect()
            method = channel.unary_unary(call.path)
            try:
                reply = method(call.request, timeout=deadline.left_s, metadata=connection.metadata)
                if not isinstance(result := call.read(await reply), Call):
                    return result
                call, (deadline, backoff) = result, self._patience(result)
            except grpc.RpcError as failure:
                await asyncio.sleep(backoff.delay_s(self._error(failure, connection)))

    async def stream(self, call: Call[T], timeout_s: float | None) -> AsyncGenerator[T, None]:
        deadline, backoff = self._stream_patience(timeout_s)
        while True:
            connection, channel = self._connect()
            method = channel.unary_stream(call.path)
            replies = method(call.request, timeout=deadline.left_s, metadata=connection.metadata)
            try:
                async for reply in replies:
                    yield cast(T, call.read(reply))
                return
            except grpc.RpcError as failure:
                await asyncio.sleep(backoff.delay_s(self._error(failure, connection)))
            finally:
                replies.cancel()

    async def follow(
        self, resume: Resume[T], timeout_s: float | None, gap: T | None = None
    ) -> AsyncGenerator[T, None]:
        deadline, backoff, item = Deadline(timeout_s), Backoff(self.settings.reconnect_s), None
        while deadline.left_s != 0:
            began_s = time.monotonic()
            try:
                async with aclosing(self.stream(resume(item), deadline.left_s)) as items:
                    async for item in items:
                        backoff.succeeded()
                        yield item
                return
            except MyriadError as error:
                await asyncio.sleep(backoff.delay_after_s(error, began_s))
            if gap:
                yield gap
        raise DeadlineExceeded(_TOO_LATE)

    async def close(self) -> None:
        while self._channels:
            await self._channels.popitem()[1].close()
