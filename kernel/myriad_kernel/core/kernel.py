"""The kernel's state machine: from an event and a time to writes and orders.

It is synchronous and reads no clock. The server drives it with asyncio, a database and Ray, and a
replay drives the same code in virtual time. It detects and fences faults; the scheduler chooses
the recovery.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from myriad.errors import Conflict
from myriad.resources import EventType, JobState
from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import ClusterSpec, HoldSpec, NodeSpec
from myriad.specs.real_jobs import ServedModels, ServeSpec
from myriad.units import counted, format_duration
from myriad_kernel.core import decisions, hold_changes, speeds, time_limits
from myriad_kernel.core import requests as q
from myriad_kernel.core import task_messages as w
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.clock import Timeline
from myriad_kernel.core.decisions import Admission, Scheduler
from myriad_kernel.core.holds import Booking, HoldRecord, on_its_dates
from myriad_kernel.core.host import BudgetNotice
from myriad_kernel.core.lifecycle import Lifecycle
from myriad_kernel.core.queue_reports import handle_queue_report
from myriad_kernel.core.reconfigure import following_cards, successor, with_node, with_nodes
from myriad_kernel.core.records import JobRecord, Submission, SweepMember
from myriad_kernel.core.revisions import is_unproven_update
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_reports import handle_tray_report
from myriad_kernel.core.validation import validate_decision
from myriad_kernel.core.worker_reports import handle_nodes, handle_stopping, handle_task_report
from myriad_kernel.core.writes import Writes

DriverEvent = m.Report | w.NodeJoined | q.Report | q.Listed
Event = w.Report | w.Nodes | w.Stopping | DriverEvent


class Kernel:
    def __init__(self, state: ClusterState, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._jobs = Lifecycle(state)
        # The one by which the holds' cluster times were last set.
        self._timeline: Timeline | None = None

    @property
    def state(self) -> ClusterState:
        return self._jobs.state

    @property
    def writes(self) -> Writes:
        """What has changed and is not yet stored."""
        return self._jobs.writes

    def take_writes(self) -> Writes:
        writes, self._jobs.writes = self._jobs.writes, Writes()
        return writes

    def take_orders(self) -> list[m.Order]:
        orders, self._jobs.orders = self._jobs.orders, []
        return orders

    def orders_in_force(self, now_s: float) -> list[m.Order]:
        """What trays that know nothing must be told, in order to match the state."""
        asking = ((job, job.request) for job in self.state.requests.values())
        orders: list[m.Order] = [q.Submit(it.pool, job.id, it) for job, it in asking if it]
        for job in self.state.holders(self.state.leased):
            # If it is still slow or stalled, they will say so.
            if job.state is JobState.RUNNING and job.running.speed < 1:
                speeds.observe(self._jobs, job, 1.0, now_s)
            for lease in job.open_leases:
                lease.is_stalled = False
                orders.append(self._jobs.start_order(job, lease, now_s))
                if job.is_leaving or lease.is_dropped:
                    orders.append(m.StopRun(lease.epoch))
        return orders

    # What users and admins do

    def admit(self, tenant: str, spec: JobSpec, is_new: bool = True) -> Admission:
        """A job that has been accepted keeps its time limit, whatever its tenant's is now."""
        admission = self.scheduler.admit(self.state, tenant, spec)
        if is_new and (refusal := self.state.too_long(tenant, spec)):
            return replace(admission, refusal=admission.refusal or refusal, may_pass=False)
        return admission

    def submit(
        self,
        tenant: str,
        admission: Admission,
        submission: Submission,
        now_s: float,
        sweep: SweepMember | None = None,
    ) -> JobRecord:
        state = self.state
        state.counters.job += 1
        job = JobRecord(state.counters.job, tenant, admission.spec, submission, now_s)
        job.gave_memory = admission.gave_memory
        state.add_job(job)
        job.sweep, job.after = sweep, admission.after.unended
        state.dependencies.add(job)
        message, asked_wall_s = f"Submitted by {submission.by}.", job.tasks.grace_wall_s
        if asked_wall_s and (grace_wall_s := state.grace_wall_s(job)) < asked_wall_s:
            message += f" Its grace is capped at {format_duration(grace_wall_s)} by `max_grace`."
        if self.state.time_limit(job) != job.spec.time_limit:
            message += (
                f" It gives no time limit, and {self.state.accounts[tenant].time_limit_rule}."
            )
        self._jobs.record(job, EventType.SUBMITTED, message, now_s)
        if admission.refusal:
            self._jobs.reject(job, admission.refusal, now_s)
        elif admission.after.failure:
            self._jobs.end(job, JobState.CANCELLED, admission.after.failure, now_s)
        return job

    def update(self, job: JobRecord, admission: Admission, by: str, now_s: float) -> None:
        spec = admission.spec
        changed = {name for name, value in spec if value != getattr(job.spec, name)}
        is_live_change = changed <= job.tasks.live_fields and bool(job.tasks.live_fields)
        if job.state.ended or not (job.is_waiting or is_live_change):
            raise Conflict(
                f"{job.id} is {job.state}; only a waiting job can change so.", "NOT_WAITING"
            )
        if admission.refusal:
            raise Conflict(f"{job.id} could then never run. {admission.refusal}", "WOULD_NEVER_RUN")
        notice = self.state.host and self.state.host.budgets.get(job.tenant)
        if notice and notice.refusal and job.attempts and spec.gangs > job.spec.gangs:
            raise Conflict(f"{job.id} cannot grow. {notice.refusal}", "BUDGET_SPENT")
        message = f"Changed by {by}."
        if isinstance(spec, ServeSpec) and changed & {"model", "adapters"}:
            message = f"Changed by {by} to serve {spec.serves}."
        if changed - {"priority"}:  # Asking again costs its place in a pool's own queue.
            self._jobs.withdraw(job)
        job.spec = spec
        self.state.backoffs.pop(job.number, None)
        self.state.reserve_host(job, job.open_leases)
        self._jobs.record(job, EventType.UPDATED, message, now_s)
        if job.state is JobState.RUNNING and changed & {"replicas", "autoscale"}:
            job.running.scaled_to = None
            self._jobs.shed_surplus(job, "Scaled down.", now_s)

    def abandon_update(self, job: JobRecord, failed: ServedModels, why: str, now_s: float) -> bool:
        """These models do not load. Whether the job has others to go on with."""
        assert isinstance(job.spec, ServeSpec)
        if job.spec.serves != failed:
            return True
        if job.state.ended or not is_unproven_update(job):
            return False
        job.spec = job.spec.model_copy(update=dict(job.served[-1]))
        self._jobs.record(job, EventType.UPDATED, f"Rolled back to {job.served[-1]}. {why}", now_s)
        return True

    def scale(self, job: JobRecord, replicas: int, reason: str, now_s: float) -> None:
        """Missing replicas wait in the queue, at the job's priority. Surplus ones drain."""
        if job.state is JobState.RUNNING and job.is_resizable and replicas != job.wanted_gangs:
            job.running.scaled_to = replicas
            message = f"Scaling to {counted(replicas, 'replica')}. {reason}".strip()
            self._jobs.record(job, EventType.UPDATED, message, now_s)
            self._jobs.shed_surplus(job, "Scaled down.", now_s)

    def extend(self, job: JobRecord, time_limit: float, by: str, now_s: float) -> None:
        time_limits.extend(self._jobs, job, time_limit, by, now_s)

    def requeue(self, job: JobRecord, by: str, now_s: float) -> None:
        """As a preemption does, whether or not the job is preemptible."""
        if job.is_leaving or job.has_exited:
            state = "ending" if job.state is JobState.RUNNING else job.state
            raise Conflict(f"{job.id} is {state}; only a running job is requeued.", "NOT_RUNNING")
        if not job.may_rerun:
            raise Conflict(f"{job.id} has `requeue: false`, so it never runs twice.", "NO_REQUEUE")
        self._jobs.preempt(job, f"Requeued by {by}.", now_s)

    def cancel(self, job: JobRecord, by: str, now_s: float) -> None:
        if not job.state.ended:
            self._jobs.end(job, JobState.CANCELLED, f"Cancelled by {by}.", now_s)

    def add_hold(self, spec: HoldSpec, now_s: float, booking: Booking | None = None) -> HoldRecord:
        return hold_changes.add_hold(self._jobs, spec, now_s, booking)

    def remove_hold(self, hold: HoldRecord) -> None:
        hold_changes.remove_hold(self._jobs, hold)

    def reconfigure(self, spec: ClusterSpec) -> None:
        """The trays must then start afresh, and report their health again."""
        self._jobs.state = successor(self.state, spec, is_trial=False)
        renumbered = self.state.holders(self.state.leased & ~self.state.inventory.simulated)
        self.writes.jobs |= {job.number: job for job in renumbered}
        self.writes.spec_changed = self._jobs.traffic_changed = True

    # What the scheduler decides

    def schedule(self, now_s: float) -> None:
        """Run one scheduling cycle. On `NotReady`, the decisions made so far stand."""
        self._keep_holds_on_their_dates(now_s)
        state = self.state
        if state.holds or state.backoffs:
            self._expire(now_s)
        changed, self._jobs.unseen = list(self._jobs.unseen.values()), {}
        try:
            for decision in self.scheduler.decide(state, changed, now_s):
                self.commit(decision, now_s)
        finally:
            speeds.share_uplinks(self._jobs, now_s)

    def _expire(self, now_s: float) -> None:
        for hold in [hold for hold in self.state.holds.values() if hold.end_s <= now_s]:
            self.remove_hold(hold)
        for number in [n for n, (until_s, _) in self.state.backoffs.items() if until_s <= now_s]:
            del self.state.backoffs[number]
            self._jobs.unseen[number] = self.state.jobs[number]

    def commit(self, decision: decisions.Decision, now_s: float) -> None:
        validate_decision(self.state, decision, now_s)
        match decision:
            case decisions.Start():
                self._jobs.start(decision, now_s)
            case decisions.Ask(job, request):
                self._jobs.ask(job, request, now_s)
            case decisions.Grow(job, gang, slots):
                self._jobs.grow(job, gang, slots, now_s)
            case decisions.Shrink(job, leases, reason):
                self._jobs.shrink(job, leases, reason, now_s)
            case decisions.Resize(job, reason):
                self._jobs.resize(job, reason, now_s)
            case decisions.Replace():
                self._jobs.replace(decision, now_s)
            case decisions.Requeue(job, reason):
                self._jobs.requeue(job, f"{job.reason} {reason}", now_s)
            case decisions.Preempt(jobs, reason):
                for job in jobs:
                    self._jobs.preempt(job, reason, now_s)
            case decisions.Reject(job, refusal):
                self._jobs.reject(job, refusal, now_s)
            case decisions.Rebook(hold):
                hold_changes.put_hold(self._jobs, hold)
            case decisions.Postpone(job, reason):
                if job.state is not JobState.RUNNING and reason not in job.reason:
                    job.reason = f"{job.reason} {reason}".strip()
                self._jobs.record(job, EventType.UPDATED, reason, now_s)

    # What drivers report

    def handle(self, event: Event, now_s: float) -> None:
        jobs = self._jobs
        if isinstance(event, m.Report):
            handle_tray_report(jobs, event, now_s)
        elif isinstance(event, w.Nodes):
            handle_nodes(jobs, event.capacity, now_s)
        elif isinstance(event, w.NodeJoined):
            self._take_in(event.pool, event.node)
        elif isinstance(event, q.Listed):
            self._follow_nodes(with_nodes(self.state.spec, event.pool, event.nodes))
        elif isinstance(event, q.Report):
            handle_queue_report(jobs, event, now_s)
        elif isinstance(event, w.Stopping):
            handle_stopping(jobs, event.epoch, now_s)
        else:
            handle_task_report(jobs, event, now_s)

    def handle_disk(self, is_full: bool) -> None:
        state = self.state
        assert state.host is not None
        state.host = replace(state.host, is_disk_full=is_full)
        self._jobs.unseen |= {n: job for n, job in state.jobs_with_tasks.items() if job.is_waiting}

    def handle_timeline(self, timeline: Timeline) -> None:
        self.state.host = self.state.host and replace(self.state.host, timeline=timeline)

    def handle_budgets(
        self, notices: Mapping[str, BudgetNotice], tell_jobs: bool, now_s: float
    ) -> None:
        state = self.state
        assert state.host is not None
        before, state.host = state.host.budgets, replace(state.host, budgets=notices)
        for job in list(state.jobs.values()):
            if (notice := notices.get(job.tenant)) != before.get(job.tenant):
                self._jobs.unseen[job.number] = job
                if notice and tell_jobs and job.state is JobState.RUNNING:
                    self._jobs.record(job, EventType.UPDATED, notice.warning, now_s)

    def _keep_holds_on_their_dates(self, now_s: float) -> None:
        if (host := self.state.host) and host.timeline is not self._timeline:
            self._timeline = host.timeline
            for hold in list(self.state.holds.values()):
                if (moved := on_its_dates(hold, host.timeline, now_s)) != hold:
                    self.state.holds[hold.number] = self.writes.holds[hold.number] = moved

    def _take_in(self, pool: str, node: NodeSpec) -> None:
        before = self.state
        self._follow_nodes(with_node(before.spec, pool, node))
        if self.state is before:
            return
        for old in (it for it in before.inventory.pools[pool].nodes or () if it.name == node.name):
            for hold in before.holds.values():
                if (followed := following_cards(hold, pool, old, node)) != hold:
                    hold_changes.put_hold(self._jobs, followed)

    def _follow_nodes(self, spec: ClusterSpec) -> None:
        """A change that takes away leased chips waits until its driver reports it again."""
        if spec != self.state.spec:
            with suppress(Conflict):
                self.reconfigure(spec)
