"""Keeps the workers that run in step with the stored leases."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any

from myriad.specs.any_job import JobSpec
from myriad.specs.real_jobs import RealJobSpec
from myriad_kernel.records import JobRecord
from myriad_kernel.state import ClusterState
from myriad_kernel.work.contract import Runner
from myriad_kernel.work.folders import JobFolders
from myriad_kernel.work.shift import Shift, ShiftHooks

# How long a replica that is merely surplus has to finish its requests.
_DRAIN_WALL_S = 120.0


class Workforce:
    def __init__(self, folders: JobFolders) -> None:
        self.folders = folders
        # By the kind of job. Assembly fills it.
        self.runners: dict[str, Runner[Any]] = {}
        self._shifts: dict[int, Shift] = {}

    def admit(self, tenant: str, spec: JobSpec, job_id: str | None) -> JobSpec:
        if not isinstance(spec, RealJobSpec):
            return spec
        admitted: JobSpec = self.runners[spec.kind].admit(tenant, spec, job_id)
        return admitted

    def follow(self, state: ClusterState, changed: Iterable[JobRecord], hooks: ShiftHooks) -> None:
        """End the shifts whose leases no longer work, and begin those of the changed jobs."""
        for epoch, shift in self._shifts.items():
            if job := state.working_under(epoch):
                assert isinstance(job.spec, RealJobSpec)
                shift.revise(job.spec)
            elif not shift.is_ending or not _may_drain(state, epoch):
                shift.end(_DRAIN_WALL_S * _may_drain(state, epoch))
        for job in (job for job in changed if job.is_real):
            for lease in job.working_leases:
                if lease.epoch not in self._shifts:
                    earlier = [] if job.is_resizable else self._shifts_of(job)
                    shift = Shift(job, lease, self.runners[job.spec.kind], hooks, earlier)
                    self._keep(shift)
            if job.is_settled:
                asyncio.get_running_loop().run_in_executor(None, self.folders.clear, job.id)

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
        for shift in self._shifts.values():
            shift.end()
        await asyncio.gather(*(shift.done for shift in self._shifts.values()))

    def _keep(self, shift: Shift) -> None:
        self._shifts[shift.epoch] = shift
        shift.done.add_done_callback(lambda _: self._shifts.pop(shift.epoch))

    def _shifts_of(self, job: JobRecord) -> list[Shift]:
        return [shift for shift in self._shifts.values() if shift.number == job.number]


def _may_drain(state: ClusterState, epoch: int) -> bool:
    job = state.holder_of.get(epoch)
    return job is not None and not job.is_leaving and job.lease(epoch).is_draining
