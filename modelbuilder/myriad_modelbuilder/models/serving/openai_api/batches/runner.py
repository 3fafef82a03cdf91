"""Answers batches. All that it knows is stored, so after any failure it starts again from that."""

import asyncio
import math
import secrets
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import partial
from itertools import islice
from typing import Any

import structlog
from pydantic_core import to_json

from myriad.errors import MyriadError, NotFound, Unavailable
from myriad.replies import TokenUsage
from myriad.resources import Role
from myriad.specs.chat import LARGEST_REQUEST_BYTES
from myriad_kernel.access import Caller
from myriad_kernel.api.http import status_of
from myriad_modelbuilder.models.serving.background import in_background
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.openai_api.batches.files import FileStore
from myriad_modelbuilder.models.serving.openai_api.batches.lines import (
    Line,
    lines_of,
    parse_line,
    survey,
)
from myriad_modelbuilder.models.serving.openai_api.batches.store import Batch, BatchStore, Result
from myriad_modelbuilder.models.serving.openai_api.documents import Document
from myriad_modelbuilder.models.serving.openai_api.exchange import (
    Answer,
    Collector,
    error_document,
)
from myriad_modelbuilder.models.serving.openai_api.ownership import RequireRoom

log = structlog.get_logger()

# For each tenant, and for each batch.
_BATCHES_AT_ONCE = 4
_REQUESTS_AT_ONCE = 16
# A longer line takes several places, so that a batch holds no more than one request may.
_PLACE_CHARACTERS = LARGEST_REQUEST_BYTES // _REQUESTS_AT_ONCE
_MOST_MODELS_CHECKED = 100
_EXPIRED_AT_ONCE = 500
_LOOKS_EVERY_S = 30.0
# The model is away, as after a restart, which says nothing about the request.
_AWAY = ("NO_REPLICA", "NO_MODEL", "PROVIDER_UNREACHABLE", "STORAGE_FAILED")
_PAUSE_AFTER_FAILURE_S = 5.0


class BatchRunner:
    def __init__(
        self,
        store: BatchStore,
        files: FileStore,
        gateway: Gateway,
        answers: Mapping[str, Answer],
        require_room: RequireRoom,
    ) -> None:
        self._store, self._files, self._gateway = store, files, gateway
        self._answers, self._require_room = answers, require_room
        # By id: the stage that is being worked on, and the work.
        self._running: dict[str, tuple[str, asyncio.Task[None]]] = {}
        self._changed = asyncio.Event()

    def wake(self) -> None:
        self._changed.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                # One that ends during the read would otherwise repeat its stage.
                busy = set(self._running)
                with suppress(Unavailable):
                    unfinished = await asyncio.to_thread(self._store.unfinished)
                    self._stop_outdated(unfinished)
                    for batch in _due(unfinished):
                        if batch.id not in busy:
                            task = tasks.create_task(self._advance(batch))
                            task.add_done_callback(partial(self._forget, batch.id))
                            self._running[batch.id] = batch.status, task
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _LOOKS_EVERY_S)

    def _stop_outdated(self, unfinished: Sequence[Batch]) -> None:
        statuses = {batch.id: batch.status for batch in unfinished}
        for batch_id, (status, task) in self._running.items():
            if statuses.get(batch_id) != status:
                task.cancel()

    def _forget(self, batch_id: str, _: object) -> None:
        del self._running[batch_id]
        self._changed.set()

    async def _advance(self, batch: Batch) -> None:
        """By one stage."""
        try:
            if batch.status == "validating":
                await self._validate(batch)
            elif batch.status == "in_progress":
                await self._answer_or_expire(batch)
            else:
                await self._set_status(batch, "cancelled")
        except Exception as error:
            # No batch may take the server down with it.
            log.warning("batch_interrupted", batch=batch.id, exc_info=error)
            await asyncio.sleep(_PAUSE_AFTER_FAILURE_S)

    async def _validate(self, batch: Batch) -> None:
        found = await survey(self._files.content(batch.input_file_id), batch.endpoint)
        for model, line in islice(found.models.items(), _MOST_MODELS_CHECKED):
            try:
                self._gateway.backend(batch.tenant, model)
            except NotFound as error:
                found.note("model_not_found", str(error), line)
                break
            except MyriadError:
                continue  # Its requests will say why.
        if found.problems:
            errors = {"object": "list", "data": found.problems}
            await self._set_status(batch, "failed", errors=errors)
        else:
            only = next(iter(found.models)) if len(found.models) == 1 else None
            await self._set_status(batch, "in_progress", total=found.requests, model=only)

    async def _answer_or_expire(self, batch: Batch) -> None:
        if (left_s := batch.expires_unix_s - time.time()) <= 0:
            await self._expire(batch)
            return
        with suppress(TimeoutError):
            async with asyncio.timeout(left_s):
                await self._answer_all(batch)
                await self._set_status(batch, "completed")

    async def _answer_all(self, batch: Batch) -> None:
        places = asyncio.Semaphore(_REQUESTS_AT_ONCE)

        async def answer(number: int, line: Line, taken: int) -> None:
            result = await self._result(batch, number, line)
            await asyncio.to_thread(self._store.add_results, batch, [result])
            for _ in range(taken):
                places.release()

        async with asyncio.TaskGroup() as tasks, aclosing(self._unanswered(batch)) as lines:
            async for number, text in lines:
                for _ in range(taken := math.ceil(len(text) / _PLACE_CHARACTERS)):
                    await places.acquire()
                tasks.create_task(answer(number, parse_line(text), taken))

    async def _expire(self, batch: Batch) -> None:
        error = {"code": "batch_expired", "message": "The batch expired before its turn came."}
        results = []
        async for number, text in self._unanswered(batch):
            results.append(Result(number, _written(parse_line(text), None, error), None))
            if len(results) == _EXPIRED_AT_ONCE:
                await asyncio.to_thread(self._store.add_results, batch, results)
                results = []
        await asyncio.to_thread(self._store.add_results, batch, results)
        await self._set_status(batch, "expired")

    async def _unanswered(self, batch: Batch) -> AsyncGenerator[tuple[int, str], None]:
        answered = await asyncio.to_thread(self._store.answered_lines, batch)
        async for number, text in lines_of(self._files.content(batch.input_file_id)):
            if number not in answered:
                yield number, text

    async def _result(self, batch: Batch, number: int, line: Line) -> Result:
        try:
            document = await in_background(partial(self._ask, batch, line), _AWAY)
        except MyriadError as error:
            body = error_document(error, status := status_of(error))
            return Result(number, _written(line, (status, body), None), None)
        return Result(number, _written(line, (200, document), None), _usage_in(document))

    async def _ask(self, batch: Batch, line: Line) -> Document:
        self._require_room(batch.tenant, 1)
        caller, collector = Caller(batch.owner, batch.tenant, Role.USER), Collector()
        # The output file keeps each response already.
        fields = {"store": False} | {k: v for k, v in line.body.items() if v is not None}
        try:
            await self._answers[batch.endpoint](caller, fields, collector)
        except MyriadError:
            raise
        except Exception as error:
            log.error("request_failed", batch=batch.id, exc_info=error)
            raise MyriadError("It failed inside the server, whose log has the details.") from None
        return dict(collector.document)

    async def _set_status(self, batch: Batch, status: str, **details: Any) -> None:
        await asyncio.to_thread(self._store.advance, batch.id, [batch.status], status, **details)


def _due(unfinished: Sequence[Batch]) -> Iterator[Batch]:
    """A tenant's later batches wait for a place. Expired ones have places of their own."""
    places, now_unix_s = Counter[tuple[str, bool]](), time.time()
    for batch in unfinished:
        kind = batch.tenant, batch.expires_unix_s > now_unix_s
        reads_input = batch.status != "cancelling"
        places[kind] += reads_input
        if not reads_input or places[kind] <= _BATCHES_AT_ONCE:
            yield batch


def _written(line: Line, reply: tuple[int, object] | None, error: Document | None) -> bytes:
    key = secrets.token_hex(12)
    response = reply and {"status_code": reply[0], "request_id": f"req_{key}", "body": reply[1]}
    written = {"id": f"batch_req_{key}", "custom_id": line.custom_id, "response": response}
    return to_json(written | {"error": error}, inf_nan_mode="null") + b"\n"


def _usage_in(document: Document) -> TokenUsage:
    usage = document["usage"]
    # In a chat's usage, any `input_tokens` is a provider's own, and may hold anything.
    input_tokens = usage.get("prompt_tokens", usage.get("input_tokens"))
    return TokenUsage(input_tokens=input_tokens, output_tokens=usage["total_tokens"] - input_tokens)
