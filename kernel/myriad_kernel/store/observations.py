"""Observations as rows. Each belongs to whichever tenant its job does."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, func, select

from myriad_kernel.core.observations import Observation, Observations
from myriad_kernel.store.schema import archived_jobs, jobs, observations

_OBSERVATION = TypeAdapter(Observation)
_TENANT = func.coalesce(jobs.c.tenant, archived_jobs.c.tenant)
ALL_OBSERVATIONS = (
    select(_TENANT.label("tenant"), observations.c.record)
    .outerjoin_from(observations, jobs, observations.c.job == jobs.c.number)
    .outerjoin(archived_jobs, observations.c.job == archived_jobs.c.number)
    .where(_TENANT.is_not(None))
    .order_by(observations.c.epoch)
)


def read_observations(rows: Iterable[Any]) -> Observations:
    return Observations((row.tenant, _OBSERVATION.validate_json(row.record)) for row in rows)


def save_observations(connection: Connection, changed: Mapping[int, Observation | None]) -> None:
    for epoch, observation in changed.items():
        connection.execute(observations.delete().filter_by(epoch=epoch))
        if observation:
            row = {"job": observation.job, "record": _OBSERVATION.dump_json(observation).decode()}
            connection.execute(observations.insert(), row | {"epoch": epoch})
