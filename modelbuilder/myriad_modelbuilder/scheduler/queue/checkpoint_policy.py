"""How a job is protected from faults, and how long it takes to get going again."""

from myriad.resources import Plan
from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import PolicySpec
from myriad.specs.jobs import TrainingSpec
from myriad_hwsim.faults import closed_form, timings
from myriad_hwsim.faults.timings import Tier
from myriad_kernel.core.attempts import CheckpointPolicy
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.tasks import tasks_of

# Assumed. Only a requeue falls back on these, and each is uploaded from a copy in host memory.
_DURABLE_INTERVAL_S = 1800.0
_OVERDUE_STEPS = 2
# Short steps are given this long all the same, so that an alarm can speak before a probe does.
_SHORTEST_WATCH_S = 40.0
_UNCHECKED = CheckpointPolicy(timings.HANG_TIMEOUT_S)


def checkpoint_policy_for(spec: JobSpec, plan: Plan | None, policy: PolicySpec) -> CheckpointPolicy:
    if plan and tasks_of(spec).reports_progress:  # Its program writes its own checkpoints.
        return CheckpointPolicy(timings.HANG_TIMEOUT_S)
    if plan is None:
        interval_s = getattr(spec, "checkpoint_interval", None)
        return CheckpointPolicy(timings.HANG_TIMEOUT_S, interval_s) if interval_s else _UNCHECKED
    watch_s = max(_OVERDUE_STEPS * plan.step_s, _SHORTEST_WATCH_S)
    watch_s = watch_s if policy.step_watchdog else max(watch_s, timings.HANG_TIMEOUT_S)
    if not isinstance(spec, TrainingSpec):
        return CheckpointPolicy(watch_s)

    def best_interval_s(stall_s: float) -> float:
        mttf_s = closed_form.mttf_s(spec.chips, policy.expected_failure_rate)
        return max(closed_form.best_interval_s(stall_s, mttf_s), plan.step_s)

    if not policy.tiered_checkpoints:
        stall_s = timings.checkpoint_stall_s(Tier.BLOCKING)
        durable_s = spec.checkpoint_interval or best_interval_s(stall_s)
        return CheckpointPolicy(watch_s, durable_s, overhead=stall_s / durable_s)
    durable_s = spec.checkpoint_interval or _DURABLE_INTERVAL_S
    # The published loss of throughput from copying at every step is charged to each copy.
    stall_s = timings.checkpoint_stall_s(Tier.OVERLAPPED) + timings.EVERY_STEP_COST * plan.step_s
    overhead = stall_s / durable_s
    if spec.elastic and replica_count(plan) > 1:
        # The other replicas hold the last whole step.
        return CheckpointPolicy(watch_s, durable_s, plan.step_s, overhead)
    memory_s = best_interval_s(stall_s)
    return CheckpointPolicy(watch_s, durable_s, memory_s, overhead + stall_s / memory_s)


def startup_s(job: JobRecord, chips: int | None = None) -> float:
    """A job's first start is not timed. Later ones load its model into new processes."""
    resumes = job.attempt and job.attempt.plan and not job.has_folder
    return timings.requeue_s(chips or job.chips) if resumes else 0.0


def replica_count(plan: Plan) -> int:
    """How many parts of a training job could each drop out alone. Experts tie replicas together."""
    layout = plan.layout
    if len(plan.shares) > 1:
        return 1
    tied = -(-(layout.ep or 1) // ((layout.tp or 1) * (layout.cp or 1)))
    return max((layout.dp or 1) // tied, 1)
