"""Requests and tokens by tenant and model. They are counted in memory and stored in batches."""

import time
from collections import Counter, defaultdict

from sqlalchemy import Engine, func, select
from sqlalchemy.dialects.sqlite import insert

from myriad.replies import ModelUsage, TokenUsage
from myriad_kernel.store.database import transaction
from myriad_modelbuilder.store.serving import COUNTS, model_usage


class Ledger:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # By tenant, since the server started.
        self.counted: dict[str, Counter[str]] = defaultdict(Counter)
        self._unstored: dict[tuple[str, str, int], Counter[str]] = {}

    def count(self, tenant: str, model: str, usage: TokenUsage) -> None:
        unstored = self._unstored.setdefault((tenant, model, _hour(time.time())), Counter())
        for counts in (unstored, self.counted[tenant]):
            counts.update(
                requests=1, input_tokens=usage.input_tokens, output_tokens=usage.output_tokens
            )

    def store(self) -> None:
        """If the disk fails, the counts are kept for the next try."""
        if not self._unstored:
            return
        rows = [
            {"tenant": tenant, "model": model, "unix_hour": hour, **counts}
            for (tenant, model, hour), counts in self._unstored.items()
        ]
        new = insert(model_usage)
        added = {name: model_usage.c[name] + new.excluded[name] for name in COUNTS}
        with transaction(self._engine) as connection:
            connection.execute(
                new.on_conflict_do_update(index_elements=model_usage.primary_key, set_=added), rows
            )
        self._unstored.clear()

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
