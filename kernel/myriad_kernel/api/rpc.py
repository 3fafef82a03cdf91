"""Serving gRPC: every handler declares who may call it, and the gate sees to that."""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from inspect import isasyncgenfunction
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from urllib.parse import unquote

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from myriad.errors import InvalidInput, Unavailable
from myriad.resources import Role
from myriad.wire.status import to_status
from myriad_kernel.access import Call, Gate
from myriad_kernel.access.calls import arriving
from myriad_kernel.api.requests import parsed, subject_of
from myriad_kernel.store.serial import serially

if TYPE_CHECKING:
    from starlette.requests import Request

Handler = TypeVar("Handler", bound=Callable[..., Any])
Context = grpc.aio.ServicerContext[Any, Any]

_OPTIONS = (
    # With gRPC's default, a second server would share the port and get half of the calls.
    ("grpc.so_reuseport", 0),
    # A chat request with its images may have 16 MiB.
    ("grpc.max_receive_message_length", 17 * 2**20),
    # A client that knows a standby pings each second, for which it would be cut off.
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.server_handshake_timeout_ms", 10_000),
)


class Service(Protocol):
    """Has a method `(request, caller)` for each RPC of its descriptor, marked with `needs`.

    Where the client streams, a third argument gives its later requests.
    """

    @property
    def descriptor(self) -> Any: ...


def needs(role: Role, audited: bool = True) -> Callable[[Handler], Handler]:
    """Declare the lowest role that may call a handler. One that declares none is refused.

    What a viewer may not do goes into the audit log, except reading and everyday work such as a
    chat, which say `audited=False`.
    """

    def declare(handler: Handler) -> Handler:
        handler.role = role  # type: ignore[attr-defined]
        handler.audited = audited and role is not Role.VIEWER  # type: ignore[attr-defined]
        return handler

    return declare


def relay(request: "Request", handle: Callable[..., Any], message: Message) -> Any:
    """Call an RPC's handler from a guarded HTTP route, under the handler's own rules.

    As with the handler itself, the result is to be awaited, or iterated if it streams.
    """
    call: Call = request.state.call
    call.action = handle.__name__
    return _start(call, handle, message)


class RpcServer:
    def __init__(
        self, host: str, port: int, gate: Gate, tls: grpc.ServerCredentials | None = None
    ) -> None:
        """Take the port. Calls are answered only after `start`."""
        self._gate = gate
        self._server = grpc.aio.server(options=_OPTIONS)
        self._health = health.aio.HealthServicer()
        try:
            if tls:
                self.port = self._server.add_secure_port(f"{host}:{port}", tls)
            else:
                self.port = self._server.add_insecure_port(f"{host}:{port}")
        except RuntimeError:
            raise Unavailable(
                f"Cannot listen on {host}:{port}. Choose another with --port; 0 picks a free one.",
                "PORT_IN_USE",
            ) from None
        self.address = f"{host}:{self.port}"
        # For clients on this machine, which no certificate need name. They still need a token.
        self.local_address = self._listen_locally() if tls else self.address

    async def start(self, services: Sequence[Service]) -> None:
        names = [service.descriptor.full_name for service in services]
        for name, service in zip(names, services, strict=True):
            handlers = {m.name: self._handler(service, m) for m in service.descriptor.methods}
            generic = grpc.method_handlers_generic_handler(name, handlers)
            self._server.add_generic_rpc_handlers([generic])
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        # Health and reflection need no token: they tell nothing that protos/ does not.
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        standard = [health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection([*names, *standard], self._server)
        await self._server.start()

    async def stop(self) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace=0.5)

    def _listen_locally(self) -> str:
        if sys.platform != "linux":
            return f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        address = f"unix-abstract:myriad-{secrets.token_hex(8)}"
        self._server.add_insecure_port(address)
        return address

    def _handler(self, service: Service, method: Any) -> "grpc.RpcMethodHandler[Any, Any]":
        """Requests are taken as streams of one, so that a stranger's is refused unread."""
        handle = getattr(service, method.name)

        async def answer(_requests: object, context: Context) -> Message | None:
            call = Call("grpc", method.name, _peer(context), method.server_streaming)
            trailers = (("x-request-id", call.request_id),)
            context.set_trailing_metadata(trailers)
            with self._gate.watching(call):
                try:
                    return await self._answer(call, handle, method, context)
                except grpc.aio.BaseError:  # As from writing to a caller that has hung up.
                    raise asyncio.CancelledError from None
                except Exception as error:
                    code, message, details = to_status(call.fail(error))
            return await context.abort(code, message, (*details, *trailers))

        serialize = GetMessageClass(method.output_type).SerializeToString
        if method.server_streaming:
            return grpc.stream_stream_rpc_method_handler(answer, None, serialize)
        return grpc.stream_unary_rpc_method_handler(answer, None, serialize)

    async def _answer(
        self, call: Call, handle: Any, method: Any, context: Context
    ) -> Message | None:
        header = dict(context.invocation_metadata() or ()).get("authorization", "")
        async with self._gate.admitting(call, str(header)):
            kind = GetMessageClass(method.input_type)
            request = parsed(kind, await _read(context))
            later = [_later(kind, context)] if method.client_streaming else []
            if not call.streams:
                reply: Message = await _start(call, handle, request)
                return reply
            async with aclosing(_start(call, handle, request, *later)) as replies:
                async for reply in replies:
                    await context.write(reply)
            return None


def _start(call: Call, handle: Any, request: Message, *later: object) -> Any:
    call.subject = subject_of(request)
    is_trial = getattr(request, "validate_only", False)
    call.audited = getattr(handle, "audited", False) and not is_trial
    start = partial(handle, request, call.authorized(getattr(handle, "role", None)), *later)
    return _change(call, start) if call.audited and not isasyncgenfunction(handle) else start()


async def _change(call: Call, start: Callable[[], Awaitable[Message]]) -> Message:
    if call.writable:
        await call.writable()
    reply = await serially(start())
    # Only the reply knows the id of what was made.
    call.subject = subject_of(reply) or call.subject
    return reply


async def _read(context: Context) -> bytes:
    async with arriving():
        raw = await context.read()
    if not isinstance(raw, bytes):
        raise InvalidInput("The call has no request.")
    return raw


async def _later(kind: type[Message], context: Context) -> AsyncIterator[Message]:
    with suppress(grpc.aio.BaseError):  # The call has ended.
        while isinstance(raw := await context.read(), bytes):
            yield parsed(kind, raw)


def _peer(context: Context) -> str:
    family, _, address = unquote(context.peer()).partition(":")
    return address.rpartition(":")[0].strip("[]") if family.startswith("ip") else "local"
