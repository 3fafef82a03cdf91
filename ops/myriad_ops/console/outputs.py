"""Browsing a job's folder, and downloading from it. `ReadJobFiles` decides who may.

A browser streams to disk only what it fetches by a plain link, which cannot carry the token. So the
page first gets a ticket, which stands for its token at the gate: once, briefly, and for one file.
"""

import asyncio
import os
import posixpath
import secrets
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from myriad.errors import Conflict, NotFound
from myriad.resources import Role
from myriad.v1 import job_files_pb2 as pb
from myriad.validation import validate
from myriad_kernel.access import Caller
from myriad_kernel.api.http import GuardedRoute
from myriad_kernel.api.jobs import visible_job
from myriad_kernel.api.rpc import relay
from myriad_kernel.controller import Controller
from myriad_ops.console.calls import console_call, read_fields
from myriad_ops.console.folders import LevelWanted, PathWanted, list_level, name_in_folder, readable

_TICKET_WALL_S = 60.0
_MOST_TICKETS = 1000


class _Ticket(NamedTuple):
    authorization: str
    job_id: str
    name: str
    expires_s: float


class Outputs:
    def __init__(self, controller: Controller, job_files: Any) -> None:
        self._controller, self._read_files = controller, job_files.ReadJobFiles
        self._tickets: dict[str, _Ticket] = {}
        role: Role = self._read_files.role
        self.routes = [
            console_call("folder", role, self._list),
            console_call("download-ticket", role, self._issue),
            GuardedRoute("GET", "/console/download", role, self._send, authorization=self._redeem),
        ]

    async def _list(self, request: Request, caller: Caller) -> Any:
        wanted = validate(LevelWanted, await read_fields(request))
        await relay(request, self._read_files, pb.ReadJobFilesRequest(id=wanted.id))
        job = visible_job(self._controller, wanted.id, caller)
        folder = self._controller.folders.work(job.id).resolve()
        level = await asyncio.to_thread(list_level, folder, wanted)
        return level | {"may_change": not job.is_settled}

    async def _issue(self, request: Request, caller: Caller) -> Any:
        """A refusal comes now, since the page cannot show one that the download itself gets."""
        wanted = validate(PathWanted, await read_fields(request))
        name, now_s = name_in_folder(wanted.path), time.monotonic()
        ticket = _Ticket(request.headers["authorization"], wanted.id, name, now_s + _TICKET_WALL_S)
        await self._chunk(request, ticket, 0)
        live = [each for each in self._tickets.items() if each[1].expires_s > now_s]
        key = secrets.token_urlsafe(32)
        self._tickets = dict(live[-_MOST_TICKETS:]) | {key: ticket}
        return {"url": f"console/download?ticket={key}"}

    def _redeem(self, request: Request) -> str:
        ticket = self._tickets.pop(request.query_params.get("ticket", ""), None)
        if ticket and ticket.expires_s > time.monotonic():
            request.state.ticket = ticket
            return ticket.authorization
        return request.headers.get("authorization", "")

    async def _send(self, request: Request, caller: Caller) -> Response:
        if (ticket := getattr(request.state, "ticket", None)) is None:
            raise NotFound("A link to a file works only once. Get another on the job's page.")
        first = await self._chunk(request, ticket, 0)
        name = quote(readable(posixpath.basename(ticket.name)), safe="")
        headers = {
            "content-length": str(first.size_bytes),
            "content-disposition": f"attachment; filename*=UTF-8''{name}",
            "content-security-policy": "sandbox; default-src 'none'; frame-ancestors 'none'",
        }
        content = self._content(request, ticket, first)
        return StreamingResponse(content, headers=headers, media_type="application/octet-stream")

    async def _content(
        self, request: Request, ticket: _Ticket, chunk: pb.JobFileChunk
    ) -> AsyncIterator[bytes]:
        """It breaks off if the file changes, so that no browser keeps half of each version."""
        version, offset = (chunk.size_bytes, chunk.modified_ns), 0
        while offset < version[0]:
            is_same = (chunk.size_bytes, chunk.modified_ns) == version
            if not (is_same and 0 < len(chunk.data) <= version[0] - offset):
                raise Conflict("The file changed while it was being sent.", "FILE_CHANGED")
            yield chunk.data
            if (offset := offset + len(chunk.data)) < version[0]:
                chunk = await self._chunk(request, ticket, offset)

    async def _chunk(self, request: Request, ticket: _Ticket, offset: int) -> pb.JobFileChunk:
        paths = [os.fsencode(ticket.name)] if ticket.name else []
        asked = pb.ReadJobFilesRequest(id=ticket.job_id, paths=paths, offset=offset)
        reply: pb.ReadJobFilesResponse = await relay(request, self._read_files, asked)
        if not reply.chunks or reply.chunks[0].is_gone:
            raise NotFound(f"The job has no file {readable(ticket.name)[:200]}.", "NO_FILES")
        return reply.chunks[0]
