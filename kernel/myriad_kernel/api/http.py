"""Serving HTTP: every route declares who may call it, and the gate sees to that."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import structlog
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from myriad import errors
from myriad.resources import Role
from myriad_kernel.access import Caller, Gate

log = structlog.get_logger()

_STATUSES: dict[type[errors.MyriadError] | str, int] = {
    errors.InvalidInput: 400,
    errors.Unauthenticated: 401,
    errors.PermissionDenied: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    "REQUEST_TOO_LARGE": 413,
    errors.Overloaded: 429,
    errors.Unavailable: 503,
    errors.DeadlineExceeded: 504,
}


@dataclass(frozen=True)
class GuardedRoute:
    """Needs a token. A `MyriadError` from `handle` becomes the status and a JSON error."""

    method: str
    # In Starlette's form, as in `/apps/{name}/runs`.
    path: str
    role: Role
    handle: Callable[[Request, Caller], Awaitable[Response]]
    # Whether the holder of a link gets in. `handle` must then check `Caller.guest_of`.
    guests: bool = False
    audited: bool = False


@dataclass(frozen=True)
class OpenRoute:
    """A GET that needs no token, and so must tell nothing of any tenant."""

    path: str
    handle: Callable[[Request], Awaitable[Response]]


HttpRoute = GuardedRoute | OpenRoute


async def read_body(request: Request, most_bytes: int) -> bytes:
    declared, body = request.headers.get("content-length", ""), bytearray()
    too_large = errors.InvalidInput(
        f"A request may take at most {most_bytes:,} bytes.", "REQUEST_TOO_LARGE"
    )
    if declared.isdecimal() and int(declared) > most_bytes:
        raise too_large
    async for chunk in request.stream():
        body += chunk
        if len(body) > most_bytes:
            raise too_large
    return bytes(body)


def behind_gate(route: HttpRoute, gate: Gate) -> Route:
    async def answer(request: Request) -> Response:
        try:
            if isinstance(route, OpenRoute):
                return await route.handle(request)
            header = request.headers.get("authorization", "")
            return await route.handle(request, gate.admit(header, route.role, route.guests))
        except errors.MyriadError as error:
            return _failure(error)
        except Exception as error:
            log.error("request_failed", path=route.path, exc_info=error)
            return _failure(errors.MyriadError("The server failed. Its log has the details."))

    method = "GET" if isinstance(route, OpenRoute) else route.method
    return Route(route.path, answer, methods=[method])


def _failure(error: errors.MyriadError) -> Response:
    status = _STATUSES.get(error.reason) or _STATUSES.get(type(error), 500)
    return JSONResponse({"error": {"message": str(error), "code": error.reason.lower()}}, status)
