"""The first release's tables: the registry, usage by model, and routes."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Index, Integer, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "registry_names",
        *_name_columns(primary_key=True),
        Column("last_version", Integer, nullable=False),
    )
    op.create_table(
        "registry_versions",
        Column("number", Integer, primary_key=True),
        *_name_columns(primary_key=False),
        Column("version", Integer, nullable=False),
        Column("form", Text, nullable=False),
        Column("fingerprint", Text, nullable=False),
        Column("record", Text, nullable=False),
        Column("sealed_key", Text),
        Index("registry_versions_by_name", "tenant", "kind", "name", "version", unique=True),
    )
    op.create_table(
        "registry_aliases",
        *_name_columns(primary_key=True),
        Column("alias", Text, primary_key=True),
        Column("version", Integer, nullable=False),
    )
    op.create_table(
        "registry_files",
        Column("tenant", Text, primary_key=True),
        Column("digest", Text, primary_key=True),
        Column("size_bytes", BigInteger, nullable=False),
        Column("wanted_unix_s", Double, nullable=False),
    )
    op.create_table(
        "model_usage",
        Column("tenant", Text, primary_key=True),
        Column("model", Text, primary_key=True),
        Column("unix_hour", Integer, primary_key=True),
        Column("requests", BigInteger, nullable=False),
        Column("input_tokens", BigInteger, nullable=False),
        Column("output_tokens", BigInteger, nullable=False),
    )
    op.create_table(
        "routes",
        Column("tenant", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("spec", Text, nullable=False),
    )


def _name_columns(primary_key: bool) -> list[Column[str]]:
    names = "tenant", "kind", "name"
    return [Column(name, Text, primary_key=primary_key, nullable=False) for name in names]
