"""The real ports, gate and database in a thread, with a small part behind them and no cluster."""

import asyncio
import inspect
import threading
from contextlib import ExitStack, closing, suppress
from dataclasses import fields

import httpx
import pytest
from starlette.responses import JSONResponse, StreamingResponse

from myriad import Client, MyriadError
from myriad.client.rpc import Methods
from myriad.home import Home
from myriad.resources import Role
from myriad.specs.loading import load_cluster
from myriad.v1 import jobs_pb2
from myriad_kernel.api.http import GuardedRoute, OpenRoute, read_body
from myriad_kernel.api.rpc import needs
from myriad_kernel.store.database import open_database
from myriad_kernel.store.records import Store
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Ports, claimed_ports
from myriad_ops.server.settings import Settings
from tests.servers import MIXED


class Endless(Part):
    """Streams that never end, and handlers that fail."""

    descriptor = jobs_pb2.DESCRIPTOR.services_by_name["JobService"]

    def __init__(self):
        self.services = [self]
        self.routes = [
            OpenRoute("/page", self._page),
            GuardedRoute("GET", "/events", Role.VIEWER, self._events, guests=True),
            GuardedRoute("POST", "/things/{name}", Role.USER, self._thing, True, audited=True),
        ]

    def __getattr__(self, name):
        return lambda request, caller: None  # It declares no role.

    @needs(Role.VIEWER)
    async def WatchJob(self, request, caller):
        yield jobs_pb2.JobEvent(sequence=1)
        await asyncio.Event().wait()

    @needs(Role.USER)
    async def CancelJob(self, request, caller):
        raise RuntimeError("a private detail")

    async def _page(self, request):
        return JSONResponse({}, headers={"content-security-policy": "frame-ancestors *"})

    async def _events(self, request, caller):
        async def events():
            yield b"data: 1\n\n"
            await asyncio.Event().wait()

        return StreamingResponse(events(), media_type="text/event-stream")

    async def _thing(self, request, caller):
        return JSONResponse({"bytes": len(await read_body(request, 100))})


def settings_for(home, **given):
    usual = {"home": Home(home), "cluster": load_cluster(MIXED), "host": "127.0.0.1"}
    usual |= {"port": 0, "http_port": 0, "most_calls_per_s": 0}
    return Settings(**dict.fromkeys(field.name for field in fields(Settings)) | usual | given)


class OpenPorts:
    def __init__(self, home, **given):
        home.mkdir(exist_ok=True)
        self.settings, self._stack = settings_for(home, **given), ExitStack()
        claim = self._stack.enter_context(claimed_ports(self.settings))
        self.engine = open_database(self.settings.home.database)
        store = self._stack.enter_context(closing(Store(self.engine)))
        self._ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(claim, store)])
        self._thread.start()
        assert self._ready.wait(60)

    @property
    def admin_token(self):
        return self.settings.home.token_file.read_text().strip()

    def client(self, token=None, **options):
        client = Client(self.ports.address, token or self.admin_token, **options)
        return self._stack.enter_context(client)

    def http(self, token=None, **options):
        headers = {"authorization": f"Bearer {token}"} if token else {}
        # Loading the system's certificates would cost more than most of these tests.
        options = {"headers": headers, "trust_env": False, "timeout": 60, "verify": False} | options
        return self._stack.enter_context(httpx.Client(base_url=self.ports.http_url, **options))

    def run(self, work):
        """Call `work` on the server's loop."""

        async def call():
            result = work()
            return await result if inspect.isawaitable(result) else result

        return asyncio.run_coroutine_threadsafe(call(), self._loop).result()

    def close(self):
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
            self._thread.join()
            self._stack.close()

    async def _serve(self, claim, store):
        self._loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self.ports = Ports(self.settings, claim, self.engine, store)
        with suppress(asyncio.CancelledError):
            async with asyncio.TaskGroup() as tasks:
                await self.ports.open([self.ports, Endless()], tasks)
                self.ports.announce()
                self._ready.set()
                try:
                    await self.ports.run()
                finally:
                    await self.ports.close()


def watch(client):
    """An open stream, whose first event has come."""
    events = client._transport.stream(Methods(jobs_pb2).call("WatchJob", bool), None)
    next(events)
    return events


def reason(call):
    with pytest.raises(MyriadError) as raised:
        call()
    return raised.value.reason
