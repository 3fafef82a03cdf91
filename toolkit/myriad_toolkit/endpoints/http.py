"""An app's runs as JSON and server-sent events, under /apps/TENANT/NAME, and its MCP paths."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from functools import partial
from importlib import import_module
from typing import Annotated, Any

from pydantic import Field, StrictBool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from myriad.apps import App, Run, RunEvent, RunState, Turn
from myriad.errors import InvalidInput, NotFound
from myriad.problems import parse_json
from myriad.resources import Resource, Role
from myriad.validation import Spec, validate
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.http import GuardedRoute, read_body
from myriad_kernel.store.serial import storing
from myriad_modelbuilder.models.serving.concurrency import first_of
from myriad_modelbuilder.models.serving.openai_api.exchange import Exchange
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.endpoints.conversation import inputs_from, new_run
from myriad_toolkit.extras import require_apps

LARGEST_BODY_BYTES = 2 * 2**20
# Proxies close a stream that stays silent, and a run may wait for days.
_HEARTBEAT_S = 15.0
# Few, since the inputs and the output of each may take megabytes.
_PAGE_SIZE = 20


class _Start(Spec):
    # Or a message, as in a chat.
    inputs: Any = Field(default_factory=dict)
    conversation: str = ""
    history: Annotated[tuple[Turn, ...], Field(max_length=1000)] = ()
    request_id: str = ""
    wait: bool = True
    stream: bool = False


class _Decision(Spec):
    approve: StrictBool
    step: str = ""
    comment: str = ""


class _Following(Spec):
    until_waiting: bool = False


class _Listing(Spec):
    state: RunState | None = None
    page_token: str = ""


class AppApi:
    def __init__(self, catalog: AppCatalog, runs: Runs) -> None:
        self._catalog, self._runs = catalog, runs
        app, run = "/apps/{tenant}/{name}", "/apps/{tenant}/{name}/runs/{id}"
        for_guests_too = partial(GuardedRoute, guests=True)
        self.routes = [
            for_guests_too("GET", f"{app}/info", Role.VIEWER, self._describe),
            for_guests_too("POST", f"{app}/runs", Role.USER, self._start),
            for_guests_too("GET", run, Role.VIEWER, self._get),
            for_guests_too("GET", f"{run}/events", Role.VIEWER, self._follow),
            for_guests_too("POST", f"{run}/cancel", Role.USER, self._cancel, audited=True),
            GuardedRoute("GET", f"{app}/runs", Role.VIEWER, self._list),
            GuardedRoute("POST", f"{run}/decide", Role.USER, self._decide, audited=True),
        ]

    async def _describe(self, request: Request, caller: Caller) -> Response:
        return _json(self._app(request, caller))

    async def _start(self, request: Request, caller: Caller) -> Response:
        document, app = await _read(request), self._app(request, caller)
        body = _start_from(document, app)
        inputs = inputs_from(body.inputs, app) if isinstance(body.inputs, str) else body.inputs
        options = body.model_dump(include={"conversation", "history", "request_id"})
        run = await storing(self._runs.start, caller, new_run(app, inputs, **options))
        if body.stream or "text/event-stream" in request.headers.get("accept", ""):
            return Exchange(partial(_stream, run, self._runs.watch(caller, run.id, True)))
        if not body.wait:
            return _json(run, 202)

        async def answer(exchange: Exchange) -> None:
            outcome = await self._runs.outcome(caller, run.id)
            await exchange.reply(outcome.model_dump(mode="json"))

        return Exchange(answer)

    async def _list(self, request: Request, caller: Caller) -> Response:
        app, query = self._app(request, caller), validate(_Listing, dict(request.query_params))
        filters = (app.tenant, app.name, query.state)
        before = paging.position(query.page_token, *filters)
        found = list(self._runs.page(caller, *filters, before, _PAGE_SIZE + 1))
        page = found[:_PAGE_SIZE]
        token = paging.token_after(page[-1][0], *filters) if page != found else ""
        runs = [run.model_dump(mode="json") for _, run in page]
        return JSONResponse({"runs": runs, "next_page_token": token})

    async def _get(self, request: Request, caller: Caller) -> Response:
        return _json(self._run(request, caller))

    async def _follow(self, request: Request, caller: Caller) -> Response:
        run, query = self._run(request, caller), validate(_Following, dict(request.query_params))
        events = self._runs.watch(caller, run.id, query.until_waiting)
        return Exchange(partial(_stream, run, events))

    async def _cancel(self, request: Request, caller: Caller) -> Response:
        return _json(self._runs.cancel(caller, self._run(request, caller).id))

    async def _decide(self, request: Request, caller: Caller) -> Response:
        body, run = validate(_Decision, await _read(request)), self._run(request, caller)
        return _json(self._runs.decide(caller, run.id, body.step, body.approve, body.comment))

    def _app(self, request: Request, caller: Caller) -> App:
        return self._catalog.get(caller, request.path_params["name"], request.path_params["tenant"])

    def _run(self, request: Request, caller: Caller) -> Run:
        path = request.path_params
        run = self._runs.get(caller, path["id"])
        if (run.tenant, run.app) != (path["tenant"], path["name"]):
            raise NotFound(f"{run.id} is a run of another app.", "RUN_NOT_FOUND")
        return run


async def _stream(run: Run, events: AsyncGenerator[RunEvent, None], exchange: Exchange) -> None:
    """The run's id comes first, so that a client that loses the stream can follow it again."""

    async def relay() -> None:
        async with aclosing(events):
            async for event in events:
                fields = event.model_dump(mode="json")
                await exchange.emit({name: value for name, value in fields.items() if value})

    async def keep_alive() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_S)
            await exchange.emit({})

    await exchange.emit({"id": run.id})
    await first_of(relay(), keep_alive())
    await exchange.end_stream()


def _start_from(document: Any, app: App) -> _Start:
    given = document.keys() - _Start.model_fields.keys() if isinstance(document, dict) else set()
    for name in given & app.inputs.get("properties", {}).keys():
        raise InvalidInput(f'{name}: belongs under `inputs`, as in {{"inputs": {{"{name}": …}}}}.')
    return validate(_Start, document)


async def _read(request: Request) -> Any:
    """Whatever its content type says, since `curl -d` calls everything a form."""
    body = (await read_body(request, LARGEST_BODY_BYTES)).removeprefix(b"\xef\xbb\xbf")
    try:
        return parse_json(body.strip() or b"{}")
    except ValueError as error:
        raise InvalidInput(f"The body is {error}.", "INVALID_JSON") from None


def _json(resource: Resource, status: int = 200) -> Response:
    return JSONResponse(resource.model_dump(mode="json"), status)


def mcp_routes(catalog: AppCatalog, runs: Runs) -> list[GuardedRoute]:
    """Only a call to one of these loads the MCP library."""

    async def one_app(request: Request, caller: Caller) -> Response:
        app = catalog.get(caller, request.path_params["name"], request.path_params["tenant"])
        return await answer(request, caller, lambda: [app])

    async def all_apps(request: Request, caller: Caller) -> Response:
        tenant = caller.acting_for(request.query_params.get("tenant"))
        return await answer(request, caller, lambda: catalog.list(caller, tenant))

    async def answer(
        request: Request, caller: Caller, apps: Callable[[], Sequence[App]]
    ) -> Response:
        body = await read_body(request, LARGEST_BODY_BYTES)
        require_apps("Calling an app over MCP", "mcp")
        # The first import takes over a second, for which the event loop must not stand still.
        await asyncio.to_thread(import_module, "myriad_toolkit.endpoints.mcp_tools")
        from myriad_toolkit.endpoints.mcp_tools import McpExchange

        return McpExchange(body, apps, runs, caller)

    return [
        GuardedRoute("POST", "/apps/{tenant}/{name}/mcp", Role.USER, one_app, guests=True),
        GuardedRoute("POST", "/mcp", Role.USER, all_apps),
    ]
