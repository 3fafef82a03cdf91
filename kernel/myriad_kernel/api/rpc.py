"""Serving gRPC: the one place where callers are identified and errors become statuses."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Any, NoReturn, Protocol, TypeVar

import grpc
import structlog
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from myriad.errors import MyriadError, Unavailable
from myriad.resources import Role
from myriad.wire.status import to_status
from myriad_kernel.access import Caller, Gate

Handler = TypeVar("Handler", bound=Callable[..., Any])
Context = grpc.aio.ServicerContext[Any, Any]
log = structlog.get_logger()

_OPTIONS = (
    # With gRPC's default, a second server would share the port and get half of the calls.
    ("grpc.so_reuseport", 0),
    # A chat request with its images may have 16 MiB.
    ("grpc.max_receive_message_length", 17 * 2**20),
)


class Service(Protocol):
    """Has a method `(request, caller)` for each RPC of its descriptor, marked with `needs`."""

    @property
    def descriptor(self) -> Any: ...


def needs(role: Role, audited: bool = True) -> Callable[[Handler], Handler]:
    """Declare the lowest role that may call a handler. One that declares none is refused.

    What a viewer may not do goes into the audit log, except everyday work such as a chat.
    """

    def declare(handler: Handler) -> Handler:
        handler.role = role  # type: ignore[attr-defined]
        handler.audited = audited and role is not Role.VIEWER  # type: ignore[attr-defined]
        return handler

    return declare


class RpcServer:
    def __init__(self, host: str, port: int, gate: Gate) -> None:
        """Take the port. Calls are answered only after `start`."""
        self._gate = gate
        self._server = grpc.aio.server(options=_OPTIONS)
        self._health = health.aio.HealthServicer()
        try:
            self.address = f"{host}:{self._server.add_insecure_port(f'{host}:{port}')}"
        except RuntimeError:
            raise Unavailable(
                f"Cannot listen on {host}:{port}. Choose another with --port; 0 picks a free one.",
                "PORT_IN_USE",
            ) from None
        # For what the server itself runs, such as apps.
        self.local_address = self.address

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

    def _handler(self, service: Service, method: Any) -> "grpc.RpcMethodHandler[Any, Any]":
        handle = getattr(service, method.name)
        role = getattr(handle, "role", None)

        async def unary(request: Any, context: Context) -> Any:
            try:
                reply: Awaitable[Any] = handle(request, self._caller(context, role))
                return await reply
            except Exception as error:
                await _abort(context, method.name, error)

        async def stream(request: Any, context: Context) -> AsyncIterator[Any]:
            try:
                async with aclosing(handle(request, self._caller(context, role))) as replies:
                    async for reply in replies:
                        yield reply
            except Exception as error:
                await _abort(context, method.name, error)

        parse = GetMessageClass(method.input_type).FromString
        serialize = GetMessageClass(method.output_type).SerializeToString
        if method.server_streaming:
            return grpc.unary_stream_rpc_method_handler(stream, parse, serialize)
        return grpc.unary_unary_rpc_method_handler(unary, parse, serialize)

    def _caller(self, context: Context, role: Role | None) -> Caller:
        header = dict(context.invocation_metadata() or ()).get("authorization", "")
        return self._gate.admit(str(header), role)


async def _abort(context: Context, method: str, error: Exception) -> NoReturn:
    if not isinstance(error, MyriadError):
        log.error("rpc_failed", method=method, exc_info=error)
        error = MyriadError(f"{method} failed inside the server. Its log has the details.")
    await context.abort(*to_status(error))
