"""What the kernel makes of a program's pace: its progress, its end, a slow tray, an observation."""

from collections.abc import Iterable

from myriad.resources import EventType
from myriad.units import name_ranges
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.lifecycle import Lifecycle
from myriad_kernel.core.lost_time import refund
from myriad_kernel.core.observations import Observation
from myriad_kernel.core.progress import ProgressRate
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.steps import (
    SLOW_FACTOR,
    Pace,
    SlowTray,
    StepRecord,
    TimedPlacement,
    with_point,
)
from myriad_kernel.core.tasks import Training, training_of

_SAMPLES_TO_OBSERVE = 3
_SAMPLES_TO_COMPARE = 16
_MOST_PLACEMENTS_KEPT = 8
# Each new end makes the scheduler think again, so it moves only by more than both of these.
_END_TOLERANCE, _END_TOLERANCE_WALL_S = 0.05, 2.0
# Likewise each new observation, while its job still runs.
_OBSERVED_TOLERANCE = 0.1


def note_pace(jobs: Lifecycle, job: JobRecord, lease: Lease, pace: Pace, now_s: float) -> None:
    steps = job.steps = job.steps or StepRecord(Pace(0), lease.epoch)
    if steps.epoch != lease.epoch:
        _refund_steps_not_repeated(job, steps, pace.first_step)
        if steps.timed and steps.pace.samples >= _SAMPLES_TO_COMPARE:
            steps.earlier = (*steps.earlier, steps.timed)[-_MOST_PLACEMENTS_KEPT:]
        steps.epoch, steps.pace, steps.end_s, steps.slow = lease.epoch, Pace(0), None, None
        steps.observed_samples = 0
    if pace.saved_step is not None and pace.saved_step != steps.pace.saved_step:
        job.saved_progress, job.running.saved_s = pace.share_of(pace.saved_step), now_s
    if pace.step > steps.furthest_step:  # It gets somewhere, however often it has been stopped.
        steps.furthest_step, job.crashes = pace.step, 0
    steps.pace, job.measured_step = pace, pace.step
    job.running.pace = ProgressRate(now_s, pace.progress, None)
    if pace.step_s:
        trays = tuple(name for share in lease.shares for name in share.tray_names)
        steps.timed = TimedPlacement(trays, pace.step_s)
        steps.curve = with_point(steps.curve, pace.step, pace.step_s)
        _foresee_end(jobs, steps, now_s)
        _name_slow_tray(jobs, job, lease, steps, now_s)
        _observe(jobs, job, lease, steps)
    jobs.touch(job)


def note_saved_in_grace(jobs: Lifecycle, epoch: int, pace: Pace) -> None:
    """The stop charged its unsaved work as lost. By now, the job may have another lease."""
    stops = jobs.state.unsaved_at_stop
    number = next((number for number, (epochs, _) in stops.items() if epoch in epochs), None)
    if number is None or pace.saved_step is None or (job := jobs.state.jobs[number]).state.ended:
        return
    if job.steps and (job.steps.epoch, job.steps.pace.saved_step) == (epoch, pace.saved_step):
        return
    if job.steps and job.steps.epoch > epoch:  # A later lease has shown where it resumed.
        return
    epochs, unsaved_s = stops[number]
    refund(job.lost, "repeated_work", unsaved_s)
    stops[number] = epochs, 0.0
    if job.steps and job.steps.epoch in epochs:
        job.steps.unsaved_s = 0.0
    job.saved_progress, job.measured_step = pace.share_of(pace.saved_step), pace.step
    jobs.touch(job)


def _refund_steps_not_repeated(job: JobRecord, steps: StepRecord, first_step: int) -> None:
    """A program may resume from a checkpoint that it never reported."""
    before = steps.pace
    first_unsaved = max(before.first_step, (before.saved_step or 0) + 1)
    # One that reports only every tenth step seems to resume later than it does. So a checkpoint
    # that it has reported is believed, unless it is already past all that it had reported.
    if first_step > max(first_unsaved, 0 if before.saved_step is None else before.step):
        share = min((first_step - first_unsaved) / max(before.step + 1 - first_unsaved, 1), 1.0)
        refund(job.lost, "repeated_work", share * steps.unsaved_s)
    steps.unsaved_s = 0.0


def _foresee_end(jobs: Lifecycle, steps: StepRecord, now_s: float) -> None:
    if (host := jobs.state.host) is None or (left_wall_s := steps.pace.left_wall_s) is None:
        steps.end_s = None
        return
    end_s = now_s + left_wall_s * host.speed
    tolerance_s = max(_END_TOLERANCE * left_wall_s, _END_TOLERANCE_WALL_S) * host.speed
    if steps.end_s is None or steps.end_s < now_s or abs(end_s - steps.end_s) > tolerance_s:
        steps.end_s, steps.end_unix_s = end_s, host.unix_s(end_s)


def _name_slow_tray(
    jobs: Lifecycle, job: JobRecord, lease: Lease, steps: StepRecord, now_s: float
) -> None:
    steps.slow, pace = steps.pace.slow, steps.pace
    may_compare = lease.is_on_machines and not (pace.slow or pace.has_rank_times)
    if may_compare and steps.timed and pace.samples >= _SAMPLES_TO_COMPARE:
        training = _training_as_run(job)
        others = jobs.state.observations.by_owner.get((job.tenant, lease.shares[0].pool), ())
        alike = (
            it.timed
            for it in others
            if training and it.work == training.work and it.job != job.number
        )
        steps.slow = _by_placement(steps.timed, [*steps.earlier, *alike])
    if steps.slow and steps.slow.tray not in steps.named:
        steps.named += (steps.slow.tray,)
        jobs.record(job, EventType.UPDATED, str(steps.slow), now_s)


def _training_as_run(job: JobRecord) -> Training | None:
    spec, plan = job.spec, job.running.plan
    spec = spec.at_size(job.chips) if spec.has_range else spec
    return training_of(spec.model_copy(update={"layout": plan.layout})) if plan else None


def _by_placement(now: TimedPlacement, others: Iterable[TimedPlacement]) -> SlowTray | None:
    """The one tray that every slow run of the same work had, and no fast one."""
    suspects, fast = set(now.trays), []
    for other in others:
        if other.step_s * SLOW_FACTOR < now.step_s:
            suspects -= set(other.trays)
            fast.append(other)
        else:
            suspects &= set(other.trays)
    if not fast or len(suspects) != 1:
        return None
    best = min(fast, key=lambda other: other.step_s)
    baseline = f"the same work took on {name_ranges(list(best.trays))}"
    return SlowTray(suspects.pop(), now.step_s / best.step_s, baseline)


def _observe(jobs: Lifecycle, job: JobRecord, lease: Lease, steps: StepRecord) -> None:
    """Only whole chips that really do the work say anything about their pool."""
    plan, pace, share = job.running.plan, steps.pace, lease.shares[0]
    is_telling = lease.is_on_machines and lease.chip_part == 1
    if not (is_telling and plan and pace.step_s and pace.samples >= _SAMPLES_TO_OBSERVE):
        return
    known = jobs.state.observations.by_owner.get((job.tenant, share.pool), ())
    last_s = next((each.measured_s for each in known if each.epoch == lease.epoch), None)
    is_news = last_s is None or abs(pace.step_s / last_s - 1) > _OBSERVED_TOLERANCE
    is_due = pace.progress == 1 or (is_news and pace.samples >= 2 * steps.observed_samples)
    if not is_due or pace.step_s == last_s or (training := _training_as_run(job)) is None:
        return
    steps.observed_samples = pace.samples
    observation = Observation(
        epoch=lease.epoch,
        job=job.number,
        pool=share.pool,
        system=plan.shares[0].system,
        spec=training.spec,
        script=training.script,
        work=training.work,
        trays=tuple(share.tray_names),
        places=tuple(map(tuple, share.by_tray.values())),
        predicted_s=plan.step_s,
        measured_s=pace.step_s,
        answer_share=training.answer_share,
    )
    jobs.writes.observations[lease.epoch] = observation
    if dropped := jobs.state.observations.add(job.tenant, observation):
        jobs.writes.observations[dropped.epoch] = None
