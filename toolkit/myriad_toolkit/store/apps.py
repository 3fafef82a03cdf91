"""Stored apps and their versions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from sqlalchemy import ColumnElement, Connection, Engine, Table, delete, insert, select

from myriad.apps import AppBlock
from myriad_kernel.store.database import transaction
from myriad_kernel.store.sql import replacing
from myriad_toolkit.store.schema import app_files, app_versions, apps, run_steps, run_totals, runs
from myriad_toolkit.tools.spec import Tool
from myriad_toolkit.values.types import Schema

KEPT_VERSIONS = 100


@dataclass(frozen=True)
class AppRecord:
    tenant: str
    name: str
    live_version: int
    link_key: str


class VersionRecord(BaseModel, frozen=True):
    """A spec as it was sent, and what checking it found. It is never checked again."""

    version: int
    # The version that was live until this one was deployed.
    replaces: int | None
    deployed_by: str
    # That token's user, for whom its tools act. Empty in what 0.1.0 stored.
    user: str = ""
    deployed_unix_s: float
    # Of the spec and its files.
    digest: str
    spec: dict[str, Any]
    description: str
    inputs: Schema
    output: Schema
    blocks: list[AppBlock]
    tools: list[Tool]
    models: list[str]


def _of(table: Table, app: AppRecord) -> ColumnElement[bool]:
    return (table.c.tenant == app.tenant) & (table.c.name == app.name)


def _runs_of(app: AppRecord) -> ColumnElement[bool]:
    return (runs.c.tenant == app.tenant) & (runs.c.app == app.name)


def _drop_old_versions(connection: Connection, app: AppRecord, new: VersionRecord) -> None:
    if (last := new.version - KEPT_VERSIONS) > 0:
        in_use = select(runs.c.version).where(_runs_of(app), runs.c.end_unix_s.is_(None))
        for table in (app_files, app_versions):
            is_old = (table.c.version <= last) & (table.c.version != new.replaces)
            is_idle = table.c.version.not_in(in_use)
            connection.execute(delete(table).where(_of(table, app), is_old, is_idle))


class AppStore:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def apps(self) -> list[AppRecord]:
        with transaction(self._engine) as connection:
            return [AppRecord(*row) for row in connection.execute(select(apps))]

    def save(
        self, app: AppRecord, new: VersionRecord | None = None, files: Mapping[str, bytes] = {}
    ) -> None:
        key = {"tenant": app.tenant, "name": app.name}
        rest = {"live_version": app.live_version, "link_key": app.link_key}
        with transaction(self._engine) as connection:
            connection.execute(replacing(connection, apps), key | rest)
            if new:
                listed = new.model_dump(include={"version", "deployed_by", "deployed_unix_s"})
                row = key | listed | {"record": new.model_dump_json()}
                connection.execute(insert(app_versions), row)
                for path, content in files.items():
                    file = {"version": new.version, "path": path, "content": content}
                    connection.execute(insert(app_files), key | file)
                _drop_old_versions(connection, app, new)

    def version(self, app: AppRecord, version: int) -> VersionRecord | None:
        query = select(app_versions.c.record).where(_of(app_versions, app))
        with transaction(self._engine) as connection:
            record = connection.scalar(query.where(app_versions.c.version == version))
        return VersionRecord.model_validate_json(record) if record else None

    def history(self, app: AppRecord) -> list[dict[str, Any]]:
        """Who deployed each version and when, the newest first."""
        listed = app_versions.c["version", "deployed_by", "deployed_unix_s"]
        query = (
            select(*listed).where(_of(app_versions, app)).order_by(app_versions.c.version.desc())
        )
        with transaction(self._engine) as connection:
            return [row._asdict() for row in connection.execute(query)]

    def files(self, app: AppRecord, version: int) -> dict[str, bytes]:
        query = select(app_files).where(_of(app_files, app), app_files.c.version == version)
        with transaction(self._engine) as connection:
            return {row.path: row.content for row in connection.execute(query)}

    def delete(self, app: AppRecord) -> None:
        with transaction(self._engine) as connection:
            ids = select(runs.c.id).where(_runs_of(app))
            connection.execute(delete(run_steps).where(run_steps.c.run.in_(ids)))
            for table in (runs, run_totals):
                connection.execute(delete(table).filter_by(tenant=app.tenant, app=app.name))
            for table in (app_files, app_versions, apps):
                connection.execute(delete(table).where(_of(table, app)))
