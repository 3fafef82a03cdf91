"""The list of removed tenants, and the rows that a tenant has in any layer's tables."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum

from sqlalchemy import Column, ColumnElement, Connection, Engine, Table, bindparam, func, select

from myriad.cluster import Holding
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import cluster, removed_tenants


class Stage(StrEnum):
    # Stored before the tenant is removed, so some of its things may still bear its name.
    LEAVING = "leaving"
    KEPT = "kept"
    # Recovered or deleted. The row stays, so that its id is never given out again.
    GONE = "gone"


@dataclass(frozen=True)
class Removal:
    id: str
    name: str
    removed_unix_s: float | None
    stage: str = Stage.LEAVING


def read_removals(engine: Engine) -> list[Removal]:
    query = select(*removed_tenants.c["id", "name", "removed_unix_s", "stage"])
    with transaction(engine) as connection:
        return [Removal(*row) for row in connection.execute(query.order_by("number"))]


def has_unrecorded_removals(engine: Engine) -> bool:
    with transaction(engine) as connection:
        return bool(connection.scalar(select(cluster.c.has_unrecorded_removals)))


def add_removals(engine: Engine, removals: Iterable[Removal]) -> None:
    with transaction(engine) as connection:
        for removal in removals:
            connection.execute(removed_tenants.insert(), asdict(removal))
        connection.execute(cluster.update().values(has_unrecorded_removals=False))


def set_stage(engine: Engine, removal: Removal, stage: Stage | None) -> None:
    """None is for a removal that never took place."""
    change = removed_tenants.update().values(stage=stage) if stage else removed_tenants.delete()
    with transaction(engine) as connection:
        connection.execute(change.where(removed_tenants.c.id == removal.id))


def tenants_in(engine: Engine, tables: Iterable[Table]) -> set[str]:
    with transaction(engine) as connection:
        found = (connection.scalars(select(table.c.tenant).distinct()) for table in tables)
        return {tenant for tenants in found for tenant in tenants}


def named(
    engine: Engine, kind: str, name: Column[str], tenant: str, *where: ColumnElement[bool]
) -> Holding:
    query = select(name).where(name.table.c.tenant == tenant, *where).distinct().order_by(name)
    with transaction(engine) as connection:
        names = tuple(connection.scalars(query))
    return Holding(kind=kind, count=len(names), names=names)


def numbered(engine: Engine, kind: str, table: Table, tenant: str) -> Holding:
    query = select(func.count()).where(table.c.tenant == tenant)
    with transaction(engine) as connection:
        return Holding(kind=kind, count=connection.scalars(query).one())


def move_rows(
    connection: Connection, table: Table, old: str, new: str, *where: ColumnElement[bool]
) -> int:
    """A `record` column is JSON, which may name the tenant too."""
    owned = table.c.tenant == old, *where
    if "record" not in table.c:
        return connection.execute(table.update().where(*owned).values(tenant=new)).rowcount
    keys = list(table.primary_key)
    rows = connection.execute(select(table.c.record, *keys).where(*owned)).all()
    by_key = table.update().where(*(key == bindparam(f"old_{key.name}") for key in keys))
    changes = [
        {"tenant": new, "record": _with_tenant(record, new)}
        | {f"old_{key.name}": value for key, value in zip(keys, values, strict=True)}
        for record, *values in rows
    ]
    if changes:
        connection.execute(by_key, changes)
    return len(changes)


def _with_tenant(record: str, tenant: str) -> str:
    fields = json.loads(record)
    return json.dumps(fields | {"tenant": tenant}) if "tenant" in fields else record
