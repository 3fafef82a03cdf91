"""Apps, their versions and their runs."""

from alembic import op
from sqlalchemy import Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def _app() -> list[Column[str]]:
    return [Column("tenant", Text, primary_key=True), Column("name", Text, primary_key=True)]


def upgrade() -> None:
    op.create_table(
        "apps",
        *_app(),
        Column("live_version", Integer, nullable=False),
        Column("link_key", Text, nullable=False),
    )
    op.create_table(
        "app_versions",
        *_app(),
        Column("version", Integer, primary_key=True),
        Column("deployed_by", Text, nullable=False),
        Column("deployed_unix_s", Double, nullable=False),
        Column("record", Text, nullable=False),
    )
    op.create_table(
        "app_files",
        *_app(),
        Column("version", Integer, primary_key=True),
        Column("path", Text, primary_key=True),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "runs",
        Column("number", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("id", "tenant", "app")),
        Column("version", Integer, nullable=False),
        Column("state", Text, nullable=False),
        Column("conversation", Text),
        Column("request_id", Text),
        Column("end_unix_s", Double),
        Column("record", Text, nullable=False),
    )
    op.create_index("runs_by_id", "runs", ["id"], unique=True)
    op.create_index("runs_by_tenant", "runs", ["tenant", "number"])
    op.create_index("runs_by_app", "runs", ["tenant", "app", "number"])
    op.create_index("runs_by_state", "runs", ["state", "tenant", "number"])
    op.create_index("runs_by_conversation", "runs", ["tenant", "app", "conversation", "number"])
    op.create_index("runs_by_request", "runs", ["tenant", "app", "request_id"], unique=True)
    op.create_index("runs_by_end", "runs", ["end_unix_s"])
    op.create_table(
        "run_steps",
        Column("run", Text, primary_key=True),
        Column("path", Text, primary_key=True),
        Column("record", Text, nullable=False),
    )
