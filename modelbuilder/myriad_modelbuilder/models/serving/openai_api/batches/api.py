"""The paths under /v1/files and /v1/batches."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable
from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import Field
from python_multipart.exceptions import FormParserError
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from myriad.errors import InvalidInput
from myriad.units import format_bytes
from myriad.validation import Count, Duration, Label, Spec, validate
from myriad_kernel.access import Caller
from myriad_kernel.access.calls import arriving
from myriad_kernel.api.http import read_body
from myriad_modelbuilder.models.serving.openai_api.batches.files import ApiFile, FileStore
from myriad_modelbuilder.models.serving.openai_api.batches.runner import BatchRunner
from myriad_modelbuilder.models.serving.openai_api.batches.store import Batch, BatchStore
from myriad_modelbuilder.models.serving.openai_api.bodies import Metadata, parse_object
from myriad_modelbuilder.models.serving.openai_api.exchange import json_response
from myriad_modelbuilder.models.serving.openai_api.ownership import RequireRoom, new_id
from myriad_modelbuilder.models.serving.openai_api.pages import PageQuery, page, read_query

LARGEST_FILE_BYTES = 200 * 10**6
# For all of a request that is not a file.
_LARGEST_FIELDS_BYTES = 2**16
# Each is first held in a temporary file.
_UPLOADS_AT_ONCE = 2
_Purpose = Literal["batch", "assistants", "fine-tune", "user_data", "vision"]


class _Expiry(Spec):
    anchor: Literal["created_at"] = "created_at"
    seconds: Count


class _Upload(Spec):
    filename: Label
    purpose: _Purpose
    expires_after: _Expiry | None = None


class _FileQuery(PageQuery):
    purpose: _Purpose | Literal["batch_output"] | None = None


class _NewBatch(Spec):
    input_file_id: Label
    endpoint: Literal["/v1/chat/completions", "/v1/completions", "/v1/embeddings", "/v1/responses"]
    completion_window: Annotated[Duration, Field(le=30 * 86400)] = 86400.0
    metadata: Metadata | None = None
    output_expires_after: _Expiry | None = None


class Files:
    def __init__(
        self, store: FileStore, require_room: RequireRoom, free_room: Callable[[], None]
    ) -> None:
        self._store, self._require_room, self._free_room = store, require_room, free_room
        self._turns = defaultdict[str, asyncio.Semaphore](
            lambda: asyncio.Semaphore(_UPLOADS_AT_ONCE)
        )

    async def upload(self, request: Request, caller: Caller) -> Response:
        declared = request.headers.get("content-length", "")
        if declared.isdecimal():
            _require_within_limit(int(declared) - _LARGEST_FIELDS_BYTES)
        async with self._turns[caller.tenant]:
            self._require_room(caller.tenant, int(declared) if declared.isdecimal() else 0)
            form = await _read_form(request)
            try:
                file, content = _described(form, caller)
                self._require_room(caller.tenant, file.size_bytes)
                await asyncio.to_thread(self._store.add, file, content.file)
            finally:
                await form.close()
        return json_response(file.document())

    async def list(self, request: Request, caller: Caller) -> Response:
        query = read_query(_FileQuery, request)
        found = await asyncio.to_thread(self._store.list, caller, query, query.purpose)
        return json_response(page([file.document() for file in found], query))

    async def get(self, request: Request, caller: Caller) -> Response:
        file = await asyncio.to_thread(self._store.get, caller, request.path_params["id"])
        return json_response(file.document())

    async def content(self, request: Request, caller: Caller) -> Response:
        file = await asyncio.to_thread(self._store.get, caller, request.path_params["id"])
        headers = {
            # By this a client knows if the file is deleted while it reads.
            "content-length": str(file.size_bytes),
            "content-disposition": f"attachment; filename*=UTF-8''{quote(file.filename, safe='')}",
        }
        content = self._store.content(file.id)
        return StreamingResponse(content, headers=headers, media_type="application/octet-stream")

    async def delete(self, request: Request, caller: Caller) -> Response:
        await asyncio.to_thread(self._store.withdraw, caller, file_id := request.path_params["id"])
        self._free_room()
        return json_response({"id": file_id, "object": "file", "deleted": True})


class Batches:
    def __init__(self, store: BatchStore, files: FileStore, runner: BatchRunner) -> None:
        self._store, self._files, self._runner = store, files, runner

    async def create(self, request: Request, caller: Caller) -> Response:
        fields = parse_object(await read_body(request, _LARGEST_FIELDS_BYTES))
        asked, now_unix_s = validate(_NewBatch, fields), time.time()
        source = await asyncio.to_thread(self._files.get, caller, asked.input_file_id)
        if source.purpose != "batch":
            raise InvalidInput("input_file_id: upload the file with the purpose `batch`.")
        batch = Batch(
            id=new_id("batch_"),
            tenant=source.tenant,
            owner=caller.user,
            endpoint=asked.endpoint,
            input_file_id=source.id,
            output_file_id=new_id("file-"),
            error_file_id=new_id("file-"),
            created_unix_s=now_unix_s,
            expires_unix_s=now_unix_s + asked.completion_window,
            output_kept_s=asked.output_expires_after.seconds
            if asked.output_expires_after
            else None,
            details={
                "completion_window": str(fields.get("completion_window") or "24h"),
                "metadata": asked.metadata,
            },
        )
        await asyncio.to_thread(self._store.add, caller, batch)
        self._runner.wake()
        return json_response(batch.document())

    async def list(self, request: Request, caller: Caller) -> Response:
        query = read_query(PageQuery, request)
        found = await asyncio.to_thread(self._store.list, caller, query)
        return json_response(page([batch.document() for batch in found], query))

    async def get(self, request: Request, caller: Caller) -> Response:
        batch = await asyncio.to_thread(self._store.get, caller, request.path_params["id"])
        return json_response(batch.document())

    async def cancel(self, request: Request, caller: Caller) -> Response:
        batch = await asyncio.to_thread(self._store.cancel, caller, request.path_params["id"])
        self._runner.wake()
        return json_response(batch.document())


async def _read_form(request: Request) -> FormData:
    async def within_limit() -> AsyncGenerator[bytes, None]:
        chunks, size_bytes = request.stream(), 0
        while True:
            async with arriving():
                if (chunk := await anext(chunks, None)) is None:
                    return
            size_bytes += len(chunk)
            _require_within_limit(size_bytes - _LARGEST_FIELDS_BYTES)
            yield chunk

    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise InvalidInput("Send the file as multipart/form-data, with `file` and `purpose`.")
    try:
        limits = {"max_files": 1, "max_fields": 8, "max_part_size": _LARGEST_FIELDS_BYTES}
        return await MultiPartParser(request.headers, within_limit(), **limits).parse()
    except (MultiPartException, FormParserError) as error:
        raise InvalidInput(f"The form cannot be read: {str(error).rstrip('.')}.") from None


def _described(form: FormData, caller: Caller) -> tuple[ApiFile, UploadFile]:
    if not isinstance(content := form.get("file"), UploadFile):
        raise InvalidInput("file: missing. Add it.")
    _require_within_limit(size_bytes := content.size or 0)
    given = {"filename": content.filename or "file", "purpose": form.get("purpose")}
    expiry = {name: form.get(f"expires_after[{name}]") for name in _Expiry.model_fields}
    upload = validate(_Upload, given | {"expires_after": expiry if any(expiry.values()) else None})
    now_unix_s = time.time()
    expires_unix_s = now_unix_s + upload.expires_after.seconds if upload.expires_after else None
    names = new_id("file-"), caller.tenant, caller.user, upload.filename, upload.purpose
    return ApiFile(*names, size_bytes, now_unix_s, expires_unix_s), content


def _require_within_limit(size_bytes: int) -> None:
    if size_bytes > LARGEST_FILE_BYTES:
        limit = format_bytes(LARGEST_FILE_BYTES)
        raise InvalidInput(f"file: larger than the limit of {limit}.", "REQUEST_TOO_LARGE")
