"""Routes, by tenant and name."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "routes",
        Column("tenant", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("spec", Text, nullable=False),
    )
