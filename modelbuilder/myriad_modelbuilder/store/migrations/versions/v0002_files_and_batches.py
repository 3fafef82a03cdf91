"""Files, batches and stored responses."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "api_files",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("filename", Text, nullable=False),
        Column("purpose", Text, nullable=False),
        Column("size_bytes", BigInteger, nullable=False),
        Column("created_unix_s", Double, nullable=False),
        Column("expires_unix_s", Double),
        Column("is_listed", Boolean, nullable=False),
        Index("api_files_by_tenant", "tenant", "id"),
    )
    op.create_table(
        "api_file_parts",
        Column("file_id", Text, primary_key=True),
        Column("number", Integer, primary_key=True, autoincrement=False),
        Column("data", LargeBinary, nullable=False),
    )
    op.create_table(
        "batches",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("endpoint", Text, nullable=False),
        Column("input_file_id", Text, nullable=False),
        Column("output_file_id", Text, nullable=False),
        Column("error_file_id", Text, nullable=False),
        Column("created_unix_s", Double, nullable=False),
        Column("expires_unix_s", Double, nullable=False),
        Column("output_kept_s", Double),
        Column("status", Text, nullable=False),
        Column("total", Integer, nullable=False),
        Column("completed", Integer, nullable=False),
        Column("failed", Integer, nullable=False),
        Column("input_tokens", BigInteger, nullable=False),
        Column("output_tokens", BigInteger, nullable=False),
        Column("details", Text, nullable=False),
        Index("batches_by_tenant", "tenant", "id"),
        Index("batches_by_status", "status"),
    )
    op.create_table(
        "stored_responses",
        Column("id", Text, primary_key=True),
        Column("tenant", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("expires_unix_s", Double, nullable=False),
        Column("size_bytes", BigInteger, nullable=False),
        Column("output", LargeBinary, nullable=False),
        Column("fields", LargeBinary, nullable=False),
        Column("input_items", LargeBinary, nullable=False),
        Index("stored_responses_by_tenant", "tenant", "size_bytes"),
        Index("stored_responses_by_expiry", "expires_unix_s"),
    )
