"""What the kernel remembers about jobs and holds. These classes are the stored format."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from myriad.errors import NotFound
from myriad.resources import EventType, JobState, Plan, Refusal
from myriad.specs.cluster import HoldSpec
from myriad.specs.jobs import GangSpec, TaggedJobSpec, TrainingSpec
from myriad_hwsim.topology import Pool
from myriad_kernel.chipset import ChipSet, Runs, span, to_runs, union
from myriad_kernel.pace import Pace

# Assumed, for a training job that names no interval.
DEFAULT_CHECKPOINT_INTERVAL_S = 600.0


@dataclass(frozen=True, slots=True)
class Share:
    """A gang's chips in one pool, in rank order and in the pool's own numbering."""

    pool: str
    runs: Runs
    # The pool's geometry, so that a past placement can be shown after the pool has changed.
    tray_chips: int
    cabinet_chips: int
    domain_chips: int

    @classmethod
    def of(cls, pool: Pool, chips: Iterable[int]) -> "Share":
        system = pool.system
        geometry = (system.chips_per_tray, system.chips_per_cabinet, system.chips_per_domain)
        return cls(pool.name, to_runs(chips), *geometry)

    @property
    def count(self) -> int:
        return sum(stop - start for start, stop in self.runs)

    @property
    def chips(self) -> ChipSet:
        return union(span(start, stop) for start, stop in self.runs)

    def counts_by(self, block_chips: int) -> dict[int, int]:
        """How many chips lie in each tray or domain, in rank order."""
        counts: dict[int, int] = {}
        for start, stop in self.runs:
            for block in range(start // block_chips, (stop - 1) // block_chips + 1):
                inside = min(stop, (block + 1) * block_chips) - max(start, block * block_chips)
                counts[block] = counts.get(block, 0) + inside
        return counts


Gang = tuple[Share, ...]


@dataclass(slots=True)
class Lease:
    """One gang's right to its chips. Epochs only grow, so a newer lease fences an older one."""

    epoch: int
    shares: Gang
    start_s: float
    # Set once the trays have confirmed that the gang has stopped.
    end_s: float | None = None


@dataclass(frozen=True, slots=True)
class Traffic:
    """What a job sends through pod uplinks, and how much it suffers when it must share them."""

    # (pool, pod, mean bytes a second)
    loads: tuple[tuple[str, int, float], ...]
    # Step time over its uncontended value, with 1/2, 1/4, 1/8 … of the uplinks' bandwidth.
    slowdowns: tuple[float, ...]

    def slowdown(self, uplink_share: float) -> float:
        """Time on a link is linear in 1/share, so that is the axis to interpolate on."""
        points = (1.0, *self.slowdowns)
        index = min(int(math.log2(1 / uplink_share)), len(points) - 2)
        along = 1 / uplink_share / 2.0**index - 1
        return points[index] + along * (points[index + 1] - points[index])


@dataclass(slots=True)
class Attempt:
    leases: tuple[Lease, ...]
    start_s: float
    start_progress: float
    # How long the whole job would take on these chips with the network to itself.
    uncontended_s: float | None
    pace: Pace
    # Only a job of a higher priority than this may preempt it.
    priority: int
    plan: Plan | None = None
    runner_up: Plan | None = None
    traffic: Traffic | None = None
    uplink_share: float = 1.0

    @property
    def slowdown(self) -> float:
        return self.traffic.slowdown(self.uplink_share) if self.traffic else 1.0


@dataclass(frozen=True, slots=True)
class Submission:
    """Who asked for a job, and how to recognise a retry of that request."""

    by: str
    request_id: str | None = None
    digest: str | None = None


@dataclass(slots=True, eq=False)
class JobRecord:
    number: int
    tenant: str
    spec: TaggedJobSpec
    submission: Submission
    submit_s: float
    state: JobState = JobState.PENDING
    reason: str = ""
    refusal: Refusal | None = None
    # What the next attempt would start from.
    saved_progress: float = 0.0
    attempt: Attempt | None = None
    start_s: float | None = None
    end_s: float | None = None
    attempts: int = 0
    preemptions: int = 0
    restarts: int = 0
    events: int = 0
    # A replayed trace knows how long a job took, but the scheduler must not.
    duration_hidden: bool = False

    @property
    def id(self) -> str:
        return f"job-{self.number}"

    @property
    def running(self) -> Attempt:
        assert self.attempt is not None, f"{self.id} has never started"
        return self.attempt

    @property
    def open_leases(self) -> list[Lease]:
        return [lease for lease in self._leases() if lease.end_s is None]

    @property
    def is_waiting(self) -> bool:
        """Whether it could be started: it wants chips, and has let go of its old ones."""
        return self.state in (JobState.PENDING, JobState.RECOVERING) and not self.open_leases

    @property
    def is_settled(self) -> bool:
        return self.state.ended and not self.open_leases

    @property
    def deadline_s(self) -> float:
        """When the attempt's time limit runs out."""
        return self.running.start_s + (self.spec.time_limit or math.inf)

    def progress_at(self, time_s: float) -> float:
        if self.state is JobState.RUNNING:
            return self.running.pace.progress_at(time_s)
        return self.saved_progress

    def checkpoint_at(self, time_s: float) -> float:
        """The progress that the job keeps if it is stopped at `time_s`."""
        attempt, progress = self.running, self.running.pace.progress_at(time_s)
        interval_s = self._checkpoint_interval_s()
        if interval_s is None or attempt.uncontended_s is None:
            return progress
        stride = interval_s / attempt.uncontended_s
        # The allowance keeps a stop exactly on a checkpoint from rounding down to the one before.
        written = math.floor((progress - attempt.start_progress) / stride + 1e-9)
        return min(attempt.start_progress + written * stride, progress)

    def unsaved_s(self, time_s: float) -> float:
        """The work, in seconds, that a stop at `time_s` would lose."""
        unsaved = self.progress_at(time_s) - self.checkpoint_at(time_s)
        return unsaved * (self.running.uncontended_s or 0.0)

    def shares(self) -> Iterator[tuple[int, Share]]:
        """The latest placement, as (gang, share)."""
        for gang, lease in enumerate(self._leases()):
            for share in lease.shares:
                yield gang, share

    def _leases(self) -> tuple[Lease, ...]:
        return self.attempt.leases if self.attempt else ()

    def _checkpoint_interval_s(self) -> float | None:
        if isinstance(self.spec, TrainingSpec):
            return self.spec.checkpoint_interval or DEFAULT_CHECKPOINT_INTERVAL_S
        return self.spec.checkpoint_interval if isinstance(self.spec, GangSpec) else None


@dataclass(frozen=True, slots=True)
class EventRecord:
    job: int
    sequence: int
    type: EventType
    state: JobState
    time_s: float
    progress: float
    message: str


@dataclass(frozen=True, slots=True)
class HoldRecord:
    number: int
    spec: HoldSpec
    start_s: float

    @property
    def id(self) -> str:
        return f"hold-{self.number}"

    @property
    def end_s(self) -> float:
        return self.start_s + (self.spec.duration or math.inf)


@dataclass(frozen=True, slots=True)
class UsageTotal:
    tenant: str
    pool: str
    jobs: int
    chip_s: float


@dataclass(slots=True)
class Counters:
    """The last number handed out, of each kind."""

    job: int = 0
    epoch: int = 0
    hold: int = 0


@dataclass(slots=True)
class Writes:
    """What has changed since the last commit. A hold of None has been deleted."""

    jobs: dict[int, JobRecord] = field(default_factory=dict)
    leases: dict[int, tuple[JobRecord, Lease]] = field(default_factory=dict)
    events: list[EventRecord] = field(default_factory=list)
    holds: dict[int, HoldRecord | None] = field(default_factory=dict)
    spec_changed: bool = False


def number_in(resource_id: str, kind: str) -> int:
    """12 for `job-12`, or for `12`."""
    digits = resource_id.strip().lower().removeprefix(f"{kind}-")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 18):
        raise not_found(resource_id, kind)
    return int(digits)


def not_found(resource_id: str, kind: str) -> NotFound:
    return NotFound(
        f"There is no {kind} with the id {resource_id[:80]!r}. `myriad {kind}s` lists their ids.",
        f"{kind.upper()}_NOT_FOUND",
    )
