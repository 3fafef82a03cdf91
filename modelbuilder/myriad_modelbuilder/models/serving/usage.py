"""Requests and tokens by tenant and model. They are counted in memory and stored in batches."""

import threading
import time
from collections import Counter, defaultdict

from sqlalchemy import Engine, func, select

from myriad.errors import Unavailable
from myriad.replies import ModelUsage, TokenUsage
from myriad_kernel.store.database import OutcomeUnknown, transaction
from myriad_kernel.store.sql import upsert
from myriad_modelbuilder.store.serving import COUNTS, model_usage

# By tenant, model and hour.
_Batch = dict[tuple[str, str, int], Counter[str]]


class Ledger:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # By tenant, since the server started.
        self.counted: dict[str, Counter[str]] = defaultdict(Counter)
        self._unstored: _Batch = {}
        self._counting, self._storing = threading.Lock(), threading.Lock()

    def count(self, tenant: str, model: str, usage: TokenUsage) -> None:
        counts = Counter(
            requests=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
        )
        self.counted[tenant].update(counts)
        self._add({(tenant, model, _hour(time.time())): counts})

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
            {"tenant": tenant, "model": model, "unix_hour": hour, **counts}
            for (tenant, model, hour), counts in batch.items()
        ]
        new = upsert(self._engine, model_usage)
        added = {name: model_usage.c[name] + new.excluded[name] for name in COUNTS}
        with transaction(self._engine) as connection:
            connection.execute(
                new.on_conflict_do_update(index_elements=model_usage.primary_key, set_=added), rows
            )

    def totals(self, tenant: str | None, last_s: float | None) -> list[ModelUsage]:
        """For one tenant or all, and ever or in the hours that the last `last_s` touch."""
        self.store()
        columns = model_usage.c
        keys = columns.tenant, columns.model
        query = select(*keys, *(func.sum(columns[name]).label(name) for name in COUNTS))
        if tenant is not None:
            query = query.where(columns.tenant == tenant)
        if last_s is not None:
            query = query.where(columns.unix_hour >= _hour(time.time() - last_s))
        with transaction(self._engine) as connection:
            rows = connection.execute(query.group_by(*keys).order_by(*keys)).mappings()
            return [ModelUsage(**row) for row in rows]


def _hour(unix_s: float) -> int:
    return int(unix_s // 3600)
