"""The form of every call that the page makes: a POST with JSON in and out."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from pydantic_core import to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from myriad.errors import InvalidInput
from myriad.problems import parse_json
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.api.http import GuardedRoute, read_body

_LARGEST_BODY_BYTES = 2**16


def console_call(
    name: str,
    role: Role,
    answer: Callable[[Request, Caller], Awaitable[Any]],
    audited: bool = False,
) -> GuardedRoute:
    async def handle(request: Request, caller: Caller) -> Response:
        body = to_json(await answer(request, caller), inf_nan_mode="null")
        return Response(body, media_type="application/json")

    return GuardedRoute("POST", f"/console/api/{name}", role, handle, audited=audited)


async def while_connected(request: Request, work: Coroutine[Any, Any, Any]) -> Any:
    """The work's result, unless the page goes first. The request's body must have been read."""
    working, leaving = asyncio.create_task(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def read_fields(request: Request) -> dict[str, Any]:
    body = await read_body(request, _LARGEST_BODY_BYTES)
    try:
        fields = parse_json(body or b"{}")
    except ValueError as error:
        raise InvalidInput(f"The request is {error}.") from None
    if not isinstance(fields, dict):
        raise InvalidInput("The request must be a JSON object.")
    return fields
