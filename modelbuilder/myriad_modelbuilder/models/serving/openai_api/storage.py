"""Looks after what the API stores: its room, its expiry, and the part of a removed tenant."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cachetools import TTLCache, cached
from sqlalchemy import ColumnElement, Engine, Table, and_, func, select

from myriad.cluster import Holding
from myriad.errors import Unavailable
from myriad_kernel.store.database import transaction
from myriad_kernel.store.tenants import move_rows, numbered, tenants_in
from myriad_modelbuilder.models.serving.openai_api.batches.files import (
    UNFINISHED,
    FileStore,
    is_in_use,
)
from myriad_modelbuilder.models.serving.openai_api.batches.store import BatchStore, is_outdated
from myriad_modelbuilder.models.serving.openai_api.responses.store import ResponseStore
from myriad_modelbuilder.store.serving import api_files, batches, stored_responses

_KINDS = {"uploaded file": api_files, "batch": batches, "stored response": stored_responses}
_SWEEP_EVERY_S = 600.0
# So few that no other commit waits long.
_DELETED_AT_ONCE = 50
# There may be millions, and each new one asks.
_RESPONSES_SUMMED_EVERY_S = 5.0


class ApiStorage:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.files, self.batches = FileStore(engine), BatchStore(engine)
        self.responses = ResponseStore(engine)
        self.on_batches_changed: Callable[[], None] = lambda: None
        self._sweep_due = asyncio.Event()
        sums = TTLCache[object, int](1024, _RESPONSES_SUMMED_EVERY_S)
        self._response_bytes = cached(sums, lock=threading.Lock())(
            partial(self._bytes, stored_responses)
        )

    def stored_bytes(self, tenant: str) -> int:
        return self._bytes(api_files, tenant) + self._response_bytes(tenant)

    def sweep_soon(self) -> None:
        self._sweep_due.set()

    async def run(self) -> None:
        while True:
            self._sweep_due.clear()
            with suppress(Unavailable):
                await self.sweep(time.time())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._sweep_due.wait(), _SWEEP_EVERY_S)

    async def sweep(self, now_unix_s: float) -> None:
        await self._delete_files(and_(api_files.c.expires_unix_s < now_unix_s, ~is_in_use()))
        await self._delete_rows(batches, is_outdated(now_unix_s))
        await self._delete_rows(stored_responses, stored_responses.c.expires_unix_s < now_unix_s)

    def tenants(self) -> set[str]:
        return tenants_in(self._engine, _KINDS.values())

    def holdings(self, tenant: str) -> list[Holding]:
        return [numbered(self._engine, kind, table, tenant) for kind, table in _KINDS.items()]

    async def move(self, old: str, new: str) -> None:
        def move_all() -> None:
            for batch in self.batches.unfinished():
                if batch.tenant == old:
                    self.batches.advance(batch.id, UNFINISHED, "cancelled")
            with transaction(self._engine) as connection:
                for table in _KINDS.values():
                    move_rows(connection, table, old, new)

        await asyncio.to_thread(move_all)
        self._response_bytes.cache_clear()
        self.on_batches_changed()

    async def delete(self, tenant: str) -> None:
        await self._delete_rows(batches, batches.c.tenant == tenant)
        await self._delete_files(api_files.c.tenant == tenant)
        await self._delete_rows(stored_responses, stored_responses.c.tenant == tenant)

    async def _delete_files(self, which: ColumnElement[bool]) -> None:
        while await asyncio.to_thread(self.files.delete_some, which):
            pass

    async def _delete_rows(self, table: Table, which: ColumnElement[bool]) -> None:
        def delete_some() -> int:
            some = select(table.c.id).where(which).limit(_DELETED_AT_ONCE).correlate(None)
            with transaction(self._engine) as connection:
                return connection.execute(table.delete().where(table.c.id.in_(some))).rowcount

        while await asyncio.to_thread(delete_some):
            pass

    def _bytes(self, table: Table, tenant: str) -> int:
        query = select(func.sum(table.c.size_bytes)).where(table.c.tenant == tenant)
        with transaction(self._engine) as connection:
            return int(connection.scalar(query) or 0)
