"""The two ports, and the gate behind them."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Engine

from myriad.errors import InvalidInput
from myriad_kernel.access import Gate
from myriad_kernel.api.http import behind_gate
from myriad_kernel.api.rpc import RpcServer
from myriad_kernel.store.records import Store
from myriad_ops.server.http import HttpServer, listen
from myriad_ops.server.ownership import load_callers, write_private
from myriad_ops.server.part import Part
from myriad_ops.server.settings import Settings


@contextmanager
def claimed_ports(settings: Settings) -> Iterator[HttpServer]:
    """A port that is taken should fail before anything slow has started."""
    if settings.host.strip("[]") not in ("127.0.0.1", "::1"):
        raise InvalidInput(
            f"--host {settings.host}: the server listens on loopback only, because tokens would "
            "cross the network in the clear. Put a TLS proxy or an SSH tunnel in front of it."
        )
    listen(settings.host, settings.port, "--port").close()
    with listen(settings.host, settings.http_port, "--http-port") as listener:
        yield HttpServer(listener)


class Ports(Part):
    def __init__(self, settings: Settings, http: HttpServer, engine: Engine, store: Store) -> None:
        self._home, self.http = settings.home, http
        self.gate = Gate(load_callers(settings.home, store))
        self._rpc = RpcServer(settings.host, settings.port, self.gate)
        self.address, self.local_address = self._rpc.address, self._rpc.local_address
        self.http_url = settings.public_url or http.url

    async def open(self, parts: Sequence[Part], tasks: asyncio.TaskGroup) -> None:
        for route in (route for part in parts for route in part.routes):
            self.http.app.router.routes.append(behind_gate(route, self.gate))
        tasks.create_task(self.http.answer())
        await self._rpc.start([service for part in parts for service in part.services])

    def announce(self) -> None:
        """Tell local clients that the server is ready."""
        write_private(self._home.address_file, self.address)

    async def close(self) -> None:
        await self._rpc.stop()
