"""Forecasts in a live server: one at a time, in another process, and shared among callers."""

import asyncio
import contextvars
from functools import partial

import structlog

from myriad.errors import Unavailable
from myriad_kernel.controller import Controller
from myriad_kernel.core.writes import Writes
from myriad_modelbuilder.scheduler.forecast import simulation
from myriad_modelbuilder.scheduler.forecast.simulation import Forecast, run_forward
from myriad_modelbuilder.scheduler.forecast.snapshot import ClusterSnapshot, copy_job
from myriad_modelbuilder.scheduler.queue.awaited_stops import stopping_leases
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.scheduler.solver import ProcessSolver

log = structlog.get_logger()

_MOST_CPU_S = 3.0
_LONGEST_WAIT_WALL_S = 15.0
_JOBS_IN_A_SLICE = 30


class Forecaster:
    def __init__(self, controller: Controller, scheduler: Scheduler) -> None:
        self._controller = controller
        self._scheduler = scheduler
        # Not one of the scheduler's own, where it would delay admissions or starts.
        self._process: ProcessSolver | None = None
        self._running: asyncio.Task[bool] | None = None
        self._callers = 0
        self._copies: dict[int, bytes] = {}
        self._state = controller.state
        self._hardware: object = None
        # The measured ends of real jobs, by job number.
        self._ends_s: dict[int, float] = {}
        # Counts the changes that could move a start, and how many the latest forecast knew of.
        self._changes = 0
        self._changes_seen = -1
        self._latest = Forecast({})
        controller.turn_observers.append(self._note)

    async def forecast(self) -> Forecast:
        """One that knows of every change before this call, or an empty one if that takes long."""
        self._controller.settle()
        changes = self._changes
        self._callers += 1
        try:
            async with asyncio.timeout(_LONGEST_WAIT_WALL_S):
                while self._changes_seen < changes:
                    if self._running is None or self._running.done():
                        # It serves every caller, so it is not logged under this one.
                        context = contextvars.Context()
                        self._running = asyncio.create_task(self._renew(), context=context)
                    if not await asyncio.shield(self._running):
                        return Forecast({})
        except TimeoutError:
            return Forecast({})
        except asyncio.CancelledError:
            if self._callers == 1 and self._running:
                self._running.cancel()
                self._running = None
            raise
        finally:
            self._callers -= 1
        return self._latest

    def close(self) -> None:
        if self._running:
            self._running.cancel()
        if self._process:
            self._process.close()

    def _note(self, writes: Writes | None, _wall_s: float) -> None:
        state = self._controller.state
        hardware = (state.health.unusable, state.health.down, state.host)
        if writes is None or state is not self._state:
            self._state = state
            self._copies.clear()
            self._changes += 1
            return
        for number, job in writes.jobs.items():
            self._copies.pop(number, None)
            self._changes += self._ends_s.pop(number, None) != job.measured_end_s
            if job.measured_end_s is not None:
                self._ends_s[number] = job.measured_end_s
        if hardware != self._hardware or _could_move_a_start(writes):
            self._hardware = hardware
            self._changes += 1

    async def _renew(self) -> bool:
        """False if its process died. The next caller then tries again."""
        changes = self._changes
        try:
            await self._copy_jobs()
            changes, now_s = self._changes, self._controller.clock.now_s
            scheduler = self._scheduler
            snapshot = ClusterSnapshot.of(
                scheduler.cache, now_s, self._copies, scheduler.is_cycle_due
            )
            question = partial(run_forward, snapshot, most_cpu_s=_MOST_CPU_S)
            # Most servers are never asked, so the process starts only now.
            process = self._process = self._process or ProcessSolver(simulation.__name__)
            self._latest = await self._controller.ask(
                lambda: process.answer(changes, lambda: question)
            )
            log.info("forecast_made", jobs=len(snapshot.jobs), complete=self._latest.is_complete)
        except Unavailable as error:
            log.warning("forecast_failed", detail=str(error))
            return False
        except Exception:
            # The rest of an explanation is worth having without it.
            log.exception("forecast_failed")
            self._latest = Forecast({})
        self._changes_seen = changes
        return True

    async def _copy_jobs(self) -> None:
        """A slice at a time, until so few have changed since that a snapshot can copy them."""
        while True:
            self._controller.settle()
            stale = list(self._state.jobs.keys() - self._copies.keys())
            for first in range(0, len(stale), _JOBS_IN_A_SLICE):
                if first:
                    await asyncio.sleep(0)
                jobs = map(self._state.jobs.get, stale[first : first + _JOBS_IN_A_SLICE])
                self._copies.update((job.number, copy_job(job)) for job in jobs if job)
            if len(stale) <= _JOBS_IN_A_SLICE:
                return


def _could_move_a_start(writes: Writes) -> bool:
    """A real job's steps do so only through its measured end."""
    return bool(writes.events or writes.leases or writes.holds) or any(
        not job.tasks.reports_progress or job.has_exited or stopping_leases(job)
        for job in writes.jobs.values()
    )
