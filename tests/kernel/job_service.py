"""The job service over a real controller, store and scheduler, with tasks that start no process."""

import asyncio
from collections import defaultdict
from contextlib import asynccontextmanager

from myriad.resources import Cancellation, Job, Role
from myriad.specs.loading import load_cluster, load_job
from myriad.specs.real_jobs import is_sweep
from myriad.v1 import jobs_pb2 as pb
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import JobService
from myriad_kernel.drivers.tasks.contract import ProgramFailed
from myriad_kernel.store.database import storage_failure
from tests.kernel.drivers import rigs, sites

ADMIN = Caller("admin", "default", Role.ADMIN)
ANN, BOB = (Caller(name, "default", Role.USER) for name in ("ann", "bob"))
LEAD = Caller("lee", "default", Role.LEAD)
VIEWER = Caller("viewer", "default", Role.VIEWER)
OUTSIDER = Caller("ann", "other", Role.USER)
LONG = {"kind": "gang", "chips": 1, "duration": "1000d"}


def exiting(*statuses, **fields):
    """A command that exits with each status in turn. `wait` lasts until the test says."""
    return sites.task("") | {"command": list(map(str, statuses)), "chips": 1} | fields


class Programs:
    def __init__(self):
        # For each job, the files that each of its runs found.
        self.runs = defaultdict(list)
        self.may_stop = asyncio.Event()

    def admit(self, tenant, spec, job_id):
        return spec

    async def run(self, assignment):
        await assignment.create_folder({})
        folder, runs = await assignment.files().folder(), self.runs[assignment.job_id]
        runs.append(sorted(path.name for path in folder.iterdir()))
        (folder / f"{assignment.job_id}.{len(runs)}").touch()
        status = assignment.spec.command[min(len(runs), len(assignment.spec.command)) - 1]
        if status == "wait":
            await self.may_stop.wait()
        elif int(status):
            raise ProgramFailed(f"It exited with status {status}.", int(status))
        return ""


class Site(sites.Site):
    def __init__(self, folder):
        super().__init__(rigs.InProcess(), folder)
        self.scripts = self.commands = Programs()

    @asynccontextmanager
    async def server(self, **cluster):
        async with super().server() as controller:
            self.scripts.may_stop.clear()
            tenants = [{"name": "default", "quota": 12}, {"name": "other", "quota": 4}]
            spec = load_cluster({"pools": [dict(self.rig.pool)], "tenants": tenants} | cluster)
            if spec != controller.state.spec:
                controller.kernel.reconfigure(spec)
                await controller.commit()
                await self.driver.ready()
            self.service = JobService(controller)
            yield controller

    async def send(self, fields, by=ANN, **options):
        spec = load_job(fields)
        request = to_message(pb.SubmitJobRequest, {"spec": spec, **options})
        if not is_sweep(spec):
            return from_message(Job, await self.service.SubmitJob(request, by))
        return [
            from_message(Job, job) for job in (await self.service.SubmitSweep(request, by)).jobs
        ]

    async def job(self, job, by=ANN):
        return from_message(Job, await self.service.GetJob(pb.GetJobRequest(id=job.id), by))

    async def ended(self, job):
        await self.settled(int(job.id.removeprefix("job-")))
        return await self.job(job, ADMIN)

    async def listed(self, *ids, by=ANN, page_size=200):
        found, token = [], ""
        while True:
            request = pb.ListJobsRequest(ids=ids, page_size=page_size, page_token=token)
            page = await self.service.ListJobs(request, by)
            found += [int(job.id.removeprefix("job-")) for job in page.jobs]
            if not (token := page.next_page_token):
                return found

    async def cancel(self, *ids, by=ANN, **fields):
        request = to_message(pb.CancelJobsRequest, {"ids": ids, **fields})
        return from_message(Cancellation, await self.service.CancelJobs(request, by))

    def events(self, job):
        return [event.type for event in self.store.events(int(job.id.removeprefix("job-")), 0)]


def in_loop(test):
    """Runs `async def test(site)`."""

    def running(tmp_path):
        asyncio.run(test(Site(tmp_path / "home")))

    return running


def fail(save):
    raise storage_failure("disk I/O error")
