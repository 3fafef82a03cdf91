"""myriad.v1.JobService."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress

from myriad.errors import Conflict, InvalidInput, NotFound
from myriad.resources import EventType, JobState, Plan, Role
from myriad.sbatch.allocation import SCRIPT_VARIABLE
from myriad.specs.any_job import JobChanges
from myriad.specs.jobs import HIDDEN
from myriad.specs.loading import JOB_SPEC
from myriad.specs.real_jobs import is_sweep
from myriad.v1 import jobs_pb2 as pb
from myriad.wire.messages import from_message, to_fields, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.job_changes import change, extend
from myriad_kernel.api.job_selection import listed_tenants, selected, stored_numbers, to_cancel
from myriad_kernel.api.rpc import needs
from myriad_kernel.api.submitting import admissions, submission_of, submit
from myriad_kernel.controller import Controller
from myriad_kernel.core.decisions import Admission
from myriad_kernel.core.ids import not_found, number_in
from myriad_kernel.core.records import EventRecord, JobRecord, Submission
from myriad_kernel.core.revisions import rollback_target
from myriad_kernel.core.views import event_view, job_view
from myriad_kernel.store.webhooks import webhook_result

_JOB_ID = re.compile(r"\bjob-(\d{1,17})\b")
_PROGRESS_WALL_S = 0.25
_STOP_WAIT_WALL_S = 2.0
# Building a page would hold up every other call, so it pauses, and large placements end it early.
_PAGE_SLICE_WALL_S = 0.002
_MOST_TRAYS_IN_PAGE = 2_000
# What a watcher that has stopped reading keeps in memory.
_MOST_EVENTS_AT_ONCE = 100


def visible_job(controller: Controller, job_id: str, caller: Caller) -> JobRecord:
    """Another tenant's job is not found, rather than forbidden, so that ids reveal nothing."""
    controller.settle()
    if not job_id[-1:].isdecimal():  # People give the name that a model is served as.
        for named in controller.state.jobs_with_tasks.values():
            if job_id and named.spec.name == job_id and named.tenant == caller.tenant:
                problem = f"{job_id[:80]!r} is the name of {named.id}. Give that id."
                raise NotFound(problem, "JOB_NOT_FOUND")
    job = controller.find(number_in(job_id, "job"))
    if job is None or not caller.may_see(job.tenant):
        raise not_found(job_id, "job")
    return job


def managed_job(controller: Controller, job_id: str, caller: Caller, doing: str) -> JobRecord:
    """For every call that changes a job or its folder, or that reaches inside it."""
    job = visible_job(controller, job_id, caller)
    caller.require_owner(job, doing)
    return job


def stored_job(controller: Controller, job_id: str, caller: Caller) -> JobRecord:
    """Only to read: during a slow commit it is a copy, from before what may yet be undone."""
    if job := controller.as_stored(visible_job(controller, job_id, caller)):
        return job
    raise not_found(job_id, "job")


def redact(controller: Controller, text: str, caller: Caller) -> str:
    """The scheduler's words, as in `Preempted by job-12`, without other tenants' ids."""

    def mention(found: re.Match[str]) -> str:
        number = int(found[1])
        if job := controller.find(number):
            is_hidden = not caller.may_see(job.tenant)
        else:  # Only a removed tenant's records are ever deleted.
            is_hidden = 0 < number <= controller.state.counters.job
        return "another tenant's job" if is_hidden else found[0]

    return text if caller.role is Role.ADMIN else _JOB_ID.sub(mention, text)


class JobService:
    descriptor = pb.DESCRIPTOR.services_by_name["JobService"]

    def __init__(self, controller: Controller) -> None:
        self._controller = controller

    @needs(Role.USER)
    async def SubmitJob(self, request: pb.SubmitJobRequest, caller: Caller) -> pb.Job:
        (job,) = await self._submit(request, caller, as_sweep=False)
        return job

    @needs(Role.USER)
    async def SubmitSweep(self, request: pb.SubmitJobRequest, caller: Caller) -> pb.Sweep:
        jobs = await self._submit(request, caller, as_sweep=True)
        return pb.Sweep(id=jobs[0].sweep, jobs=jobs)

    @needs(Role.VIEWER)
    async def GetJob(self, request: pb.GetJobRequest, caller: Caller) -> pb.Job:
        return self._reply(stored_job(self._controller, request.id, caller), caller)

    @needs(Role.VIEWER)
    async def ListJobs(self, request: pb.ListJobsRequest, caller: Caller) -> pb.ListJobsResponse:
        controller = self._controller
        tenants = listed_tenants(controller.state.spec, request.tenant, caller)
        filters = to_fields(request).get("state"), tenants
        asked = (*filters, request.user, request.with_archived, *request.ids)
        after, size = paging.requested(request, *asked)
        among = selected(controller, request.ids, caller).all
        numbers: Iterable[int] = (
            stored_numbers(controller, among, after, *filters, most=size + 1)
            if request.ids
            else controller.store.job_numbers(after, *filters, size + 1, request.with_archived)
        )
        page, trays, resumed_s = pb.ListJobsResponse(), 0, time.monotonic()
        for looked_at, number in enumerate(numbers):
            if time.monotonic() - resumed_s > _PAGE_SLICE_WALL_S:
                await asyncio.sleep(0)
                controller.settle()
                resumed_s = time.monotonic()
            if looked_at == size or trays > _MOST_TRAYS_IN_PAGE:
                page.next_page_token = paging.token_after(after, *asked)
                break
            after, found = number, controller.find(number)
            job = found and controller.as_stored(found)
            if job and filters[0] in (None, job.state) and request.user in ("", job.owner):
                page.jobs.append(self._reply(job, caller))
                trays += len(page.jobs[-1].placement)
        return page

    @needs(Role.USER)
    async def UpdateJob(self, request: pb.UpdateJobRequest, caller: Caller) -> pb.Job:
        changes = from_message(JobChanges, request.changes)
        job = managed_job(self._controller, request.id, caller, "change it")
        if changes.time_limit and changes.is_about_time and not job.is_leaving:
            return self._reply(
                await extend(self._controller, job, changes.time_limit, caller), caller
            )
        return await self._change(request.id, caller, lambda job: changes)

    @needs(Role.ADMIN)
    async def RequeueJob(self, request: pb.RequeueJobRequest, caller: Caller) -> pb.Job:
        controller = self._controller
        job = managed_job(controller, request.id, caller, "requeue it")
        controller.kernel.requeue(job, caller.name, controller.clock.now_s)
        await controller.commit()
        return self._reply(job, caller)

    @needs(Role.USER)
    async def RollBackJob(self, request: pb.RollBackJobRequest, caller: Caller) -> pb.Job:
        def former(job: JobRecord) -> JobChanges:
            if (target := rollback_target(job)) is None:
                raise Conflict(f"{job.id} has served nothing else to return to.", "NO_ROLLBACK")
            return JobChanges(serves=target)

        return await self._change(request.id, caller, former)

    @needs(Role.USER)
    async def CancelJob(self, request: pb.CancelJobRequest, caller: Caller) -> pb.Job:
        controller = self._controller
        job = managed_job(controller, request.id, caller, "cancel it")
        await controller.cancel([job], caller.name)
        # The caller's next move is often to use the chips, so give the trays a moment to let go.
        with controller.publisher.changes_to(job.number) as changed, suppress(TimeoutError):
            async with asyncio.timeout(_STOP_WAIT_WALL_S):
                while not job.is_settled:
                    await changed.wait()
                    changed.clear()
        return self._reply(job, caller)

    @needs(Role.USER)
    async def CancelJobs(self, request: pb.CancelJobsRequest, caller: Caller) -> pb.Cancellation:
        jobs, cancellation = to_cancel(self._controller, request, caller)
        if jobs and not request.validate_only:
            await self._controller.cancel(jobs, caller.name)
        return to_message(pb.Cancellation, cancellation)

    @needs(Role.VIEWER)
    async def WatchJob(
        self, request: pb.WatchJobRequest, caller: Caller
    ) -> AsyncIterator[pb.JobEvent]:
        controller = self._controller
        number = visible_job(controller, request.id, caller).number
        sequence, progress = max(request.after_sequence, 0), 0.0
        with controller.publisher.changes_to(number) as changed:
            while True:
                job = stored_job(controller, request.id, caller)
                changed.clear()
                ended = job.state.ended
                events = []
                if job.events > sequence:
                    events = controller.store.events(number, sequence, _MOST_EVENTS_AT_ONCE)
                for event in events or self._progress_beyond(job, progress):
                    sequence, progress = event.sequence, event.progress
                    reply = to_message(pb.JobEvent, event_view(job, event, controller.timeline))
                    reply.message = redact(controller, reply.message, caller)
                    yield reply
                if len(events) == _MOST_EVENTS_AT_ONCE:
                    continue
                if ended:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(_PROGRESS_WALL_S):
                        await changed.wait()

    @needs(Role.VIEWER)
    async def ReadJobLog(
        self, request: pb.ReadJobLogRequest, caller: Caller
    ) -> AsyncIterator[pb.LogChunk]:
        controller, offset = self._controller, request.offset
        while True:
            job = stored_job(controller, request.id, caller)
            is_last_look = job.is_settled or not request.follow
            while chunk := controller.folders.logs.read(job.id, offset):
                offset = chunk.end_offset
                yield to_message(pb.LogChunk, chunk)
            if is_last_look:
                return
            await asyncio.sleep(_PROGRESS_WALL_S)

    @needs(Role.VIEWER)
    async def ListJobMetrics(
        self, request: pb.ListJobMetricsRequest, caller: Caller
    ) -> pb.ListJobMetricsResponse:
        number = visible_job(self._controller, request.id, caller).number
        first, size = paging.requested(request, number)
        steps = self._controller.store.metrics(number, first, size + 1)
        token = paging.token_after(steps[size].step, number) if steps[size:] else ""
        page = {"steps": steps[:size], "next_page_token": token}
        return to_message(pb.ListJobMetricsResponse, page)

    async def _submit(
        self, request: pb.SubmitJobRequest, caller: Caller, as_sweep: bool
    ) -> list[pb.Job]:
        controller = self._controller
        spec = from_message(JOB_SPEC, request.spec)
        if is_sweep(spec) != as_sweep:
            raise InvalidInput("sweep: a spec with one goes to SubmitSweep, and no other does.")
        tenant = caller.acting_for(spec.tenant)
        await controller.check_setup(tenant, spec)
        submission = submission_of(controller, request, spec, caller)
        if queue := controller.driver.queue:
            await queue.refresh(is_urgent=True)
        if request.validate_only:
            admitted = await controller.ask(
                lambda: admissions(controller, tenant, caller.user, spec)
            )
            scheduler, first = controller.kernel.scheduler, admitted[0][0].spec
            plans = await controller.ask(lambda: scheduler.preview(controller.state, tenant, first))
            previews = [self._preview(tenant, submission, plans, *each) for each in admitted]
            if previews[0].state == pb.JOB_STATE_PENDING:
                job = JobRecord(0, tenant, first, submission, controller.clock.now_s)
                previews[0].batch_script = await controller.ask(lambda: self._script(job))
            return previews
        jobs = await controller.ask(lambda: submit(controller, tenant, spec, submission))
        await controller.commit()
        return [self._reply(job, caller) for job in jobs]

    async def _change(
        self, job_id: str, caller: Caller, changes_to: Callable[[JobRecord], JobChanges]
    ) -> pb.Job:
        controller = self._controller

        def attempt() -> JobRecord:
            job = managed_job(controller, job_id, caller, "change it")
            change(controller, job, changes_to(job), caller)
            return job

        job = await controller.ask(attempt)
        await controller.commit()
        return self._reply(job, caller)

    def _progress_beyond(self, job: JobRecord, shown: float) -> list[EventRecord]:
        time_s = self._controller.driver.confirmed_s(job)
        progress = job.progress_at(time_s)
        if job.state is not JobState.RUNNING or progress <= shown:
            return []
        kind = EventType.PROGRESS
        return [EventRecord(job.number, job.events, kind, job.state, time_s, progress, "")]

    def _preview(
        self,
        tenant: str,
        submission: Submission,
        plans: list[Plan],
        admission: Admission,
        variables: dict[str, str],
    ) -> pb.Job:
        job = JobRecord(0, tenant, admission.spec, submission, self._controller.clock.now_s)
        if admission.refusal:
            job.state = JobState.REJECTED
        elif admission.after.failure:
            job.state, job.reason = JobState.CANCELLED, admission.after.failure
        view = job_view(job, job.submit_s, admission.refusal, host=self._controller.state.host)
        unnamed: dict[str, object] = {"id": "", "name": job.spec.name, "variables": variables}
        unnamed["submit_unix_s"] = None
        if plans and not admission.refusal:
            unnamed |= dict(zip(("plan", "runner_up"), plans, strict=False))
            unnamed |= {"layout": plans[0].layout, "step_s": plans[0].step_s}
        return to_message(pb.Job, view.model_copy(update=unnamed))

    def _script(self, job: JobRecord) -> str:
        controller = self._controller
        scheduler, queue = controller.kernel.scheduler, controller.driver.queue
        request = scheduler.preview_request(controller.state, job, controller.clock.now_s)
        return queue.script(job, request) if queue and request else ""

    def _reply(self, job: JobRecord, caller: Caller) -> pb.Job:
        reply = to_message(pb.Job, self._controller.view(job))
        reply.reason = redact(self._controller, reply.reason, caller)
        if job.spec.webhook and job.state.ended:
            reply.webhook_result = webhook_result(self._controller.store.engine, job.number)
        if caller.role is Role.VIEWER:
            _hide_values(reply)
        elif SCRIPT_VARIABLE in (env := reply.spec.command.env) and job.owner != caller.user:
            # Nobody chose what it took from its owner's shell, and its key lets one run `srun`.
            env.update(dict.fromkeys(env, HIDDEN))
        if reply.HasField("refusal"):
            reply.refusal.message = redact(self._controller, reply.refusal.message, caller)
        return reply


def _hide_values(job: pb.Job) -> None:
    """Any of these may hold a key."""
    programs = job.spec.command, job.spec.train.program, job.spec.serve.engine
    for values in (*(program.env for program in programs), job.variables):
        if values:  # Or the mere write would change the spec's kind.
            values.update(dict.fromkeys(values, HIDDEN))
    if job.spec.webhook:
        job.spec.webhook = HIDDEN
