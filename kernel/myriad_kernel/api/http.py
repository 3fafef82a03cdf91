"""Serving HTTP: every route declares who may call it, and the gate sees to that."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Match, Route
from starlette.types import Message, Receive, Scope, Send

from myriad import errors
from myriad.resources import Role
from myriad_kernel.access import Call, Caller, Gate
from myriad_kernel.access.calls import CANCELLED, OK, arriving
from myriad_kernel.store.serial import serially

# The JSON for an error, given its status.
ErrorShape = Callable[[errors.MyriadError, int], Mapping[str, Any]]

_STATUSES: dict[type[errors.MyriadError] | str, int] = {
    errors.InvalidInput: 400,
    errors.InvalidValue: 400,
    errors.Unauthenticated: 401,
    errors.PermissionDenied: 403,
    errors.NotFound: 404,
    "METHOD_NOT_ALLOWED": 405,
    "REQUEST_TOO_SLOW": 408,
    errors.Conflict: 409,
    "REQUEST_TOO_LARGE": 413,
    # Not 409, which OpenAI's clients repeat: each repeat would be another run of the app.
    "RUN_FAILED": 424,
    "RUN_WAITING": 424,
    errors.Overloaded: 429,
    "PROVIDER_FAILED": 502,
    "PROVIDER_UNREACHABLE": 502,
    errors.Unavailable: 503,
    errors.DeadlineExceeded: 504,
}
_STATUS_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "5"},
}
_MOST_PATHS_OFFERED = 8
_SAFE_HEADERS = {"x-content-type-options": "nosniff", "referrer-policy": "no-referrer"}
# For every response that has no content security policy of its own.
_NO_FRAMING = {"content-security-policy": "frame-ancestors 'none'", "x-frame-options": "DENY"}


def _plain_error(error: errors.MyriadError, status: int) -> Mapping[str, Any]:
    return {"error": {"message": str(error), "code": error.reason.lower()}}


def _authorization_header(request: Request) -> str:
    return request.headers.get("authorization", "")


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
    error_shape: ErrorShape = _plain_error
    # Finds the `Bearer TOKEN` that the gate is given.
    authorization: Callable[[Request], str] = _authorization_header


@dataclass(frozen=True)
class OpenRoute:
    """A GET that needs no token, and so must tell nothing of any tenant."""

    path: str
    handle: Callable[[Request], Awaitable[Response]]


HttpRoute = GuardedRoute | OpenRoute


def application(routes: Sequence[HttpRoute], gate: Gate) -> Starlette:
    """The routes behind the gate. A wrong path gets an error in the shape of its neighbours'."""
    app = Starlette(routes=[behind_gate(route, gate) for route in routes])
    guarded = [route for route in routes if isinstance(route, GuardedRoute)]
    shapes = {_first_segment(route.path): route.error_shape for route in guarded}

    async def no_route(request: Request, _: Exception) -> Response:
        path = request.scope["path"]
        near = (r for r in app.routes if r.matches(request.scope)[0] is Match.PARTIAL)
        allowed = ", ".join(
            sorted({m for r in near if isinstance(r, Route) for m in r.methods or ()})
        )
        error: errors.MyriadError = _unknown_url(path, guarded)
        if allowed:
            error = errors.InvalidInput(f"This path takes only {allowed}.", "METHOD_NOT_ALLOWED")
        response = _failure(error, shapes.get(_first_segment(path), _plain_error))
        response.headers.update(_SAFE_HEADERS | ({"allow": allowed} if allowed else {}))
        return response

    app.add_exception_handler(404, no_route)
    app.add_exception_handler(405, no_route)
    return app


def behind_gate(route: HttpRoute, gate: Gate) -> Route:
    guard = _Guard(route, gate)
    return Route(route.path, guard, methods=[guard.method])


async def read_body(request: Request, most_bytes: int) -> bytes:
    declared, body = request.headers.get("content-length", ""), bytearray()
    too_large = errors.InvalidInput(
        f"A request may take at most {most_bytes:,} bytes.", "REQUEST_TOO_LARGE"
    )
    if declared.isdecimal() and int(declared) > most_bytes:
        raise too_large
    async with arriving():
        async for chunk in request.stream():
            body += chunk
            if len(body) > most_bytes:
                raise too_large
    return bytes(body)


def status_of(error: errors.MyriadError) -> int:
    return _STATUSES.get(error.reason) or _STATUSES.get(type(error), 500)


class _Guard:
    """Plain ASGI, so that a response is still inside the gate while it streams."""

    def __init__(self, route: HttpRoute, gate: Gate) -> None:
        self._route, self._gate = route, gate
        self.method = route.method if isinstance(route, GuardedRoute) else "GET"
        self._error_shape = route.error_shape if isinstance(route, GuardedRoute) else _plain_error

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        peer = request.client.host if request.client else "local"
        request.state.call = call = Call("http", f"{self.method} {self._route.path}", peer)
        reply = _Reply(call, send)
        with self._gate.watching(call):
            try:
                await self._answer(request, call, reply.send)
            except ClientDisconnect:
                call.outcome = CANCELLED
            except Exception as error:
                failure = _failure(call.fail(error), self._error_shape)
                # Past the status, breaking off is the only way to say that something is missing.
                if not reply.has_begun:
                    await failure(scope, receive, reply.send)

    async def _answer(self, request: Request, call: Call, send: Send) -> None:
        route = self._route
        if isinstance(route, OpenRoute):
            response = await route.handle(request)
            await response(request.scope, request.receive, send)
            return
        call.audited, call.subject = route.audited, "/".join(map(str, request.path_params.values()))
        async with self._gate.admitting(call, route.authorization(request)):
            handling = route.handle(request, call.authorized(route.role, route.guests))
            response = await (serially(handling) if route.audited else handling)
            response.headers.setdefault("cache-control", "no-store")
            await response(request.scope, request.receive, send)


class _Reply:
    """Adds the headers that every response has, and notes what kind it was."""

    def __init__(self, call: Call, send: Send) -> None:
        self._call, self._send = call, send
        self.has_begun = False

    async def send(self, message: Message) -> None:
        call = self._call
        if message["type"] == "http.response.start":
            self.has_begun = True
            # A copy, since a response that is reused would keep the first request's id.
            headers = MutableHeaders(raw=list(message.get("headers", ())))
            framing = {} if "content-security-policy" in headers else _NO_FRAMING
            headers.update(_SAFE_HEADERS | framing | {"x-request-id": call.request_id})
            message = {**message, "headers": headers.raw}
            call.streams = headers.get("content-type", "").startswith("text/event-stream")
            if message["status"] >= 400 and call.outcome == OK:
                call.outcome = f"HTTP_{message['status']}"
        await self._send(message)


def _failure(error: errors.MyriadError, shape: ErrorShape) -> Response:
    status = status_of(error)
    return JSONResponse(shape(error, status), status, _STATUS_HEADERS.get(status))


def _unknown_url(path: str, routes: Sequence[GuardedRoute]) -> errors.NotFound:
    beside = (each.path for each in routes if _first_segment(each.path) == _first_segment(path))
    choices = sorted({each for each in beside if "{" not in each})
    hint = f" Choose from: {', '.join(choices)}." if 0 < len(choices) <= _MOST_PATHS_OFFERED else ""
    if any(each.path == f"/v1{path}" for each in routes):
        hint = " End the client's base URL with /v1."
    return errors.NotFound(f"There is no {path[:100]}.{hint}", "UNKNOWN_URL")


def _first_segment(path: str) -> str:
    return path.lstrip("/").partition("/")[0]
