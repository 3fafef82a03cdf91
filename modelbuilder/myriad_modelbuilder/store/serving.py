"""The gateway's tables."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from myriad_modelbuilder.store import metadata

COUNTS = ("requests", "input_tokens", "output_tokens", "cost")

token_usage = Table(
    "token_usage",
    metadata,
    Column("tenant", Text, primary_key=True),
    Column("user", Text, primary_key=True),
    # The name that was called.
    Column("model", Text, primary_key=True),
    # Of a quarter of an hour, since some zones' days begin at a quarter past UTC's hours.
    Column("start_unix_s", BigInteger, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS if name != "cost"),
    Column("cost", Double, nullable=False, server_default="0"),
    Index("token_usage_by_time", "start_unix_s"),
)

api_files = Table(
    "api_files",
    metadata,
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

api_file_parts = Table(
    "api_file_parts",
    metadata,
    Column("file_id", Text, primary_key=True),
    # In a batch's output, the line of the request that it answers.
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("data", LargeBinary, nullable=False),
)

batches = Table(
    "batches",
    metadata,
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

stored_responses = Table(
    "stored_responses",
    metadata,
    Column("id", Text, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("owner", Text, nullable=False),
    Column("expires_unix_s", Double, nullable=False),
    Column("size_bytes", BigInteger, nullable=False),
    # Each is JSON. They lie apart, so that a reference to an item reads no whole conversation.
    *(Column(name, LargeBinary, nullable=False) for name in ("output", "fields", "input_items")),
    Index("stored_responses_by_tenant", "tenant", "size_bytes"),
    Index("stored_responses_by_expiry", "expires_unix_s"),
)
