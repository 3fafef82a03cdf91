"""A job's transitions. Each changes the state, and notes what to store and what to tell trays."""

from collections.abc import Sequence
from itertools import islice

from myriad.resources import EventType, JobState, Refusal
from myriad.specs.jobs import Layout
from myriad.units import counted, format_duration, name_ranges
from myriad_kernel.core.attempts import Attempt
from myriad_kernel.core.chipset import blocks_touched
from myriad_kernel.core.decisions import Replace, Start
from myriad_kernel.core.dependencies import failure_of
from myriad_kernel.core.host import LOCAL_NODE, Host, Slot
from myriad_kernel.core.leases import Gang, Lease, Share
from myriad_kernel.core.lost_time import charge, lost_time, size_share_after
from myriad_kernel.core.progress import ProgressRate
from myriad_kernel.core.records import EventRecord, JobRecord
from myriad_kernel.core.requests import Request, Submit, Withdraw
from myriad_kernel.core.shared_chips import chip_part
from myriad_kernel.core.state import ClusterState, workers_on
from myriad_kernel.core.steps import RealTimes
from myriad_kernel.core.tasks import with_layout, with_layout_of
from myriad_kernel.core.tray_messages import Order, SetRate, StartRun, StopRun
from myriad_kernel.core.writes import Writes

_MOST_MOVES_KEPT = 8


class Lifecycle:
    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.writes = Writes()
        # To be sent to the trays only once `writes` are stored.
        self.orders: list[Order] = []
        # Changed since the scheduler last looked.
        self.unseen: dict[int, JobRecord] = {}
        self.traffic_changed = False

    def start(self, start: Start, now_s: float) -> None:
        job, ready_s = start.job, now_s + start.startup_s
        job.lost = lost_time(job, now_s)
        job.attempt = Attempt(
            leases=(),
            start_s=now_s,
            start_progress=job.saved_progress,
            planned_s=None if job.tasks.reports_progress else start.whole_s,
            pace=ProgressRate(ready_s, job.saved_progress, None),
            priority=start.priority,
            safeguards=start.safeguards,
            plan=start.plan,
            runner_up=start.runner_up,
            traffic=start.traffic,
            time_limit_s=self.state.time_limit_s(job),
            variables=start.variables,
            split=start.split,
            sizing=start.sizing,
            size_share=size_share_after(job, start.plan),
        )
        if start.plan and job.has_folder:
            self._pin_layout(job, start.plan.layout)
        job.attempts += 1
        if granted := job.request:
            self.state.close_request(job, granted)
        _leave_queue(job, now_s)
        job.start_s = now_s if job.start_s is None else job.start_s
        self._launch(
            job, start.gangs, start.slots, ready_s, now_s, granted.number if granted else None
        )
        chips = counted(job.chips * len(start.gangs), "chip")
        pools = " and ".join(share.pool for share in start.gangs[0])
        message = f"Attempt {job.attempts} on {chips} of {pools}{_working_on(job.attempt.leases)}."
        if granted and granted.known_as:
            message += f" It is {granted.known_as}."
        self.record(job, EventType.STARTED, message, now_s)

    def ask(self, job: JobRecord, request: Request, now_s: float) -> None:
        self.state.counters.epoch += 1
        request.number = self.state.counters.epoch
        self.state.open_request(job, request)
        self.orders.append(Submit(request.pool, job.id, request))
        nodes = name_ranges(request.wanted) or counted(request.nodes, "node")
        self.record(
            job, EventType.UPDATED, f"Asked the queue of {request.pool} for {nodes}.", now_s
        )

    def withdraw(self, job: JobRecord) -> None:
        if request := job.request:
            self.state.close_request(job, request)
            self.orders.append(Withdraw(request.pool, request.number))

    def replace(self, change: Replace, now_s: float) -> None:
        """A simulated job that was still running checkpoints first, and so loses no work."""
        job, attempt = change.job, change.job.running
        job.lost = lost_time(job, now_s)
        if job.tasks.reports_progress:
            self._rewind(job, now_s, keeps_chips=True)
        else:
            job.saved_progress = attempt.resumed_progress = job.progress_at(now_s)
        if attempt.halted_s is not None:  # A time limit is one of running time.
            attempt.time_added_s += (halted_s := now_s - attempt.halted_s)
            attempt.time_limit_s = attempt.time_limit_s and attempt.time_limit_s + halted_s
        self._note_trouble(job, job.open_leases)
        attempt.home = attempt.home or tuple(lease.shares for lease in attempt.leases)
        # No need to wait for these stops: the new epochs fence whatever still runs.
        for lease in job.open_leases:
            self.orders.append(StopRun(lease.epoch))
            self.close(job, lease, now_s)
        attempt.displacement, attempt.speed, attempt.halted_s = change.displacement, 1.0, None
        attempt.idle, attempt.active_share = change.idle, change.active_share
        slots = [slot for lease in attempt.leases for slot in lease.slots]
        self._launch(job, change.gangs, slots, now_s + change.startup_s, now_s)
        self.record(job, EventType.RESUMED, change.reason, now_s)

    def grow(self, job: JobRecord, gang: Gang, slots: Sequence[Slot], now_s: float) -> None:
        self.state.counters.epoch += 1
        lease = self._lease(job, self.state.counters.epoch, gang, slots, now_s)
        message = f"Gained a replica{_working_on([lease])}."
        if granted := job.request:
            self.state.close_request(job, granted)
            lease.request = granted.number
            message += f" It is {granted.known_as}." * bool(granted.known_as)
        job.running.leases += (lease,)
        self._open(job, lease, now_s)
        self._resized(job, message, now_s)

    def shrink(self, job: JobRecord, leases: Sequence[Lease], reason: str, now_s: float) -> None:
        """Their chips stay leased until the trays confirm."""
        self._note_trouble(job, leases)
        self.begin_grace(job, leases, now_s)
        for lease in leases:
            lease.is_dropped = True
            self.orders.append(StopRun(lease.epoch))
        self._resized(job, reason, now_s)

    def shed_surplus(self, job: JobRecord, reason: str, now_s: float) -> None:
        """The newest replicas go, since they are the likeliest to be still starting."""
        if not job.lacks_replicas:
            self.withdraw(job)
        if surplus := job.working_leases[job.wanted_gangs :]:
            for lease in surplus:
                lease.is_draining = True
            self.shrink(job, surplus, reason, now_s)

    def interrupt(self, job: JobRecord, leases: Sequence[Lease], cause: str, now_s: float) -> None:
        """A fault has struck these gangs. Other replicas carry on, but other ranks cannot."""
        if job.has_exited:
            return
        if not job.is_resizable:
            self.halt(job, cause, now_s)
            return
        job.restarts += 1
        if len(leases) < len(job.working_leases):
            lost = counted(len(leases), "replica")
            self.shrink(job, leases, f"Lost {lost}: {cause.rstrip('.')}.", now_s)
        else:
            self.requeue(job, f"Lost its last replica: {cause.rstrip('.')}.", now_s)

    def halt(self, job: JobRecord, cause: str, now_s: float) -> None:
        """Stop a running job at its latest checkpoint of any tier. It keeps its chips."""
        if not job.may_rerun:
            self._fail_for_good(job, f"Interrupted: {cause.rstrip('.')}.", now_s)
            return
        attempt = job.running
        attempt.halted_s = now_s if attempt.speed else min(attempt.pace.since_s, now_s)
        self._rewind(job, now_s, keeps_chips=True)
        self.begin_grace(job, job.open_leases, now_s)
        job.restarts += 1
        job.state, job.reason = JobState.RECOVERING, f"Halted: {cause.rstrip('.')}."
        self.orders += [SetRate(lease.epoch, None) for lease in job.open_leases]
        self.traffic_changed |= attempt.traffic is not None
        self.record(job, EventType.INTERRUPTED, job.reason, now_s)

    def preempt(self, job: JobRecord, reason: str, now_s: float) -> None:
        job.preemptions += not job.has_exited
        if not (job.may_rerun or job.has_exited):
            self._fail_for_good(job, reason, now_s)
            return
        self._send_back(job, reason, now_s)
        self.record(job, EventType.PREEMPTED, reason, now_s)

    def resize(self, job: JobRecord, reason: str, now_s: float) -> None:
        limit_s = self.state.time_limit_s(job)
        # What `replace` adds to the limit for time spent halted is no running time.
        ran_s = job.resized_after_s + (limit_s - (job.deadline_s - now_s) if limit_s else 0.0)
        self._send_back(job, reason, now_s)
        job.resizes, job.resized_after_s = job.resizes + 1, ran_s
        self.record(job, EventType.RESIZED, reason, now_s)

    def requeue(self, job: JobRecord, reason: str, now_s: float) -> None:
        """After a fault, so that its wait counts as lost time."""
        self._send_back(job, reason, now_s)
        job.requeued_s = now_s
        self.record(job, EventType.INTERRUPTED, reason, now_s)

    def retry(self, job: JobRecord, cause: str, now_s: float) -> None:
        """Its program has exited with an error. It may have been preempted since."""
        job.retried += 1
        reason = f"{cause} Queued for retry {job.retried} of {job.tasks.retries}."
        if not job.is_leaving:
            self._send_back(job, reason, now_s)
        job.reason = reason
        self.record(job, EventType.RETRYING, reason, now_s)

    def time_out(self, job: JobRecord, end_s: float) -> None:
        limit_s = (job.running.time_limit_s or 0.0) - job.running.time_added_s + job.resized_after_s
        limit = format_duration(round(limit_s / self.state.speed_for(job), 6))
        self.end(job, JobState.FAILED, f"It reached its time limit of {limit}.", end_s)

    def reject(self, job: JobRecord, refusal: Refusal, now_s: float) -> None:
        job.refusal = refusal
        self.end(job, JobState.REJECTED, str(refusal), now_s)

    def end(self, job: JobRecord, state: JobState, reason: str, end_s: float) -> None:
        """The jobs that wait for it are released or, down the whole chain, cancelled."""
        self._end_one(job, state, reason, end_s)
        ended = [job]
        while ended:
            for dependent in self.state.dependencies.remove(last := ended.pop()):
                at_s = max(end_s, dependent.submit_s)
                if last.state is JobState.SUCCEEDED:
                    dependent.after, dependent.released_s = (), at_s
                    message = "The jobs in its `after` have succeeded."
                    self.record(dependent, EventType.UPDATED, message, at_s)
                else:
                    self._end_one(dependent, JobState.CANCELLED, failure_of(last), at_s)
                    ended.append(dependent)

    def _end_one(self, job: JobRecord, state: JobState, reason: str, end_s: float) -> None:
        self.withdraw(job)
        job.lost = lost_time(job, end_s)
        _leave_queue(job, end_s)
        job.saved_progress = 1.0 if state is JobState.SUCCEEDED else job.progress_at(end_s)
        if job.attempt and not job.is_leaving:
            self._stop(job, end_s)
        job.state, job.reason, job.end_s = state, reason, end_s
        self.record(job, EventType.ENDED, reason or "Finished.", end_s)

    def begin_grace(self, job: JobRecord, leases: Sequence[Lease], now_s: float) -> None:
        if self.state.host:
            for lease in (lease for lease in leases if lease.nodes and lease.stop_by_s is None):
                lease.stop_by_s = now_s + self.state.grace_s(job)

    def close(self, job: JobRecord, lease: Lease, end_s: float) -> None:
        lease.end_s = max(end_s, lease.start_s)
        self.state.close_lease(job, lease)
        self.writes.leases[lease.epoch] = (job, lease)
        if lease.request is not None:
            self.orders.append(Withdraw(lease.shares[0].pool, lease.request))
        if lease.is_dropped:
            job.running.leases = tuple(each for each in job.running.leases if each is not lease)

    def start_order(self, job: JobRecord, lease: Lease, now_s: float) -> StartRun:
        attempt = job.running
        chips = self.state.gang_chips(lease.shares) & ~self.state.gang_chips(attempt.idle)
        pace = attempt.pace.changed(now_s, attempt.healthy_s, float(job.state is JobState.RUNNING))
        return StartRun(
            lease.epoch, chips, pace, job.deadline_s, attempt.safeguards.watch_s, lease.request
        )

    def record(self, job: JobRecord, kind: EventType, message: str, time_s: float) -> None:
        job.events += 1
        if (host := self.state.host) and job.tasks.keeps_real_time:
            _note_real_time(job, kind, host, time_s)
        self.writes.events.append(
            EventRecord(
                job.number, job.events, kind, job.state, time_s, job.saved_progress, message
            )
        )
        self.touch(job)

    def touch(self, job: JobRecord) -> None:
        self.writes.jobs[job.number] = self.unseen[job.number] = job
        if job.is_settled:
            del self.state.jobs[job.number]
            self.state.jobs_with_tasks.pop(job.number, None)
            self.state.serving_jobs.get(job.tenant, {}).pop(job.number, None)
            self.state.backoffs.pop(job.number, None)
            self.state.unsaved_at_stop.pop(job.number, None)
            if successor := self.state.dependencies.next_in_turn(job):
                self.unseen[successor.number] = successor

    def _pin_layout(self, job: JobRecord, layout: Layout) -> None:
        """For its later attempts, and for the jobs that wait to go on from its checkpoints."""
        job.spec = with_layout(job.spec, layout)
        for later in self.state.dependencies.downstream([job.number]):
            if later.resume_from == job.id:
                later.spec = with_layout_of(later.spec, job.spec)
                self.touch(later)

    def _launch(
        self,
        job: JobRecord,
        gangs: tuple[Gang, ...],
        slots: Sequence[Slot],
        ready_s: float,
        now_s: float,
        request: int | None = None,
    ) -> None:
        attempt, counters = job.running, self.state.counters
        is_again = job.attempts > 1 or bool(attempt.leases)
        attempt.is_reloading = is_again and job.tasks.reports_progress
        dealt, per_gang = iter(slots), workers_on(job, gangs[:1]).count if slots else 0
        earlier = [epoch for each in attempt.leases for epoch in (*each.earlier_epochs, each.epoch)]
        attempt.leases = tuple(
            self._lease(job, counters.epoch + 1 + index, gang, list(islice(dealt, per_gang)), now_s)
            for index, gang in enumerate(gangs)
        )
        counters.epoch += len(gangs)
        attempt.ready_s, attempt.pace = (
            ready_s,
            ProgressRate(ready_s, job.saved_progress, attempt.healthy_s),
        )
        job.state, job.reason = JobState.RUNNING, ""
        for lease in attempt.leases:
            if earlier and job.has_folder:
                lease.earlier_epochs = tuple(earlier[-_MOST_MOVES_KEPT:])
            lease.request = request
            self._open(job, lease, now_s)
        self.traffic_changed |= attempt.traffic is not None

    def _lease(
        self, job: JobRecord, epoch: int, gang: Gang, slots: Sequence[Slot], now_s: float
    ) -> Lease:
        """In a real pool, the workers run where the chips are."""
        if gang[0].nodes:
            slots = [
                Slot(node, tuple(places))
                for share in gang
                for node, places in zip(share.nodes, share.by_tray.values(), strict=True)
            ]
            del slots[job.tasks.workers(len(slots)).count :]
        nodes, devices = zip(*slots, strict=True) if slots else ((), ())
        part = chip_part(job, self.state.inventory.pools[gang[0].pool])
        return Lease(epoch, gang, now_s, nodes=nodes, devices=devices, chip_part=part)

    def _open(self, job: JobRecord, lease: Lease, now_s: float) -> None:
        self.state.open_lease(job, lease)
        self.writes.leases[lease.epoch] = (job, lease)
        self.orders.append(self.start_order(job, lease, now_s))

    def _resized(self, job: JobRecord, reason: str, now_s: float) -> None:
        has = f"It has {len(job.working_leases):,} of {job.wanted_gangs:,}."
        self.record(job, EventType.RESIZED, f"{reason} {has}", now_s)

    def _send_back(self, job: JobRecord, reason: str, now_s: float) -> None:
        self._rewind(job, now_s, keeps_chips=False)
        self._stop(job, now_s)
        job.state, job.reason, job.resized_after_s = JobState.PENDING, reason, 0.0

    def _fail_for_good(self, job: JobRecord, reason: str, now_s: float) -> None:
        reason = f"{reason} It has `requeue: false`, so it does not run again."
        self.end(job, JobState.FAILED, reason, now_s)

    def _rewind(self, job: JobRecord, now_s: float, keeps_chips: bool) -> None:
        attempt, progress = job.running, job.progress_at(now_s)
        job.lost = lost_time(job, now_s)
        if job.tasks.reports_progress:
            if job.state is not JobState.RUNNING:
                return
            repeated_s, epochs = job.unsaved_s(now_s), tuple(it.epoch for it in attempt.leases)
            self.state.unsaved_at_stop[job.number] = epochs, repeated_s
            if job.steps and job.steps.epoch in epochs:
                # Nothing shows that it got anywhere after its last report: it may have hung.
                job.steps.unsaved_s = job.unsaved_s(min(attempt.pace.since_s, now_s))
        else:
            job.saved_progress = attempt.checkpoint(progress, keeps_chips)
            work_s = (attempt.planned_s or 0.0) * attempt.step_factor
            repeated_s = (progress - job.saved_progress) * work_s
        charge(job.lost, "repeated_work", repeated_s)

    def _note_trouble(self, job: JobRecord, left: Sequence[Lease]) -> None:
        """Trays that are merely ailing stop nothing, so no alarm has been laid at its door."""
        inventory, health = self.state.inventory, self.state.health
        for share in (share for lease in left for share in lease.shares):
            if bad := share.chips & inventory.within(share.pool, health.ailing | health.unpowered):
                pool = inventory.pools[share.pool]
                job.note_failure([Share.of(pool, list(blocks_touched(bad, 1)))])

    def _stop(self, job: JobRecord, now_s: float) -> None:
        """Its chips stay leased until the trays confirm."""
        job.running.halted_s = None
        if leases := job.open_leases:
            self.begin_grace(job, leases, now_s)
            self.orders += [StopRun(lease.epoch) for lease in leases]
        self.traffic_changed |= job.running.traffic is not None


def _note_real_time(job: JobRecord, kind: EventType, host: Host, time_s: float) -> None:
    times = job.real_times = job.real_times or RealTimes()
    times.clock_speed, unix_s = host.speed, host.unix_s(time_s)
    if kind is EventType.SUBMITTED:
        times.submit_unix_s = unix_s
    elif kind is EventType.STARTED and job.attempts == 1:
        times.start_unix_s = unix_s
    elif kind is EventType.ENDED:  # Its work may have ended while no server ran.
        exits = (lease.exit.unix_s for lease in job.open_leases if lease.exit)
        times.end_unix_s = next(exits, None) or unix_s


def _leave_queue(job: JobRecord, now_s: float) -> None:
    if job.requeued_s is not None:
        job.waited_after_faults_s += now_s - job.requeued_s
        job.requeued_s = None


def _working_on(leases: Sequence[Lease]) -> str:
    names = {n: None for lease in leases for n in lease.nodes if n != LOCAL_NODE}
    return f", working on node{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""
