"""Dates for cluster time, whose each lease was, and the archive of ended jobs."""

import json
import time
from itertools import pairwise
from typing import Any

from alembic import op
from sqlalchemy import Column, Double, Integer, Table, Text, bindparam, column, select, table

revision = "0004"
down_revision = "0003"

# 0.1.0 marked the time at each start, and then this often.
_MARK_EVERY_S = 3600.0


def upgrade() -> None:
    timeline = op.create_table(
        "timeline",
        Column("number", Integer, primary_key=True),
        Column("start_s", Double, nullable=False),
        Column("start_unix_s", Double, nullable=False),
        Column("speed", Double, nullable=False),
    )
    _date_the_past(timeline)
    op.drop_table("time_marks")
    for name in ("owner", "job_name"):
        op.add_column("usage", Column(name, Text, nullable=False, server_default=""))
    op.create_index("usage_by_end", "usage", ["end_s", "start_s"])
    op.create_index("usage_by_job", "usage", ["job"])
    _name_the_leases()
    op.create_table(
        "archived_jobs",
        Column("number", Integer, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("record", Text, nullable=False),
    )
    op.create_index("archived_jobs_by_tenant", "archived_jobs", ["tenant", "number"])


def _date_the_past(timeline: Table) -> None:
    """To within an hour: a longer gap after a mark means that the server was down."""
    connection = op.get_bind()
    stored_s = connection.scalar(select(table("cluster", column("time_s")).c.time_s))
    if not stored_s:
        return
    now_unix_s, marked = time.time(), table("time_marks", column("time_s"), column("unix_s"))
    query = select(marked).where(marked.c.time_s < stored_s, marked.c.unix_s < now_unix_s)
    marks = [(row.time_s, row.unix_s) for row in connection.execute(query.order_by("unix_s"))]
    rows: list[dict[str, float]] = []
    for (start_s, unix_s), (end_s, next_unix_s) in pairwise([*marks, (stored_s, now_unix_s)]):
        if start_s < end_s and (not rows or rows[-1]["start_s"] < start_s):
            speed = (end_s - start_s) / min(next_unix_s - unix_s, _MARK_EVERY_S)
            rows.append({"start_s": start_s, "start_unix_s": unix_s, "speed": speed})
    # Usage was kept for longer than marks were, so it is dated back from the first.
    first = rows[0] if rows else {"start_s": stored_s, "start_unix_s": now_unix_s, "speed": 1.0}
    speed = max(first["speed"], 1.0)
    zero_unix_s = first["start_unix_s"] - first["start_s"] / speed
    op.bulk_insert(timeline, [{"start_s": 0.0, "start_unix_s": zero_unix_s, "speed": speed}, *rows])


def _name_the_leases() -> None:
    connection = op.get_bind()
    jobs = table("jobs", column("number"), column("record"))
    usage = table("usage", column("job"), column("owner"), column("job_name"))
    update = usage.update().where(usage.c.job == bindparam("number"))
    update = update.values(owner=bindparam("by"), job_name=bindparam("name"))
    some, after = select(jobs).order_by(jobs.c.number).limit(1000), 0
    while found := connection.execute(some.where(jobs.c.number > after)).all():
        connection.execute(update, [_names_in(json.loads(row.record)) for row in found])
        after = found[-1].number


def _names_in(job: dict[str, Any]) -> dict[str, Any]:
    by = job["submission"].get("user") or job["submission"]["by"]
    return {"number": job["number"], "by": by, "name": job["spec"].get("name") or ""}
