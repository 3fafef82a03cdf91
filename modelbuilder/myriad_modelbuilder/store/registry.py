"""The registry's tables."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, Table, Text

from myriad_modelbuilder.store import metadata


def _name_columns(primary_key: bool) -> list[Column[str]]:
    """`kind` is `model` or `data set`."""
    names = "tenant", "kind", "name"
    return [Column(name, Text, primary_key=primary_key, nullable=False) for name in names]


# A name outlives its versions, so that `support@3` never comes to mean something else.
names = Table(
    "registry_names",
    metadata,
    *_name_columns(primary_key=True),
    Column("last_version", Integer, nullable=False),
)

# `record` is a whole ModelVersion or DatasetVersion as JSON, less its aliases.
versions = Table(
    "registry_versions",
    metadata,
    Column("number", Integer, primary_key=True),
    *_name_columns(primary_key=False),
    Column("version", Integer, nullable=False),
    Column("form", Text, nullable=False),
    # Equal for two versions with the same content.
    Column("fingerprint", Text, nullable=False),
    Column("record", Text, nullable=False),
    Column("sealed_key", Text),
    Index("registry_versions_by_name", "tenant", "kind", "name", "version", unique=True),
)

aliases = Table(
    "registry_aliases",
    metadata,
    *_name_columns(primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("version", Integer, nullable=False),
)

# The files whose content each tenant has shown that it has. `wanted_unix_s` is when it last
# uploaded or asked after one, and zero once the file has gone into a version.
files = Table(
    "registry_files",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    Column("size_bytes", BigInteger, nullable=False),
    Column("wanted_unix_s", Double, nullable=False),
)
