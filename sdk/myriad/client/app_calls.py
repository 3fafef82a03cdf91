"""`client.apps`."""

import secrets
from collections.abc import AsyncGenerator, Generator, Mapping
from typing import Any, TypeVar

from pydantic_core import PydanticSerializationError, to_jsonable_python

from myriad.apps import App, AppSource, Run, RunEvent, RunState
from myriad.client.app_deployment import deploy
from myriad.client.parts import Part, Sender, Via, one_call, several_calls
from myriad.client.rpc import Call, Methods, many, one, word
from myriad.client.transport import AsyncTransport, Resume, Transport
from myriad.errors import InvalidInput, MyriadError
from myriad.registry import Progress
from myriad.specs.apps import GivenApp
from myriad.v1 import apps_pb2
from myriad.validation import NOT_PLAIN_DATA, Spec, validate

T = TypeVar("T", bound="StartOptions")

_methods = Methods(apps_pb2)
_call, _pages = _methods.call, _methods.pages


class StartOptions(Spec):
    conversation: str | None = None
    tenant: str | None = None


class RunOptions(StartOptions):
    timeout_s: float | None = None


class _Calls(Part[Via]):
    @several_calls
    def deploy(
        self: "_Calls[Sender]",
        app: GivenApp,
        *,
        tenant: str | None = None,
        validate_only: bool = False,
        progress: Progress | None = None,
    ) -> App:
        """Make a file, a folder, a mapping or a builder the app's live version.

        A model that does not answer yet is served first, and `progress` is told of its upload.
        """
        return deploy(self._transport, app, tenant, validate_only, progress)

    @one_call
    def get(self, name: str, *, version: int = 0, tenant: str | None = None) -> Call[App]:
        return _call("GetApp", one(App), name=name, version=version, tenant=tenant)

    @one_call
    def source(self, name: str, *, version: int = 0, tenant: str | None = None) -> Call[AppSource]:
        return _call("GetAppSource", one(AppSource), name=name, version=version, tenant=tenant)

    @one_call
    def roll_back(self, name: str, *, version: int = 0, tenant: str | None = None) -> Call[App]:
        """By default to the version that the live one replaced."""
        return _call("RollBackApp", one(App), False, name=name, version=version, tenant=tenant)

    @one_call
    def reset_link(self, name: str, *, tenant: str | None = None) -> Call[App]:
        """Give the app a new `url`. The old one stops working."""
        return _call("ResetAppLink", one(App), name=name, tenant=tenant)

    @one_call
    def delete(self, name: str, *, tenant: str | None = None) -> Call[App]:
        """Delete the app with its versions and runs."""
        return _call("DeleteApp", one(App), False, name=name, tenant=tenant)

    @one_call
    def start(
        self, app: str, inputs: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> Call[Run]:
        """As `run`, but it returns once the run is stored."""
        return _start(app, *_split(inputs, keywords, StartOptions))

    @one_call
    def get_run(self, run_id: str) -> Call[Run]:
        """The run as it stands, with its steps."""
        return _call("GetRun", one(Run), id=run_id)

    @one_call
    def runs(
        self,
        app: str | None = None,
        *,
        state: str | None = None,
        tenant: str | None = None,
        limit: int = 100,
    ) -> Call[list[Run]]:
        """The newest first, without their steps."""
        state = state and word("state", state, RunState)
        return _pages("ListRuns", Run, "runs", limit, app=app, state=state, tenant=tenant)

    @one_call
    def list(self, *, tenant: str | None = None) -> Call[list[App]]:
        return _call("ListApps", many(App, "apps"), tenant=tenant)

    @one_call
    def approve(self, run_id: str, *, step: str | None = None, comment: str = "") -> Call[Run]:
        """`step` may be left out for the run's first and only one. The run goes on by itself."""
        return _decide(id=run_id, step=step, comment=comment, approve=True)

    @one_call
    def reject(self, run_id: str, *, step: str | None = None, comment: str = "") -> Call[Run]:
        return _decide(id=run_id, step=step, comment=comment, approve=False)

    @one_call
    def cancel(self, run_id: str) -> Call[Run]:
        return _call("CancelRun", one(Run), id=run_id)


class Apps(_Calls[Transport]):
    """Apps and agents, and their runs."""

    def run(self, app: str, inputs: Mapping[str, Any] | None = None, /, **keywords: Any) -> Run:
        """Run an app until it ends or waits for a person. One that fails raises `MyriadError`.

        Keywords are the app's inputs, as in `run("chat", text="Hi")`. After a mapping of inputs
        they are options, as in `run("chat", {"text": "Hi"}, conversation="first")`: `tenant`,
        `timeout_s`, and `conversation`, by which runs remember one another.
        """
        inputs, options = _split(inputs, keywords, RunOptions)
        run = self._transport.send(_start(app, inputs, options))
        return _unless_failed(self.wait(run.id, timeout_s=options.timeout_s))

    def wait(self, run_id: str, *, timeout_s: float | None = None) -> Run:
        """The run, once it has ended or waits for a person."""
        events = self.watch(run_id, until_waiting=True, timeout_s=timeout_s)
        return [event.run for event in events if event.run][-1]

    def watch(
        self, run_id: str, *, until_waiting: bool = False, timeout_s: float | None = None
    ) -> Generator[RunEvent, None, None]:
        """Its text and its steps as they come, even across a restart of the server."""
        resume = _watch(run_id, until_waiting)
        return self._transport.follow(resume, timeout_s, RunEvent(restart=True))


class AsyncApps(_Calls[AsyncTransport]):
    """`Apps` for asyncio."""

    _is_async = True

    async def run(
        self, app: str, inputs: Mapping[str, Any] | None = None, /, **keywords: Any
    ) -> Run:
        inputs, options = _split(inputs, keywords, RunOptions)
        run = await self._transport.send(_start(app, inputs, options))
        return _unless_failed(await self.wait(run.id, timeout_s=options.timeout_s))

    async def wait(self, run_id: str, *, timeout_s: float | None = None) -> Run:
        events = self.watch(run_id, until_waiting=True, timeout_s=timeout_s)
        return [event.run async for event in events if event.run][-1]

    def watch(
        self, run_id: str, *, until_waiting: bool = False, timeout_s: float | None = None
    ) -> AsyncGenerator[RunEvent, None]:
        resume = _watch(run_id, until_waiting)
        return self._transport.follow(resume, timeout_s, RunEvent(restart=True))


def _decide(**fields: Any) -> Call[Run]:
    return _call("DecideStep", one(Run), False, **fields)


def _split(
    inputs: Mapping[str, Any] | None, keywords: Mapping[str, Any], options: type[T]
) -> tuple[Mapping[str, Any], T]:
    """Keywords are all inputs or all options, so that no option can ever hide an app's input."""
    return (keywords, options()) if inputs is None else (inputs, validate(options, keywords))


def _start(app: str, inputs: Mapping[str, Any], options: StartOptions) -> Call[Run]:
    try:
        data = to_jsonable_python(inputs)
    except PydanticSerializationError:
        raise InvalidInput(f"inputs: {NOT_PLAIN_DATA}.") from None
    given = {"conversation": options.conversation, "tenant": options.tenant}
    request_id = secrets.token_hex(16)
    return _call("StartRun", one(Run), app=app, inputs=data, request_id=request_id, **given)


def _watch(run_id: str, until_waiting: bool) -> Resume[RunEvent]:
    return lambda _: _call("WatchRun", one(RunEvent), id=run_id, until_waiting=until_waiting)


def _unless_failed(run: Run) -> Run:
    if run.state is RunState.FAILED:
        raise MyriadError(f"{run.id} failed. {run.reason}", "RUN_FAILED")
    return run
