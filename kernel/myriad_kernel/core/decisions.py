"""The contract between the kernel and a scheduler: the scheduler proposes, the kernel commits."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol

from myriad.resources import Plan, Refusal, Sizing
from myriad.specs.any_job import JobSpec
from myriad_kernel.core.attempts import CheckpointPolicy, Traffic
from myriad_kernel.core.dependencies import Predecessors
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.host import Slot
from myriad_kernel.core.leases import Gang, Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.requests import Request
from myriad_kernel.core.state import ClusterState


@dataclass(frozen=True, slots=True)
class Start:
    job: JobRecord
    gangs: tuple[Gang, ...]
    # How long the whole job takes on these chips; None if it runs until it is cancelled.
    whole_s: float | None
    priority: int
    safeguards: CheckpointPolicy
    startup_s: float = 0.0
    plan: Plan | None = None
    runner_up: Plan | None = None
    traffic: Traffic | None = None
    # For a real job, where each worker runs, gang after gang.
    slots: tuple[Slot, ...] = ()
    # What its program is told of the plan.
    variables: Mapping[str, str] = field(default_factory=dict)
    # Across pools: how it divides its chips among them, and why.
    split: str = ""
    sizing: Sizing | None = None


@dataclass(frozen=True, slots=True)
class Ask:
    """Put a job in a pool's own queue. It is started once that has granted it nodes."""

    job: JobRecord
    request: Request


@dataclass(frozen=True, slots=True)
class Grow:
    """Give a running job one of the replicas that it lacks."""

    job: JobRecord
    gang: Gang
    slots: tuple[Slot, ...] = ()


@dataclass(frozen=True, slots=True)
class Shrink:
    """Stop some of a job's replicas. It then lacks them, and waits for other chips."""

    job: JobRecord
    leases: tuple[Lease, ...]
    reason: str


@dataclass(frozen=True, slots=True)
class Preempt:
    """Stop all of these jobs, or none. Each returns to the queue with its last checkpoint."""

    jobs: tuple[JobRecord, ...]
    reason: str
    # Maintenance stops even jobs that are not preemptible.
    forced: bool = False


@dataclass(frozen=True, slots=True)
class Resize:
    """Stop a job that has a range of sizes, so that it can go on from its checkpoint at another."""

    job: JobRecord
    reason: str


@dataclass(frozen=True, slots=True)
class Replace:
    """Restart a halted or running job on these chips, most of which it already holds.

    A real job keeps its nodes and GPUs.
    """

    job: JobRecord
    gangs: tuple[Gang, ...]
    startup_s: float
    reason: str
    displacement: float = 1.0
    idle: Gang = ()
    active_share: float = 1.0


@dataclass(frozen=True, slots=True)
class Requeue:
    """Give up on mending a halted job. It lets go of its chips and waits for new ones."""

    job: JobRecord
    reason: str


@dataclass(frozen=True, slots=True)
class Reject:
    job: JobRecord
    refusal: Refusal


@dataclass(frozen=True, slots=True)
class Postpone:
    """The scheduler could not deal with the job, and will try again. Its owner is told why."""

    job: JobRecord
    reason: str


@dataclass(frozen=True, slots=True)
class Rebook:
    """Move a reservation to other chips, in place of some that it has lost."""

    hold: HoldRecord


Decision = (
    Start | Ask | Grow | Shrink | Preempt | Resize | Replace | Requeue | Reject | Postpone | Rebook
)


class BadDecision(Exception):
    """The kernel found a decision invalid, and nothing was changed."""


class NotReady(Exception):
    """An answer is being worked out elsewhere. Ask again once `future` is done, or cancel it."""

    def __init__(self, future: Future[Any]) -> None:
        self.future = future


@dataclass(frozen=True, slots=True)
class Admission:
    """A spec as it will be stored, and why it can never run if that is so."""

    spec: JobSpec
    refusal: Refusal | None = None
    after: Predecessors = field(default_factory=Predecessors)
    # Whether the spec had its `memory` before defaults were filled in.
    gave_memory: bool = False
    # Whether the refusal is for want of nodes, which a job that has been accepted outwaits.
    may_pass: bool = False


class Scheduler(Protocol):
    """Reads the state and never changes it. `admit` and `decide` may raise `NotReady`."""

    def admit(self, state: ClusterState, tenant: str, spec: JobSpec) -> Admission:
        """Judge a job against the installed hardware. A wrong spec raises `InvalidInput`."""

    def preview(self, state: ClusterState, tenant: str, spec: JobSpec) -> list[Plan]:
        """An admitted job's plan on idle hardware, and its runner-up. May raise `NotReady`."""

    def preview_request(self, state: ClusterState, job: JobRecord, now_s: float) -> Request | None:
        """What an admitted job would now ask of a pool's own queue. May raise `NotReady`."""

    def decide(
        self, state: ClusterState, changed: Sequence[JobRecord], now_s: float
    ) -> Iterator[Decision]:
        """Yield decisions, each of which is committed before the next is asked for.

        `changed` holds the jobs that changed since the last call. A `state` that has not been
        seen before replaces the old one whole.
        """

    def wake_s(self, now_s: float) -> float:
        """When `decide` should next be called even if nothing has changed."""

    def refusal(self, state: ClusterState, job: JobRecord, now_s: float) -> Refusal | None:
        """Why a waiting job is not running."""
