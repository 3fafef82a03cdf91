"""Drives the kernel in a live server: schedule, store, and only then tell anyone."""

import asyncio
import contextvars
import math
import time
from collections import ChainMap, deque
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import structlog

from myriad.errors import Unavailable
from myriad.resources import Job
from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import ServedModels
from myriad.units import name_ranges
from myriad_kernel.commit import Commit
from myriad_kernel.core.alarm_jobs import with_jobs_hit
from myriad_kernel.core.clock import Clock, Timeline
from myriad_kernel.core.decisions import NotReady, Scheduler
from myriad_kernel.core.host import BudgetNotice
from myriad_kernel.core.kernel import Event, Kernel
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tray_messages import AlarmRaised, Order, TraysDown, TraysLeaving, TraysUp
from myriad_kernel.core.views import job_view
from myriad_kernel.core.writes import Writes
from myriad_kernel.drivers.dispatcher import Dispatcher
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.publisher import Publisher
from myriad_kernel.store.database import ConnectionLost, OutcomeUnknown
from myriad_kernel.store.records import Store
from myriad_kernel.store.writer import Writer
from myriad_kernel.unstored_events import UnstoredEvents, is_dispensable

T = TypeVar("T")
log = structlog.get_logger()

# An idle server still stores its clock this often, which bounds what a crash takes from a job.
_IDLE_TURN_WALL_S = 1.0
_LONGEST_REST_WALL_S = 0.01
_RESTS_IN_A_CROWD = 3
_RECONNECT_WALL_S = 0.2
_ABOUT_CHIPS = (AlarmRaised, TraysDown, TraysLeaving, TraysUp)


class Controller:
    """Handlers change `kernel` and await `commit`. All that changed in between shares one write.

    The loop waits for a write that is quick, so nobody meets it half done. A slow one goes on in
    a thread. Until it ends, nothing is scheduled, drivers' events and callers' changes wait, and
    readers get each job as it is stored. One that lost its connection is made again until the
    database is back, since only the database knows whether it was stored.
    """

    def __init__(
        self,
        state: ClusterState,
        scheduler: Scheduler,
        store: Store,
        driver: Dispatcher,
        folders: JobFolders,
        clock: Clock,
    ) -> None:
        self.kernel = Kernel(state, scheduler)
        self.store, self.driver, self.folders, self.clock = store, driver, folders, clock
        # Told of each turn: what it stored, or None if it could not, and the wall seconds it took.
        self.turn_observers: list[Callable[[Writes | None, float], None]] = []
        # Raises if a tenant may not store so many more bytes. Assembly sets it.
        self.require_storage: Callable[[str, int], None] = lambda tenant, more_bytes: None
        # Raises if a tenant's user may not have that URL called. The caller of webhooks sets it.
        self.check_webhook: Callable[[str, str, str], None] = lambda tenant, user, url: None
        # Raises unless a tenant's user has all of these. Assembly sets it.
        self.check_secrets: Callable[[str, str, Sequence[str]], None] = lambda *_: None
        # Raises if a tenant's job would be refused its setup. Assembly sets it.
        self.check_setup: Callable[[str, JobSpec], Awaitable[None]] = lambda *_: asyncio.sleep(0)
        self.publisher = Publisher()
        self._due = asyncio.Event()
        self._committers: list[asyncio.Future[None]] = []
        self._resume_at = 0.0
        self._unstored_events = UnstoredEvents()
        # Who cancelled each job, by its number.
        self._unstored_cancels: dict[int, str] = {}
        self._writer = Writer(store.engine.dialect.name)
        self._commit: Commit | None = None
        self._runner: object = None
        # Why the commit under way must be made again.
        self.outage: ConnectionLost | None = None
        self._held_events: deque[Event] = deque()
        self._unsent_orders: list[Order] = []

    @property
    def state(self) -> ClusterState:
        return self.kernel.state

    @property
    def timeline(self) -> Timeline:
        return self.state.host.timeline if self.state.host else Timeline()

    def start(self) -> None:
        """Bring the driver in line with the stored state, once every kind of task is known."""
        self.driver.connect(self)
        self._recover()

    async def run(self) -> None:
        self._runner = asyncio.current_task()
        while True:
            started, callers = time.monotonic(), len(self._committers)
            is_stored = self.turn()
            while self._commit:
                is_stored = await self._await_commit(self._commit)
            if not is_stored:
                # The trays report again what was undone, so a full disk would be a busy loop.
                await asyncio.sleep(_IDLE_TURN_WALL_S)
            # A rest lets the next group grow. A caller who is alone would only wait it out.
            rest_wall_s = (time.monotonic() - started) * (_RESTS_IN_A_CROWD if callers > 1 else 1)
            await asyncio.sleep(min(rest_wall_s, _LONGEST_REST_WALL_S))
            wake_wall_s = self.clock.wall_s_until(self.kernel.scheduler.wake_s(self.clock.now_s))
            with suppress(TimeoutError):
                async with asyncio.timeout(min(wake_wall_s, _IDLE_TURN_WALL_S)):
                    await self._due.wait()

    async def commit(self) -> None:
        """Return once every change so far is stored.

        On `Unavailable` they have been undone, unless it is `OutcomeUnknown`.
        """
        if self.outage:
            raise OutcomeUnknown(self.outage.cause)
        self._committers.append(asyncio.get_running_loop().create_future())
        self._due.set()
        await self._committers[-1]

    async def writable(self) -> None:
        """Return when a change may be made, which is after any slow commit."""
        if self._commit:
            await self._commit.is_answered.wait()
        if self.outage:
            raise ConnectionLost(self.outage.cause)

    async def flush(self) -> None:
        """For a server that is stopping: store what can be, whether or not `run` still runs."""
        for _ in range(2):  # The first may only find a commit under way.
            self.turn()
            if self._commit:
                await self._await_commit(self._commit)

    async def cancel(self, jobs: Sequence[JobRecord], by: str) -> None:
        """A job that may be what fills the disk is stopped even if that cannot be stored yet."""
        for job in reversed(jobs):  # Or the later would give the earlier's end as their reason.
            self.kernel.cancel(job, by, self.clock.now_s)
        try:
            await self.commit()
        except Unavailable as error:
            writers = self.driver.tasks.writers()
            stopped = [job for job in jobs if job.id in writers]
            if not (stopped and self.state.host and self.state.host.is_disk_full):
                raise
            self._unstored_cancels |= {job.number: by for job in jobs}
            for job in stopped:
                self.driver.tasks.stop(job.id, None)
            raise Unavailable(
                f"The server's disk is full. {name_ranges(job.id for job in stopped)} is being "
                "stopped, and shows as cancelled once there is room to store that.",
                error.reason,
            ) from None

    def settle(self) -> None:
        """Store any changes now, so that what is read next is stored, unless that is slow."""
        if self._due.is_set():
            # Other jobs' events and tasks must not be logged under the call that happens to ask.
            contextvars.Context().run(self.turn)

    def turn(self) -> bool:
        """Schedule, store and publish. False if the changes are not stored, or not yet."""
        if self._commit:
            return False
        started_s = time.monotonic()
        while self._held_events:
            self._handle(self._held_events.popleft())
        self._due.clear()
        committers, self._committers = self._committers, []
        now_s = self.clock.now_s
        self._redo(now_s)
        self._schedule(now_s)
        writes, orders = self.kernel.take_writes(), self.kernel.take_orders()
        write = self.store.prepare(self.state, writes, now_s)
        self._commit = Commit(writes, orders, committers, started_s, self._writer, write)
        is_stored = self._commit.is_done and self._conclude(self._commit)
        if self._commit and asyncio.current_task() is not self._runner:
            self._due.set()  # `run` sees it through.
        return is_stored

    async def _await_commit(self, commit: Commit) -> bool:
        if self.outage:
            await asyncio.sleep(_RECONNECT_WALL_S)
            if self._commit is commit:
                commit.retry_if_failed()
        await commit.wait()
        return self._commit is commit and commit.is_done and self._conclude(commit)

    def _conclude(self, commit: Commit) -> bool:
        commit.is_answered.set()
        error = commit.error
        if isinstance(error, ConnectionLost):
            if not self.outage:
                log.error("database_lost", detail=error.cause)
            self.outage = error
            commit.fail(OutcomeUnknown(error.cause), self._committers)
            self._observe(None, commit)
            return False
        if self.outage:
            log.info("database_back")
        self._commit = self.outage = None
        if commit.writes.spec_changed:  # As in `_handle`.
            self._held_events = deque(
                each for each in self._held_events if not isinstance(each, _ABOUT_CHIPS)
            )
        if error:
            self._undo(error, commit.writes)
            commit.fail(error, self._committers)
        else:
            commit.succeed()
            self._unstored_cancels.clear()
            self._unstored_events.acknowledge()
            self._tell_drivers(commit.writes, commit.orders)
            self.publisher.publish(commit.writes)
        self._observe(None if error else commit.writes, commit)
        if self._held_events:
            self._due.set()
        return not error

    def _observe(self, stored: Writes | None, commit: Commit) -> None:
        for observe in self.turn_observers:
            observe(stored, time.monotonic() - commit.started_s)

    def _tell_drivers(self, writes: Writes, orders: list[Order]) -> None:
        orders, self._unsent_orders = self._unsent_orders + orders, []
        if (later := self.kernel.writes) != Writes():
            # Drivers read the state, which a change has overtaken. The next commit tells them.
            later.jobs = writes.jobs | later.jobs
            later.spec_changed |= writes.spec_changed
            self._unsent_orders = orders
            self._due.set()
        elif writes.spec_changed or self.driver.needs_recovery:
            self._recover()
        else:
            self.driver.apply(writes.jobs.values(), orders)

    async def ask(self, question: Callable[[], T]) -> T:
        """Put a question to the scheduler, serving other calls while its solver works."""
        while True:
            try:
                return question()
            except NotReady as pending:
                try:
                    await asyncio.wait([asyncio.wrap_future(pending.future)])
                finally:
                    pending.future.cancel()  # If the caller has gone, so may its search.

    def note_disk(self, is_full: bool) -> None:
        if self.state.host and self.state.host.is_disk_full != is_full:
            self.kernel.handle_disk(is_full)
            self._due.set()

    def note_budgets(self, notices: Mapping[str, BudgetNotice], tell_jobs: bool) -> None:
        if self.state.host and self.state.host.budgets != notices:
            self.kernel.handle_budgets(notices, tell_jobs, self.clock.now_s)
            self._due.set()

    def stop_scheduling(self) -> None:
        """For a server that is stopping, which must start nothing that it could not run."""
        self._resume_at = math.inf

    def scale(self, job: JobRecord, replicas: int, reason: str) -> None:
        self.kernel.scale(job, replicas, reason, self.clock.now_s)
        self._due.set()

    def find(self, number: int) -> JobRecord | None:
        job = self.state.jobs.get(number)
        if job is None and self._commit:
            job = self.unstored_jobs.get(number)
        return job or self.store.job(number)

    @property
    def unstored_jobs(self) -> Mapping[int, JobRecord]:
        jobs = self.kernel.writes.jobs
        return ChainMap(jobs, self._commit.writes.jobs) if self._commit else jobs

    def as_stored(self, job: JobRecord) -> JobRecord | None:
        """For a reader that has called `settle`: without what a slow commit has yet to store."""
        return self.store.job(job.number) if job.number in self.unstored_jobs else job

    def find_latest(self, number: int) -> JobRecord | None:
        """For a change that shares the next commit. A job may have left memory since the last."""
        return self.kernel.writes.jobs.get(number) or self.find(number)

    def view(self, job: JobRecord) -> Job:
        waits_for = None
        if (job.is_waiting or job.lacks_replicas) and self.state.jobs.get(job.number) is job:
            waits_for = self.kernel.scheduler.refusal(self.state, job, self.clock.now_s)
        ready, sizes = self.driver.tasks.ready_replicas(job), self.folders.sizes_bytes
        pools = self.state.inventory.pools
        confirmed_s, size_bytes = self.driver.confirmed_s(job), sizes.get(job.id, 0)
        return job_view(job, confirmed_s, waits_for, ready, size_bytes, pools, self.state.host)

    def _schedule(self, now_s: float) -> None:
        loop = asyncio.get_running_loop()
        if loop.time() < self._resume_at or not self.driver.is_ready:
            return
        if self.kernel.writes.spec_changed:  # The drivers have yet to report on the new cluster.
            self._due.set()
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

    # The drivers' listener

    def handle(self, event: Event) -> None:
        if not (self._commit or self._held_events):
            self._handle(event)
        elif not is_dispensable(event, len(self._held_events)):
            self._held_events.append(event)

    def _handle(self, event: Event) -> None:
        if self.kernel.writes.spec_changed and isinstance(event, _ABOUT_CHIPS):
            return  # Chips may have new numbers. The drivers report again after the commit.
        if isinstance(event, AlarmRaised):
            (event,) = with_jobs_hit(self.state, [event])
        if isinstance(event, TraysUp):
            self._log_missed(with_jobs_hit(self.state, event.alarms))
        if self._unstored_events.add(event, self.state):
            self.kernel.handle(event, self.clock.now_s)
        self._due.set()

    async def stored(self) -> None:
        with suppress(Unavailable):
            await self.commit()
        while self.outage and self._resume_at < math.inf:
            await asyncio.sleep(_RECONNECT_WALL_S)
            with suppress(Unavailable):
                await self.commit()

    async def check_hardware(self, epoch: int) -> None:
        self.settle()
        if job := self.state.holder_of.get(epoch):
            chips = self.state.gang_chips(job.lease(epoch).shares)
            await asyncio.gather(*(d.check(its) for d, its in self.driver.split(chips).items()))
            self.settle()

    def abandon_update(self, number: int, failed: ServedModels, reason: str) -> bool:
        self._due.set()
        job = self.state.jobs.get(number)
        return bool(job and self.kernel.abandon_update(job, failed, reason, self.clock.now_s))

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

    # After a failed commit

    def _undo(self, error: Unavailable, writes: Writes) -> None:
        log.error("commit_failed", error=str(error))
        if writes != Writes() or self.kernel.writes != Writes():
            self._unsent_orders = []
            self.kernel = Kernel(self.store.load(self.state.host)[0], self.kernel.scheduler)
            self._unstored_events.undo()
            self._recover()

    def _redo(self, now_s: float) -> None:
        """Only within a turn, so that between turns nobody reads what may be undone again."""
        for number, by in self._unstored_cancels.items():
            if job := self.state.jobs.get(number):
                self.kernel.cancel(job, by, now_s)
        for event in self._unstored_events.take_undone():
            self.kernel.handle(event, now_s)

    def _recover(self) -> None:
        self.driver.recover(self.state, self.clock, self.kernel.orders_in_force(self.clock.now_s))
        self.state.health.lose_contact(self.driver.unreachable)
