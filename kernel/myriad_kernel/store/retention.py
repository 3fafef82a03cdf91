"""Deleting old rows, in steps small enough for the event loop. The caller rests between them."""

from collections.abc import Container, Iterator

from sqlalchemy import Engine, Integer, case, column, func, select

from myriad.resources import EventType
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import alarms, job_events, job_metrics

ROWS_AT_ONCE = 200
_ROWID = column("rowid", Integer)


def jobs_with_old_history(engine: Engine, numbers: range, before_s: float) -> list[int]:
    """Those that had ended by `before_s`, and still have more than their last event."""
    events = job_events.c
    end_s = func.max(case((events.type == EventType.ENDED, events.time_s)))
    query = select(events.job).where(events.job >= numbers.start, events.job < numbers.stop)
    query = query.group_by(events.job).having(func.count() > 1, end_s < before_s)
    with transaction(engine) as connection:
        return list(connection.scalars(query))


def forget_history(engine: Engine, jobs: list[int]) -> Iterator[int]:
    """Yields the rows deleted by each step. A job keeps the event that tells how it ended.

    Events go last, so that work which is cut short is found again.
    """
    for table, doomed in (
        (job_metrics, job_metrics.c.job.in_(jobs)),
        (job_events, job_events.c.job.in_(jobs) & (job_events.c.type != EventType.ENDED)),
    ):
        some = select(_ROWID).select_from(table).where(doomed).limit(ROWS_AT_ONCE).correlate(None)
        count = ROWS_AT_ONCE
        while count == ROWS_AT_ONCE:
            with transaction(engine) as connection:
                count = connection.execute(table.delete().where(_ROWID.in_(some))).rowcount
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
