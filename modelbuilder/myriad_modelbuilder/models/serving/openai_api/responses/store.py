"""Responses that are kept, so that a conversation can go on from one. Every method is slow."""

import time
from collections.abc import Sequence
from typing import Any, Literal

from pydantic_core import from_json, to_json
from sqlalchemy import ColumnElement, Engine, and_, select

from myriad.errors import NotFound
from myriad_kernel.access import Caller
from myriad_kernel.store.database import transaction
from myriad_modelbuilder.models.serving.openai_api.documents import Document
from myriad_modelbuilder.models.serving.openai_api.ownership import is_an_id
from myriad_modelbuilder.store.serving import stored_responses

_KEPT_S = 30 * 86400
_columns = stored_responses.c


class ResponseStore:
    """A conversation is private: not even an admin reads another's."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, caller: Caller, document: Document, input_items: Sequence[Document]) -> None:
        """`input_items` are all that came before, so that it outlives the one that it continues."""
        parts = {
            "output": to_json(document["output"]),
            "fields": to_json(document | {"output": []}),
            "input_items": to_json(input_items),
        }
        row = {
            "id": document["id"],
            "tenant": caller.tenant,
            "owner": caller.user,
            "expires_unix_s": time.time() + _KEPT_S,
            "size_bytes": sum(map(len, parts.values())),
        }
        with transaction(self._engine) as connection:
            connection.execute(stored_responses.insert(), row | parts)

    def document(self, caller: Caller, response_id: str) -> Document:
        fields, output = self._read(caller, response_id, "fields", "output")
        return {**fields, "output": output}

    def items(
        self, caller: Caller, response_id: str, *parts: Literal["input_items", "output"]
    ) -> list[Document]:
        return [item for items in self._read(caller, response_id, *parts) for item in items]

    def delete(self, caller: Caller, response_id: str) -> None:
        with transaction(self._engine) as connection:
            deleted = connection.execute(stored_responses.delete().where(_own(caller, response_id)))
        if not deleted.rowcount:
            raise _not_found(response_id)

    def _read(self, caller: Caller, response_id: str, *parts: str) -> list[Any]:
        query = select(*_columns[parts]).where(_own(caller, response_id))
        with transaction(self._engine) as connection:
            row = connection.execute(query).first()
        if row is None:
            raise _not_found(response_id)
        return list(map(from_json, row))


def _own(caller: Caller, response_id: str) -> ColumnElement[bool]:
    if not is_an_id(response_id):
        raise _not_found(response_id)
    return and_(
        _columns.id == response_id,
        _columns.tenant == caller.tenant,
        _columns.owner == caller.user,
        _columns.expires_unix_s > time.time(),
    )


def _not_found(response_id: str) -> NotFound:
    return NotFound(
        f"You have no response {response_id[:80]!r}. One is kept for {_KEPT_S // 86400} days, "
        "unless it was made with `store: false`.",
        "RESPONSE_NOT_FOUND",
    )
