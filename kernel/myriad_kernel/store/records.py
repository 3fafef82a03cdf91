"""Reading and writing the kernel's records."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import (
    Connection,
    Engine,
    Select,
    Table,
    bindparam,
    case,
    func,
    select,
    tuple_,
)

from myriad.resources import StepMetrics
from myriad.specs.cluster import ClusterSpec
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.host import Host
from myriad_kernel.core.records import Counters, EventRecord, JobRecord, UsageTotal
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import AlarmRaised, Inject
from myriad_kernel.core.writes import Writes
from myriad_kernel.store.database import Prepared, transaction
from myriad_kernel.store.hardware import alarm_row, fault_rows, read_alarm, read_fault
from myriad_kernel.store.observations import ALL_OBSERVATIONS, read_observations, save_observations
from myriad_kernel.store.parents import note_moves
from myriad_kernel.store.rates import note_exits, note_rates
from myriad_kernel.store.schema import (
    alarms,
    archived_jobs,
    cluster,
    holds,
    injected_faults,
    job_events,
    job_metrics,
    jobs,
    usage,
    webhooks,
)
from myriad_kernel.store.sql import replacing

_JOB = TypeAdapter(JobRecord)
_EVENT = TypeAdapter(EventRecord)
_HOLD = TypeAdapter(HoldRecord)

_REPLACED = (jobs, job_events, job_metrics, usage, holds, webhooks)
_DELETE_LATER_METRICS = job_metrics.delete().where(
    job_metrics.c.job == bindparam("job"), job_metrics.c.step > bindparam("step")
)
_JOB_BY_NUMBER, _ARCHIVED_BY_NUMBER = (
    select(table.c.record).where(table.c.number == bindparam("number"))
    for table in (jobs, archived_jobs)
)
_JOB_BY_REQUEST = select(jobs.c.number).where(
    jobs.c.tenant == bindparam("tenant"), jobs.c.request_id == bindparam("request_id")
)


class Store:
    """Every failure of the database surfaces as `Unavailable`, with nothing half written."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._reader = engine.connect()
        self._by_number, self._archived_by_number, self._by_request = (
            Prepared(engine, query)
            for query in (_JOB_BY_NUMBER, _ARCHIVED_BY_NUMBER, _JOB_BY_REQUEST)
        )
        self._saves: dict[tuple[object, ...], Prepared] = {}

    def close(self) -> None:
        self._reader.close()
        self.engine.dispose()

    def spec(self) -> ClusterSpec | None:
        """None in a home that has not been set up."""
        rows = self._read(select(cluster.c.spec))
        return ClusterSpec.model_validate_json(rows[0].spec) if rows else None

    def create(self, spec: ClusterSpec) -> None:
        row = {"id": 1, "spec": spec.model_dump_json()} | _clock_row(Counters(), 0.0)
        with transaction(self.engine) as connection:
            connection.execute(cluster.insert(), row)

    def load(self, host: Host | None = None) -> tuple[ClusterState, float]:
        """The stored state, and the cluster time at which it was stored."""
        (row,) = self._read(select(cluster))
        unsettled = select(jobs.c.record).where(~jobs.c.settled).order_by(jobs.c.number)
        state = ClusterState(
            ClusterSpec.model_validate_json(row.spec),
            [_JOB.validate_json(job.record) for job in self._read(unsettled)],
            [_HOLD.validate_json(hold.record) for hold in self._read(select(holds))],
            Counters(row.last_job, row.last_epoch, row.last_hold),
            host,
            read_observations(self._read(ALL_OBSERVATIONS)),
        )
        return state, row.time_s

    def save(self, state: ClusterState, writes: Writes, now_s: float) -> None:
        self.prepare(state, writes, now_s)()

    def prepare(self, state: ClusterState, writes: Writes, now_s: float) -> Callable[[], None]:
        """The commit, for any thread to make while the jobs go on changing.

        It may be made again after a failure, and does nothing if that had been stored after all.
        """
        clock, rows = _clock_row(state.counters, now_s), _rows(writes)
        if writes.spec_changed:
            clock["spec"] = state.spec.model_dump_json()
        spec, is_repeat = state.spec, False

        def commit() -> None:
            nonlocal is_repeat
            was_tried, is_repeat = is_repeat, True
            with transaction(self.engine) as connection:
                if was_tried and _was_stored(connection, clock):
                    return
                if writes.spec_changed:
                    note_moves(connection, spec, now_s)
                    note_rates(connection, state, now_s)
                self._save(connection, cluster, [clock])
                self._write(connection, rows, writes)

        return commit

    def _write(
        self, connection: Connection, rows: dict[Table, list[dict[str, Any]]], writes: Writes
    ) -> None:
        for table, its_rows in rows.items():
            if its_rows:
                self._save(connection, table, its_rows)
        note_exits(connection, (lease for _, lease in writes.leases.values()))
        save_observations(connection, writes.observations)
        for job, step, values, keeps_later in writes.metrics:
            at = {"job": job, "step": step}
            if not keeps_later:
                connection.execute(_DELETE_LATER_METRICS, at)
            if measured := [at | {"name": name, "value": value} for name, value in values.items()]:
                self._save(connection, job_metrics, measured)
        if deleted := [number for number, hold in writes.holds.items() if hold is None]:
            connection.execute(holds.delete().where(holds.c.number.in_(deleted)))

    def _save(self, connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
        if (save := self._saves.get(key := (table, *rows[0]))) is None:
            new = replacing(self.engine, table) if table in _REPLACED else table.insert().inline()
            statement = cluster.update() if table is cluster else new
            save = self._saves[key] = Prepared(self.engine, statement, rows[0])
        save.write(connection, rows)

    def job(self, number: int) -> JobRecord | None:
        rows = self._by_number.read(self._reader, number=number)
        rows = rows or self._archived_by_number.read(self._reader, number=number)
        return _JOB.validate_json(rows[0][0]) if rows else None

    def job_number_for(self, tenant: str, request_id: str) -> int | None:
        rows = self._by_request.read(self._reader, tenant=tenant, request_id=request_id)
        return rows[0][0] if rows else None

    def job_numbers(
        self,
        after: int,
        state: str | None,
        tenants: Collection[str] | None,
        most: int,
        with_archived: bool = True,
    ) -> list[int]:
        found = set[int]()
        for table in (jobs, archived_jobs) if with_archived else (jobs,):
            query = _job_numbers(state, tenants, table).where(table.c.number > after)
            found.update(row.number for row in self._read(query.order_by("number").limit(most)))
        return sorted(found)[:most]

    def events(self, job: int, after: int, most: int | None = None) -> list[EventRecord]:
        query = select(job_events).where(job_events.c.job == job, job_events.c.sequence > after)
        rows = self._read(query.order_by(job_events.c.sequence).limit(most))
        if not rows and (archived := self._read(_ARCHIVED_BY_NUMBER, number=job)):
            end = _JOB.validate_json(archived[0].record).end_event
            return [end] if end.sequence > after else []
        return [_EVENT.validate_python(row._asdict()) for row in rows]

    def metrics(self, job: int, from_step: int, most_steps: int) -> list[StepMetrics]:
        wanted = job_metrics.c.job == job, job_metrics.c.step >= from_step
        steps = select(job_metrics.c.step).where(*wanted).distinct().order_by("step")
        query = select(job_metrics).where(*wanted, job_metrics.c.step.in_(steps.limit(most_steps)))
        return [
            StepMetrics(step=step, values={row.name: row.value for row in rows})
            for step, rows in groupby(self._read(query.order_by("step")), lambda row: row.step)
        ]

    def usage(self, since_s: float, until_s: float) -> list[UsageTotal]:
        """All in cluster time, as fair share counts it. Bills are in `billing.py`."""
        start = case((usage.c.start_s > since_s, usage.c.start_s), else_=since_s)
        end = case((usage.c.end_s < until_s, usage.c.end_s), else_=until_s)
        totals = func.count(usage.c.job.distinct()), func.sum((end - start) * usage.c.chips)
        keys = usage.c.tenant, usage.c.owner, usage.c.pool
        query = select(*keys, *totals).where(end > start).group_by(*keys).order_by(*keys)
        return [UsageTotal(*row) for row in self._read(query)]

    def alarms(self, since_s: float, after: int, most: int) -> dict[int, AlarmRaised]:
        query = select(alarms).where(alarms.c.time_s >= since_s, alarms.c.sequence > after)
        rows = self._read(query.order_by(alarms.c.sequence).limit(most))
        return {row.sequence: read_alarm(row) for row in rows}

    def latest_alarms(self, since_s: float, most: int) -> list[AlarmRaised]:
        query = select(alarms).where(alarms.c.time_s >= since_s)
        rows = self._read(query.order_by(alarms.c.sequence.desc()).limit(most))
        return [read_alarm(row) for row in reversed(rows)]

    def with_logged_jobs(self, standing: Sequence[AlarmRaised]) -> list[AlarmRaised]:
        """Trays that restart repeat their alarms, and know nothing of the jobs that those hit."""
        keys = [(each.pool, each.alarm.key) for each in standing]
        columns = alarms.c.pool, alarms.c.key
        newest = select(func.max(alarms.c.sequence)).where(tuple_(*columns).in_(keys))
        rows = self._read(select(alarms).where(alarms.c.sequence.in_(newest.group_by(*columns))))
        hit = {(row.pool, row.key): read_alarm(row).jobs for row in rows}
        return [replace(each, jobs=hit.get((each.pool, each.alarm.key), ())) for each in standing]

    def is_logged(self, raised: AlarmRaised) -> bool:
        """Whether the log has this alarm, and has not cleared it since."""
        same = select(alarms).where(alarms.c.pool == raised.pool, alarms.c.key == raised.alarm.key)
        rows = self._read(same.order_by(alarms.c.sequence.desc()).limit(1))
        return bool(rows) and read_alarm(rows[0]).alarm.severity is raised.alarm.severity

    def faults(self) -> list[Inject]:
        rows = self._read(select(injected_faults).order_by(injected_faults.c.number))
        return list(map(read_fault, rows))

    def save_faults(self, faults: list[Inject]) -> None:
        with transaction(self.engine) as connection:
            connection.execute(injected_faults.delete())
            if faults:
                connection.execute(injected_faults.insert(), fault_rows(faults))

    def _read(self, query: Any, **parameters: object) -> Sequence[Any]:
        with transaction(self._reader) as connection:
            return connection.execute(query, parameters).all()


def _was_stored(connection: Connection, clock: dict[str, Any]) -> bool:
    """The update waits for the row, and so until an earlier try has been decided."""
    is_another = cluster.c.saved_unix_s.is_distinct_from(clock["saved_unix_s"])
    return not connection.execute(cluster.update().where(is_another), clock).rowcount


def _job_numbers(state: str | None, tenants: Collection[str] | None, table: Table) -> Select[Any]:
    query = select(table.c.number)
    if state:
        query = query.where(table.c.state == state)
    return query if tenants is None else query.where(table.c.tenant.in_(tenants))


def _clock_row(counters: Counters, now_s: float) -> dict[str, Any]:
    return {
        "time_s": now_s,
        "saved_unix_s": time.time(),
        "last_job": counters.job,
        "last_epoch": counters.epoch,
        "last_hold": counters.hold,
    }


def _rows(writes: Writes) -> dict[Table, list[dict[str, Any]]]:
    return {
        jobs: [
            {
                "number": job.number,
                "tenant": job.tenant,
                "state": job.state,
                "settled": job.is_settled,
                "request_id": job.submission.request_id,
                "record": _JOB.dump_json(job).decode(),
            }
            for job in writes.jobs.values()
        ],
        job_events: [{name: getattr(it, name) for name in it.__slots__} for it in writes.events],
        usage: [
            {
                "epoch": lease.epoch,
                "pool": share.pool,
                "job": job.number,
                "tenant": job.tenant,
                "chips": share.count,
                "start_s": lease.start_s,
                "end_s": lease.end_s,
                "is_real": job.tasks.keeps_real_time,
                "chip_part": lease.chip_part,
                "owner": job.owner,
                "job_name": job.spec.name or "",
            }
            for job, lease in writes.leases.values()
            for share in lease.shares
        ],
        webhooks: [
            {"job": job.number, "tries": 0, "is_due": True, "result": ""}
            for job in writes.owing_webhooks
        ],
        alarms: list(map(alarm_row, writes.alarms)),
        holds: [
            {"number": number, "record": _HOLD.dump_json(hold).decode()}
            for number, hold in writes.holds.items()
            if hold is not None
        ],
    }
