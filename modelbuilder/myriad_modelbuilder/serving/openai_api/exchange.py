"""One HTTP request and its answer: a document, a stream of events, or an error."""

import re
import secrets
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from myriad import errors
from myriad.specs.chat import LARGEST_REQUEST_BYTES

_STATUSES: dict[type[errors.MyriadError] | str, int] = {
    errors.InvalidInput: 400,
    errors.Unauthenticated: 401,
    errors.PermissionDenied: 403,
    errors.NotFound: 404,
    "METHOD_NOT_ALLOWED": 405,
    errors.Conflict: 409,
    "REQUEST_TOO_LARGE": 413,
    errors.Overloaded: 429,
    "PROVIDER_FAILED": 502,
    "PROVIDER_UNREACHABLE": 502,
    errors.Unavailable: 503,
    errors.DeadlineExceeded: 504,
}
# Where OpenAI has a code of its own. Any other is the reason in lower case.
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    429: {"retry-after": "1"},
    503: {"retry-after": "5"},
}
# An error about one field starts with its path.
_FIELD = re.compile(r"([\w.\[\]]+): ")


class Exchange:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.request = Request(scope, receive)
        self.headers = {"x-request-id": f"req_{secrets.token_hex(12)}"}
        self._receive, self._send = receive, send
        self._streaming = False

    async def body(self) -> bytes:
        declared = self.request.headers.get("content-length", "")
        _check_size(int(declared) if declared.isdecimal() else 0)
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            _check_size(len(body))
        return bytes(body)

    async def hung_up(self) -> None:
        """Return when the client has gone. Call it once the body has been read."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def reply(self, document: Mapping[str, Any], status: int = 200) -> None:
        body = to_json(document, inf_nan_mode="null")
        self.headers["content-length"] = str(len(body))
        await self._start(status, "application/json")
        await self._write(body, more=False)

    async def emit(self, *documents: Mapping[str, Any]) -> None:
        """The status is sent with the first event, so that until then it can still be an error."""
        if not self._streaming:
            self._streaming = True
            self.headers |= {"cache-control": "no-cache", "x-accel-buffering": "no"}
            await self._start(200, "text/event-stream; charset=utf-8")
        await self._write(b"".join(b"data: %b\n\n" % to_json(each) for each in documents))

    async def end_stream(self) -> None:
        await self._write(b"data: [DONE]\n\n", more=False)

    async def fail(self, error: errors.MyriadError) -> None:
        status = _STATUSES.get(error.reason) or _STATUSES.get(type(error), 500)
        field = _FIELD.match(str(error))
        described = {
            "message": str(error),
            "type": _error_type(status),
            "param": field[1] if field else None,
            "code": _CODES.get(status, error.reason.lower()),
        }
        if self._streaming:
            await self.emit({"error": described})
            await self._write(b"", more=False)
        else:
            self.headers |= _HEADERS.get(status, {})
            await self.reply({"error": described}, status)

    async def _start(self, status: int, content_type: str) -> None:
        named = self.headers | {"content-type": content_type}
        headers = [(name.encode(), value.encode()) for name, value in named.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _write(self, body: bytes, more: bool = True) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": more})


def _check_size(size: int) -> None:
    if size > LARGEST_REQUEST_BYTES:
        limit = f"{LARGEST_REQUEST_BYTES // 2**20} MiB"
        raise errors.InvalidInput(f"A request may take at most {limit}.", "REQUEST_TOO_LARGE")


def _error_type(status: int) -> str:
    if status == 429:
        return "rate_limit_error"
    return "server_error" if status >= 500 else "invalid_request_error"
