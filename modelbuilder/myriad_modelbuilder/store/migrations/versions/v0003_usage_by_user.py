"""Requests and tokens by user and quarter of an hour, with their cost."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Text, cast, column, literal, select, table

revision = "0003"
down_revision = "0002"

_COUNTS = ("requests", "input_tokens", "output_tokens")


def upgrade() -> None:
    new = op.create_table(
        "token_usage",
        Column("tenant", Text, primary_key=True),
        Column("user", Text, primary_key=True),
        Column("model", Text, primary_key=True),
        Column("start_unix_s", BigInteger, primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in _COUNTS),
        Column("cost", Double, nullable=False, server_default="0"),
    )
    op.create_index("token_usage_by_time", "token_usage", ["start_unix_s"])
    kept = ("tenant", "model", *_COUNTS)
    old = table("model_usage", *map(column, (*kept, "unix_hour"))).c
    rows = select(*old[kept], literal(""), cast(old.unix_hour, BigInteger) * 3600)
    op.execute(new.insert().from_select([*kept, "user", "start_unix_s"], rows))
    op.drop_table("model_usage")
