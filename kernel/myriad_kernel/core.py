"""The kernel's state machine: from an event and a time to writes and orders.

It is synchronous and reads no clock. The server drives it with asyncio, a database and Ray, and a
replay drives the same code in virtual time. It detects and fences faults; the scheduler chooses
the recovery.
"""

from myriad.errors import Conflict
from myriad.resources import EventType, JobState
from myriad.specs.any_job import JobSpec
from myriad.specs.cluster import ClusterSpec, HoldSpec
from myriad.units import format_duration
from myriad_hwsim.faults import Action
from myriad_kernel import decisions
from myriad_kernel.chipset import ChipSet, blocks_touched, union
from myriad_kernel.decisions import Admission, Scheduler
from myriad_kernel.lifecycle import Lifecycle
from myriad_kernel.recheck import recheck
from myriad_kernel.reconfigure import successor
from myriad_kernel.records import HoldRecord, JobRecord, Share, Submission, Writes
from myriad_kernel.state import ClusterState
from myriad_kernel.trays import messages as m

# A job this far behind its predicted step time has its chips probed.
_STRAGGLING = 0.97
_QUARANTINE_S = 86400.0


class Kernel:
    def __init__(self, state: ClusterState, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._jobs = Lifecycle(state)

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
        orders: list[m.Order] = []
        for job in self.state.holders(self.state.leased):
            if job.state is JobState.RUNNING and job.running.speed < 1:
                self._jobs.observe(job, 1.0, now_s)  # If it is still slow, they will say so.
            for lease in job.open_leases:
                orders.append(self._jobs.start_order(job, lease, now_s))
                if job.is_leaving:
                    orders.append(m.StopRun(lease.epoch))
        return orders

    # What users and admins do

    def admit(self, tenant: str, spec: JobSpec) -> Admission:
        return self.scheduler.admit(self.state, tenant, spec)

    def submit(
        self, tenant: str, admission: Admission, submission: Submission, now_s: float
    ) -> JobRecord:
        self.state.counters.job += 1
        job = JobRecord(self.state.counters.job, tenant, admission.spec, submission, now_s)
        self.state.jobs[job.number] = job
        self._jobs.record(job, EventType.SUBMITTED, f"Submitted by {submission.by}.", now_s)
        if admission.refusal:
            self._jobs.reject(job, admission.refusal, now_s)
        return job

    def update(self, job: JobRecord, admission: Admission, by: str, now_s: float) -> None:
        if not job.is_waiting:
            raise Conflict(
                f"{job.id} is {job.state}; only a waiting job can change.", "NOT_WAITING"
            )
        if admission.refusal:
            raise Conflict(f"{job.id} could then never run. {admission.refusal}", "WOULD_NEVER_RUN")
        job.spec = admission.spec
        self._jobs.record(job, EventType.UPDATED, f"Changed by {by}.", now_s)

    def cancel(self, job: JobRecord, by: str, now_s: float) -> None:
        if not job.state.ended:
            self._jobs.end(job, JobState.CANCELLED, f"Cancelled by {by}.", now_s)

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
        """The trays must then start afresh, and report their health again."""
        self._jobs.state = successor(self.state, spec)
        self.writes.spec_changed = self._jobs.traffic_changed = True

    # What the scheduler decides

    def schedule(self, now_s: float) -> None:
        """Run one scheduling cycle. On `NotReady`, the decisions made so far stand."""
        for hold in [hold for hold in self.state.holds.values() if hold.end_s <= now_s]:
            self.remove_hold(hold)
        changed, self._jobs.unseen = list(self._jobs.unseen.values()), {}
        try:
            for decision in self.scheduler.decide(self.state, changed, now_s):
                self.commit(decision, now_s)
        finally:
            self._jobs.share_uplinks(now_s)

    def commit(self, decision: decisions.Decision, now_s: float) -> None:
        recheck(self.state, decision, now_s)
        match decision:
            case decisions.Start():
                self._jobs.start(decision, now_s)
            case decisions.Replace():
                self._jobs.replace(decision, now_s)
            case decisions.Requeue(job, reason):
                self._jobs.requeue(job, JobState.RECOVERING, f"{job.reason} {reason}", now_s)
            case decisions.Preempt(jobs, reason):
                for job in jobs:
                    job.preemptions += 1
                    self._jobs.requeue(job, JobState.PENDING, reason, now_s)
            case decisions.Reject(job, refusal):
                self._jobs.reject(job, refusal, now_s)

    # What trays report

    def hear(self, report: m.Report, now_s: float) -> None:
        health = self.state.health
        match report:
            case m.RunEnded(epoch) if job := self.state.holder_of.get(epoch):
                self._run_ended(job, report, now_s)
            case m.SpeedSeen(epoch, since_s, speed) if job := self._running(epoch):
                self._jobs.observe(job, speed, since_s)
                if speed < _STRAGGLING:
                    self._jobs.orders.append(m.Probe(epoch))
            case m.Probed(epoch) if (job := self._running(epoch)) and not job.running.speed:
                self._jobs.halt(job, "it made no progress, and no chip stood out", now_s)
            case m.AlarmRaised():
                self.writes.alarms.append(report)
                self._heed(report, now_s)
            case m.TraysDown(chips, last_heard_s, cause):
                health.lose_contact(chips)
                for job in self._working_on(chips):
                    self._jobs.observe(job, 0.0, last_heard_s)
                    self._jobs.halt(job, cause, now_s)
            case m.TraysUp(chips, alarms):
                health.forget(chips)
                for raised in alarms:
                    self._heed(raised, now_s)

    def _heed(self, raised: m.AlarmRaised, now_s: float) -> None:
        health, alarm, inventory = self.state.health, raised.alarm, self.state.inventory
        health.note(raised, self.state.leased)
        if alarm.action not in (Action.TAKE_OUT, Action.RESTART_JOB):
            return
        trays, chips = health.trays_of(raised), inventory.across(raised.pool, alarm.chips)
        for job in self._working_on(trays if alarm.action is Action.TAKE_OUT else chips):
            # A crash concerns the run that crashed, not one that has started there since.
            if alarm.action is Action.TAKE_OUT or not job.running.speed:
                struck = Share.of(inventory.pools[raised.pool], blocks_touched(alarm.chips, 1))
                job.failed_on = (*job.failed_on[-7:], struck)
                self._jobs.halt(job, f"{raised.pool}/{alarm.origin}: {alarm.message}", now_s)
        names = inventory.tray_names(trays)
        watched = self.state.spec.policy.early_drain and len(names) == 1
        if watched and health.is_repeat_offender(trays, now_s):
            note = "Failed repeatedly."
            self.add_hold(HoldSpec(targets=names, duration=_QUARANTINE_S, note=note), now_s)

    def _run_ended(self, job: JobRecord, report: m.RunEnded, now_s: float) -> None:
        lease = next(lease for lease in job.open_leases if lease.epoch == report.epoch)
        self._jobs.close(job, lease, report.at_s)
        end_s = max(report.at_s, lease.start_s)
        if job.is_leaving:
            self._jobs.touch(job)
        elif report.outcome is m.Outcome.FINISHED:
            self._jobs.end(job, JobState.SUCCEEDED, "", end_s)
        elif report.outcome is m.Outcome.TIMED_OUT:
            limit = format_duration(job.spec.time_limit or 0)
            self._jobs.end(job, JobState.FAILED, f"It reached its time limit of {limit}.", end_s)
        else:
            if not job.is_halted:
                self._jobs.halt(job, "its trays stopped it", now_s)
            self._jobs.requeue(job, JobState.RECOVERING, f"{job.reason} Queued again.", now_s)

    def _running(self, epoch: int) -> JobRecord | None:
        job = self.state.holder_of.get(epoch)
        return job if job and job.state is JobState.RUNNING else None

    def _working_on(self, chips: ChipSet) -> list[JobRecord]:
        """The running jobs that use these chips, and do not just hold them for idle replicas."""
        state = self.state
        return [
            job
            for job in state.holders(chips)
            if job.state is JobState.RUNNING
            and state.chips_of[job.number] & chips & ~state.gang_chips(job.running.idle)
        ]
