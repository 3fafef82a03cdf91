"""What runs take. Earlier ones are not marked as a link's, so that none is deleted early."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text, column, false, func, select, table

from myriad_kernel.store.sql import octet_length

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", Column("by_link", Boolean, nullable=False, server_default=false()))
    op.add_column("runs", Column("size_bytes", BigInteger, nullable=False, server_default="0"))
    op.create_index("runs_by_link", "runs", ["tenant", "app", "by_link", "number"])
    totals = op.create_table(
        "run_totals",
        Column("tenant", Text, primary_key=True),
        Column("app", Text, primary_key=True),
        Column("by_link", Boolean, primary_key=True),
        Column("size_bytes", BigInteger, nullable=False),
    )
    runs = table("runs", *map(column, ("id", "tenant", "app", "by_link", "record", "size_bytes")))
    steps = table("run_steps", column("run"), column("record"))
    in_steps = select(func.coalesce(func.sum(octet_length(steps.c.record)), 0))
    its_steps = in_steps.where(steps.c.run == runs.c.id).scalar_subquery()
    op.execute(runs.update().values(size_bytes=octet_length(runs.c.record) + its_steps))
    key = runs.c["tenant", "app", "by_link"]
    sums = select(*key, func.sum(runs.c.size_bytes)).group_by(*key)
    op.execute(totals.insert().from_select(list(totals.c), sums))
