"""Stored runs and their steps."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field
from sqlalchemy import Connection, Engine, Select, delete, func, insert, select, update

from myriad.apps import Citation, Run, RunState, RunStep, Turn
from myriad_kernel.store.database import transaction
from myriad_kernel.store.sql import replacing
from myriad_toolkit.store.schema import run_steps, runs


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

    def add(self, run: RunRecord, request_id: str) -> None:
        row = run.model_dump(include={"id", "tenant", "app", "version", "state"}) | {
            "conversation": _key(run.conversation, run.by_guest),
            "request_id": _key(request_id, run.by_guest),
            "record": run.model_dump_json(),
        }
        with transaction(self._engine) as connection:
            connection.execute(insert(runs), row)

    def save(self, run: RunRecord, steps: Iterable[StepRecord] = ()) -> None:
        row = {"state": run.state, "end_unix_s": run.end_unix_s, "record": run.model_dump_json()}
        with transaction(self._engine) as connection:
            connection.execute(update(runs).where(runs.c.id == run.id), row)
            self._save_steps(connection, run.id, steps)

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

    def delete_ended(self, ended_before_unix_s: float, most: int) -> int:
        old = self._scalars(
            select(runs.c.id).where(runs.c.end_unix_s < ended_before_unix_s).limit(most)
        )
        if old:
            with transaction(self._engine) as connection:
                connection.execute(delete(run_steps).where(run_steps.c.run.in_(old)))
                connection.execute(delete(runs).where(runs.c.id.in_(old)))
        return len(old)

    def _records(self, query: Select[Any]) -> list[RunRecord]:
        return list(map(RunRecord.model_validate_json, self._scalars(query)))

    def _scalars(self, query: Select[Any]) -> list[Any]:
        with transaction(self._engine) as connection:
            return list(connection.scalars(query))

    def _save_steps(self, connection: Connection, run_id: str, steps: Iterable[StepRecord]) -> None:
        rows = [{"run": run_id, "path": s.path, "record": s.model_dump_json()} for s in steps]
        if rows:
            connection.execute(self._save_step, rows)
