"""The paths under /v1."""

import time
from contextlib import aclosing
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from myriad.resources import Role
from myriad.specs.chat import LARGEST_REQUEST_BYTES
from myriad_kernel.access import Caller
from myriad_kernel.api.http import GuardedRoute, read_body
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.openai_api import documents
from myriad_modelbuilder.models.serving.openai_api.bodies import ChatBody, EmbedBody, read
from myriad_modelbuilder.models.serving.openai_api.exchange import (
    Exchange,
    error_document,
    json_response,
)


class OpenAiApi:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._started_unix_s = int(time.time())
        route = partial(GuardedRoute, error_shape=error_document)
        self.routes = [
            route("POST", "/v1/chat/completions", Role.USER, self._chat),
            route("POST", "/v1/embeddings", Role.USER, self._embed),
            route("GET", "/v1/models", Role.VIEWER, self._list_models),
            route("GET", "/v1/models/{name:path}", Role.VIEWER, self._get_model),
        ]

    async def _chat(self, request: Request, caller: Caller) -> Response:
        body = read(ChatBody, await read_body(request, LARGEST_REQUEST_BYTES))
        return Exchange(partial(self._answer_chat, caller, body))

    async def _answer_chat(self, caller: Caller, body: ChatBody, exchange: Exchange) -> None:
        tenant, completion = caller.acting_for(body.tenant), documents.CompletionWriter(body)
        chunks = self._gateway.chat(tenant, body.spec(), body.stream, body.n, caller.name)
        async with aclosing(chunks):
            if not body.stream:
                await exchange.reply(completion.whole([chunk async for chunk in chunks]))
                return
            async for chunk in chunks:
                await exchange.emit(*completion.chunks(chunk))
        if body.stream_options.include_usage:
            await exchange.emit(completion.usage_chunk(chunk))
        await exchange.end_stream()

    async def _embed(self, request: Request, caller: Caller) -> Response:
        body = read(EmbedBody, await read_body(request, LARGEST_REQUEST_BYTES))
        return Exchange(partial(self._answer_embed, caller.acting_for(body.tenant), body))

    async def _answer_embed(self, tenant: str, body: EmbedBody, exchange: Exchange) -> None:
        embedded = await self._gateway.embed(tenant, body)
        await exchange.reply(documents.embedding_list(embedded, body.encoding_format == "base64"))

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
