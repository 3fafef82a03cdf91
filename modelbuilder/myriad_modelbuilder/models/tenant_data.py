"""What the registry, routes and the gateway keep for a tenant, as `RemovedTenants` needs it."""

import asyncio

from sqlalchemy import Engine, literal, select

from myriad.cluster import Holding
from myriad_kernel.store.database import transaction
from myriad_kernel.store.sql import greatest, upsert
from myriad_kernel.store.tenants import move_rows, named, tenants_in
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.routing.router import Router
from myriad_modelbuilder.models.serving.usage import Ledger
from myriad_modelbuilder.store.registry import aliases, files, names, versions
from myriad_modelbuilder.store.routing import routes
from myriad_modelbuilder.store.serving import COUNTS, token_usage

_TABLES = (names, versions, aliases, files, routes)


class ModelData:
    """Models, data sets, uploaded files and routes."""

    def __init__(self, engine: Engine, registry: Registry, router: Router) -> None:
        self._engine, self._registry, self._router = engine, registry, router

    def tenants(self) -> set[str]:
        return tenants_in(self._engine, _TABLES)

    def holdings(self, tenant: str) -> list[Holding]:
        kinds = self._registry.models.kind, self._registry.datasets.kind
        return [
            *(named(self._engine, k, versions.c.name, tenant, versions.c.kind == k) for k in kinds),
            named(self._engine, "route", routes.c.name, tenant),
        ]

    async def move(self, old: str, new: str) -> None:
        """Both may hold one file, or have used one name."""
        rest = names.c["kind", "name", "last_version"]
        counters = upsert(self._engine, names).from_select(
            ["tenant", *rest.keys()], select(literal(new), *rest).where(names.c.tenant == old)
        )
        highest = {"last_version": greatest(rest.last_version, counters.excluded.last_version)}
        held = select(files.c.digest).where(files.c.tenant == new).correlate(None)
        with transaction(self._engine) as connection:
            connection.execute(
                counters.on_conflict_do_update(index_elements=names.primary_key, set_=highest)
            )
            connection.execute(names.delete().filter_by(tenant=old))
            connection.execute(files.delete().filter_by(tenant=old).where(files.c.digest.in_(held)))
            for table in (versions, aliases, files, routes):
                move_rows(connection, table, old, new)
        self._router.reload(old)
        self._router.reload(new)
        self._registry.drop_unfinished(old)

    async def delete(self, tenant: str) -> None:
        with transaction(self._engine) as connection:
            for table in _TABLES:
                connection.execute(table.delete().filter_by(tenant=tenant))
        self._router.reload(tenant)
        await self._registry.sweep()


class ModelRecords:
    """Requests and tokens."""

    def __init__(self, engine: Engine, ledger: Ledger) -> None:
        self._engine, self._ledger = engine, ledger

    def tenants(self) -> set[str]:
        counted = {name for name, counts in self._ledger.counted.items() if counts["requests"]}
        return counted | tenants_in(self._engine, [token_usage])

    async def move(self, old: str, new: str) -> None:
        await asyncio.to_thread(self._ledger.store)
        self._ledger.counted.pop(old, None)
        rest = token_usage.c[("user", "model", "start_unix_s", *COUNTS)]
        rows = select(literal(new), *rest).where(token_usage.c.tenant == old)
        copy = upsert(self._engine, token_usage).from_select(["tenant", *rest.keys()], rows)
        added = {name: rest[name] + copy.excluded[name] for name in COUNTS}
        with transaction(self._engine) as connection:
            connection.execute(
                copy.on_conflict_do_update(index_elements=token_usage.primary_key, set_=added)
            )
            connection.execute(token_usage.delete().filter_by(tenant=old))
