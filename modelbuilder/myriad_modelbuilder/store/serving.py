"""The gateway's table."""

from sqlalchemy import BigInteger, Column, Integer, Table, Text

from myriad_modelbuilder.store import metadata

COUNTS = ("requests", "input_tokens", "output_tokens")

model_usage = Table(
    "model_usage",
    metadata,
    Column("tenant", Text, primary_key=True),
    # The name that was called.
    Column("model", Text, primary_key=True),
    Column("unix_hour", Integer, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in COUNTS),
)
