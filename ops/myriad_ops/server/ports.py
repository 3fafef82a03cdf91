"""The two ports, and the gate behind them."""

import asyncio
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Engine

from myriad_kernel.access import Gate
from myriad_kernel.access.audit import AuditLog
from myriad_kernel.access.links import SuspendedLinks
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.access.tokens import Tokens
from myriad_kernel.api.access import AccessService
from myriad_kernel.api.http import application
from myriad_kernel.api.rpc import RpcServer
from myriad_kernel.api.secrets import SecretService
from myriad_kernel.store.records import Store
from myriad_ops.server.http import HttpServer, listen
from myriad_ops.server.ownership import keep_admin_token, write_private
from myriad_ops.server.part import Part
from myriad_ops.server.settings import Settings
from myriad_ops.server.tls import Tls, public_host


@dataclass(frozen=True)
class Claim:
    http_socket: socket.socket
    tls: Tls | None


@contextmanager
def claimed_ports(settings: Settings) -> Iterator[Claim]:
    """A port that is taken, or a bad certificate, should fail before anything slow has started."""
    tls = Tls.load(settings)
    listen(settings.host, settings.port, "--port").close()
    with listen(settings.host, settings.http_port, "--http-port") as http_socket:
        yield Claim(http_socket, tls)


class Ports(Part):
    def __init__(self, settings: Settings, claim: Claim, engine: Engine, store: Store) -> None:
        self._home, self._claim, tls = settings.home, claim, claim.tls
        self.gate = Gate(most_calls_per_s=settings.most_calls_per_s)
        self.audit = AuditLog(engine)
        self.gate.observe(self.audit.note)
        self.tokens = Tokens(engine, self.gate)
        self.tokens.follow(store.spec() or settings.cluster)
        self.tokens.after_revoking = partial(keep_admin_token, settings.home, self.tokens)
        keep_admin_token(settings.home, self.tokens)
        self.links = SuspendedLinks(engine, self.gate)
        self.secrets = SecretStore(settings.home.secrets_folder)
        self.services = [
            AccessService(self.tokens, self.links, self.audit),
            SecretService(self.secrets, self.tokens),
        ]

        credentials = tls.credentials if tls else None
        self._rpc = RpcServer(settings.host, settings.port, self.gate, credentials)
        host, http_port = public_host(settings.host, tls), claim.http_socket.getsockname()[1]
        self.address, self.local_address = f"{host}:{self._rpc.port}", self._rpc.local_address
        self.http_url = settings.public_url or f"{'https' if tls else 'http'}://{host}:{http_port}"

    async def open(self, parts: Sequence[Part], tasks: asyncio.TaskGroup) -> None:
        app = application([route for part in parts for route in part.routes], self.gate)
        tasks.create_task(HttpServer(app, self._claim.tls).serve([self._claim.http_socket]))
        await self._rpc.start([service for part in parts for service in part.services])

    async def run(self) -> None:
        await self.audit.run()

    def announce(self) -> None:
        """Tell local clients that the server is ready."""
        write_private(self._home.address_file, self.local_address)

    async def close(self) -> None:
        await self._rpc.stop()
        self.audit.store()
