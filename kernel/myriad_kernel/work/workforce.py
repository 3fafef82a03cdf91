"""Keeps the workers that run in step with the stored leases."""

import asyncio
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import structlog

from myriad.errors import MyriadError
from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import RealJobSpec
from myriad.units import counted, format_duration
from myriad_kernel.nodes import disk
from myriad_kernel.nodes.actors import Actor, left_behind
from myriad_kernel.nodes.node import Node, NodeLost
from myriad_kernel.nodes.processes import kill_strays
from myriad_kernel.nodes.roster import Roster
from myriad_kernel.records import Exit, JobRecord, Lease
from myriad_kernel.state import ClusterState
from myriad_kernel.work import messages as w
from myriad_kernel.work.contract import Runner
from myriad_kernel.work.files import CopiedFiles, collect
from myriad_kernel.work.folders import JobFolders
from myriad_kernel.work.shift import Shift, ShiftHooks

log = structlog.get_logger()

# How long a replica that is merely surplus has to finish its requests.
_DRAIN_WALL_S = 120.0


class Workforce:
    def __init__(self, folders: JobFolders, roster: Roster) -> None:
        self.folders, self.roster = folders, roster
        # By the kind of job. Assembly fills it.
        self.runners: dict[str, Runner[Any]] = {}
        # The workers that the last server left, by their epoch, until their shifts begin.
        self.adopted: dict[int, list[Actor]] = {}
        # How the last server's other work ended.
        self.earlier_outcomes: list[w.Outcome] = []
        self._shifts: dict[int, Shift] = {}
        # Leases whose work is over. They stay open until that is stored, and must not run again.
        self._ended: set[int] = set()
        self._is_closed = False
        self._tidying: dict[str, asyncio.Task[None]] = {}

    async def adopt(self, state: ClusterState) -> None:
        """Keep the workers of leases that still work and have them all. End whatever else runs."""
        for path in self.folders.set_aside_after(state.counters.job):
            log.warning("files_set_aside", detail=f"{path} belongs to no stored job.")
        found = defaultdict(list)
        for actor in left_behind("worker"):
            found[actor.number].append(actor)
        for epoch, actors in found.items():
            job = state.working_under(epoch)
            wanted = list(enumerate(job.lease(epoch).nodes)) if job else []
            is_whole = wanted == sorted((each.rank, each.node) for each in actors)
            if job and is_whole and not job.has_exited:
                self.adopted[epoch] = actors
        for epoch in state.hosted.keys() - self.adopted.keys():
            if (job := state.holder_of[epoch]).has_folder:
                self.earlier_outcomes.append(await self._wind_up(state, job, job.lease(epoch)))
                self._ended.add(epoch)
        for epoch in found.keys() - self.adopted.keys():
            for actor in found[epoch]:
                actor.kill()
        self.tidy_new_nodes(self.adopted, state.counters.epoch)
        await asyncio.gather(*self._tidying.values())

    def tidy_new_nodes(self, live_epochs: Collection[int], last_epoch: int) -> None:
        """A machine that comes back may still hold the files and processes of old leases."""
        for name in self._tidying.keys() - self.roster.nodes.keys():
            self._tidying.pop(name).cancel()
        for name in self.roster.nodes.keys() - self._tidying.keys():
            tidying = self._tidy(self.roster.nodes[name], set(live_epochs), last_epoch)
            self._tidying[name] = asyncio.create_task(tidying)

    def admit(self, tenant: str, spec: JobSpec, job_id: str | None) -> JobSpec:
        if not isinstance(spec, RealJobSpec):
            return spec
        admitted: JobSpec = self.runners[spec.kind].admit(tenant, spec, job_id)
        return admitted

    def follow(self, state: ClusterState, changed: Iterable[JobRecord], hooks: ShiftHooks) -> None:
        """End the shifts whose leases no longer work, and begin those of the changed jobs."""
        if self._is_closed:
            return
        self._ended &= state.holder_of.keys()
        for epoch, shift in self._shifts.items():
            if job := state.working_under(epoch):
                assert isinstance(job.spec, RealJobSpec)
                shift.revise(job.spec)
                if not shift.is_ending:
                    shift.grace_wall_s = state.grace_wall_s(job)
            elif not shift.is_ending or not _may_drain(state, epoch):
                shift.end(_DRAIN_WALL_S * _may_drain(state, epoch))
        for job in (job for job in changed if job.is_real):
            for lease in job.working_leases:
                if lease.epoch not in self._shifts and lease.epoch not in self._ended:
                    self._begin(state, job, lease, hooks)
        while self.adopted:  # Their leases ended while the server was starting.
            for actor in self.adopted.popitem()[1]:
                actor.kill()

    def once_stopped(self, epoch: int, then: Callable[[], None]) -> None:
        """Trays have let go of a lease. It is over only when its workers are gone too."""
        if shift := self._shifts.get(epoch):
            if not shift.is_ending:
                shift.end()
            shift.done.add_done_callback(lambda _: then())
        else:
            then()

    def ready_replicas(self, job: JobRecord) -> int:
        return sum(shift.is_ready for shift in self._shifts_of(job.id)) if job.is_real else 0

    def writers(self) -> dict[str, str]:
        """The jobs that may be writing to their folders, with their tenants."""
        return {shift.job_id: shift.tenant for shift in self._shifts.values() if shift.has_folder}

    def end(self, job_id: str) -> None:
        for shift in self._shifts_of(job_id):
            shift.end()

    def fail(self, job_id: str, error: str) -> None:
        for shift in self._shifts_of(job_id):
            shift.fail(error)

    async def kill(self, job_id: str, error: str) -> None:
        self.fail(job_id, error)
        await asyncio.gather(*(shift.kill() for shift in self._shifts_of(job_id)))

    async def close(self, state: ClusterState, hurry: asyncio.Event) -> None:
        """Work that cannot outlive the server gets its grace period, unless `hurry` is set."""
        self._is_closed = True
        shifts, interrupted = list(self._shifts.values()), []
        for shift in shifts:
            if self.roster.outlives_server and not shift.is_ending:
                shift.leave_running()
                continue
            if not shift.is_ending and (job := state.working_under(shift.epoch)):
                interrupted.append(job)
            shift.end()
        if interrupted:
            _announce(interrupted, max(shift.grace_wall_s for shift in shifts))

        async def kill_if_hurried() -> None:
            await hurry.wait()
            await asyncio.gather(*(shift.kill() for shift in shifts if shift.is_ending))

        killing = asyncio.create_task(kill_if_hurried())
        if shifts:
            await asyncio.wait([shift.done for shift in shifts])
        killing.cancel()

    async def _wind_up(self, state: ClusterState, job: JobRecord, lease: Lease) -> w.Outcome:
        """Stop what is left of a lease that is not adopted, and collect what it wrote."""
        problems = []
        try:
            for epoch in (*lease.earlier_epochs, lease.epoch):
                problems += await self._collect(job, lease, epoch, state.grace_wall_s(job))
        except NodeLost:
            return w.Lost(lease.epoch)
        for problem in problems:
            self.folders.logs.append(job.id, f"[{problem}]")
        if lease.exit is None:
            return w.Lost(lease.epoch)
        return w.outcome_of(lease.epoch, Exit(error=problems[0]) if problems else lease.exit)

    async def _collect(
        self, job: JobRecord, lease: Lease, epoch: int, grace_wall_s: float
    ) -> list[str]:
        copies, kept, roster = {}, self.folders.work(job.id), self.roster
        for name in dict.fromkeys(lease.nodes):
            if (node := roster.nodes.get(name)) and node.folder:
                copies[lease.nodes.index(name)] = CopiedFiles(kept, node, epoch, roster.cache_bytes)
                others = partial(operator.ne, epoch)
                with suppress(NodeLost, MyriadError):
                    await node.call(kill_strays, roster.namespace, others, grace_wall_s)
        return await collect(copies)

    async def _tidy(self, node: Node, live_epochs: set[int], last_epoch: int) -> None:
        if node.folder:
            with suppress(NodeLost, MyriadError):
                limit = self.roster.cache_bytes
                await node.call(disk.remove_stale, node.folder, live_epochs, last_epoch, limit)

    def _begin(self, state: ClusterState, job: JobRecord, lease: Lease, hooks: ShiftHooks) -> None:
        earlier = [] if job.is_resizable else self._shifts_of(job.id, job.resume_from)
        runner, adopted = self.runners[job.spec.kind], self.adopted.pop(lease.epoch, ())
        shift = self._shifts[lease.epoch] = Shift(job, lease, runner, hooks, earlier, adopted)
        shift.grace_wall_s = state.grace_wall_s(job)

        def forget(_: object) -> None:
            del self._shifts[lease.epoch]
            self._ended.add(lease.epoch)

        shift.done.add_done_callback(forget)

    def _shifts_of(self, *job_ids: str | None) -> list[Shift]:
        return [shift for shift in self._shifts.values() if shift.job_id in job_ids]


def _announce(interrupted: list[JobRecord], grace_wall_s: float) -> None:
    fates = {
        job.id: "starts again with the next server" if job.may_rerun else "fails (requeue: false)"
        for job in interrupted
    }
    listed = "; ".join(f"{job_id} {fate}" for job_id, fate in fates.items())
    wait = f" Commands have up to {format_duration(grace_wall_s)} to stop; Ctrl-C kills them now."
    detail = f"Interrupting {counted(len(fates), 'job')}: {listed}.{wait * bool(grace_wall_s)}"
    log.warning("interrupting_jobs", detail=detail)


def _may_drain(state: ClusterState, epoch: int) -> bool:
    job = state.holder_of.get(epoch)
    return job is not None and not job.is_leaving and job.lease(epoch).is_draining
