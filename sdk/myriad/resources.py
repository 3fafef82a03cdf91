"""What the server reports. Times that end in `_s` are cluster seconds, and are simulated."""

from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from myriad.specs.any_job import TaggedJobSpec
from myriad.specs.jobs import Layout
from myriad.units import counted


class Resource(BaseModel):
    # Unknown fields are ignored, so that an old client can read a newer server's replies.
    model_config = ConfigDict(frozen=True, defer_build=True)


class JobState(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    RECOVERING = "recovering"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"
    REJECTED = "rejected"

    @property
    def ended(self) -> bool:
        return self not in _UNENDED


_UNENDED = frozenset((JobState.PENDING, JobState.RUNNING, JobState.RECOVERING))


class Cause(StrEnum):
    """Why a job cannot start, now or ever."""

    QUOTA = "quota"
    LIMIT = "limit"
    CAPACITY = "capacity"
    TOPOLOGY = "topology"
    RESERVATION = "reservation"
    MAINTENANCE = "maintenance"
    FAULT = "fault"
    POWER = "power"
    HOST = "host"
    MEMORY = "memory"
    LAYOUT = "layout"
    SOFTWARE = "software"
    DEPENDENCY = "dependency"
    QUEUE = "queue"
    BUDGET = "budget"


class Role(StrEnum):
    VIEWER = "viewer"
    USER = "user"
    LEAD = "lead"
    ADMIN = "admin"


class Refusal(Resource):
    """`needed` and `available` are chips, bytes of memory, or thousandths of a core or a GPU."""

    cause: Cause
    message: str
    needed: int = 0
    available: int = 0
    suggestion: str = ""

    def __str__(self) -> str:
        return f"{self.cause}: {self.message} {self.suggestion}".rstrip()


class PoolShare(Resource):
    """One pool's part in a plan. `layers` and `batch` are set when a plan divides them."""

    pool: str
    system: str
    chips: int
    layout: Layout | None = None
    layers: int | None = None
    batch: int | None = None
    stage_layers: tuple[int, ...] = ()
    # The baseline behind a mixed plan's efficiency: this pool by itself, at this batch.
    alone_batch: int | None = None
    alone_tokens_per_s: float | None = None
    price_per_chip_hour: float | None = None
    price_source: str = ""


class StagePlan(Resource):
    """Like instances of a serving engine. `chips` and `concurrency` are those of one."""

    role: Literal["both", "prefill", "decode"]
    pool: str
    system: str
    replicas: int
    chips: int
    layout: Layout
    # Groups within the layout's `tp` that each attend for their own requests.
    attention_dp: int
    # None is as many as fit.
    concurrency: int | None = None
    # Of the weights, and of the KV cache.
    precision: str
    kv_precision: str


class Plan(Resource):
    """One way to run a model, with its predicted speed and cost.

    `step_s` is a training step or, for serving, the time for one output token. It is the sum of
    `compute_s`, `communication_s` (the part that compute does not hide) and `bubble_s`, and lies
    between `step_s_low` and `step_s_high` four times in five.
    """

    pools: tuple[str, ...]
    shares: tuple[PoolShare, ...]
    layout: Layout
    step_s: float
    step_s_low: float
    step_s_high: float
    compute_s: float
    communication_s: float
    bubble_s: float
    tokens_per_s: float
    mfu: float
    memory_bytes: int
    memory_capacity_bytes: int
    domains: int
    pods: int
    basis: Literal["observed", "calibrated", "extrapolated", "datasheet"]
    # Over all its pools. For serving, those of one replica.
    chips: int | None = None
    # For the whole job, with faults and checkpoints.
    days: float | None = None
    days_low: float | None = None
    days_high: float | None = None
    # Training: the share of `days` that is left for new steps.
    effective_time: float | None = None
    energy_kwh: float | None = None
    cost: float | None = None
    cost_low: float | None = None
    cost_high: float | None = None
    # Of the job's chips, where they are owned. `cost` has only the part that the job wears out.
    purchase_price: float | None = None
    cost_per_million_tokens: float | None = None
    # Mixed pools: throughput over the sum of what each pool reaches alone.
    efficiency: float | None = None
    # Serving, for one replica.
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    concurrency: int | None = None
    # Serving: one stage, or one for prefill and then one for decode.
    stages: tuple[StagePlan, ...] = ()
    kv_transfer_ms: float | None = None
    # What may keep the plan from starting, such as a thin margin of memory.
    warnings: tuple[str, ...] = ()


class TrayShare(Resource):
    """The chips that one of a job's gangs holds on one tray."""

    tray: str
    domain: str
    cabinet: str
    chips: int
    gang: int
    # Which of the tray's chips they are, counting from 0.
    slots: tuple[int, ...] = ()


Verdict = Literal["chosen", "slower", "capacity", "limit", "shared", "restart", "fixed"]


class SizeChoice(Resource):
    """One size of a job's range, in one pool or across several."""

    pools: tuple[str, ...]
    # In all, and in each of the pools.
    chips: int
    shares: tuple[int, ...]
    # On ideal chips, and the time to its end that follows, with a restart where it needs one.
    step_s: float
    left_s: float | None = None
    meets_deadline: bool | None = None
    verdict: Verdict


class Sizing(Resource):
    """The sizes that the scheduler weighs for a job, and what it made of each."""

    summary: str
    choices: tuple[SizeChoice, ...]
    deadline_s: float | None = None


class Job(Resource):
    """A job as it stands. `placement` and `plan` are the latest, and stay after it ends."""

    id: str
    name: str
    kind: str
    tenant: str
    state: JobState
    reason: str
    refusal: Refusal | None = None
    placement: list[TrayShare]
    # Of its latest attempt or, while it waits, the fewest that it asks for.
    chips: int = 0
    # With a range of sizes: why it was given this one, and how often that has changed.
    sizing: Sizing | None = None
    resizes: int = 0
    # Across pools: how it divides its chips among them, and why.
    split: str = ""
    layout: Layout | None = None
    step_s: float | None = None
    # Of a program that reports its steps: the last one, and the real time of a usual one.
    measured_step: int | None = None
    measured_step_s: float | None = None
    # Up to 48 of its losses, evenly spread from its first step to its latest.
    loss_curve: tuple[float, ...] = ()
    # Likewise, what `measured_step_s` has been.
    step_curve_s: tuple[float, ...] = ()
    # A tray that holds it up, and the evidence.
    slow_tray: str = ""
    slow_reason: str = ""
    plan: Plan | None = None
    runner_up: Plan | None = None
    progress: float
    submit_s: float
    start_s: float | None = None
    end_s: float | None = None
    # Its time in the queue: before its first start, and after each preemption or requeue.
    waited_s: float = 0.0
    # Its dates. A real job's expected end is a forecast from its measured pace.
    submit_unix_s: float | None = None
    start_unix_s: float | None = None
    end_unix_s: float | None = None
    expected_end_unix_s: float | None = None
    # For a real job: its spans of cluster time, such as `waited_s`, are this many times real ones.
    clock_speed: float | None = None
    attempts: int
    preemptions: int
    restarts: int
    # Seconds lost by cause, and the share of its time running or recovering that was not lost.
    lost_s: dict[str, float]
    effective_time: float
    # Real jobs: the latest of each figure that it has measured, and what it made.
    metrics: dict[str, float] = {}
    output: str = ""
    # The replicas of a serving job that are answering with its present models.
    ready_replicas: int = 0
    # The size of its folder, as last measured. It counts against the tenant's `storage`.
    folder_bytes: int = 0
    # The name of the token that submitted it, and that token's user.
    submitted_by: str
    owner: str = ""
    spec: TaggedJobSpec
    # The id of its sweep, and the values that the sweep gave it.
    sweep: str = ""
    variables: dict[str, str] = {}
    # How many of its `retries` it has used.
    retried: int = 0
    # Of a program that ended by itself, as a shell gives it: 128 + N after signal N.
    exit_status: int | None = None
    # Until it ends: that its tenant's monthly budget is nearly or wholly spent.
    budget_warning: str = ""
    # What came of the latest call to its `webhook`.
    webhook_result: str = ""
    # In the answer to a dry run, what would now be given to Slurm's `sbatch`.
    batch_script: str = ""


class JobSummary(Resource):
    id: str
    name: str
    tenant: str
    state: JobState


class Cancellation(Resource):
    """The jobs that were cancelled or, unless `applied`, would be. States are as they were."""

    jobs: list[JobSummary]
    # Cancelled with them, since they were to start after them.
    dependents: list[JobSummary]
    # Of the jobs that were named singly.
    already_ended: list[JobSummary]
    # How many more matched a range or a filter, and were spared since they are not the caller's.
    others_jobs: int
    applied: bool


class EventType(StrEnum):
    SUBMITTED = "submitted"
    UPDATED = "updated"
    STARTED = "started"
    PROGRESS = "progress"
    PREEMPTED = "preempted"
    INTERRUPTED = "interrupted"
    RESUMED = "resumed"
    RESIZED = "resized"
    RETRYING = "retrying"
    ENDED = "ended"


class JobEvent(Resource):
    """A change in a job. A `progress` event is not stored, and repeats the last `sequence`."""

    sequence: int
    job_id: str
    type: EventType
    state: JobState
    time_s: float
    unix_s: float = 0.0
    progress: float
    message: str
    metrics: dict[str, float] = {}


class LogChunk(Resource):
    text: str
    end_offset: int


class PulledFiles(Resource):
    """What a pull left in `folder`, counting files that were there already."""

    job_id: str
    folder: str
    files: int
    size_bytes: int


class Terminal(Resource):
    """For a program that `exec` runs. With `spares_stdout`, that is still a plain pipe."""

    rows: int = 24
    columns: int = 80
    kind: str = "xterm"
    spares_stdout: bool = False


class ExecResult(Resource):
    """An output is empty here if it went to a file."""

    status: int
    stdout: bytes
    stderr: bytes


class DeletedFiles(Resource):
    job_id: str
    freed_bytes: int


class StepMetrics(Resource):
    """What a real job measured at one of its steps."""

    step: int
    values: dict[str, float]


class PoolCorrections(Resource):
    """What real jobs have shown of a pool. Each factor multiplies a part of a simulated step."""

    pool: str
    arithmetic: float
    overhead: float
    communication: float
    # The 80% range of a step is from the estimate ÷ this to the estimate × this.
    range_factor: float
    # They are fitted to this many of the tenant's own runs, or else are other tenants' median.
    runs: int = 0
    is_shared: bool = False


class ObservedRun(Resource):
    """One stay of a job on real chips. Its times are those of a step, in real seconds."""

    job_id: str
    pool: str
    model: str
    global_batch: int
    seq_len: int
    layout: Layout
    trays: tuple[str, ...]
    # As predicted when it started.
    predicted_s: float
    measured_s: float
    # `train` or `finetune`.
    kind: str = "train"


class Observations(Resource):
    """A tenant's latest runs on real pools, newest first, and what its plans are corrected by."""

    corrections: tuple[PoolCorrections, ...] = ()
    runs: tuple[ObservedRun, ...] = ()
    tuning_corrections: tuple[PoolCorrections, ...] = ()


class Explanation(Resource):
    """Why a job is not running, what is in its way, and when it should start."""

    job_id: str
    state: JobState
    summary: str
    refusal: Refusal | None = None
    # What returned it to the queue, such as "Preempted by job-9."
    sent_back: str = ""
    # The jobs in the way: up to 50, a count of the rest, and those that the caller may not see.
    blocking_jobs: tuple[str, ...] = ()
    more_blocking_jobs: int = 0
    other_tenants_jobs: int = 0
    other_tenants_chips: int = 0
    jobs_ahead: int = 0
    time_s: float
    # For a real job: spans of cluster time are this many times real ones.
    clock_speed: float | None = None
    # While it waits for real jobs to stop, or is being stopped itself: when the grace period ends.
    stop_by_s: float | None = None
    # When it starts if the scheduler is run forward from now, or else why that is not known.
    estimated_start_s: float | None = None
    assumptions: tuple[str, ...] = ()
    no_estimate_reason: str = ""
    # With a range of sizes: what speaks against each, as things stand.
    sizing: Sizing | None = None

    @property
    def in_the_way(self) -> str:
        """Such as "job-2 and 1 job of another tenant (40 chips)"."""
        parts = list(self.blocking_jobs)
        if self.more_blocking_jobs:
            parts.append(f"{self.more_blocking_jobs:,} more")
        if hidden := self.other_tenants_jobs:
            whose = "another tenant" if hidden == 1 else "other tenants"
            chips = counted(self.other_tenants_chips, "chip")
            parts.append(f"{counted(hidden, 'job')} of {whose} ({chips})")
        if len(parts) > max(len(self.blocking_jobs), 1):
            return f"{', '.join(parts[:-1])} and {parts[-1]}"
        return ", ".join(parts)


class Move(Resource):
    job_id: str
    chips: int
    from_trays: tuple[str, ...]
    to_trays: tuple[str, ...]
    lost_chip_s: float


class Defragmentation(Resource):
    """Moves that let the waiting job `job_id` start or, without one, free whole domains."""

    job_id: str = ""
    summary: str
    moves: tuple[Move, ...] = ()
    lost_chip_s: float = 0.0
    applied: bool = False
