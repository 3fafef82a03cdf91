"""The HTTP port."""

import asyncio
import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from myriad.errors import InvalidInput, Unavailable
from myriad_kernel.api.http import OpenRoute
from myriad_ops.server.tls import Tls

_LONGEST_HEAD_BYTES = 32 * 2**10
_HEAD_WALL_S = 10.0


async def _health(request: Request) -> Response:
    """It answers if the event loop turns, which is all that a restart could mend."""
    return JSONResponse({"status": "ok"})


HEALTH = OpenRoute("/healthz", _health)


def listen(host: str, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        if isinstance(error, socket.gaierror) or error.errno == errno.EADDRNOTAVAIL:
            raise InvalidInput(f"--host {host}: this machine has no such address.") from None
        raise Unavailable(
            f"Cannot listen on {host}:{port}: {os.strerror(error.errno or 0)}. "
            f"Choose another with {option}; 0 picks a free one.",
            "PORT_IN_USE",
        ) from None
    # Connections inherit this. asyncio would not set it on such a socket, and every body would
    # then wait 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class HttpServer(uvicorn.Server):
    def __init__(self, app: ASGIApp, tls: Tls | None = None) -> None:
        config = uvicorn.Config(
            app,
            http=_ImpatientProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="error",
            server_header=False,
            # Anyone can send X-Forwarded-For, and the audit log would believe it.
            proxy_headers=False,
            h11_max_incomplete_event_size=_LONGEST_HEAD_BYTES,
            ssl_certfile=tls.cert if tls else None,
            ssl_keyfile=tls.key if tls else None,
        )
        super().__init__(config)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are for the server as a whole.


class _ImpatientProtocol(H11Protocol):
    """Uvicorn itself would wait for a request's headers for ever."""

    _timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._await_head()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def _await_head(self) -> None:
        self._timer = self.loop.call_later(_HEAD_WALL_S, self._close_if_still_at, self.cycle)

    def _close_if_still_at(self, answered: object) -> None:
        if self.cycle is answered:
            self.transport.close()
