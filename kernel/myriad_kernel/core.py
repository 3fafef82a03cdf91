"""The kernel's state machine: from an event and a time to writes and orders.

It is synchronous and reads no clock. The server drives it with asyncio, a database and Ray, and a
replay drives the same code from an event heap.
"""

from myriad.errors import Conflict
from myriad.resources import EventType, JobState, Refusal
from myriad.specs.cluster import ClusterSpec, HoldSpec
from myriad.specs.jobs import JobSpec
from myriad.units import counted, format_duration
from myriad_kernel.chipset import union
from myriad_kernel.decisions import Admission, Decision, Preempt, Reject, Scheduler, Start
from myriad_kernel.pace import Pace
from myriad_kernel.recheck import recheck
from myriad_kernel.reconfigure import successor
from myriad_kernel.records import (
    Attempt,
    EventRecord,
    HoldRecord,
    JobRecord,
    Lease,
    Submission,
    Writes,
)
from myriad_kernel.state import ClusterState
from myriad_kernel.trays.messages import (
    Order,
    Outcome,
    Report,
    RunEnded,
    SetPace,
    StartRun,
    StopRun,
    TraysDown,
    TraysUp,
)
from myriad_kernel.uplinks import running_traffic, shares_of


class Kernel:
    def __init__(self, state: ClusterState, scheduler: Scheduler) -> None:
        self.state = state
        self.scheduler = scheduler
        self.writes = Writes()
        # To be sent to the trays only once `writes` are stored.
        self.orders: list[Order] = []
        self._unseen: dict[int, JobRecord] = {}
        self._traffic_changed = False

    # What users and admins do

    def admit(self, tenant: str, spec: JobSpec) -> Admission:
        return self.scheduler.admit(self.state, tenant, spec)

    def submit(
        self, tenant: str, admission: Admission, submission: Submission, now_s: float
    ) -> JobRecord:
        self.state.counters.job += 1
        job = JobRecord(self.state.counters.job, tenant, admission.spec, submission, now_s)
        self.state.jobs[job.number] = job
        self._record(job, EventType.SUBMITTED, f"Submitted by {submission.by}.", now_s)
        if admission.refusal:
            self._reject(job, admission.refusal, now_s)
        return job

    def update(self, job: JobRecord, admission: Admission, by: str, now_s: float) -> None:
        if not job.is_waiting:
            raise Conflict(
                f"{job.id} is {job.state}; only a waiting job can change.", "NOT_WAITING"
            )
        if admission.refusal:
            raise Conflict(f"{job.id} could then never run. {admission.refusal}", "WOULD_NEVER_RUN")
        job.spec = admission.spec
        self._record(job, EventType.UPDATED, f"Changed by {by}.", now_s)

    def cancel(self, job: JobRecord, by: str, now_s: float) -> None:
        if not job.state.ended:
            self._end(job, JobState.CANCELLED, f"Cancelled by {by}.", now_s)

    def add_hold(self, spec: HoldSpec, now_s: float) -> HoldRecord:
        chips = union(self.state.inventory.find(target) for target in spec.targets)
        self.state.counters.hold += 1
        hold = HoldRecord(self.state.counters.hold, spec, now_s + spec.starts_in)
        self.state.holds[hold.number] = self.writes.holds[hold.number] = hold
        self.state.hold_chips[hold.number] = chips
        return hold

    def remove_hold(self, hold: HoldRecord) -> None:
        del self.state.holds[hold.number], self.state.hold_chips[hold.number]
        self.writes.holds[hold.number] = None

    def reconfigure(self, spec: ClusterSpec) -> None:
        self.state = successor(self.state, spec)
        self.writes.spec_changed = self._traffic_changed = True

    # What trays report

    def hear(self, report: Report, now_s: float) -> None:
        match report:
            case RunEnded(epoch) if epoch in self.state.holder_of:
                self._run_ended(self.state.holder_of[epoch], report, now_s)
            case TraysDown(chips, last_heard_s, cause):
                self.state.down |= chips
                for job in self.state.holders(chips):
                    if job.state is JobState.RUNNING:
                        self._interrupt(job, cause, last_heard_s, now_s)
            case TraysUp(chips):
                self.state.down &= ~chips

    def orders_in_force(self) -> list[Order]:
        """What trays that know nothing must be told, in order to match the state."""
        orders: list[Order] = []
        for number in self.state.chips_of:
            job = self.state.jobs[number]
            for lease in job.open_leases:
                orders.append(self._start_order(job, lease))
                if job.state is not JobState.RUNNING:
                    orders.append(StopRun(lease.epoch))
        return orders

    # What the scheduler decides

    def schedule(self, now_s: float) -> None:
        """Run one scheduling cycle. On `NotReady`, the decisions made so far stand."""
        for hold in [hold for hold in self.state.holds.values() if hold.end_s <= now_s]:
            self.remove_hold(hold)
        changed, self._unseen = list(self._unseen.values()), {}
        try:
            for decision in self.scheduler.decide(self.state, changed, now_s):
                self.commit(decision, now_s)
        finally:
            self._share_uplinks(now_s)

    def commit(self, decision: Decision, now_s: float) -> None:
        recheck(self.state, decision, now_s)
        match decision:
            case Start():
                self._start(decision, now_s)
            case Preempt(jobs, reason):
                for job in jobs:
                    job.preemptions += 1
                    self._requeue(job, JobState.PENDING, reason, now_s, now_s)
            case Reject(job, refusal):
                self._reject(job, refusal, now_s)

    def take_changes(self) -> tuple[Writes, list[Order]]:
        changes = self.writes, self.orders
        self.writes, self.orders = Writes(), []
        return changes

    # Transitions

    def _start(self, start: Start, now_s: float) -> None:
        job, counters = start.job, self.state.counters
        leases = tuple(
            Lease(counters.epoch + 1 + index, gang, now_s) for index, gang in enumerate(start.gangs)
        )
        counters.epoch += len(leases)
        job.attempt = Attempt(
            leases=leases,
            start_s=now_s,
            start_progress=job.saved_progress,
            uncontended_s=start.whole_s,
            pace=Pace(now_s, job.saved_progress, start.whole_s),
            priority=start.priority,
            plan=start.plan,
            runner_up=start.runner_up,
            traffic=start.traffic,
        )
        job.attempts += 1
        job.state, job.reason = JobState.RUNNING, ""
        job.start_s = now_s if job.start_s is None else job.start_s
        for lease in leases:
            self.state.open_lease(job, lease)
            self.writes.leases[lease.epoch] = (job, lease)
            self.orders.append(self._start_order(job, lease))
        self._traffic_changed |= start.traffic is not None
        chips = counted(job.spec.chips * job.spec.gangs, "chip")
        pools = " and ".join(share.pool for share in start.gangs[0])
        self._record(
            job, EventType.STARTED, f"Attempt {job.attempts} on {chips} of {pools}.", now_s
        )

    def _run_ended(self, job: JobRecord, report: RunEnded, now_s: float) -> None:
        lease = next(lease for lease in job.open_leases if lease.epoch == report.epoch)
        lease.end_s = max(report.at_s, lease.start_s)
        self.state.close_lease(job, lease)
        self.writes.leases[lease.epoch] = (job, lease)
        if job.state is not JobState.RUNNING:
            self._touch(job)
        elif report.outcome is Outcome.FINISHED:
            self._end(job, JobState.SUCCEEDED, "", lease.end_s)
        elif report.outcome is Outcome.TIMED_OUT:
            limit = format_duration(job.spec.time_limit or 0)
            self._end(job, JobState.FAILED, f"It reached its time limit of {limit}.", lease.end_s)
        else:
            self._interrupt(job, "its trays stopped it", lease.end_s, now_s)

    def _interrupt(self, job: JobRecord, cause: str, stopped_s: float, now_s: float) -> None:
        job.restarts += 1
        self._requeue(job, JobState.RECOVERING, f"Interrupted: {cause}.", stopped_s, now_s)

    def _requeue(
        self, job: JobRecord, state: JobState, reason: str, stopped_s: float, now_s: float
    ) -> None:
        job.saved_progress = job.checkpoint_at(stopped_s)
        self._stop(job)
        job.state, job.reason = state, reason
        recovering = state is JobState.RECOVERING
        self._record(
            job, EventType.INTERRUPTED if recovering else EventType.PREEMPTED, reason, now_s
        )

    def _reject(self, job: JobRecord, refusal: Refusal, now_s: float) -> None:
        job.refusal = refusal
        self._end(job, JobState.REJECTED, str(refusal), now_s)

    def _end(self, job: JobRecord, state: JobState, reason: str, end_s: float) -> None:
        if job.state is JobState.RUNNING:
            job.saved_progress = 1.0 if state is JobState.SUCCEEDED else job.progress_at(end_s)
            self._stop(job)
        job.state, job.reason, job.end_s = state, reason, end_s
        self._record(job, EventType.ENDED, reason or "Finished.", end_s)

    def _stop(self, job: JobRecord) -> None:
        """Its chips stay leased until the trays confirm."""
        self.orders += [StopRun(lease.epoch) for lease in job.open_leases]
        self._traffic_changed |= job.running.traffic is not None

    def _share_uplinks(self, now_s: float) -> None:
        """Jobs that share an uplink slow each other, and speed up again when one leaves."""
        if not self._traffic_changed:
            return
        self._traffic_changed = False
        traffic = running_traffic(self.state)
        for number, share in shares_of(traffic, self.state.inventory.pools).items():
            job = self.state.jobs[number]
            attempt = job.running
            if share != attempt.uplink_share and attempt.uncontended_s is not None:
                attempt.uplink_share = share
                whole_s = attempt.uncontended_s * attempt.slowdown
                attempt.pace = Pace(now_s, attempt.pace.progress_at(now_s), whole_s)
                self.orders += [SetPace(lease.epoch, attempt.pace) for lease in attempt.leases]
                self._touch(job)

    def _start_order(self, job: JobRecord, lease: Lease) -> StartRun:
        chips = self.state.gang_chips(lease.shares)
        return StartRun(lease.epoch, chips, job.running.pace, job.deadline_s)

    def _record(self, job: JobRecord, kind: EventType, message: str, time_s: float) -> None:
        job.events += 1
        self.writes.events.append(
            EventRecord(
                job.number, job.events, kind, job.state, time_s, job.saved_progress, message
            )
        )
        self._touch(job)

    def _touch(self, job: JobRecord) -> None:
        self.writes.jobs[job.number] = self._unseen[job.number] = job
        if job.is_settled:
            del self.state.jobs[job.number]
