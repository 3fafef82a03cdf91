"""Answers on the wire: a document, a stream of events, or an error."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic_core import to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from myriad.errors import MyriadError
from myriad_kernel.access import Caller
from myriad_kernel.api.http import status_of
from myriad_modelbuilder.models.serving.concurrency import first_of
from myriad_modelbuilder.models.serving.openai_api.bodies import refuse

# Where OpenAI has a code of its own. Any other is the reason in lower case.
_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}
_UNKNOWN_KEY = "This server does not know the API key. `myriad token create` makes one."
# An error about one field starts with its path.
_FIELD = re.compile(r"([\w.\[\]]+): ")
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Receiver:
    """Takes the answer to a request: one document, or a stream of events."""

    # For a stream whose events have names: those that tell of an error, given its document.
    failure_events: Callable[[dict[str, Any]], list[dict[str, Any]]] | None = None

    async def reply(self, document: Mapping[str, Any]) -> None:
        raise NotImplementedError

    async def emit(self, *documents: Mapping[str, Any]) -> None:
        raise NotImplementedError

    async def end_stream(self) -> None:
        raise NotImplementedError


# Answers the fields of a request to one path.
Answer = Callable[[Caller, dict[str, Any], Receiver], Awaitable[None]]


class Collector(Receiver):
    """For a batch, which keeps the document."""

    async def reply(self, document: Mapping[str, Any]) -> None:
        self.document = document

    async def emit(self, *documents: Mapping[str, Any]) -> None:
        refuse("stream", "a batch's replies come whole")


class Exchange(Response, Receiver):
    """A response that is worked out as it is sent, and given up the moment the client hangs up."""

    def __init__(self, work: Callable[["Exchange"], Awaitable[None]]) -> None:
        super().__init__()
        self._work = work
        self._is_streaming = self._has_ended = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        try:
            await first_of(self._work(self), self._hang_up())
        except ClientDisconnect:
            raise
        except Exception as error:
            if not self._is_streaming:
                raise
            failure = Request(scope).state.call.fail(error)
            document = error_document(failure, status_of(failure))
            await self.emit(*self.failure_events(document) if self.failure_events else [document])
            await self._write(b"", more=False)

    async def reply(self, document: Mapping[str, Any]) -> None:
        self._has_ended = True
        await json_response(document)(self._scope, self._receive, self._send)

    async def emit(self, *documents: Mapping[str, Any]) -> None:
        """The status is sent with the first event, so that until then it can still be an error."""
        if not self._is_streaming:
            self._is_streaming = True
            start = {"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS}
            await self._send(start)
        await self._write(b"".join(map(self._event, documents)))

    async def end_stream(self) -> None:
        await self._write(b"" if self.failure_events else b"data: [DONE]\n\n", more=False)

    def _event(self, document: Mapping[str, Any]) -> bytes:
        name = f"event: {document['type']}\n".encode() if self.failure_events else b""
        return b"%bdata: %b\n\n" % (name, to_json(document))

    async def _hang_up(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        if not self._has_ended:
            raise ClientDisconnect

    async def _write(self, body: bytes, more: bool = True) -> None:
        self._has_ended = not more
        await self._send({"type": "http.response.body", "body": body, "more_body": more})


def json_response(document: Mapping[str, Any]) -> Response:
    return Response(to_json(document, inf_nan_mode="null"), media_type="application/json")


def error_document(error: MyriadError, status: int) -> dict[str, Any]:
    field = _FIELD.match(str(error))
    described = {
        "message": _UNKNOWN_KEY if error.reason == "TOKEN_UNKNOWN" else str(error),
        "type": _error_type(status),
        "param": field[1] if field else None,
        "code": _CODES.get(status, error.reason.lower()),
    }
    return {"error": described}


def _error_type(status: int) -> str:
    if status == 429:
        return "rate_limit_error"
    return "server_error" if status >= 500 else "invalid_request_error"
