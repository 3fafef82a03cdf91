"""Past prices and speeds, removed tenants, and what a restore suspends."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Integer, Text, false

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("cluster", Column("saved_unix_s", Double))
    for table, flag in (
        ("cluster", "has_unrecorded_removals"),
        ("usage", "is_real"),
        ("tokens", "is_suspended"),
    ):
        op.add_column(table, Column(flag, Boolean, nullable=False, server_default=false()))
    op.add_column("usage", Column("chip_part", Double, nullable=False, server_default="1"))
    op.execute("UPDATE cluster SET has_unrecorded_removals = true")
    op.create_table(
        "rates",
        Column("number", Integer, primary_key=True),
        Column("pool", Text, nullable=False),
        Column("start_s", Double, nullable=False),
        Column("price_per_chip_hour", Double),
        Column("speed", Double, nullable=False),
    )
    op.create_table(
        "downtimes",
        Column("number", Integer, primary_key=True),
        Column("epoch", Integer, nullable=False),
        Column("time_s", Double, nullable=False),
        Column("start_unix_s", Double, nullable=False),
        Column("wall_s", Double, nullable=False),
    )
    op.create_table(
        "webhooks",
        Column("job", Integer, primary_key=True),
        Column("tries", Integer, nullable=False),
        Column("is_due", Boolean, nullable=False),
        Column("result", Text, nullable=False),
    )
    op.create_table(
        "removed_tenants",
        Column("number", Integer, primary_key=True),
        Column("id", Text, nullable=False),
        Column("name", Text, nullable=False),
        Column("removed_unix_s", Double),
        Column("stage", Text, nullable=False),
    )
    op.create_table("suspended_links", Column("hash", Text, primary_key=True))
    op.create_table(
        "observations",
        Column("epoch", Integer, primary_key=True),
        Column("job", Integer, nullable=False),
        Column("record", Text, nullable=False),
    )
