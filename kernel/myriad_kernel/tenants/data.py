"""What the kernel keeps for a tenant, as `RemovedTenants` needs it."""

import asyncio
import shutil
from pathlib import Path

from sqlalchemy import Engine, Table, select

from myriad.cluster import Holding
from myriad.errors import Conflict
from myriad_kernel.access.audit import AuditLog
from myriad_kernel.access.secrets import SecretStore, delete_drafts
from myriad_kernel.access.tokens import Tokens
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.store.database import transaction
from myriad_kernel.store.disk import flush
from myriad_kernel.store.parents import rename_in_trees
from myriad_kernel.store.schema import (
    archived_jobs,
    audit,
    job_events,
    job_metrics,
    jobs,
    observations,
    tokens,
    usage,
)
from myriad_kernel.store.sql import some_rows
from myriad_kernel.store.tenants import move_rows, numbered, tenants_in

_ROWS_AT_ONCE = 500
_JOBS_DELETED_AT_ONCE = 50
# In the direction in which retention moves jobs, so that none slips between the two.
_JOB_TABLES = (jobs, archived_jobs)


class KernelRecords:
    """Usage, the audit log and revoked tokens."""

    def __init__(self, engine: Engine, token_list: Tokens, audit_log: AuditLog) -> None:
        self._engine, self._tokens, self._audit = engine, token_list, audit_log

    def tenants(self) -> set[str]:
        self._store_audit()
        return tenants_in(self._engine, (usage, audit, tokens))

    async def move(self, old: str, new: str) -> None:
        self._tokens.rename_tenant(old, new)
        self._store_audit()
        rename_in_trees(self._engine, old, new)
        for table in (usage, audit):
            await _move_in_steps(self._engine, table, old, new)

    def _store_audit(self) -> None:
        self._audit.sum_up()
        self._audit.store()


class JobData:
    """A job's events, log and folder are reached only through its record."""

    def __init__(self, engine: Engine, folders: JobFolders) -> None:
        self._engine, self._folders = engine, folders

    def tenants(self) -> set[str]:
        return tenants_in(self._engine, _JOB_TABLES)

    def holdings(self, tenant: str) -> list[Holding]:
        counts = (numbered(self._engine, "job", table, tenant).count for table in _JOB_TABLES)
        return [Holding(kind="job", count=sum(counts))]

    async def move(self, old: str, new: str) -> None:
        with transaction(self._engine) as connection:
            # They only guard retries, and could clash with `new`'s own.
            connection.execute(jobs.update().filter_by(tenant=old).values(request_id=None))
        for table in _JOB_TABLES:
            await _move_in_steps(self._engine, table, old, new)

    async def delete(self, tenant: str) -> None:
        for table in _JOB_TABLES:
            await self._delete(tenant, table)

    async def _delete(self, tenant: str, records: Table) -> None:
        """Records go last, since files without one could never be found again."""
        some = select(records.c.number).filter_by(tenant=tenant).limit(_JOBS_DELETED_AT_ONCE)
        while True:
            with transaction(self._engine) as connection:
                numbers = list(connection.scalars(some))
            if not numbers:
                return
            for job_id in (f"job-{number}" for number in numbers):
                await asyncio.to_thread(self._folders.delete, job_id)
                if self._folders.work(job_id).exists():
                    raise OSError(f"the server may not delete all of the folder of {job_id}")
            with transaction(self._engine) as connection:
                for table in (job_events, job_metrics, observations):
                    connection.execute(table.delete().where(table.c.job.in_(numbers)))
                connection.execute(records.delete().where(records.c.number.in_(numbers)))


class SecretData:
    """A tenant's folder may be an admin's link, and what that leads to is never changed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def tenants(self) -> set[str]:
        return {path.name for path in self._folder.glob("[!.]*") if path.is_dir()}

    def holdings(self, tenant: str) -> list[Holding]:
        names = tuple(SecretStore(self._folder).list(tenant))
        own = tuple(
            f"{it.parent.name}/{it.name}" for it in (self._folder / tenant).glob("@*/[!.]*")
        )
        return [Holding(kind="secret", count=len(names + own), names=names + own)]

    async def move(self, old: str, new: str) -> None:
        source, target = self._folder / old, self._folder / new
        if not (source.is_symlink() or source.is_dir()):
            return
        if not (target.is_symlink() or target.exists()):
            source.rename(target)
        elif source.is_symlink() or target.is_symlink():
            raise Conflict(f"Merge secrets/{old} into secrets/{new} by hand, since one is a link.")
        else:
            _merge_secrets(source, target)
        flush(self._folder)

    async def delete(self, tenant: str) -> None:
        if (folder := self._folder / tenant).is_symlink():
            folder.unlink()
        elif folder.exists():
            shutil.rmtree(folder)


async def _move_in_steps(engine: Engine, table: Table, old: str, new: str) -> None:
    """There may be millions, and other calls must get their turn."""
    some = some_rows(table, table.c.tenant == old, most=_ROWS_AT_ONCE)
    while True:
        with transaction(engine) as connection:
            if not move_rows(connection, table, old, new, some):
                return
        await asyncio.sleep(0)


def _merge_secrets(source: Path, target: Path) -> None:
    delete_drafts(source)
    for path in source.iterdir():
        if not (target / path.name).exists():
            path.rename(target / path.name)
        elif path.is_dir() and not path.is_symlink():  # Both have a user of one name.
            _merge_secrets(path, target / path.name)
    flush(target)
    source.rmdir()
