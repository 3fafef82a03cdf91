"""The paths under /v1/responses."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from myriad.errors import InvalidInput
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.openai_api.exchange import Receiver, json_response
from myriad_modelbuilder.models.serving.openai_api.ownership import RequireRoom
from myriad_modelbuilder.models.serving.openai_api.pages import PageQuery, page, read_query
from myriad_modelbuilder.models.serving.openai_api.responses.conversation import conversation
from myriad_modelbuilder.models.serving.openai_api.responses.items import Item
from myriad_modelbuilder.models.serving.openai_api.responses.request import ResponseRequest
from myriad_modelbuilder.models.serving.openai_api.responses.store import ResponseStore
from myriad_modelbuilder.models.serving.openai_api.responses.writer import ResponseWriter


class Responses:
    def __init__(self, gateway: Gateway, store: ResponseStore, require_room: RequireRoom) -> None:
        self._gateway, self._store, self._require_room = gateway, store, require_room

    async def answer(self, caller: Caller, fields: dict[str, Any], receiver: Receiver) -> None:
        request = ResponseRequest(fields)
        own = request.own
        items: Sequence[Item] = own.input
        if own.previous_response_id or any(item.type == "item_reference" for item in items):
            items = await asyncio.to_thread(
                conversation, self._store, caller, own.previous_response_id, items
            )
        chat = request.chat(items)
        if own.store:
            self._require_room(caller.tenant, 1)
        writer = ResponseWriter(request.echoed(chat))
        receiver.failure_events = writer.failure_events
        async with aclosing(self._gateway.chat(caller, chat.spec(), chat.stream)) as chunks:
            async for chunk in chunks:
                events = list(writer.add(chunk))
                if chat.stream:
                    await receiver.emit(*events)
        if own.store:
            listed = [item.listed(writer.input_id(at)) for at, item in enumerate(items)]
            await asyncio.to_thread(self._store.add, caller, writer.document(), listed)
        if chat.stream:
            await receiver.emit(writer.last_event())
            await receiver.end_stream()
        else:
            await receiver.reply(writer.document())

    async def get(self, request: Request, caller: Caller) -> Response:
        if request.query_params.get("stream") == "true":
            raise InvalidInput("stream: a stored response comes whole.", "UNSUPPORTED_PARAMETER")
        name = request.path_params["id"]
        return json_response(await asyncio.to_thread(self._store.document, caller, name))

    async def delete(self, request: Request, caller: Caller) -> Response:
        await asyncio.to_thread(self._store.delete, caller, name := request.path_params["id"])
        return json_response({"id": name, "object": "response", "deleted": True})

    async def list_input(self, request: Request, caller: Caller) -> Response:
        query, name = read_query(PageQuery, request), request.path_params["id"]
        items = await asyncio.to_thread(self._store.items, caller, name, "input_items")
        items = items[::-1] if query.order == "desc" else items
        ids = [item["id"] for item in items]
        start = ids.index(query.after) + 1 if query.after in ids else len(ids) * bool(query.after)
        return json_response(page(items[start:], query))
