"""Finding the jobs that standing alarms hit when they were logged."""

from collections.abc import Sequence
from dataclasses import replace

from sqlalchemy import func, select, tuple_

from myriad_kernel.store.hardware import read_alarm
from myriad_kernel.store.records import Store
from myriad_kernel.store.schema import alarms
from myriad_kernel.trays.messages import AlarmRaised


def with_logged_jobs(store: Store, standing: Sequence[AlarmRaised]) -> list[AlarmRaised]:
    """Trays that restart repeat their alarms, and know nothing of the jobs that those once hit."""
    keys = [(each.pool, each.alarm.key) for each in standing]
    columns = alarms.c.pool, alarms.c.key
    newest = select(func.max(alarms.c.sequence)).where(tuple_(*columns).in_(keys))
    rows = store._read(select(alarms).where(alarms.c.sequence.in_(newest.group_by(*columns))))
    jobs = {(row.pool, row.key): read_alarm(row).jobs for row in rows}
    return [replace(each, jobs=jobs.get(key, ())) for each, key in zip(standing, keys, strict=True)]
