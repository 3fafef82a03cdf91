"""How long a job has to go at each of its sizes, and what a restart would cost it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from myriad.resources import JobState
from myriad.specs.jobs import RangedJobSpec
from myriad_hwsim.faults.timings import requeue_s
from myriad_kernel.core.accounts import Amounts
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState, amounts_in
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer
from myriad_modelbuilder.scheduler.planning.workload import length_s
from myriad_modelbuilder.scheduler.queue.buckets import JobProfile, PendingJob
from myriad_modelbuilder.scheduler.queue.demand import Demand

# Assumed of a real job: to stop, and to start for as long as that has not been measured.
_STOP_WALL_S, _USUAL_STARTUP_WALL_S = 5.0, 60.0
# Assumed, where only its data say how many steps a job has.
_USUAL_STEPS = 1000
# A job may be resized this often at once, and once more for every so many restarts that it has
# lived. So restarts take at most a tenth of a long job's time.
FREE_RESIZES, RESTARTS_A_RESIZE = 3, 10
# A size is taken to last as long again as the present one has, and at least so many restarts.
_SHORTEST_STAY = 16
# A resize throws away no more of a real job's work than so many restarts take.
_MOST_UNSAVED = 10
# A restart counts this many times over, so that no change is undone by a small difference.
_CAUTION = 2
# After faults, it may restart at the size that it has, on chips that give it such a step time.
_WORTH_A_FRESH_START = 0.98


def amounts_of(size: Demand) -> Amounts:
    return size.options[0].amounts


def step_s_of(size: Demand) -> float:
    """Without a prediction, speed is taken to follow the chips."""
    return size.options[0].ideal_step_s or 1 / size.chips


@dataclass(frozen=True)
class Outlook:
    """Of a waiting or a running job. Times are in cluster seconds."""

    state: ClusterState
    job: JobRecord
    profile: JobProfile
    now_s: float

    @cached_property
    def sizes(self) -> tuple[Demand, ...]:
        """A job with no range has one for each pool. Past its budget, a job does not grow."""
        demand, attempt, host = self.profile.demand, self.job.attempt, self.state.host
        if not demand.sizes:
            return tuple(replace(demand, options=(it,)) for it in demand.options)
        if not (attempt and host and self.job.tenant in host.budgets):
            return demand.sizes
        had = sum(share.count for share in attempt.leases[0].shares)
        return tuple(
            it for it in demand.sizes if it.chips <= had or it.options[0] in demand.options
        )

    @cached_property
    def is_running(self) -> bool:
        return self.job.state is JobState.RUNNING

    @cached_property
    def held(self) -> Amounts:
        return amounts_in(lease.shares for lease in self.job.working_leases)

    def pending(self, size: Demand) -> PendingJob:
        """The job as if it asked for just this size."""
        profile = self.profile._replace(demand=size)
        return PendingJob(self.job, profile, size.expected_s(self.state, self.job))

    def left_s(self, size: Demand | None) -> float:
        """To its end, if it took this size now, or with None went on as it is."""
        if size is None or (self.is_running and amounts_of(size) == self.held):
            return self._starting_s + self._work_s
        if self.is_running:
            return self.restart_s + (self._work_s + self.unsaved_s) * self.slowdown(size)
        return (self.restart_s if self.job.attempt else 0.0) + self._waiting_work_s(size)

    def slowdown(self, size: Demand) -> float:
        """Against how it runs now. Ideal chips are compared, or any other size would win."""
        return self._step_s_at(size) / self._step_s

    def gain(self, size: Demand) -> float:
        """The logarithm of how much sooner it would do its next stretch of work at this size."""
        stay_s = max(self.now_s - self.job.running.start_s, self.shortest_stay_s)
        stretch_s = min(self._work_s, stay_s)
        changed_s = _CAUTION * self.restart_s + (stretch_s + self.unsaved_s) * self.slowdown(size)
        return math.log((self._starting_s + stretch_s + 1e-9) / changed_s)

    def may_take(self, size: Demand, now_or_never: bool = False) -> bool:
        """Whether a running job may be resized to this now."""
        is_faster = self.slowdown(size) < 1
        # It keeps one resize in hand, with which to give the chips back.
        if self.now_s < self._affords_s(1 + is_faster):
            return False
        if self.job.has_folder and not self._may_stop_program(1 + is_faster):
            return False
        is_better_placed = self._is_struck and self.slowdown(size) < _WORTH_A_FRESH_START
        if amounts_of(size) == self.held and not is_better_placed:
            return False
        if not is_faster and (not self.job.spec.preemptible or self._would_time_out(size)):
            return False
        if is_faster and not size.options[0].candidates:  # No gain can be shown.
            return False
        if now_or_never and not is_faster:
            return True
        # Otherwise it loses less by waiting for its next checkpoint.
        haste = 1 / self.slowdown(size) - 1 if is_faster else 1.0
        return self.unsaved_s <= max(haste * (self._checkpoint_s - self.now_s), self.restart_s / 10)

    def meets_deadline(self, left_s: float) -> bool | None:
        return None if self.deadline_s is None else self.now_s + left_s <= self.deadline_s

    @cached_property
    def deadline_s(self) -> float | None:
        spec, host = self.job.spec, self.state.host
        if not isinstance(spec, RangedJobSpec):
            return None
        if spec.deadline_unix_s and host:
            return host.timeline.time_s(spec.deadline_unix_s)
        return spec.deadline and self.job.submit_s + spec.deadline * self.state.speed_for(self.job)

    @cached_property
    def restart_s(self) -> float:
        job, speed = self.job, self.state.speed_for(self.job)
        if not job.tasks.reports_progress:
            return requeue_s(job.chips)
        measured_s = job.attempt.startup_s if job.attempt else None
        return _STOP_WALL_S * speed + (measured_s or _USUAL_STARTUP_WALL_S * speed)

    @property
    def shortest_stay_s(self) -> float:
        return _SHORTEST_STAY * self.restart_s

    @cached_property
    def unsaved_s(self) -> float:
        return self.job.unsaved_s(self.now_s)

    @property
    def review_s(self) -> float:
        """When a resize that is not worth making now may next be."""
        times_s = (self._checkpoint_s, self._affords_s(1), self._affords_s(2))
        soonest_s = min((at_s for at_s in times_s if at_s > self.now_s), default=math.inf)
        return max(soonest_s, self.now_s + self.restart_s / 10)

    def _affords_s(self, resizes: int) -> float:
        beyond_free = max(self.job.resizes + resizes - FREE_RESIZES, 0)
        return (self.job.start_s or 0.0) + beyond_free * RESTARTS_A_RESIZE * self.restart_s

    def _may_stop_program(self, resizes: int) -> bool:
        """Its next checkpoint is not known, so resizes could keep it from ever writing one."""
        if self.state.host and self.state.host.is_disk_full:  # It could not start again.
            return False
        if self.job.resizes + resizes > FREE_RESIZES and not self.job.running.saved_s:
            return False
        return self.unsaved_s <= _MOST_UNSAVED * self.restart_s

    def _would_time_out(self, size: Demand) -> bool:
        return self.now_s + self.left_s(size) > self.job.deadline_s

    @cached_property
    def _checkpoint_s(self) -> float:
        """Just after its next one. A real job's are not known beforehand."""
        attempt = self.job.running
        pace, interval_s = attempt.pace, attempt.safeguards.durable_s
        if not (interval_s and attempt.planned_s and pace.whole_s):
            return math.inf
        stride = interval_s / attempt.planned_s
        progress = pace.progress_at(self.now_s)
        ahead = stride - (progress - attempt.start_progress + 1e-9 * stride) % stride
        return max(self.now_s, pace.since_s) + ahead * pace.whole_s + 1.0

    @cached_property
    def _step_s(self) -> float:
        attempt = self.job.running
        if self._is_struck and attempt.plan:
            return attempt.plan.step_s * attempt.displacement / attempt.active_share
        same = (step_s_of(size) for size in self.sizes if amounts_of(size) == self.held)
        step_s = next(same, attempt.plan.step_s if attempt.plan else 1 / self.job.chips)
        return step_s / attempt.active_share

    @cached_property
    def _is_struck(self) -> bool:
        """Whether faults have stopped or slowed it, so that ideal chips say too little."""
        job, attempt = self.job, self.job.attempt
        if attempt is None or job.tasks.reports_progress:
            return False
        return job.requeued_s is not None or attempt.size_share / attempt.displacement < 0.999

    def _step_s_at(self, size: Demand) -> float:
        """After faults, of its best layout whose groups the healthy chips can keep whole."""
        state, option = self.state, size.options[0]
        if not (self._is_struck and option.candidates):
            return step_s_of(size)
        placer, chips = Placer(state.inventory, state.spec.policy.placement), self._within_reach
        if not placer.fits(option, chips):
            return step_s_of(size)
        for candidate in option.candidates:
            wants = zip(option.wants, candidate.group_sizes, strict=True)
            if placer.fits(Option(tuple((p, want.tighter(g)) for (p, want), g in wants)), chips):
                return candidate.step_s
        return max(candidate.step_s for candidate in option.candidates)

    @cached_property
    def _within_reach(self) -> ChipSet:
        state, tenant = self.state, self.job.tenant
        chips = state.free(self.now_s, tenant) | state.chips_of.get(self.job.number, 0)
        return chips & ~(state.spares | state.out_of_service(self.now_s, tenant))

    @property
    def _starting_s(self) -> float:
        return max(self.job.running.ready_s - self.now_s, 0.0)

    @cached_property
    def _work_s(self) -> float:
        """What is left at its present size: by its own pace, as far as that is known."""
        job, attempt = self.job, self.job.running
        progress, ran_s = job.progress_at(self.now_s), self.now_s - attempt.start_s
        if attempt.healthy_s:
            return (1 - progress) * attempt.healthy_s
        if job.measured_end_s is not None:
            return max(job.measured_end_s - self.now_s, 0.0)
        if progress > attempt.start_progress:
            stepping_s = max(ran_s - (attempt.startup_s or 0.0), 0.0)
            return stepping_s * (1 - progress) / (progress - attempt.start_progress)
        return max(self._predicted_s(self._step_s) - ran_s, ran_s)

    def _waiting_work_s(self, size: Demand) -> float:
        job = self.job
        if not isinstance(job.spec, RangedJobSpec):
            return size.expected_s(self.state, job)
        timed, plan = job.steps and job.steps.timed, job.attempt and job.attempt.plan
        measured_over_predicted = timed.step_s / plan.step_s if timed and plan else 1.0
        return self._predicted_s(self._step_s_at(size) * measured_over_predicted)

    def _predicted_s(self, step_s: float) -> float:
        job = self.job
        whole_s = length_s(job.spec, step_s) or _USUAL_STEPS * step_s
        return whole_s * (1 - job.saved_progress) * self.state.speed_for(job)
