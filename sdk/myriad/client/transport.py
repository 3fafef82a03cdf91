"""Carrying calls to the server, with deadlines and retries: blocking, and for asyncio."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import grpc

from myriad.client.connection import CHANNEL_OPTIONS, Backoff, Connection, Deadline
from myriad.client.rpc import Call, Page
from myriad.errors import MyriadError, Unauthenticated, Unavailable
from myriad.home import Home
from myriad.wire.status import from_status

T = TypeVar("T")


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
        self._connection: Connection | None = None

    def _connect(self) -> tuple[Connection, Any]:
        settings = self.settings
        connection = self._connection = self._connection or Connection.find(
            settings.address, settings.token, settings.home, settings.ca_file
        )
        if connection.address not in self._channels:
            self._channels[connection.address] = self._open(connection)
        return connection, self._channels[connection.address]

    def _open(self, connection: Connection) -> Any:
        if connection.tls is None:
            return self._stack.insecure_channel(connection.address, CHANNEL_OPTIONS)
        # The address has `localhost` resolved already.
        options = (*CHANNEL_OPTIONS, ("grpc.ssl_target_name_override", connection.tls.host))
        credentials = grpc.ssl_channel_credentials(connection.tls.authorities)
        return self._stack.secure_channel(connection.address, credentials, options)

    def _error(self, failure: grpc.RpcError, connection: Connection) -> MyriadError:
        error = from_status(failure, connection.address)
        if isinstance(error, Unavailable | Unauthenticated):
            self._connection = None  # The home may name another port by now, or another token.
        return error

    def _patience(self, call: Call[T], timeout_s: float | None) -> tuple[Deadline, Backoff]:
        timeout_s, retry_s = timeout_s or self.settings.timeout_s, self.settings.retry_s
        return Deadline(timeout_s), Backoff(retry_s * call.repeatable, retry_s and timeout_s)

    def _stream_patience(self, timeout_s: float | None) -> tuple[Deadline, Backoff]:
        """Only a refusal at the gate is retried, since it comes before any reply."""
        turn_s = self.settings.retry_s and (timeout_s or self.settings.timeout_s)
        return Deadline(timeout_s), Backoff(0, turn_s)


class Transport(_Channels):
    def __init__(self, settings: ClientSettings) -> None:
        super().__init__(settings, grpc)

    def collect(self, page_call: Callable[[str], Call[Page[T]]]) -> list[T]:
        page = self.send(page_call(""))
        items = page.items
        while page.next_token:
            page = self.send(page_call(page.next_token))
            items += page.items
        return items

    def send(self, call: Call[T], timeout_s: float | None = None) -> T:
        deadline, backoff = self._patience(call, timeout_s)
        while True:
            connection, channel = self._connect()
            method = channel.unary_unary(call.path)
            try:
                return call.read(method(call.request, deadline.left_s, connection.metadata))
            except grpc.RpcError as failure:
                time.sleep(backoff.delay_s(self._error(failure, connection)))

    def stream(self, call: Call[T], timeout_s: float | None) -> Generator[T, None, None]:
        deadline, backoff = self._stream_patience(timeout_s)
        while True:
            connection, channel = self._connect()
            method = channel.unary_stream(call.path)
            replies = method(call.request, deadline.left_s, connection.metadata)
            try:
                yield from map(call.read, replies)
                return
            except grpc.RpcError as failure:
                time.sleep(backoff.delay_s(self._error(failure, connection)))
            finally:
                replies.cancel()

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()


class AsyncTransport(_Channels):
    def __init__(self, settings: ClientSettings) -> None:
        super().__init__(settings, grpc.aio)

    async def collect(self, page_call: Callable[[str], Call[Page[T]]]) -> list[T]:
        page = await self.send(page_call(""))
        items = page.items
        while page.next_token:
            page = await self.send(page_call(page.next_token))
            items += page.items
        return items

    async def send(self, call: Call[T], timeout_s: float | None = None) -> T:
        deadline, backoff = self._patience(call, timeout_s)
        while True:
            connection, channel = self._connect()
            method = channel.unary_unary(call.path)
            try:
                reply = method(call.request, timeout=deadline.left_s, metadata=connection.metadata)
                return call.read(await reply)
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
                    yield call.read(reply)
                return
            except grpc.RpcError as failure:
                await asyncio.sleep(backoff.delay_s(self._error(failure, connection)))
            finally:
                replies.cancel()

    async def close(self) -> None:
        while self._channels:
            await self._channels.popitem()[1].close()
