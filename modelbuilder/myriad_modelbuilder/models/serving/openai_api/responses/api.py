"""The paths under /v1/responses."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from myriad.errors import InvalidInput, NotFound
from myriad.specs.chat import LARGEST_REQUEST_BYTES
from myriad.validation import validate
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.openai_api.exchange import Receiver, json_response
from myriad_modelbuilder.models.serving.openai_api.ownership import RequireRoom
from myriad_modelbuilder.models.serving.openai_api.pages import PageQuery, page, read_query
from myriad_modelbuilder.models.serving.openai_api.responses.items import Item
from myriad_modelbuilder.models.serving.openai_api.responses.request import ResponseRequest
from myriad_modelbuilder.models.serving.openai_api.responses.store import (
    ResponseStore,
    StoredResponse,
)
from myriad_modelbuilder.models.serving.openai_api.responses.writer import (
    ResponseWriter,
    response_of,
)


class Responses:
    def __init__(self, gateway: Gateway, store: ResponseStore, require_room: RequireRoom) -> None:
        self._gateway, self._store, self._require_room = gateway, store, require_room

    async def answer(self, caller: Caller, fields: dict[str, Any], receiver: Receiver) -> None:
        request = ResponseRequest(fields)
        own = request.own
        items = await self._conversation(caller, own.previous_response_id, own.input)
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
        return json_response((await self._stored(caller, request.path_params["id"])).document)

    async def delete(self, request: Request, caller: Caller) -> Response:
        await asyncio.to_thread(self._store.delete, caller, name := request.path_params["id"])
        return json_response({"id": name, "object": "response", "deleted": True})

    async def list_input(self, request: Request, caller: Caller) -> Response:
        query = read_query(PageQuery, request)
        items = (await self._stored(caller, request.path_params["id"])).input_items
        items = items[::-1] if query.order == "desc" else items
        ids = [item["id"] for item in items]
        start = ids.index(query.after) + 1 if query.after in ids else len(ids) * bool(query.after)
        return json_response(page(items[start:], query))

    async def _conversation(
        self, caller: Caller, previous_id: str | None, given: Sequence[Item]
    ) -> list[Item]:
        items: list[Item] = []
        if previous_id:
            previous = await self._stored(caller, previous_id)
            items = _items([*previous.input_items, *previous.document["output"]])
        outputs: dict[str, list[Item]] = {}
        for item in given:
            if item.type == "item_reference":
                if (source := response_of(item.id)) not in outputs:
                    outputs[source] = _items(
                        (await self._stored(caller, source)).document["output"]
                    )
                items.append(_referred(item.id, outputs[source]))
            else:
                items.append(item)
        if sum(item.size_characters for item in items) > LARGEST_REQUEST_BYTES:
            limit = f"{LARGEST_REQUEST_BYTES // 2**20} MiB"
            raise InvalidInput(f"input: the conversation is over {limit}.", "REQUEST_TOO_LARGE")
        return items

    async def _stored(self, caller: Caller, response_id: str) -> StoredResponse:
        return await asyncio.to_thread(self._store.get, caller, response_id)


def _items(documents: Sequence[object]) -> list[Item]:
    return validate(list[Item], documents)


def _referred(item_id: str, output: Sequence[Item]) -> Item:
    for item in output:
        if item.id == item_id:
            return item
    raise NotFound(f"input: no response of yours wrote {item_id[:80]!r}.", "RESPONSE_NOT_FOUND")
