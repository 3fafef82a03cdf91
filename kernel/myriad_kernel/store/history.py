"""How much history there is of some age."""

from sqlalchemy import Engine, func, select

from myriad.resources import EventType
from myriad_kernel.core.clock import Timeline
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import alarms, audit, job_events


def history_before(engine: Engine, timeline: Timeline, unix_s: float) -> tuple[int, int, int]:
    """The jobs that had ended by then and still have theirs, the alarms and the audit entries."""
    then_s = timeline.reached_s(unix_s)
    events, count = job_events.c, select(func.count())
    whole = select(events.job).where(events.type == EventType.SUBMITTED).correlate(None)
    ended = events.type == EventType.ENDED, events.time_s < then_s
    with transaction(engine) as connection:
        return (
            connection.scalars(count.where(*ended, events.job.in_(whole))).one(),
            connection.scalars(count.where(alarms.c.time_s < then_s)).one(),
            connection.scalars(count.where(audit.c.unix_s < unix_s)).one(),
        )
