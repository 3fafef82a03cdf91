"""The tables of apps and runs."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    false,
)

from myriad_toolkit.store import metadata

apps = Table(
    "apps",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("live_version", Integer, nullable=False),
    # Not hashed, since it is made to be shown again and pasted into web pages.
    Column("link_key", Text, nullable=False),
)

app_versions = Table(
    "app_versions",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("deployed_by", Text, nullable=False),
    Column("deployed_unix_s", Double, nullable=False),
    # A whole VersionRecord as JSON.
    Column("record", Text, nullable=False),
)

app_files = Table(
    "app_files",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

# `record` is a whole RunRecord as JSON. The other columns are for look-ups.
runs = Table(
    "runs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("app", Text, nullable=False),
    Column("version", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("conversation", Text),
    Column("request_id", Text),
    Column("end_unix_s", Double),
    Column("record", Text, nullable=False),
    # False for all that 0.1.0 stored.
    Column("by_link", Boolean, nullable=False, server_default=false()),
    # With its steps, when it last started, waited or ended.
    Column("size_bytes", BigInteger, nullable=False, server_default="0"),
    Index("runs_by_id", "id", unique=True),
    Index("runs_by_tenant", "tenant", "number"),
    Index("runs_by_app", "tenant", "app", "number"),
    Index("runs_by_state", "state", "tenant", "number"),
    Index("runs_by_conversation", "tenant", "app", "conversation", "number"),
    Index("runs_by_request", "tenant", "app", "request_id", unique=True),
    Index("runs_by_end", "end_unix_s"),
    Index("runs_by_link", "tenant", "app", "by_link", "number"),
)

# The sums of `runs.size_bytes`. There may be millions of runs, and each new one asks.
run_totals = Table(
    "run_totals",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("app", Text, primary_key=True),
    Column("by_link", Boolean, primary_key=True),
    Column("size_bytes", BigInteger, nullable=False),
)

run_steps = Table(
    "run_steps",
    metadata,
    Column("run", Text, primary_key=True),
    Column("path", Text, primary_key=True),
    Column("record", Text, nullable=False),
)
