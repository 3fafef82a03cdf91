"""Requests and tokens, by tenant, model and hour."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "token_usage",
        Column("tenant", Text, primary_key=True),
        Column("model", Text, primary_key=True),
        Column("unix_hour", Integer, primary_key=True),
        Column("requests", BigInteger, nullable=False),
        Column("input_tokens", BigInteger, nullable=False),
        Column("output_tokens", BigInteger, nullable=False),
    )
