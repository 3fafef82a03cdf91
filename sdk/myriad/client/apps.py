"""`client.apps`."""

import asyncio
import time
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from myriad.apps import App, AppSource, Run, RunEvent, RunState
from myriad.client import app_calls as calls
from myriad.client.app_calls import RunOptions, StartOptions, call
from myriad.client.app_deployment import deploy
from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.connection import Backoff, Deadline
from myriad.client.rpc import many, one, page, word
from myriad.client.transport import Transport
from myriad.errors import MyriadError
from myriad.registry import Progress
from myriad.specs.apps import GivenApp


class _Calls:
    """Those that are answered at once."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender

    def deploy(
        self,
        app: GivenApp,
        *,
        tenant: str | None = None,
        validate_only: bool = False,
        progress: Progress | None = None,
    ) -> App:
        """Make a file, a folder, a mapping or a builder the app's live version.

        A model that does not answer yet is served first, and `progress` is told of its upload.
        """
        return deploy(self._sender, app, tenant, validate_only, progress)

    def get(self, name: str, *, version: int = 0, tenant: str | None = None) -> App:
        return self._sender.send(
            call("GetApp", one(App), name=name, version=version, tenant=tenant)
        )

    def list(self, *, tenant: str | None = None) -> Sequence[App]:
        return self._sender.send(call("ListApps", many(App, "apps"), tenant=tenant))

    def source(self, name: str, *, version: int = 0, tenant: str | None = None) -> AppSource:
        named = {"name": name, "version": version, "tenant": tenant}
        return self._sender.send(call("GetAppSource", one(AppSource), **named))

    def roll_back(self, name: str, *, version: int = 0, tenant: str | None = None) -> App:
        """By default to the version that the live one replaced."""
        named = {"name": name, "version": version, "tenant": tenant}
        return self._sender.send(call("RollBackApp", one(App), False, **named))

    def reset_link(self, name: str, *, tenant: str | None = None) -> App:
        """Give the app a new `url`. The old one stops working."""
        return self._sender.send(call("ResetAppLink", one(App), name=name, tenant=tenant))

    def delete(self, name: str, *, tenant: str | None = None) -> App:
        """Delete the app with its versions and runs."""
        return self._sender.send(call("DeleteApp", one(App), False, name=name, tenant=tenant))

    def start(self, app: str, inputs: Mapping[str, Any] | None = None, /, **keywords: Any) -> Run:
        """As `run`, but it returns once the run is stored."""
        return self._sender.send(calls.start(app, *calls.split(inputs, keywords, StartOptions)))

    def get_run(self, run_id: str) -> Run:
        """The run as it stands, with its steps."""
        return self._sender.send(call("GetRun", one(Run), id=run_id))

    def runs(
        self,
        app: str | None = None,
        *,
        state: str | None = None,
        tenant: str | None = None,
        limit: int = 100,
    ) -> Sequence[Run]:
        """The newest first, without their steps."""
        asked = {"app": app, "state": state and word("state", state, RunState), "tenant": tenant}
        found: list[Run] = []
        token = ""
        while len(found) < limit:
            paged = {"page_size": min(limit - len(found), 200), "page_token": token}
            reply = self._sender.send(call("ListRuns", page(Run, "runs"), **asked, **paged))
            found, token = found + reply.items, reply.next_token
            if not token:
                break
        return found

    def approve(self, run_id: str, *, step: str | None = None, comment: str = "") -> Run:
        """`step` may be left out for the run's first and only one. The run goes on by itself."""
        return self._decide(id=run_id, step=step, comment=comment, approve=True)

    def reject(self, run_id: str, *, step: str | None = None, comment: str = "") -> Run:
        return self._decide(id=run_id, step=step, comment=comment, approve=False)

    def cancel(self, run_id: str) -> Run:
        return self._sender.send(call("CancelRun", one(Run), id=run_id))

    def _decide(self, **fields: Any) -> Run:
        return self._sender.send(call("DecideStep", one(Run), False, **fields))


class Apps(_Calls):
    """Apps and agents, and their runs."""

    def __init__(self, transport: Transport) -> None:
        super().__init__(transport)
        self._transport = transport

    def run(self, app: str, inputs: Mapping[str, Any] | None = None, /, **keywords: Any) -> Run:
        """Run an app until it ends or waits for a person. One that fails raises `MyriadError`.

        Keywords are the app's inputs, as in `run("chat", text="Hi")`. After a mapping of inputs
        they are options, as in `run("chat", {"text": "Hi"}, conversation="first")`: `tenant`,
        `timeout_s`, and `conversation`, by which runs remember one another.
        """
        inputs, options = calls.split(inputs, keywords, RunOptions)
        run = self._transport.send(calls.start(app, inputs, options))
        return calls.unless_failed(self.wait(run.id, timeout_s=options.timeout_s))

    def wait(self, run_id: str, *, timeout_s: float | None = None) -> Run:
        """The run, once it has ended or waits for a person."""
        events = self.watch(run_id, until_waiting=True, timeout_s=timeout_s)
        return [event.run for event in events if event.run][-1]

    def watch(
        self, run_id: str, *, until_waiting: bool = False, timeout_s: float | None = None
    ) -> Generator[RunEvent, None, None]:
        """Its text and its steps as they come, even across a restart of the server."""
        deadline, backoff = Deadline(timeout_s), Backoff(self._transport.settings.reconnect_s)
        while True:
            try:
                watching = calls.watch(run_id, until_waiting)
                for event in self._transport.stream(watching, deadline.left_s):
                    backoff.succeeded()
                    yield event
                return
            except MyriadError as error:
                time.sleep(backoff.delay_s(error))
            yield RunEvent(restart=True)


class AsyncApps(AsyncTwin):
    """`Apps` for asyncio."""

    _blocking = _Calls
    deploy = awaitable(_Calls.deploy)
    get = awaitable(_Calls.get)
    list = awaitable(_Calls.list)
    source = awaitable(_Calls.source)
    roll_back = awaitable(_Calls.roll_back)
    reset_link = awaitable(_Calls.reset_link)
    delete = awaitable(_Calls.delete)
    start = awaitable(_Calls.start)
    get_run = awaitable(_Calls.get_run)
    runs = awaitable(_Calls.runs)
    approve = awaitable(_Calls.approve)
    reject = awaitable(_Calls.reject)
    cancel = awaitable(_Calls.cancel)

    async def run(
        self, app: str, inputs: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> Run:
        inputs, options = calls.split(inputs, keywords, RunOptions)
        run = await self._transport.send(calls.start(app, inputs, options))
        return calls.unless_failed(await self.wait(run.id, timeout_s=options.timeout_s))

    async def wait(self, run_id: str, *, timeout_s: float | None = None) -> Run:
        events = self.watch(run_id, until_waiting=True, timeout_s=timeout_s)
        return [event.run async for event in events if event.run][-1]

    async def watch(
        self, run_id: str, *, until_waiting: bool = False, timeout_s: float | None = None
    ) -> AsyncGenerator[RunEvent, None]:
        deadline, backoff = Deadline(timeout_s), Backoff(self._transport.settings.reconnect_s)
        while True:
            try:
                stream = self._transport.stream(calls.watch(run_id, until_waiting), deadline.left_s)
                async with aclosing(stream) as events:
                    async for event in events:
                        backoff.succeeded()
                        yield event
                return
            except MyriadError as error:
                await asyncio.sleep(backoff.delay_s(error))
            yield RunEvent(restart=True)
