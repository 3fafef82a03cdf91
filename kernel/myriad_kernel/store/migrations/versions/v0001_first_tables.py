"""The cluster, its jobs and their events, usage, holds, access, alarms and faults."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Index, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "cluster",
        Column("id", Integer, primary_key=True),
        Column("spec", Text, nullable=False),
        Column("time_s", Double, nullable=False),
        Column("last_job", Integer, nullable=False),
        Column("last_epoch", Integer, nullable=False),
        Column("last_hold", Integer, nullable=False),
    )
    op.create_table(
        "jobs",
        Column("number", Integer, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("settled", Boolean, nullable=False),
        Column("request_id", Text),
        Column("record", Text, nullable=False),
        Index("jobs_by_request", "tenant", "request_id", unique=True),
        Index("jobs_by_tenant", "tenant", "number"),
        Index("jobs_by_state", "state", "number"),
        Index("jobs_by_settled", "settled"),
    )
    op.create_table(
        "job_events",
        Column("job", Integer, primary_key=True),
        Column("sequence", Integer, primary_key=True),
        Column("type", Text, nullable=False),
        Column("state", Text, nullable=False),
        Column("time_s", Double, nullable=False),
        Column("progress", Double, nullable=False),
        Column("message", Text, nullable=False),
    )
    op.create_table(
        "job_metrics",
        Column("job", Integer, primary_key=True),
        Column("step", Integer, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("value", Double, nullable=False),
    )
    op.create_table(
        "usage",
        Column("epoch", Integer, primary_key=True),
        Column("pool", Text, primary_key=True),
        Column("job", Integer, nullable=False),
        Column("tenant", Text, nullable=False),
        Column("chips", Integer, nullable=False),
        Column("start_s", Double, nullable=False),
        Column("end_s", Double),
    )
    op.create_table(
        "holds",
        Column("number", Integer, primary_key=True),
        Column("record", Text, nullable=False),
    )
    op.create_table(
        "tokens",
        Column("number", Integer, primary_key=True),
        Column("hash", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("tenant", Text, nullable=False),
        Column("role", Text, nullable=False),
        Column("created_by", Text, nullable=False),
        Column("created_unix_s", Double, nullable=False),
        Column("expires_unix_s", Double),
        Column("revoked_unix_s", Double),
    )
    op.create_table(
        "audit",
        Column("sequence", Integer, primary_key=True),
        Column("unix_s", Double, nullable=False),
        Column("caller", Text, nullable=False),
        Column("token_id", Text, nullable=False),
        Column("tenant", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("subject", Text, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("peer", Text, nullable=False),
        Column("request_id", Text, nullable=False),
        Column("calls", Integer, nullable=False),
        Index("audit_by_time", "unix_s"),
    )
    op.create_table(
        "time_marks",
        Column("unix_s", Double, primary_key=True),
        Column("time_s", Double, nullable=False),
    )
    op.create_table(
        "alarms",
        Column("sequence", Integer, primary_key=True),
        Column("time_s", Double, nullable=False),
        Column("pool", Text, nullable=False),
        Column("key", Text, nullable=False),
        Column("first_chip", Integer, nullable=False),
        Column("end_chip", Integer, nullable=False),
        Column("record", Text, nullable=False),
        Index("alarms_by_key", "pool", "key"),
    )
    op.create_table(
        "injected_faults",
        Column("number", Integer, primary_key=True),
        Column("pool", Text, nullable=False),
        Column("time_s", Double, nullable=False),
        Column("repair_s", Double),
        Column("record", Text, nullable=False),
    )
