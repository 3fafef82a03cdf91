"""Where each tenant stood before it was moved or removed."""

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "former_parents",
        Column("number", Integer, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("parent", Text, nullable=False),
        Column("until_s", Double, nullable=False),
        Column("until_unix_s", Double, nullable=False),
    )
