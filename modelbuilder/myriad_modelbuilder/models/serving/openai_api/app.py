"""The paths under /v1."""

import asyncio
import time
from functools import partial

from sqlalchemy import Engine
from starlette.requests import Request
from starlette.responses import Response

from myriad.resources import Role
from myriad.specs.chat import LARGEST_REQUEST_BYTES
from myriad_kernel.access import Caller
from myriad_kernel.api.http import GuardedRoute, read_body
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.openai_api import answers, documents
from myriad_modelbuilder.models.serving.openai_api.batches.api import Batches, Files
from myriad_modelbuilder.models.serving.openai_api.batches.runner import BatchRunner
from myriad_modelbuilder.models.serving.openai_api.bodies import parse_object
from myriad_modelbuilder.models.serving.openai_api.exchange import (
    Answer,
    Exchange,
    error_document,
    json_response,
)
from myriad_modelbuilder.models.serving.openai_api.ownership import RequireRoom
from myriad_modelbuilder.models.serving.openai_api.responses.api import Responses
from myriad_modelbuilder.models.serving.openai_api.storage import ApiStorage


class OpenAiApi:
    def __init__(self, gateway: Gateway, engine: Engine, require_room: RequireRoom) -> None:
        self._gateway = gateway
        self._started_unix_s = int(time.time())
        self.storage = storage = ApiStorage(engine)
        responses = Responses(gateway, storage.responses, require_room)
        by_path: dict[str, Answer] = {
            "/v1/chat/completions": partial(answers.chat, gateway),
            "/v1/completions": partial(answers.complete, gateway),
            "/v1/embeddings": partial(answers.embed, gateway),
            "/v1/responses": responses.answer,
        }
        self._runner = BatchRunner(storage.batches, storage.files, gateway, by_path, require_room)
        storage.on_batches_changed = self._runner.wake
        files = Files(storage.files, require_room, storage.sweep_soon)
        batches = Batches(storage.batches, storage.files, self._runner)
        route = partial(GuardedRoute, error_shape=error_document)
        self.routes = [
            *(route("POST", path, Role.USER, partial(_ask, it)) for path, it in by_path.items()),
            route("GET", "/v1/responses/{id}", Role.USER, responses.get),
            route("GET", "/v1/responses/{id}/input_items", Role.USER, responses.list_input),
            route("DELETE", "/v1/responses/{id}", Role.USER, responses.delete),
            route("POST", "/v1/files", Role.USER, files.upload, audited=True),
            route("GET", "/v1/files", Role.USER, files.list),
            route("GET", "/v1/files/{id}", Role.USER, files.get),
            route("GET", "/v1/files/{id}/content", Role.USER, files.content),
            route("DELETE", "/v1/files/{id}", Role.USER, files.delete, audited=True),
            route("POST", "/v1/batches", Role.USER, batches.create, audited=True),
            route("GET", "/v1/batches", Role.USER, batches.list),
            route("GET", "/v1/batches/{id}", Role.USER, batches.get),
            route("POST", "/v1/batches/{id}/cancel", Role.USER, batches.cancel, audited=True),
            route("GET", "/v1/models", Role.VIEWER, self._list_models),
            route("GET", "/v1/models/{name:path}", Role.VIEWER, self._get_model),
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._runner.run())
            tasks.create_task(self.storage.run())

    async def _list_models(self, request: Request, caller: Caller) -> Response:
        return json_response({"object": "list", "data": list(self._models(caller).values())})

    async def _get_model(self, request: Request, caller: Caller) -> Response:
        if not (name := request.path_params["name"].rstrip("/")):
            return await self._list_models(request, caller)
        if (model := self._models(caller).get(name)) is None:
            raise self._gateway.not_found(caller.tenant, name)
        return json_response(model)

    def _models(self, caller: Caller) -> dict[str, documents.Document]:
        return {
            endpoint.name: documents.model(endpoint, self._started_unix_s)
            for endpoint in self._gateway.models(caller.tenant)
        }


async def _ask(answer: Answer, request: Request, caller: Caller) -> Response:
    fields = parse_object(await read_body(request, LARGEST_REQUEST_BYTES))
    return Exchange(partial(answer, caller, fields))
