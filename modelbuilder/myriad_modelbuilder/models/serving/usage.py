"""Requests and tokens by tenant, user and model: counted in memory, and stored in batches."""

import asyncio
import math
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

import structlog
from sqlalchemy import ColumnElement, Engine, false, func, or_, select

from myriad.errors import Unavailable
from myriad.replies import ModelUsage, TokenUsage
from myriad_kernel.core.clock import Span
from myriad_kernel.store.database import OutcomeUnknown, Prepared, transaction
from myriad_kernel.store.parents import Members
from myriad_kernel.store.sql import upsert
from myriad_modelbuilder.store.serving import COUNTS, token_usage

log = structlog.get_logger()

_SLOT_S = 900
# Models go on answering while the database does not.
_LONGEST_WAIT_S = 0.5
# By tenant, user, model and the start of the slot.
_Batch = dict[tuple[str, str, str, int], Counter[str]]


class Ledger:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        # By tenant, since the server started.
        self.counted: dict[str, Counter[str]] = defaultdict(Counter)
        self._unstored: _Batch = {}
        self._counting, self._storing = threading.Lock(), threading.Lock()
        self._thread = ThreadPoolExecutor(1, "usage")
        self._commit: Future[None] | None = None
        self._has_warned = False

    def count(self, tenant: str, model: str, usage: TokenUsage, user: str = "") -> None:
        counts: Counter[Any] = Counter(
            requests=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
        )
        self.counted[tenant].update(counts)
        counts.update({"cost": usage.cost or 0.0})
        self._add({(tenant, user, model, int(time.time() // _SLOT_S) * _SLOT_S): counts})

    async def stored(self) -> None:
        """Waits for what is counted so far. Requests that end together share a commit."""
        if self._commit is None or self._commit.running() or self._commit.done():
            self._commit = self._thread.submit(self.try_to_store)
        await asyncio.wait([asyncio.wrap_future(self._commit)], timeout=_LONGEST_WAIT_S)

    def try_to_store(self) -> None:
        try:
            self.store()
            self._has_warned = False
        except Unavailable as error:
            if not self._has_warned:  # Every reply tries again.
                log.warning("model_usage_unstored", detail=str(error))
            self._has_warned = True

    def store(self) -> None:
        """From any thread. If the database fails, the counts are kept for the next try."""
        with self._storing:
            with self._counting:
                batch, self._unstored = self._unstored, {}
            try:
                if batch:
                    self._save(batch)
            except OutcomeUnknown:  # Better a few seconds unbilled than billed twice.
                raise
            except Unavailable:
                self._add(batch)
                raise

    def _add(self, batch: _Batch) -> None:
        with self._counting:
            for key, counts in batch.items():
                self._unstored.setdefault(key, Counter()).update(counts)

    def _save(self, batch: _Batch) -> None:
        rows = [
            {"tenant": tenant, "user": user, "model": model, "start_unix_s": start, **counts}
            for (tenant, user, model, start), counts in batch.items()
        ]
        with transaction(self.engine) as connection:
            self._adding.write(connection, rows)

    @cached_property
    def _adding(self) -> Prepared:
        new = upsert(self.engine, token_usage)
        added = {name: token_usage.c[name] + new.excluded[name] for name in COUNTS}
        adding = new.on_conflict_do_update(index_elements=token_usage.primary_key, set_=added)
        return Prepared(self.engine, adding, token_usage.c.keys())

    def totals(
        self,
        members: Members | None = None,
        dates: Span = (-math.inf, math.inf),
        by_user: bool = False,
    ) -> list[ModelUsage]:
        """A slot counts where it begins, so periods that adjoin count each request once."""
        self.store()
        columns = token_usage.c
        keys = columns[("tenant", "user", "model") if by_user else ("tenant", "model")]
        query = select(*keys, *(func.sum(columns[name]).label(name) for name in COUNTS))
        query = query.where(_begins_within(dates))
        if members is not None and None not in members.values():
            each = (
                columns.tenant.in_(tenants or ()) & or_(*map(_begins_within, spans))
                for spans, tenants in members.items()
            )
            query = query.where(or_(false(), *each))
        with transaction(self.engine) as connection:
            rows = sorted(connection.execute(query.group_by(*keys)), key=tuple)
        return [ModelUsage(**row._asdict() | {"cost": row.cost or None}) for row in rows]

    def first_unix_s(self) -> float:
        self.store()
        with transaction(self.engine) as connection:
            first: int | None = connection.scalar(select(func.min(token_usage.c.start_unix_s)))
        return math.inf if first is None else first


def _begins_within(dates: Span) -> ColumnElement[bool]:
    first, last = (math.ceil(min(max(each, 0), 2**53)) for each in dates)
    return (token_usage.c.start_unix_s >= first) & (token_usage.c.start_unix_s < last)
