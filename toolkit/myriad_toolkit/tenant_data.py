"""What the tool layer keeps for a tenant, as `RemovedTenants` needs it."""

import asyncio
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import Engine, select

from myriad.apps import RunState
from myriad.cluster import Holding
from myriad.errors import Conflict, Unavailable
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.store.database import transaction
from myriad_kernel.store.disk import flush
from myriad_kernel.store.tenants import move_rows, named, numbered, tenants_in
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.knowledge import base_file
from myriad_toolkit.knowledge.store import BaseStore
from myriad_toolkit.store import metadata, schema

_TABLES = [table for table in metadata.sorted_tables if "tenant" in table.c]
_REMOVER = Caller("the removal of its tenant", "", Role.ADMIN)
_LONGEST_WAIT_S = 30.0


class AppData:
    """Apps and their runs."""

    def __init__(self, engine: Engine, catalog: AppCatalog, runs: Runs) -> None:
        self._engine, self._runs, self._catalog = engine, runs, catalog

    def tenants(self) -> set[str]:
        return tenants_in(self._engine, _TABLES)

    def holdings(self, tenant: str) -> list[Holding]:
        return [
            named(self._engine, "app", schema.apps.c.name, tenant),
            numbered(self._engine, "run", schema.runs, tenant),
        ]

    async def move(self, old: str, new: str) -> None:
        """In one transaction, since an app without its versions would not load."""
        at_work = select(schema.runs.c.id).filter_by(tenant=old, state=RunState.RUNNING)
        with transaction(self._engine) as connection:
            run_ids = list(connection.scalars(at_work))
        for run_id in run_ids:
            self._runs.cancel(_REMOVER, run_id)
        with transaction(self._engine) as connection:
            for table in _TABLES:
                move_rows(connection, table, old, new)
        self._catalog.follow_move(old, new)

    async def delete(self, tenant: str) -> None:
        for app in self._catalog.list(_REMOVER, tenant):
            self._catalog.delete(_REMOVER, app.name, tenant)


class KnowledgeData:
    def __init__(self, folder: Path) -> None:
        self._folder, self._bases = folder, BaseStore(folder)

    def tenants(self) -> set[str]:
        return {path.name.partition("@")[0] for path in self._folder.glob("*@*.db")}

    def holdings(self, tenant: str) -> list[Holding]:
        names = tuple(base.name for base in self._bases.all(tenant))
        return [Holding(kind="knowledge base", count=len(names), names=names)]

    async def move(self, old: str, new: str) -> None:
        shutil.rmtree(self._folder / "uploads" / f"{old}@", ignore_errors=True)
        for base in self._bases.all(old):
            await asyncio.to_thread(_rename, base.path, self._folder / f"{new}@{base.name}.db")

    async def delete(self, tenant: str) -> None:
        for base in self._bases.all(tenant):
            await asyncio.to_thread(base_file.delete, base.path)


def _rename(base: Path, target: Path) -> None:
    """The last connection to close folds the write-ahead log in, and then one file is all."""
    if target.exists():
        raise Conflict(f"{target.name} exists already.", "NAME_TAKEN")
    log, deadline = base.with_name(f"{base.name}-wal"), time.monotonic() + _LONGEST_WAIT_S
    while log.exists():
        try:
            with closing(sqlite3.connect(base)) as database:
                database.execute("PRAGMA user_version")
        except sqlite3.DatabaseError:  # A damaged base is kept as it is.
            log.rename(target.with_name(f"{target.name}-wal"))
        if time.monotonic() > deadline:
            raise Unavailable(f"{base.name} is still in use.")
        time.sleep(0.05)
    if (journal := base.with_name(f"{base.name}-journal")).exists():  # A writer was killed.
        shutil.copy(journal, target.with_name(f"{target.name}-journal"))
    base.rename(target)
    journal.unlink(missing_ok=True)
    flush(target.parent)
