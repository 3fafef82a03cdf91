"""Pools with a queue of their own, such as Slurm's. A job asks there before it has a lease."""

from collections.abc import Mapping
from dataclasses import dataclass

from myriad.resources import Refusal
from myriad.specs.cluster import NodeSpec


@dataclass(slots=True)
class Request:
    """One job's place in such a queue. It counts against the tenant's limit, as a lease does."""

    pool: str
    # The job's own. It asks for whole nodes if it needs more than one.
    chips: int
    nodes: int
    chips_per_node: int
    # The best nodes, while they are idle. Without them, any will do.
    wanted: tuple[str, ...] = ()
    # Those that an admin has cordoned.
    excluded: tuple[str, ...] = ()
    # Fewer pods are worth waiting for, for so long.
    most_pods: int | None = None
    patience_wall_s: float = 0.0
    # From the counter of epochs, so that it names the request even across a crash.
    number: int = 0
    # What the queue has said: why it waits, when it may start, and the nodes that it was given.
    refusal: Refusal | None = None
    start_unix_s: float | None = None
    granted: tuple[str, ...] = ()
    known_as: str = ""


# Orders


@dataclass(frozen=True, slots=True)
class Submit:
    """Put a request in its pool's queue, unless it is there already."""

    pool: str
    job_id: str
    request: Request


@dataclass(frozen=True, slots=True)
class Withdraw:
    """Take it out of the queue, or give back what it was granted."""

    pool: str
    number: int


Order = Submit | Withdraw


# Reports. A driver repeats each for as long as it holds, so none needs to be kept.


@dataclass(frozen=True, slots=True)
class Queued:
    number: int
    refusal: Refusal
    start_unix_s: float | None = None
    # False once it no longer insists on its `wanted` nodes.
    is_pinned: bool = False


@dataclass(frozen=True, slots=True)
class Granted:
    number: int
    nodes: tuple[str, ...]
    # What the queue calls it, such as `Slurm job 4711`.
    known_as: str = ""


@dataclass(frozen=True, slots=True)
class Refused:
    """The queue will never take it."""

    number: int
    refusal: Refusal


@dataclass(frozen=True, slots=True)
class Dropped:
    """It has left the queue, or lost its nodes, before the job began."""

    number: int
    cause: str
    # By a person. Otherwise the job asks again.
    is_cancelled: bool = False


@dataclass(frozen=True, slots=True)
class Revoked:
    """The queue has ended what it granted, under a job that had begun."""

    epoch: int
    cause: str
    is_cancelled: bool = False
    is_preempted: bool = False
    # Another run would end in the same way.
    is_fatal: bool = False


@dataclass(frozen=True, slots=True)
class Occupied:
    """The chips that others' jobs hold on each node."""

    pool: str
    chips: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Listed:
    """These are all of the pool's nodes, with those under one switch together."""

    pool: str
    nodes: tuple[NodeSpec, ...]


Report = Queued | Granted | Refused | Dropped | Revoked | Occupied
