"""Carrying calls to the server, with deadlines and retries: blocking, and for asyncio."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc

from myriad.client.call import Call, Page
from myriad.client.connection import CHANNEL_OPTIONS, Backoff, Deadline, Endpoint
from myriad.errors import MyriadError, Unavailable
from myriad.home import Home
from myriad.wire.status import from_status

T = TypeVar("T")


@dataclass(frozen=True)
class Settings:
    address: str | None
    token: str | None = field(repr=False)
    timeout_s: float
    retry_s: float
    reconnect_s: float
    home: Home = field(default_factory=Home.from_environment)


class _Channels:
    def __init__(self, settings: Settings, stack: Any) -> None:
        self.settings = settings
        self._stack = stack
        self._channels: dict[str, Any] = {}
        self._endpoint: Endpoint | None = None

    def _connect(self) -> tuple[Endpoint, Any]:
        settings = self.settings
        self._endpoint = self._endpoint or Endpoint.find(
            settings.address, settings.token, settings.home
        )
        address = self._endpoint.address
        if address not in self._channels:
            self._channels[address] = (
                self._stack.secure_channel(address, grpc.ssl_channel_credentials(), CHANNEL_OPTIONS)
                if self._endpoint.needs_tls
                else self._stack.insecure_channel(address, CHANNEL_OPTIONS)
            )
        return self._endpoint, self._channels[address]

    def _error(self, failure: grpc.RpcError, endpoint: Endpoint) -> MyriadError:
        error = from_status(failure, endpoint.address)
        if isinstance(error, Unavailable):
            self._endpoint = None  # A restarted server may have moved to another port.
        return error

    def _patience(self, call: Call[T], timeout_s: float | None) -> tuple[Deadline, Backoff]:
        deadline = Deadline(timeout_s or self.settings.timeout_s)
        return deadline, Backoff(self.settings.retry_s * call.repeatable)


class Transport(_Channels):
    def __init__(self, settings: Settings) -> None:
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
            endpoint, channel = self._connect()
            method = channel.unary_unary(call.path)
            try:
                return call.read(method(call.request, deadline.left_s, endpoint.metadata))
            except grpc.RpcError as failure:
                time.sleep(backoff.delay_s(self._error(failure, endpoint)))

    def stream(self, call: Call[T], timeout_s: float | None) -> Generator[T, None, None]:
        endpoint, channel = self._connect()
        method = channel.unary_stream(call.path)
        replies = method(call.request, timeout_s, endpoint.metadata)
        try:
            yield from map(call.read, replies)
        except grpc.RpcError as failure:
            raise self._error(failure, endpoint) from None
        finally:
            replies.cancel()

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()


class AsyncTransport(_Channels):
    def __init__(self, settings: Settings) -> None:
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
            endpoint, channel = self._connect()
            method = channel.unary_unary(call.path)
            try:
                reply = method(call.request, timeout=deadline.left_s, metadata=endpoint.metadata)
                return call.read(await reply)
            except grpc.RpcError as failure:
                await asyncio.sleep(backoff.delay_s(self._error(failure, endpoint)))

    async def stream(self, call: Call[T], timeout_s: float | None) -> AsyncGenerator[T, None]:
        endpoint, channel = self._connect()
        method = channel.unary_stream(call.path)
        replies = method(call.request, timeout=timeout_s, metadata=endpoint.metadata)
        try:
            async for reply in replies:
                yield call.read(reply)
        except grpc.RpcError as failure:
            raise self._error(failure, endpoint) from None
        finally:
            replies.cancel()

    async def close(self) -> None:
        while self._channels:
            await self._channels.popitem()[1].close()
