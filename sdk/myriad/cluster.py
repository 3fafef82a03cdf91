"""What the server reports about its pools, tenants, nodes, holds and usage."""

from pydantic import Field

from myriad.resources import Resource
from myriad.specs.budgets import BudgetSpec
from myriad.specs.cluster import ClusterSpec, HoldSpec


class PoolStatus(Resource):
    name: str
    system: str
    chips: int
    chips_free: int
    chips_leased: int
    chips_out_of_service: int
    domains: int
    domains_free: int
    price_per_chip_hour: float | None = None
    driver: str = "simulated"
    # By the jobs of others, in a pool such as Slurm's.
    chips_occupied: int = 0
    # Idle, and kept for a tenant by a reservation.
    chips_reserved: int = 0


class BudgetStatus(Resource):
    """What a tenant and those below it have used this month."""

    spec: BudgetSpec
    month: str
    renews_unix_s: float
    chip_hours: float = 0.0
    cost: float = 0.0
    unpriced_chip_hours: float = 0.0
    # The share of the budget, which may pass 1.
    used: float
    # `ok`, `warning` or `spent`.
    state: str


class TenantStatus(Resource):
    """A parent's figures include those of all below it."""

    name: str
    parent: str = ""
    quota: int
    limit: int | None = None
    chips_leased: int
    chips_borrowed: int
    jobs_waiting: int
    budget: BudgetStatus | None = None


class NodeStatus(Resource):
    """What a machine offers real jobs, and how much of that none holds."""

    name: str
    address: str
    cpus: float
    cpus_free: float
    memory_bytes: int
    memory_free_bytes: int
    gpus: float
    gpus_free: float
    # Empty for a machine that runs the jobs of simulated pools.
    pool: str = ""
    # Or `held`, `degraded` with a chip out of service, `drained` by Slurm, `left` once its
    # `myriad join` was stopped, or `unknown` while it is silent.
    state: str = "up"
    chips: int = 0
    chips_free: int = 0


class JoinTicket(Resource):
    """How a machine reaches the server's Ray, and what the catalogue says of its pool's devices."""

    ray_address: str
    ray_token: str = Field(repr=False)
    ray_authority: str = Field(repr=False)
    namespace: str
    system: str
    stack: str
    device_variable: str | None = None
    device_names: tuple[str, ...] = ()


class JoinedNode(Resource):
    name: str
    address: str


class Cluster(Resource):
    address: str
    http_url: str
    chips: int
    chips_free: int
    jobs_running: int
    jobs_waiting: int
    time_s: float
    speed: float
    pools: tuple[PoolStatus, ...]
    tenants: tuple[TenantStatus, ...]
    nodes: tuple[NodeStatus, ...] = ()
    spec: ClusterSpec
    etag: str


class ClusterChange(Resource):
    changes: tuple[str, ...]
    applied: bool
    # The history that it deletes, and the guarantees that it leaves unmet.
    warnings: tuple[str, ...] = ()


class Hold(Resource):
    id: str
    spec: HoldSpec
    chips: int
    start_s: float
    end_s: float | None = None
    running_jobs: tuple[str, ...] = ()
    # These stay as they were booked. `start_s` and `end_s` follow them when the server restarts.
    start_unix_s: float = 0.0
    end_unix_s: float | None = None


class Reservation(Resource):
    """Chips that are kept for a tenant. Others see neither its `tenant` nor its `note`."""

    id: str
    tenant: str
    pool: str
    chips: int
    is_active: bool
    start_unix_s: float
    end_unix_s: float
    start_s: float
    end_s: float
    # The trays, machines and cards that hold its chips.
    targets: tuple[str, ...] = ()
    # Those of its chips that jobs hold now, and those that are down, gone, or held in its period.
    chips_leased: int = 0
    chips_out_of_service: int = 0
    running_jobs: tuple[str, ...] = ()
    note: str = ""


class Usage(Resource):
    tenant: str
    pool: str
    jobs: int
    chip_hours: float
    # Of the hours that had a price, each at the price of its time.
    cost: float | None = None
    unpriced_chip_hours: float = 0.0
    # Each is empty unless the rows are split by it. A job's row also has its owner and its name.
    month: str = ""
    user: str = ""
    job: str = ""
    job_name: str = ""


class Holding(Resource):
    """A tenant's things of one kind, such as `job` or `knowledge base`."""

    kind: str
    count: int
    names: tuple[str, ...] = ()


class RemovedTenant(Resource):
    id: str
    name: str
    # None for one that was removed under version 0.1.0.
    removed_unix_s: float | None = None
    holdings: tuple[Holding, ...] = ()
