"""The paths at which apps are MCP tools. Only a call to one loads the MCP library."""

import asyncio
from collections.abc import Callable, Sequence
from importlib import import_module

from starlette.requests import Request
from starlette.responses import Response

from myriad.apps import App
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.api.http import GuardedRoute, read_body
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.endpoints.http import LARGEST_BODY_BYTES
from myriad_toolkit.extras import require_apps


def mcp_routes(catalog: AppCatalog, runs: Runs) -> list[GuardedRoute]:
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
