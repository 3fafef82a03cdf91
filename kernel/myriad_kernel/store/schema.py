"""The tables as they are now. A change here needs a migration, and a test says so."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, MetaData, Table, Text, false

metadata = MetaData()

# One row.
cluster = Table(
    "cluster",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("spec", Text, nullable=False),
    Column("time_s", Double, nullable=False),
    Column("last_job", Integer, nullable=False),
    Column("last_epoch", Integer, nullable=False),
    Column("last_hold", Integer, nullable=False),
    # The real time at which `time_s` was stored.
    Column("saved_unix_s", Double),
    # Until a server has looked for what tenants left that were removed under 0.1.0.
    Column("has_unrecorded_removals", Boolean, nullable=False, server_default=false()),
)

# `record` is a whole JobRecord as JSON, leases included. The other columns are for look-ups.
jobs = Table(
    "jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("settled", Boolean, nullable=False),
    Column("request_id", Text),
    Column("record", Text, nullable=False),
    Index("jobs_by_request", "tenant", "request_id", unique=True),
    Index("jobs_by_tenant", "tenant", "number"),
    Index("jobs_by_state", "state", "number"),
    Index("jobs_by_settled", "settled"),
)

# Jobs that ended longer ago than `keep_history`. Their folders are still reached through these.
archived_jobs = Table(
    "archived_jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("record", Text, nullable=False),
    Index("archived_jobs_by_tenant", "tenant", "number"),
)

job_events = Table(
    "job_events",
    metadata,
    Column("job", Integer, primary_key=True),
    Column("sequence", Integer, primary_key=True),
    Column("type", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("time_s", Double, nullable=False),
    Column("progress", Double, nullable=False),
    Column("message", Text, nullable=False),
)

# What real jobs have measured, such as their loss.
job_metrics = Table(
    "job_metrics",
    metadata,
    Column("job", Integer, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
)

# Step times that were measured on real chips, by the epoch of their lease.
observations = Table(
    "observations",
    metadata,
    Column("epoch", Integer, primary_key=True),
    Column("job", Integer, nullable=False),
    Column("record", Text, nullable=False),
)

# Every lease there has been, one row for each pool in it.
usage = Table(
    "usage",
    metadata,
    Column("epoch", Integer, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("job", Integer, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("chips", Integer, nullable=False),
    Column("start_s", Double, nullable=False),
    Column("end_s", Double),
    Column("is_real", Boolean, nullable=False, server_default=false()),
    Column("chip_part", Double, nullable=False, server_default="1"),
    # Copied from the job, so that a bill needs nothing that retention moves.
    Column("owner", Text, nullable=False, server_default=""),
    Column("job_name", Text, nullable=False, server_default=""),
    Index("usage_by_end", "end_s", "start_s"),
    Index("usage_by_job", "job"),
)

# Each holds from its `start_s` until the pool's next. `speed` is the server's.
rates = Table(
    "rates",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("pool", Text, nullable=False),
    Column("start_s", Double, nullable=False),
    Column("price_per_chip_hour", Double),
    Column("speed", Double, nullable=False),
)

# A row for each tenant that was moved or removed. The topmost had an empty parent.
former_parents = Table(
    "former_parents",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("parent", Text, nullable=False),
    Column("until_s", Double, nullable=False),
    Column("until_unix_s", Double, nullable=False),
)

# The real time for which a lease's workers went on without a server, at cluster time `time_s`.
downtimes = Table(
    "downtimes",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("epoch", Integer, nullable=False),
    Column("time_s", Double, nullable=False),
    Column("start_unix_s", Double, nullable=False),
    Column("wall_s", Double, nullable=False),
)

# One row for each ended job that has a `webhook`.
webhooks = Table(
    "webhooks",
    metadata,
    Column("job", Integer, primary_key=True),
    Column("tries", Integer, nullable=False),
    Column("is_due", Boolean, nullable=False),
    Column("result", Text, nullable=False),
)

holds = Table(
    "holds",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("record", Text, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("hash", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("created_unix_s", Double, nullable=False),
    Column("expires_unix_s", Double),
    Column("revoked_unix_s", Double),
    Column("is_suspended", Boolean, nullable=False, server_default=false()),
    # Null for a token from before jobs had owners.
    Column("user", Text),
)

# Apps' links that came from a backup, and that no admin has confirmed.
suspended_links = Table("suspended_links", metadata, Column("hash", Text, primary_key=True))

# What a removed tenant left is kept under `id`, which no tenant can be named.
removed_tenants = Table(
    "removed_tenants",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("removed_unix_s", Double),
    Column("stage", Text, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("sequence", Integer, primary_key=True),
    Column("unix_s", Double, nullable=False),
    Column("caller", Text, nullable=False),
    Column("token_id", Text, nullable=False),
    Column("tenant", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("peer", Text, nullable=False),
    Column("request_id", Text, nullable=False),
    Column("calls", Integer, nullable=False),
    Index("audit_by_time", "unix_s"),
)

# Each row is a `Stretch`. Together they date every cluster time in the other tables.
timeline = Table(
    "timeline",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("start_s", Double, nullable=False),
    Column("start_unix_s", Double, nullable=False),
    Column("speed", Double, nullable=False),
)

# What trays' and cabinets' controllers have logged.
alarms = Table(
    "alarms",
    metadata,
    Column("sequence", Integer, primary_key=True),
    Column("time_s", Double, nullable=False),
    Column("pool", Text, nullable=False),
    # Shared by an alarm and the entry that clears it.
    Column("key", Text, nullable=False),
    Column("first_chip", Integer, nullable=False),
    Column("end_chip", Integer, nullable=False),
    Column("record", Text, nullable=False),
    Index("alarms_by_key", "pool", "key"),
)

# The simulation's own secret: what is broken. Only tray actors are told.
injected_faults = Table(
    "injected_faults",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("pool", Text, nullable=False),
    Column("time_s", Double, nullable=False),
    Column("repair_s", Double),
    Column("record", Text, nullable=False),
)
