"""Stored runs and their steps."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import Field
from sqlalchemy import (
    Connection,
    Engine,
    Row,
    Select,
    bindparam,
    delete,
    func,
    insert,
    select,
    update,
)

from myriad.apps import Citation, Run, RunState, RunStep, Turn
from myriad_kernel.store.database import transaction
from myriad_kernel.store.sql import octet_length, replacing, upsert
from myriad_toolkit.store.schema import run_steps, run_totals, runs

_SIZES = select(*runs.c["id", "tenant", "app", "by_link", "size_bytes"])
_STEPS_BYTES = select(func.coalesce(func.sum(octet_length(run_steps.c.record)), 0)).where(
    run_steps.c.run == runs.c.id
)
_MEASURE = _SIZES.add_columns(_STEPS_BYTES.scalar_subquery().label("steps_bytes")).where(
    runs.c.id == bindparam("run")
)


class RunRecord(Run):
    """Its `steps` are stored apart."""

    history: list[Turn] = Field(default_factory=list)
    by_guest: bool = False


class StepRecord(RunStep):
    position: int
    citations: list[Citation] = Field(default_factory=list)


def _key(given: str, by_guest: bool) -> str | None:
    """Whoever holds a link must not reach a team's own runs by guessing what they chose."""
    return f"{'guest' if by_guest else 'token'}:{given}" if given else None


class RunStore:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._save_step = engine, replacing(engine, run_steps)
        total = upsert(engine, run_totals)
        self._add_to_total = total.on_conflict_do_update(
            index_elements=list(run_totals.primary_key),
            set_={"size_bytes": run_totals.c.size_bytes + total.excluded.size_bytes},
        )

    def add(self, run: RunRecord, request_id: str) -> None:
        record = run.model_dump_json()
        key = {"tenant": run.tenant, "app": run.app, "by_link": run.by_guest}
        total = key | {"size_bytes": len(record.encode())}
        row = run.model_dump(include={"id", "version", "state"}) | {
            "conversation": _key(run.conversation, run.by_guest),
            "request_id": _key(request_id, run.by_guest),
            "record": record,
        }
        with transaction(self._engine) as connection:
            connection.execute(insert(runs), row | total)
            connection.execute(self._add_to_total, total)

    def save(self, run: RunRecord, steps: Iterable[StepRecord] = ()) -> None:
        record = run.model_dump_json()
        row = {"state": run.state, "end_unix_s": run.end_unix_s, "record": record}
        with transaction(self._engine) as connection:
            self._save_steps(connection, run.id, steps)
            if stored := connection.execute(_MEASURE, {"run": run.id}).first():
                row["size_bytes"] = size_bytes = len(record.encode()) + stored.steps_bytes
                connection.execute(update(runs).where(runs.c.id == run.id), row)
                self._change_totals(connection, [(stored, size_bytes)])

    def save_steps(self, run_id: str, steps: Iterable[StepRecord]) -> None:
        with transaction(self._engine) as connection:
            self._save_steps(connection, run_id, steps)

    def get(self, run_id: str) -> RunRecord | None:
        return next(iter(self._records(select(runs.c.record).where(runs.c.id == run_id))), None)

    def steps(self, run_id: str) -> list[StepRecord]:
        records = self._scalars(select(run_steps.c.record).where(run_steps.c.run == run_id))
        return sorted(map(StepRecord.model_validate_json, records), key=lambda step: step.position)

    def requested(self, tenant: str, app: str, request_id: str, by_guest: bool) -> str | None:
        """The id of the run that this request has already started."""
        query = select(runs.c.id).where(runs.c.tenant == tenant, runs.c.app == app)
        found = self._scalars(query.where(runs.c.request_id == _key(request_id, by_guest)))
        return found[0] if found else None

    def answered(
        self, tenant: str, app: str, conversation: str, by_guest: bool, most: int
    ) -> list[RunRecord]:
        """The conversation's latest runs that succeeded, oldest first."""
        query = select(runs.c.record).where(
            runs.c.tenant == tenant,
            runs.c.app == app,
            runs.c.conversation == _key(conversation, by_guest),
            runs.c.state.concat("") == RunState.SUCCEEDED,  # Keeps SQLite off `runs_by_state`.
        )
        return self._records(query.order_by(runs.c.number.desc()).limit(most))[::-1]

    def page(
        self, tenant: str, app: str, state: str | None, before: int, most: int
    ) -> list[tuple[int, str]]:
        """Numbers and ids, the newest first. If `before` is zero, there is no bound."""
        query = select(runs.c.number, runs.c.id).where(runs.c.tenant == tenant)
        query = query.where(runs.c.app == app) if app else query
        query = query.where(runs.c.state == state) if state else query
        query = query.where(runs.c.number < before) if before else query
        with transaction(self._engine) as connection:
            rows = connection.execute(query.order_by(runs.c.number.desc()).limit(most))
            return [(row.number, row.id) for row in rows]

    def running(self) -> list[str]:
        return self._scalars(select(runs.c.id).where(runs.c.state == RunState.RUNNING))

    def count_waiting(self, tenant: str) -> int:
        query = select(func.count()).where(
            runs.c.state == RunState.WAITING, runs.c.tenant == tenant
        )
        return int(self._scalars(query)[0])

    def stored_bytes(self, tenant: str) -> int:
        return sum(self._scalars(select(run_totals.c.size_bytes).filter_by(tenant=tenant)))

    def link_bytes(self, tenant: str, app: str) -> int:
        query = select(run_totals.c.size_bytes).filter_by(tenant=tenant, app=app, by_link=True)
        return sum(self._scalars(query))

    def delete_ended(self, ended_before_unix_s: float, most: int) -> None:
        query = _SIZES.where(runs.c.end_unix_s < ended_before_unix_s).limit(most)
        with transaction(self._engine) as connection:
            self._delete(connection, connection.execute(query).all())

    def delete_oldest_by_link(
        self, tenant: str, app: str, wanted_bytes: int, ended_before_unix_s: float, most: int
    ) -> int:
        """No more of them than free `wanted_bytes`. Returns the bytes that it frees."""
        query = _SIZES.filter_by(tenant=tenant, app=app, by_link=True).order_by(runs.c.number)
        query = query.where(runs.c.end_unix_s < ended_before_unix_s).limit(most)
        oldest, freed_bytes = [], 0
        with transaction(self._engine) as connection:
            for run in connection.execute(query).all():
                if freed_bytes < wanted_bytes:
                    oldest.append(run)
                    freed_bytes += run.size_bytes
            self._delete(connection, oldest)
        return freed_bytes

    def _delete(self, connection: Connection, stored: Sequence[Row[Any]]) -> None:
        if ids := [run.id for run in stored]:
            connection.execute(delete(run_steps).where(run_steps.c.run.in_(ids)))
            connection.execute(delete(runs).where(runs.c.id.in_(ids)))
            self._change_totals(connection, ((run, 0) for run in stored))

    def _change_totals(self, connection: Connection, sizes: Iterable[tuple[Row[Any], int]]) -> None:
        """From each run as it was stored, and the bytes that it takes now."""
        growth = Counter[tuple[str, str, bool]]()
        for run, size_bytes in sizes:
            growth[run.tenant, run.app, run.by_link] += size_bytes - run.size_bytes
        rows = [
            {"tenant": tenant, "app": app, "by_link": by_link, "size_bytes": more_bytes}
            for (tenant, app, by_link), more_bytes in growth.items()
        ]
        connection.execute(self._add_to_total, rows)

    def _records(self, query: Select[Any]) -> list[RunRecord]:
        return list(map(RunRecord.model_validate_json, self._scalars(query)))

    def _scalars(self, query: Select[Any]) -> list[Any]:
        with transaction(self._engine) as connection:
            return list(connection.scalars(query))

    def _save_steps(self, connection: Connection, run_id: str, steps: Iterable[StepRecord]) -> None:
        rows = [{"run": run_id, "path": s.path, "record": s.model_dump_json()} for s in steps]
        if rows:
            connection.execute(self._save_step, rows)
