"""The registry behind real gRPC and SQLite, in a thread, so that tests can also reach inside."""

import asyncio
import inspect
import threading

import pytest

from myriad import Client
from myriad.resources import Role
from myriad_kernel.access import Caller, Gate
from myriad_kernel.api.rpc import RpcServer
from myriad_modelbuilder.models.registry.api import RegistryService
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.store import migrate
from tests.databases import open_database

CALLERS = {
    "admin": Caller("admin", "default", Role.ADMIN),
    "user": Caller("user", "default", Role.USER),
    "viewer": Caller("viewer", "default", Role.VIEWER),
    "other": Caller("other", "vision", Role.USER),
}


class Site:
    def __init__(self, home):
        self.home, self.in_use, self._clients = home, set(), []
        self.quotas = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        self.run(self._start)

    def run(self, work):
        """Call `work` on the server's loop."""

        async def call():
            result = work()
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def client(self, token="user"):
        self._clients.append(Client(self.address, token, retry_s=0))
        return self._clients[-1]

    def stored(self, folder="blobs"):
        return sorted((self.home / "registry" / folder).iterdir())

    def restart(self):
        self.run(self._stop)
        self.run(self._start)

    def close(self):
        self.run(self._stop)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start(self):
        self.engine = open_database(self.home / "myriad.db")
        migrate(self.engine)
        self.registry = Registry(
            self.engine, self.home / "registry", lambda _: self.in_use, self.quotas.get
        )
        gate = Gate()
        for token, caller in CALLERS.items():
            gate.grant(token, caller)
        self._rpc = RpcServer("127.0.0.1", 0, gate)
        self.address = self._rpc.address
        await self._rpc.start([RegistryService(self.registry, lambda tenant, name: None)])

    async def _stop(self):
        while self._clients:
            self._clients.pop().close()
        await self._rpc.stop()
        self.engine.dispose()


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    started = Site(tmp_path / "home")
    yield started
    started.close()


@pytest.fixture
def user(site):
    return site.client()
