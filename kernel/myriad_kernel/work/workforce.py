"""Keeps the workers that run in step with the stored leases."""

import asyncio
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from myriad.errors import MyriadError
from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import RealJobSpec
from myriad_kernel.nodes import disk
from myriad_kernel.nodes.actors import Actor, left_behind
from myriad_kernel.nodes.node import Node, NodeLost
from myriad_kernel.nodes.processes import kill_strays
from myriad_kernel.nodes.roster import Roster
from myriad_kernel.records import JobRecord
from myriad_kernel.state import ClusterState
from myriad_kernel.work.contract import Runner
from myriad_kernel.work.files import CopiedFiles
from myriad_kernel.work.folders import JobFolders
from myriad_kernel.work.shift import Shift, ShiftHooks

# How long a replica that is merely surplus has to finish its requests.
_DRAIN_WALL_S = 120.0


class Workforce:
    def __init__(self, folders: JobFolders, roster: Roster) -> None:
        self.folders, self.roster = folders, roster
        # By the kind of job. Assembly fills it.
        self.runners: dict[str, Runner[Any]] = {}
        # The workers that the last server left, by their epoch, until their shifts begin.
        self.adopted: dict[int, list[Actor]] = {}
        self._shifts: dict[int, Shift] = {}
        self._is_closed = False
        self._tidying: dict[str, asyncio.Task[None]] = {}

    async def adopt(self, state: ClusterState) -> None:
        """Keep the workers of leases that still work and have them all. End whatever else runs."""
        found = defaultdict(list)
        for actor in left_behind("worker"):
            found[actor.number].append(actor)
        for epoch, actors in found.items():
            job = state.working_under(epoch)
            wanted = list(enumerate(job.lease(epoch).nodes)) if job else []
            if wanted == sorted((each.rank, each.node) for each in actors):
                self.adopted[epoch] = actors
        for epoch in state.hosted.keys() - self.adopted.keys():
            await self._rescue_folder(state.holder_of[epoch], epoch)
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
        for epoch, shift in self._shifts.items():
            if job := state.working_under(epoch):
                assert isinstance(job.spec, RealJobSpec)
                shift.revise(job.spec)
            elif not shift.is_ending or not _may_drain(state, epoch):
                holder = state.jobs.get(shift.number)
                shift.may_resume = holder is not None and not holder.state.ended
                shift.end(_DRAIN_WALL_S * _may_drain(state, epoch))
        for job in (job for job in changed if job.is_real):
            for lease in job.working_leases:
                if lease.epoch not in self._shifts:
                    earlier = [] if job.is_resizable else self._shifts_of(job)
                    runner, adopted = self.runners[job.spec.kind], self.adopted.pop(lease.epoch, ())
                    self._keep(Shift(job, lease, runner, hooks, earlier, adopted))
            if job.is_settled:
                asyncio.get_running_loop().run_in_executor(None, self.folders.clear, job.id)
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
        return sum(shift.is_ready for shift in self._shifts_of(job)) if job.is_real else 0

    async def close(self) -> None:
        self._is_closed = True
        for shift in self._shifts.values():
            if self.roster.outlives_server and not shift.is_ending:
                shift.leave_running()
            else:
                shift.end()
        if self._shifts:
            await asyncio.wait([shift.done for shift in self._shifts.values()])

    async def _rescue_folder(self, job: JobRecord, epoch: int) -> None:
        """The next attempt gets what the first rank has written, as after any other loss."""
        node = self.roster.nodes.get(job.lease(epoch).nodes[0])
        if node and node.folder and not (job.state.ended or job.is_resizable):
            files = CopiedFiles(self.folders.work(job.id), node, epoch, self.roster.cache_bytes)
            with suppress(NodeLost, MyriadError, OSError):
                await node.call(kill_strays, self.roster.namespace, partial(operator.ne, epoch))
                await files.save()

    async def _tidy(self, node: Node, live_epochs: set[int], last_epoch: int) -> None:
        if node.folder:
            with suppress(NodeLost, MyriadError):
                limit = self.roster.cache_bytes
                await node.call(disk.remove_stale, node.folder, live_epochs, last_epoch, limit)

    def _keep(self, shift: Shift) -> None:
        self._shifts[shift.epoch] = shift
        shift.done.add_done_callback(lambda _: self._shifts.pop(shift.epoch))

    def _shifts_of(self, job: JobRecord) -> list[Shift]:
        return [shift for shift in self._shifts.values() if shift.number == job.number]


def _may_drain(state: ClusterState, epoch: int) -> bool:
    job = state.holder_of.get(epoch)
    return job is not None and not job.is_leaving and job.lease(epoch).is_draining
