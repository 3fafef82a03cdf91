"""What the kernel remembers about jobs. These classes are the stored format."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from myriad.resources import EventType, JobState, Refusal
from myriad.specs.any_job import TaggedJobSpec
from myriad.specs.real_jobs import ServedModels
from myriad_kernel.core.attempts import Attempt
from myriad_kernel.core.chipset import Runs
from myriad_kernel.core.leases import Gang, Lease, Share
from myriad_kernel.core.requests import Request
from myriad_kernel.core.steps import Curve, RealTimes, StepRecord
from myriad_kernel.core.tasks import Tasks, has_replicas, tasks_of

_MOST_FAILURES_KEPT = 8
# Looking a member up on its enum takes longer than the rest of most properties below.
_PENDING, _RUNNING, _RECOVERING = JobState.PENDING, JobState.RUNNING, JobState.RECOVERING


@dataclass(slots=True)
class LostTime:
    """Up to `until_s`: the time spent running or recovering, and what of it was lost to what."""

    until_s: float = 0.0
    elapsed_s: float = 0.0
    by_cause_s: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Submission:
    """Who asked for a job, and how to recognise a retry of that request."""

    by: str
    request_id: str | None = None
    digest: str | None = None
    # Empty in jobs that 0.1.0 stored.
    user: str = ""
    # Whether its priority counts against other users' running jobs, as one that a lead set does.
    may_preempt_colleagues: bool = True
    # Whether its folder begins as that of a job which had secrets.
    inherits_secrets: bool = False


@dataclass(frozen=True, slots=True)
class SweepMember:
    """A sweep's jobs have consecutive numbers, and it takes that of its first."""

    first: int
    size: int
    variables: dict[str, str]
    max_parallel: int | None = None

    @property
    def id(self) -> str:
        return f"sweep-{self.first}"

    @property
    def numbers(self) -> range:
        return range(self.first, self.first + self.size)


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
    request: Request | None = None
    # A default `memory` is only a guess, and so is no cap.
    gave_memory: bool = False
    start_s: float | None = None
    end_s: float | None = None
    attempts: int = 0
    preemptions: int = 0
    restarts: int = 0
    resizes: int = 0
    # The running time of the attempts that were only stopped to resize it, since any other stop.
    resized_after_s: float = 0.0
    events: int = 0
    # When a fault sent it back to the queue, until it starts again.
    requeued_s: float | None = None
    # The length of such waits that are over.
    waited_after_faults_s: float = 0.0
    # The latest chips whose faults stopped or moved it, for diagnosis.
    failed_on: Gang = ()
    lost: LostTime = field(default_factory=LostTime)
    # A replayed trace knows how long a job took, but the scheduler must not.
    duration_hidden: bool = False
    # The part of its one chip that a replayed job takes, as a MIG slice does.
    chip_share: float = 1.0
    # Real jobs. `crashes` counts workers lost since it last achieved anything.
    metrics: dict[str, float] = field(default_factory=dict)
    measured_step: int | None = None
    losses: Curve = ()
    steps: StepRecord | None = None
    real_times: RealTimes | None = None
    output: str = ""
    crashes: int = 0
    # The last two sets of models that a replica has loaded, the latest last.
    served: tuple[ServedModels, ...] = ()
    retried: int = 0
    exit_status: int | None = None
    sweep: SweepMember | None = None
    # The numbers of the jobs that it was submitted to wait for, until all have succeeded.
    after: Runs = ()
    released_s: float | None = None

    @property
    def id(self) -> str:
        return f"job-{self.number}"

    @property
    def owner(self) -> str:
        return self.submission.user or self.submission.by

    @property
    def has_had_secrets(self) -> bool:
        return bool(self.tasks.secrets) or self.submission.inherits_secrets

    @property
    def running(self) -> Attempt:
        assert self.attempt is not None, f"{self.id} has never started"
        return self.attempt

    @property
    def chips(self) -> int:
        """Of one gang: those of its latest attempt or, while it waits, the fewest that it takes."""
        if not self.spec.has_range:
            return self.spec.chips
        if self.request:
            return self.request.chips
        if self.attempt is None or self.is_waiting:
            return self.spec.chips
        return sum(share.count for share in self.attempt.leases[0].shares)

    @property
    def open_leases(self) -> list[Lease]:
        if self.attempt is None:
            return []
        return [lease for lease in self.attempt.leases if lease.end_s is None]

    @property
    def working_leases(self) -> list[Lease]:
        if self.state is not _RUNNING:
            return []
        return [lease for lease in self.open_leases if not lease.is_dropped]

    def lease(self, epoch: int) -> Lease:
        for lease in self._leases():
            if lease.epoch == epoch:
                return lease
        raise LookupError(f"{self.id} has no lease {epoch}")

    @property
    def tasks(self) -> Tasks:
        return tasks_of(self.spec)

    @property
    def is_resizable(self) -> bool:
        """Whether its gangs are replicas, which come and go singly while it runs."""
        return has_replicas(self.spec)

    @property
    def has_folder(self) -> bool:
        return self.tasks.has_folder

    @property
    def resume_from(self) -> str | None:
        return self.tasks.resume_from

    @property
    def may_rerun(self) -> bool:
        return self.tasks.may_rerun

    @property
    def can_give_way(self) -> bool:
        """Whether it can be stopped for others, and then goes on later."""
        return self.spec.preemptible and self.may_rerun

    @property
    def has_exited(self) -> bool:
        return any(lease.exit for lease in self.open_leases)

    @property
    def may_move(self) -> bool:
        """Whether it can be restarted on other chips."""
        return self.may_rerun and not self.has_exited

    @property
    def may_change_size(self) -> bool:
        """While it runs. In a pool with a queue of its own, it would have to queue there again."""
        is_granted = any(lease.request is not None for lease in self.open_leases)
        return self.spec.has_range and self.may_move and not is_granted

    @property
    def wanted_gangs(self) -> int:
        scaled_to = self.running.scaled_to if self.state is _RUNNING else None
        return self.spec.gangs if scaled_to is None else scaled_to

    @property
    def lacks_replicas(self) -> bool:
        is_running = self.state is _RUNNING
        return is_running and self.is_resizable and len(self.working_leases) < self.wanted_gangs

    @property
    def stops(self) -> int:
        return self.preemptions + self.restarts

    @property
    def is_waiting(self) -> bool:
        """Whether it could be started: it wants chips, and has let go of its old ones."""
        return self.state is _PENDING and not self.open_leases

    @property
    def is_blocked(self) -> bool:
        """Whether it waits for other jobs, and so stands in no queue."""
        return bool(self.after) and not self.state.ended

    @property
    def queued_s(self) -> float:
        """When it first stood in the queue, from which it ages."""
        return self.submit_s if self.released_s is None else self.released_s

    @property
    def begins_sweep(self) -> bool:
        return self.sweep is not None and self.sweep.first == self.number

    @property
    def is_settled(self) -> bool:
        return self.state.ended and not self.open_leases

    @property
    def deadline_s(self) -> float:
        """When the attempt's time limit runs out."""
        return self.running.start_s + (self.running.time_limit_s or math.inf)

    @property
    def measured_end_s(self) -> float | None:
        """When its program should end, by the pace that it has reported. It may well not."""
        steps = self.steps
        is_current = steps and any(lease.epoch == steps.epoch for lease in self.working_leases)
        return steps.end_s if steps and is_current else None

    @property
    def took_s(self) -> float | None:
        """From its first start to its end: in real time, if that is known."""
        if (real := self.real_times) and real.start_unix_s and real.end_unix_s:
            return max(real.end_unix_s - real.start_unix_s, 0.0)
        return None if self.start_s is None or self.end_s is None else self.end_s - self.start_s

    @property
    def end_event(self) -> "EventRecord":
        """All that is left of its events once it is archived."""
        end_s, message = self.end_s or 0.0, self.reason or "Finished."
        return EventRecord(
            self.number,
            self.events,
            EventType.ENDED,
            self.state,
            end_s,
            self.saved_progress,
            message,
        )

    def progress_at(self, time_s: float) -> float:
        if self.state is _RUNNING:
            return self.running.pace.progress_at(time_s)
        return self.saved_progress

    @property
    def is_halted(self) -> bool:
        """Stopped by a fault, and keeping its chips while the failed ones are replaced."""
        return self.state is _RECOVERING

    @property
    def is_leaving(self) -> bool:
        """For a job that holds chips: whether its trays have been told to stop."""
        return self.state is not _RUNNING and self.state is not _RECOVERING

    def unsaved_s(self, time_s: float) -> float:
        """The work, in seconds, that a requeue at `time_s` would lose."""
        attempt, progress = self.running, self.progress_at(time_s)
        if self.has_folder:
            return max(time_s - max(attempt.saved_s, attempt.ready_s), 0.0)
        unsaved = progress - attempt.checkpoint(progress, keeps_chips=False)
        return unsaved * (attempt.planned_s or 0.0)

    def waited_s(self, now_s: float) -> float:
        """Its time in the queue: before its first start, and after each preemption or requeue."""
        if self.after:
            return 0.0
        until_s = now_s if self.state is _PENDING else self.lost.until_s
        # `lost.elapsed_s` is all the rest of its life, but takes in its waits after faults too.
        waited_s = until_s - self.queued_s - self.lost.elapsed_s + self.waited_after_faults_s
        return max(round(waited_s, 6), 0.0)

    def note_failure(self, shares: Iterable[Share]) -> None:
        self.failed_on = (*self.failed_on, *shares)[-_MOST_FAILURES_KEPT:]

    def shares(self) -> Iterator[tuple[int, Share]]:
        """The latest placement, as (gang, share)."""
        for gang, lease in enumerate(self._leases()):
            for share in lease.shares:
                yield gang, share

    def _leases(self) -> tuple[Lease, ...]:
        return self.attempt.leases if self.attempt else ()


@dataclass(slots=True)
class EventRecord:
    job: int
    sequence: int
    type: EventType
    state: JobState
    time_s: float
    progress: float
    message: str


@dataclass(frozen=True, slots=True)
class UsageTotal:
    tenant: str
    user: str
    pool: str
    jobs: int
    chip_s: float


@dataclass(slots=True)
class Counters:
    """The last number handed out, of each kind."""

    job: int = 0
    epoch: int = 0
    hold: int = 0
