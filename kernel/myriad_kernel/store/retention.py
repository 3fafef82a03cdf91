"""Deleting and archiving old rows, in steps small enough for the event loop to rest between."""

from collections.abc import Container, Iterator

from sqlalchemy import Engine, func, select

from myriad.resources import EventType
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import (
    alarms,
    archived_jobs,
    job_events,
    job_metrics,
    jobs,
    webhooks,
)
from myriad_kernel.store.sql import some_rows

ROWS_AT_ONCE = 200


def old_jobs(engine: Engine, before_s: float) -> Iterator[list[int]]:
    """Those that had ended by `before_s`. A step may find none."""
    settled = select(jobs.c.number).where(jobs.c.settled).order_by(jobs.c.number)
    events, after = job_events.c, 0
    ended = select(events.job).where(events.type == EventType.ENDED, events.time_s < before_s)
    while True:
        with transaction(engine) as connection:
            some = list(
                connection.scalars(settled.where(jobs.c.number > after).limit(ROWS_AT_ONCE))
            )
            old = sorted(connection.scalars(ended.where(events.job.in_(some))))
        if not some:
            return
        yield old
        after = some[-1]


def archive(engine: Engine, numbers: list[int]) -> Iterator[int]:
    """Deletes these jobs' history, and moves their records. Yields the rows of each step.

    Their usage is not touched. The event of a job's end goes last, together with its record, so
    that work which is cut short is found again.
    """
    for table, *doomed in (
        (job_metrics, job_metrics.c.job.in_(numbers)),
        (job_events, job_events.c.job.in_(numbers), job_events.c.type != EventType.ENDED),
    ):
        some, count = (
            table.delete().where(some_rows(table, *doomed, most=ROWS_AT_ONCE)),
            ROWS_AT_ONCE,
        )
        while count == ROWS_AT_ONCE:
            with transaction(engine) as connection:
                count = connection.execute(some).rowcount
            yield count
    names = archived_jobs.c.keys()
    records = select(*(jobs.c[name] for name in names)).where(jobs.c.number.in_(numbers))
    with transaction(engine) as connection:
        connection.execute(archived_jobs.insert().from_select(names, records))
        for table in (job_events, webhooks):
            connection.execute(table.delete().where(table.c.job.in_(numbers)))
        count = connection.execute(jobs.delete().where(jobs.c.number.in_(numbers))).rowcount
    yield count


def forget_alarms(
    engine: Engine, before_s: float, standing: Container[tuple[str, str]]
) -> Iterator[int]:
    """Yields the rows deleted by each step.

    Alarms that have not cleared stay, by pool and key, since a diagnosis rests on them. So does
    the newest, whose number SQLite would otherwise hand out again.
    """
    newest = select(func.max(alarms.c.sequence)).correlate(None).scalar_subquery()
    after, are_all_old = 0, True
    while are_all_old:
        query = select(alarms).where(alarms.c.sequence > after, alarms.c.sequence < newest)
        with transaction(engine) as connection:
            rows = connection.execute(query.order_by(alarms.c.sequence).limit(ROWS_AT_ONCE)).all()
            old = [row for row in rows if row.time_s < before_s]
            doomed = [row.sequence for row in old if (row.pool, row.key) not in standing]
            connection.execute(alarms.delete().where(alarms.c.sequence.in_(doomed)))
        yield len(doomed)
        if are_all_old := len(old) == ROWS_AT_ONCE:
            after = old[-1].sequence
