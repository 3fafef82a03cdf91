"""The HTTP port."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from myriad.errors import Unavailable


class HttpServer(uvicorn.Server):
    def __init__(self, host: str, port: int) -> None:
        """Take the port. Requests are answered only during `answer`."""
        # The interactive API pages would load their scripts from a public CDN.
        app = FastAPI(title="Myriad", docs_url=None, redoc_url=None, openapi_url=None)
        app.get("/healthz")(_health)
        super().__init__(uvicorn.Config(app, log_level="error", lifespan="off"))
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host.strip("[]"), port), family=family)
        except OSError:
            raise Unavailable(
                f"Cannot listen on {host}:{port}. Choose another with --http-port; "
                "0 picks a free one.",
                "PORT_IN_USE",
            ) from None
        self.url = f"http://{host}:{self._socket.getsockname()[1]}"

    async def answer(self) -> None:
        await self.serve([self._socket])

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Signals are for the server as a whole.


async def _health() -> dict[str, str]:
    return {"status": "ok"}
