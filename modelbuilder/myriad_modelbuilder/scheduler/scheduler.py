"""The scheduler that the kernel calls: it keeps the cache current, and runs cycles."""

import math
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from functools import partial

from myriad.errors import InvalidInput
from myriad.resources import Cause, Plan, Refusal
from myriad.specs.any_job import JobSpec
from myriad.specs.jobs import GangSpec
from myriad_kernel.core.decisions import Admission, Decision, NotReady, Reject
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.requests import Request
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tasks import tasks_of
from myriad_modelbuilder.scheduler.booked_chips import next_stop_s, replace_lost_chips
from myriad_modelbuilder.scheduler.cycle import Cycle
from myriad_modelbuilder.scheduler.learning.learner import Learner
from myriad_modelbuilder.scheduler.placement.placer import Placer
from myriad_modelbuilder.scheduler.planning import resolve_model
from myriad_modelbuilder.scheduler.queue.backoff import REASON, JobBackoff
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.demand import Demand, Demands
from myriad_modelbuilder.scheduler.queue.diagnosis import diagnose
from myriad_modelbuilder.scheduler.queue.fair_share import FairShare
from myriad_modelbuilder.scheduler.queue.guard import with_backoff
from myriad_modelbuilder.scheduler.queue.lone_job import start_lone_job
from myriad_modelbuilder.scheduler.queue.node_refusals import never_fits
from myriad_modelbuilder.scheduler.queue.preview import best_plans
from myriad_modelbuilder.scheduler.queue.requesting import ask
from myriad_modelbuilder.scheduler.queue.starter import Starter
from myriad_modelbuilder.scheduler.searches import QueuedSearches
from myriad_modelbuilder.scheduler.sizing.requests import size_to_request
from myriad_modelbuilder.scheduler.solver import Solver


class Scheduler:
    """`searcher` lists layouts and `solver` places, so that a slow search delays no start."""

    def __init__(
        self,
        state: ClusterState,
        now_s: float = 0.0,
        recent_chips: Mapping[tuple[str, str], float] | None = None,
        searcher: Solver | None = None,
        solver: Solver | None = None,
    ) -> None:
        self.starter = Starter(solver or Solver())
        self._searcher = searcher or Solver()
        self._fair_share = FairShare(recent_chips or {}, now_s)
        # For the cluster, and for a change to it that is being tried.
        self._demands = self._trial_demands = Demands(state, self._searcher)
        self._backoff = JobBackoff()
        self._searches = QueuedSearches()
        self.learner = Learner(self._searcher)
        self._learnt_version = 0
        self._wake_s = math.inf
        # What holds, faults and nodes looked like at the last cycle.
        self._last_hardware: object = None
        self.is_cycle_due = True
        self._is_unfinished = False
        self._diagnoses: dict[Hashable, Refusal | None] = {}
        self._adopt(state)

    def admit(self, state: ClusterState, tenant: str, spec: JobSpec) -> Admission:
        account = state.account(tenant)
        demands = self._demands_for(state)
        gave_memory = bool(tasks_of(spec).each.memory_bytes)
        spec = demands.completed(state, resolve_model(spec))
        demand = self._demand_of(state, tenant, spec)
        # Judged only here: a job that has been accepted outwaits the loss of a node.
        too_large = never_fits(state, tenant, spec.preemptible, demand.options)
        refusal = demand.refusal_for(account, spec.preemptible) or too_large
        may_pass = demand.awaits_machines or refusal is too_large
        return Admission(spec, refusal, gave_memory=gave_memory, may_pass=may_pass)

    def preview(self, state: ClusterState, tenant: str, spec: JobSpec) -> list[Plan]:
        if tasks_of(spec).total_steps:
            self.learner.catch_up(state)
        demand = self._demand_of(state, tenant, spec)
        if not (demand.workload and demand.options):
            return []
        rate = state.spec.policy.expected_failure_rate
        question = partial(best_plans, spec, demand, state.inventory.pools, rate)
        with self._searcher.asked_by(tenant):
            return self._searcher.answer((demand, spec.model_dump_json()), lambda: question)

    def preview_request(self, state: ClusterState, job: JobRecord, now_s: float) -> Request | None:
        if not state.queueing_pools or state is not self.cache.state:
            return None
        pending = self.cache.pending_job(job)
        pending = size_to_request(
            self.cache, self.starter.solver, self.cache.ageing(), pending, now_s
        )
        options = [o for o in pending.profile.demand.options if o.pools[0] in state.queueing_pools]
        asking = ask(self.cache, self.starter, pending, options, now_s)
        return asking.request if asking else None

    def decide(
        self, state: ClusterState, changed: Sequence[JobRecord], now_s: float
    ) -> Iterator[Decision]:
        if state is not self.cache.state:
            self._adopt(state)
        self._is_unfinished = False  # After `NotReady`, the answer is what starts the next cycle.
        for each in changed:
            self._unread[each.number] = each
        for number in self._backoff.resume(now_s):
            if job := state.jobs.get(number):
                self._unread[number] = job
                self._invalidate()
        refitting = self._learn(state)
        retrying = (yield from self._read_changes(now_s)) or refitting
        hardware = (state.out_of_service(now_s), state.health.down, state.host, *state.holds)
        if hardware != self._last_hardware or now_s >= self._wake_s:
            self._last_hardware = hardware
            self._invalidate()
        if self.is_cycle_due:
            self._diagnoses.clear()
            if state.holds:
                yield from self._rebook(state, now_s)
            is_unfinished, is_quiet, waiting = False, self.cache.is_quiet, self.cache.queue.buckets
            if is_quiet and len(waiting) == 1:
                yield from start_lone_job(self.cache, self.starter, now_s)
            if waiting or not is_quiet:
                yield from (cycle := Cycle(self.cache, self.starter, now_s)).run()
                is_unfinished = cycle.is_unfinished
                if state.holds and state.spares & state.leased:  # A recovery may have taken one.
                    is_unfinished |= yield from self._rebook(state, now_s)
            self._wake_s = self.wake_s(now_s)
            self.is_cycle_due = self._is_unfinished = is_unfinished
        if retrying:
            raise retrying

    def fill_queue(self, now_s: float) -> Iterator[Decision]:
        """With the jobs of a state that it has just been given, and without a cycle."""
        yield from self._read_changes(now_s)

    def refusal(self, state: ClusterState, job: JobRecord, now_s: float) -> Refusal | None:
        if refusal := state.held_back(job):
            return refusal
        if job.lacks_replicas and self._backoff.is_paused(job):  # Others have it as their reason.
            return Refusal(cause=Cause.SOFTWARE, message=f"{REASON[0].lower()}{REASON[1:]}")
        if state is not self.cache.state or not (pending := self.cache.queue.find(job.number)):
            return self.cache.unfit.get(job.number)
        key = (pending.profile, pending.expected_s)
        if key not in self._diagnoses:
            self._diagnoses[key] = diagnose(self.cache, pending, now_s).refusal
        return self._diagnoses[key]

    def wake_s(self, now_s: float) -> float:
        if self._is_unfinished:
            return now_s
        cache = self.cache
        retries_s = [] if self._backoff.is_empty else list(self._backoff.resumes_s())
        pass_s = min(cache.slurm.main_s, cache.slurm.backfill_s) if cache.slurm else math.inf
        for at_s in (cache.rebalance_s, cache.sizing.review_s):
            pass_s = min(pass_s, at_s) if at_s > now_s else pass_s
        if not (cache.degraded or cache.lifted_until_s or cache.state.holds or retries_s):
            return pass_s
        jobs = (cache.state.jobs[n] for n in cache.degraded if n in cache.state.chips_of)
        times_s = (*map(cache.recovery_deadline_s, jobs), *cache.lifted_until_s.values())
        deadlines = (at_s for at_s in (*times_s, *retries_s) if at_s > now_s)
        holds_s = cache.state.next_hold_change_s(now_s), next_stop_s(cache.state, now_s)
        return min(*holds_s, pass_s, *deadlines)

    def _rebook(self, state: ClusterState, now_s: float) -> Generator[Decision, None, bool]:
        has_moved = False
        for rebooking in replace_lost_chips(state, now_s):
            yield rebooking
            self._invalidate()
            has_moved = True
        return has_moved

    def _adopt(self, state: ClusterState) -> None:
        self._demands = self._demands_for(state)
        self._fair_share.regroup(state.accounts.values(), state.spec.policy.fair_share_half_life)
        placer = Placer(state.inventory, state.spec.policy.placement)
        self.cache = SchedulerCache(state, placer, self._fair_share, self._demands, self._backoff)
        self.cache.estimator = self.learner.estimator
        self._unread = dict(state.jobs)
        self.is_cycle_due = True

    def _demand_of(self, state: ClusterState, tenant: str, spec: JobSpec) -> Demand:
        if isinstance(spec, GangSpec):  # It has no model to search layouts for.
            return self._demands_for(state).of(spec)
        corrections = self.learner.estimator.corrections_for(tenant, spec)
        # An admin's change to the cluster is tried on tenants' jobs, but waits behind none of them.
        with self._searcher.asked_by(tenant if state is self.cache.state else None):
            return self._demands_for(state).of(spec, corrections)

    def _learn(self, state: ClusterState) -> NotReady | None:
        """Waiting jobs are planned again with a new estimator. No job waits for one."""
        refitting = None
        try:
            self.learner.catch_up(state)
        except NotReady as not_ready:
            refitting = not_ready
        if self.learner.version != self._learnt_version:
            cache, old, new = self.cache, self.cache.estimator, self.learner.estimator
            cache.estimator, self._learnt_version = new, self.learner.version
            changed = {t for t in state.accounts if new.differs_for(t, old)}
            cache.sizing.running = dict.fromkeys(cache.sizing.running)
            for number, job in state.jobs_with_tasks.items() if changed else ():
                is_free = job.is_waiting and number not in cache.nominations
                if is_free and job.tenant in changed and job.tasks.total_steps:
                    self._unread[number] = job
        return refitting

    def _read_changes(self, now_s: float) -> Generator[Decision, None, NotReady | None]:
        """A job stays unread until it is dealt with, so that `NotReady` loses nothing.

        It is returned if the cycle is to go on without the jobs that are still being planned.
        """
        errors: dict[str, Exception] = {}
        for number, job in list(self._unread.items()):
            try:
                yield from with_backoff(self.cache, job, self._read(job, errors, now_s), now_s)
            except NotReady as not_ready:
                self._searches.note(job, not_ready, self._backoff.has_failed(job))
            else:
                del self._unread[number]
        return self._searches.end_pass(self.cache.state, now_s)

    def _read(
        self, job: JobRecord, errors: dict[str, Exception], now_s: float
    ) -> Iterator[Decision]:
        """`errors` are those that planning has just met, which jobs of the same shape share."""
        cache = self.cache
        if cache.update(job, now_s) or cache.state.queueing_pools:
            self._invalidate()
        if cache.queue.discard(job.number):
            # Only a job that has made a claim, or might for room on the nodes, holds others up.
            had_claim = cache.nominations.pop(job.number, None) or job.number in cache.reservations
            if had_claim or not cache.index or job.tasks.workers().count:
                self._invalidate()
            self.is_cycle_due = True
        cache.unfit.pop(job.number, None)
        if job.state.ended:
            self._backoff.forget(job)
            if cache.slurm and job.number not in cache.busy:
                cache.slurm.jobs.pop(job.number, None)
            return
        wants_chips = job.is_waiting or job.lacks_replicas
        if not wants_chips or cache.state.held_back(job) or self._backoff.is_paused(job):
            return
        if errors and (shared := errors.get(_shape(job))):
            raise shared.with_traceback(None)
        self._searches.wait_for_turn(job)
        try:
            with self._searcher.asked_by(job.tenant, is_for_queue=True):
                refusal = self._enqueue(job)
        except NotReady:
            raise
        except Exception as error:
            errors[_shape(job)] = error
            raise
        if refusal and job.is_waiting:
            yield Reject(job, refusal)

    def _enqueue(self, job: JobRecord) -> Refusal | None:
        """Queue the job, unless the cluster has changed so that it can never run."""
        state, spec = self.cache.state, job.spec
        account = state.accounts[job.tenant]
        try:
            pending = self.cache.pending_job(job)
        except InvalidInput as error:
            return Refusal(cause=Cause.CAPACITY, message=str(error), needed=spec.chips)
        if (demand := pending.profile.demand).awaits_machines and demand.refusal:
            self.cache.unfit[job.number] = demand.refusal
            return None
        if refusal := demand.refusal_for(account, spec.preemptible):
            return refusal
        self.is_cycle_due |= self.cache.queue.add(pending)
        if self.cache.slurm:
            self.cache.slurm.add(state, pending)
            self.is_cycle_due = True
        return None

    def _invalidate(self) -> None:
        self.cache.forget_failures()
        self.is_cycle_due = True

    def _demands_for(self, state: ClusterState) -> Demands:
        if self._demands.is_for(state):
            return self._demands
        if not self._trial_demands.is_for(state):
            self._trial_demands = Demands(state, self._searcher)
        return self._trial_demands


def _shape(job: JobRecord) -> str:
    return job.spec.model_dump_json(exclude={"name", "tenant", "priority"})
