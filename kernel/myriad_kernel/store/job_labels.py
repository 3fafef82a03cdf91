"""What lists of jobs need, read many times faster than whole records can be parsed."""

from collections import Counter
from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import JSON, Engine, cast, func, select, type_coerce

from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import archived_jobs, jobs

_PATHS = ("spec", "name"), ("submission", "user"), ("submission", "by"), ("sweep", "first")


class Label(NamedTuple):
    """None of this changes once a job is stored."""

    name: str
    owner: str
    # The number of its sweep's first job.
    sweep: int | None


def newest_jobs(
    engine: Engine, before: int, state: str | None, tenants: Collection[str] | None, most: int
) -> dict[int, str]:
    """Each job's tenant by its number, newest first. Archived jobs are left out."""
    query = select(jobs.c.number, jobs.c.tenant).where(jobs.c.number < before)
    if state:
        query = query.where(jobs.c.state == state)
    if tenants is not None:
        query = query.where(jobs.c.tenant.in_(tenants))
    with transaction(engine) as connection:
        rows = connection.execute(query.order_by(jobs.c.number.desc()).limit(most))
        return {row.number: row.tenant for row in rows}


def job_labels(engine: Engine, numbers: Collection[int]) -> dict[int, Label]:
    fields = (_record(engine)[path].as_string() for path in _PATHS)
    query = select(jobs.c.number, *fields).where(jobs.c.number.in_(numbers))
    with transaction(engine) as connection:
        return {
            number: Label(name or "", user or by, int(first) if first else None)
            for number, name, user, by, first in connection.execute(query)
        }


def state_counts(engine: Engine, numbers: range) -> Counter[str]:
    counts = Counter[str]()
    with transaction(engine) as connection:
        for table in (jobs, archived_jobs):
            among = table.c.number.between(numbers.start, numbers.stop - 1)
            query = select(table.c.state, func.count().label("jobs")).where(among).group_by("state")
            counts.update({row.state: row.jobs for row in connection.execute(query)})
    return counts


def _record(engine: Engine) -> Any:
    if engine.dialect.name == "sqlite":
        return type_coerce(jobs.c.record, JSON)
    # PostgreSQL reads no JSON that has a NUL anywhere in it.
    return cast(func.replace(jobs.c.record, r"\u0000", r"\ufffd"), JSON)
