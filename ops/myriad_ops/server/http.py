"""The HTTP port."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from myriad.errors import Unavailable


def listen(host: str, port: int, option: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family)
    except OSError:
        raise Unavailable(
            f"Cannot listen on {host}:{port}. Choose another with {option}; 0 picks a free one.",
            "PORT_IN_USE",
        ) from None


class HttpServer(uvicorn.Server):
    def __init__(self, listener: socket.socket) -> None:
        # The interactive API pages would load their scripts from a public CDN.
        self.app = FastAPI(title="Myriad", docs_url=None, redoc_url=None, openapi_url=None)
        self.app.get("/healthz")(_health)
        super().__init__(uvicorn.Config(self.app, log_level="error", lifespan="off"))
        self._socket = listener
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def answer(self) -> None:
        await self.serve([self._socket])

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are for the server as a whole.


async def _health() -> dict[str, str]:
    return {"status": "ok"}
