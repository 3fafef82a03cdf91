"""Drives the kernel in a live server: schedule, store, and only then tell anyone."""

import asyncio
import contextvars
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import TypeVar

import structlog

from myriad.errors import Unavailable
from myriad.resources import Job
from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import CommandSpec, FinetuneSpec, ServedModels
from myriad_kernel.core.alarm_jobs import with_jobs_hit
from myriad_kernel.core.clock import Clock
from myriad_kernel.core.decisions import Admission, NotReady, Scheduler
from myriad_kernel.core.ids import number_in
from myriad_kernel.core.kernel import Kernel
from myriad_kernel.core.records import JobRecord, Writes
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.task_messages import Exited, Outcome
from myriad_kernel.core.task_messages import Report as WorkerReport
from myriad_kernel.core.tray_messages import AlarmRaised, Report, RunEnded, TraysUp
from myriad_kernel.core.views import job_view
from myriad_kernel.drivers.simulated.fleet import Fleet
from myriad_kernel.drivers.tasks.reconciler import Reconciler
from myriad_kernel.drivers.tasks.resuming import check_source
from myriad_kernel.drivers.tasks.runner import RunnerHooks
from myriad_kernel.store.records import Store

T = TypeVar("T")
log = structlog.get_logger()

# An idle server still stores its clock this often, which bounds what a crash takes from a job.
_IDLE_TURN_WALL_S = 1.0
_LONGEST_REST_WALL_S = 0.01


class Controller:
    """Handlers change `kernel` and await `commit`. All that changed in between shares one write.

    The write runs on the event loop. It takes about a millisecond, requests that arrive
    meanwhile form the next group, and no handler can ever meet a commit half done.
    """

    def __init__(
        self,
        state: ClusterState,
        scheduler: Scheduler,
        store: Store,
        fleet: Fleet,
        reconciler: Reconciler,
        clock: Clock,
    ) -> None:
        self.kernel = Kernel(state, scheduler)
        self.store = store
        self.clock = clock
        self.reconciler = reconciler
        # Told of each turn: what it stored, or None if it could not, and the wall seconds it took.
        self.turn_observers: list[Callable[[Writes | None, float], None]] = []
        # Raises if a tenant may not store so many more bytes. Assembly sets it.
        self.require_storage: Callable[[str, int], None] = lambda tenant, more_bytes: None
        self._hooks = RunnerHooks(
            reconciler.folders,
            reconciler.registry,
            self._stored,
            self._handle_task_report,
            self._abandon_update,
        )
        self._fleet = fleet
        self._due = asyncio.Event()
        self._committers: list[asyncio.Future[None]] = []
        self._watchers: dict[int, set[asyncio.Event]] = defaultdict(set)
        self._resume_at = 0.0
        fleet.on_report = self._handle
        # How real work ended, by its epoch. Nobody would report it again after a failed commit.
        self._outcomes: dict[int, list[WorkerReport | RunEnded]] = defaultdict(list)
        self._was_undone = False
        # Who cancelled each job, by its number.
        self._unstored_cancels: dict[int, str] = {}
        reconciler.registry.observers.insert(0, self._handle_nodes)
        self._handle_nodes()
        for outcome in reconciler.earlier_outcomes:
            self._handle_task_report(outcome)
        self._brief_trays()

    @property
    def state(self) -> ClusterState:
        return self.kernel.state

    async def run(self) -> None:
        self.reconciler.follow(self.state, self.state.real_jobs.values(), self._hooks)
        while True:
            started = time.monotonic()
            if not self.turn():
                # The trays report again what was undone, so a full disk would be a busy loop.
                await asyncio.sleep(_IDLE_TURN_WALL_S)
            # Resting about as long as a turn takes lets the next group grow under load.
            await asyncio.sleep(min(time.monotonic() - started, _LONGEST_REST_WALL_S))
            wake_wall_s = self.clock.wall_s_until(self.kernel.scheduler.wake_s(self.clock.now_s))
            with suppress(TimeoutError):
                async with asyncio.timeout(min(wake_wall_s, _IDLE_TURN_WALL_S)):
                    await self._due.wait()

    async def commit(self) -> None:
        """Return once every change so far is stored. On `Unavailable` they have been undone."""
        self._committers.append(asyncio.get_running_loop().create_future())
        self._due.set()
        await self._committers[-1]

    async def cancel(self, job: JobRecord, by: str) -> None:
        """A job that may be what fills the disk is stopped even if that cannot be stored yet."""
        self.kernel.cancel(job, by, self.clock.now_s)
        try:
            await self.commit()
        except Unavailable as error:
            is_disk_full = self.state.host and self.state.host.is_disk_full
            if not (is_disk_full and job.id in self.reconciler.writers()):
                raise
            self._unstored_cancels[job.number] = by
            self.reconciler.end(job.id)
            raise Unavailable(
                f"The server's disk is full. {job.id} is being stopped, and shows as cancelled "
                "once there is room to store that.",
                error.reason,
            ) from None

    async def briefed(self) -> None:
        """Return once the trays have said how they are. Nothing is scheduled before that."""
        await self._fleet.briefed()

    def settle(self) -> None:
        """Store any changes now, so that what is read next can never be undone."""
        if self._due.is_set():
            # Other jobs' events and tasks must not be logged under the call that happens to ask.
            contextvars.Context().run(self.turn)

    def turn(self) -> bool:
        """Schedule, store and publish. False if the changes could not be stored."""
        started = time.monotonic()
        writes = self._turn()
        for observe in self.turn_observers:
            observe(writes, time.monotonic() - started)
        return writes is not None

    def _turn(self) -> Writes | None:
        self._due.clear()
        committers, self._committers = self._committers, []
        now_s = self.clock.now_s
        self._repeat_outcomes(now_s)
        self._schedule(now_s)
        writes, orders = self.kernel.take_writes(), self.kernel.take_orders()
        try:
            self.store.save(self.state, writes, now_s)
        except Unavailable as error:
            self._undo(error, writes)
            _resolve(committers, error)
            return None
        _resolve(committers, None)
        self._unstored_cancels.clear()
        for epoch in self._outcomes.keys() - self.state.holder_of.keys():
            del self._outcomes[epoch]
        if writes.spec_changed or self._fleet.is_uneven:
            self._brief_trays()
        else:
            self._fleet.send(orders)
        self.reconciler.follow(self.state, writes.jobs.values(), self._hooks)
        self._publish(writes)
        return writes

    async def ask(self, question: Callable[[], T]) -> T:
        """Put a question to the scheduler, serving other calls while its solver works."""
        while True:
            try:
                return question()
            except NotReady as pending:
                await asyncio.wait([asyncio.wrap_future(pending.future)])

    def admit(self, tenant: str, spec: JobSpec, job_id: str | None = None) -> Admission:
        """For a new job, or a change to `job_id`. May raise `NotReady`."""
        self.state.account(tenant)
        spec, folders = self.reconciler.admit(tenant, spec, job_id), self.reconciler.folders
        if isinstance(spec, CommandSpec | FinetuneSpec) and job_id is None:
            if source_id := spec.resume_from:
                check_source(
                    tenant, spec, source_id, self.find(number_in(source_id, "job")), folders
                )
            self.require_storage(tenant, folders.sizes_bytes.get(source_id or "", 0))
        return self.kernel.admit(tenant, spec)

    def note_disk(self, is_full: bool) -> None:
        if self.state.host and self.state.host.is_disk_full != is_full:
            self.kernel.handle_disk(is_full)
            self._due.set()

    def stop_scheduling(self) -> None:
        """For a server that is stopping, which must start nothing that it could not run."""
        self._resume_at = math.inf

    def scale(self, job: JobRecord, replicas: int, reason: str) -> None:
        self.kernel.scale(job, replicas, reason, self.clock.now_s)
        self._due.set()

    def find(self, number: int) -> JobRecord | None:
        return self.state.jobs.get(number) or self.store.job(number)

    def view(self, job: JobRecord) -> Job:
        waits_for = None
        if job.is_waiting or job.lacks_replicas:
            waits_for = self.kernel.scheduler.refusal(self.state, job, self.clock.now_s)
        ready, sizes = self.reconciler.ready_replicas(job), self.reconciler.folders.sizes_bytes
        pools = self.state.inventory.pools
        return job_view(job, self.confirmed_s(job), waits_for, ready, sizes.get(job.id, 0), pools)

    def confirmed_s(self, job: JobRecord) -> float:
        return self._fleet.confirmed_s(lease.epoch for lease in job.open_leases)

    @contextmanager
    def changes_to(self, number: int) -> Iterator[asyncio.Event]:
        """A flag that each stored change to the job sets. A slow watcher piles nothing up."""
        changed = asyncio.Event()
        self._watchers[number].add(changed)
        try:
            yield changed
        finally:
            self._watchers[number].remove(changed)
            if not self._watchers[number]:
                del self._watchers[number]

    def _schedule(self, now_s: float) -> None:
        loop = asyncio.get_running_loop()
        if loop.time() < self._resume_at or not self._fleet.is_briefed:
            return
        try:
            self.kernel.schedule(now_s)
        except NotReady as pending:
            asyncio.wrap_future(pending.future).add_done_callback(self._solved)
        except Exception:
            # Running jobs and the API matter more than one bad cycle.
            log.exception("scheduling_failed")
            self._resume_at = loop.time() + _IDLE_TURN_WALL_S

    def _solved(self, future: asyncio.Future[object]) -> None:
        if not future.cancelled():
            future.exception()  # The scheduler raises it when it collects the answer.
        self._due.set()

    def _handle(self, report: Report) -> None:
        def handle_tray_report() -> None:
            if isinstance(report, RunEnded) and report.epoch in self.state.hosted:
                self._outcomes[report.epoch].append(report)
            self.kernel.handle_tray_report(report, self.clock.now_s)
            self._due.set()

        if isinstance(report, AlarmRaised):
            (report,) = with_jobs_hit(self.state, [report])
        if isinstance(report, TraysUp):
            self._log_missed(with_jobs_hit(self.state, report.alarms))
        if isinstance(report, RunEnded):
            self.kernel.handle_stopping(report.epoch, self.clock.now_s)
            self.reconciler.once_stopped(report.epoch, handle_tray_report)
        else:
            handle_tray_report()

    def _log_missed(self, standing: Iterable[AlarmRaised]) -> None:
        """Of the alarms that trays start with, some were raised while nobody listened."""
        unstored = self.kernel.writes.alarms
        heard = {(each.pool, each.alarm.key) for each in unstored}
        with suppress(Unavailable):
            unstored += [
                each
                for each in standing
                if (each.pool, each.alarm.key) not in heard and not self.store.is_logged(each)
            ]

    def _handle_task_report(self, report: WorkerReport) -> None:
        if isinstance(report, Exited | Outcome):
            self._outcomes[report.epoch].append(report)
        self.kernel.handle_task_report(report, self.clock.now_s)
        self._due.set()

    def _repeat_outcomes(self, now_s: float) -> None:
        """Only within a turn, so that between turns nobody reads what may be undone again."""
        for number, by in self._unstored_cancels.items():
            if job := self.state.jobs.get(number):
                self.kernel.cancel(job, by, now_s)
        if self._was_undone:
            self._was_undone = False
            for report in chain.from_iterable(self._outcomes.values()):
                if isinstance(report, RunEnded):
                    self.kernel.handle_tray_report(report, now_s)
                else:
                    self.kernel.handle_task_report(report, now_s)

    def _handle_nodes(self) -> None:
        self.kernel.handle_nodes(self.reconciler.registry.capacity, self.clock.now_s)
        self.reconciler.tidy_new_nodes(self.state.hosted, self.state.counters.epoch)
        self._due.set()

    async def _stored(self) -> None:
        with suppress(Unavailable):  # A full disk costs a job its figures, and no more.
            await self.commit()

    def _abandon_update(self, number: int, failed: ServedModels, reason: str) -> bool:
        self._due.set()
        job = self.state.jobs.get(number)
        return bool(job and self.kernel.abandon_update(job, failed, reason, self.clock.now_s))

    def _undo(self, error: Unavailable, writes: Writes) -> None:
        log.error("commit_failed", error=str(error))
        if writes != Writes():
            self.kernel = Kernel(self.store.load(self.state.host)[0], self.kernel.scheduler)
            self._was_undone = True
            self._handle_nodes()
            self._brief_trays()
            self.reconciler.follow(self.state, self.state.real_jobs.values(), self._hooks)

    def _brief_trays(self) -> None:
        orders = self.kernel.orders_in_force(self.clock.now_s)
        self._fleet.reset(self.state.inventory, self.clock, orders)
        self.state.health.lose_contact(self._fleet.down)

    def _publish(self, writes: Writes) -> None:
        for event in writes.events:
            job = writes.jobs[event.job]
            log.info(f"job_{event.type}", job=job.id, state=str(event.state), detail=event.message)
        for raised in writes.alarms:
            alarm, origin = raised.alarm, f"{raised.pool}/{raised.alarm.origin}"
            log.info("alarm", origin=origin, severity=str(alarm.severity), detail=alarm.message)
        for number in writes.jobs.keys() & self._watchers.keys():
            for changed in self._watchers[number]:
                changed.set()


def _resolve(committers: list[asyncio.Future[None]], error: Exception | None) -> None:
    for committer in committers:
        if committer.done():  # Its caller hung up.
            continue
        if error:
            committer.set_exception(error)
        else:
            committer.set_result(None)
