"""myriad.v1.JobService."""

import asyncio
import hashlib
import re
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from myriad.errors import Conflict, InvalidInput
from myriad.resources import EventType, JobState, Role
from myriad.specs.any_job import JobChanges
from myriad.specs.loading import JOB_SPEC
from myriad.specs.real_jobs import refuse_previews
from myriad.v1 import jobs_pb2 as pb
from myriad.validation import validate
from myriad.wire.messages import from_message, to_fields, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api import paging
from myriad_kernel.api.rpc import needs
from myriad_kernel.controller import Controller
from myriad_kernel.core.decisions import Admission
from myriad_kernel.core.ids import not_found, number_in
from myriad_kernel.core.records import EventRecord, JobRecord, Submission
from myriad_kernel.core.revisions import rollback_target
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.views import event_view, job_view

_JOB_ID = re.compile(r"\bjob-(\d{1,17})\b")
_HIDDEN = "(hidden)"
_LONGEST_REQUEST_ID = 128
_PROGRESS_WALL_S = 0.25
_STOP_WAIT_WALL_S = 2.0
# Building a page holds up every other call, so very large placements end it early.
_MOST_TRAYS_IN_PAGE = 2_000
# What a watcher that has stopped reading keeps in memory.
_MOST_EVENTS_AT_ONCE = 100
# Each is held in memory until it has ended.
_MOST_JOBS_OF_TENANT = 50_000


def visible_job(controller: Controller, job_id: str, caller: Caller) -> JobRecord:
    """Another tenant's job is not found, rather than forbidden, so that ids reveal nothing."""
    controller.settle()
    job = controller.find(number_in(job_id, "job"))
    if job is None or not caller.may_see(job.tenant):
        raise not_found(job_id, "job")
    return job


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
        controller = self._controller
        spec = from_message(JOB_SPEC, request.spec)
        tenant = caller.acting_for(spec.tenant)
        submission = _submission(request, caller)
        if request.validate_only:
            admission = await controller.ask(lambda: controller.admit(tenant, spec))
            return self._preview(tenant, admission, submission)
        refuse_previews(spec)

        def submit() -> JobRecord:
            if earlier := self._earlier(tenant, submission):
                return earlier
            _require_room_in_queue(controller.state, tenant)
            admission = controller.admit(tenant, spec)
            return controller.kernel.submit(tenant, admission, submission, controller.clock.now_s)

        job = await controller.ask(submit)
        await controller.commit()
        return self._reply(job, caller)

    @needs(Role.VIEWER)
    async def GetJob(self, request: pb.GetJobRequest, caller: Caller) -> pb.Job:
        return self._reply(visible_job(self._controller, request.id, caller), caller)

    @needs(Role.VIEWER)
    async def ListJobs(self, request: pb.ListJobsRequest, caller: Caller) -> pb.ListJobsResponse:
        controller = self._controller
        everyone = caller.role is Role.ADMIN and not request.tenant
        filters = (
            to_fields(request).get("state"),
            None if everyone else caller.acting_for(request.tenant),
        )
        after, size = (
            paging.position(request.page_token, *filters),
            paging.page_size(request.page_size),
        )
        controller.settle()
        numbers = controller.store.job_numbers(after, *filters, most=size + 1)
        page, trays = pb.ListJobsResponse(), 0
        for number in numbers:
            if len(page.jobs) == size or trays > _MOST_TRAYS_IN_PAGE:
                page.next_page_token = paging.token_after(after, *filters)
                break
            if job := controller.find(number):
                page.jobs.append(self._reply(job, caller))
                after, trays = number, trays + len(page.jobs[-1].placement)
        return page

    @needs(Role.USER)
    async def UpdateJob(self, request: pb.UpdateJobRequest, caller: Caller) -> pb.Job:
        changes = from_message(JobChanges, request.changes)
        if not changes.is_about_serving:
            caller.require(Role.ADMIN)
        return await self._change(request.id, caller, lambda job: changes)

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
        job = visible_job(controller, request.id, caller)
        await controller.cancel(job, caller.name)
        # The caller's next move is often to use the chips, so give the trays a moment to let go.
        with controller.changes_to(job.number) as changed, suppress(TimeoutError):
            async with asyncio.timeout(_STOP_WAIT_WALL_S):
                while not job.is_settled:
                    await changed.wait()
                    changed.clear()
        return self._reply(job, caller)

    @needs(Role.VIEWER)
    async def WatchJob(
        self, request: pb.WatchJobRequest, caller: Caller
    ) -> AsyncIterator[pb.JobEvent]:
        controller = self._controller
        number = visible_job(controller, request.id, caller).number
        sequence, progress = max(request.after_sequence, 0), 0.0
        with controller.changes_to(number) as changed:
            while True:
                job = visible_job(controller, request.id, caller)
                changed.clear()
                ended = job.state.ended
                events = []
                if job.events > sequence:
                    events = controller.store.events(number, sequence, _MOST_EVENTS_AT_ONCE)
                for event in events or self._progress_beyond(job, progress):
                    sequence, progress = event.sequence, event.progress
                    reply = to_message(pb.JobEvent, event_view(job, event))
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
            job = visible_job(controller, request.id, caller)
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
        first, size = (
            paging.position(request.page_token, number),
            paging.page_size(request.page_size),
        )
        steps = self._controller.store.metrics(number, first, size + 1)
        token = paging.token_after(steps[size].step, number) if steps[size:] else ""
        page = {"steps": steps[:size], "next_page_token": token}
        return to_message(pb.ListJobMetricsResponse, page)

    async def _change(
        self, job_id: str, caller: Caller, changes_to: Callable[[JobRecord], JobChanges]
    ) -> pb.Job:
        controller = self._controller

        def change() -> JobRecord:
            job = visible_job(controller, job_id, caller)
            spec = validate(JOB_SPEC, job.spec.model_dump() | changes_to(job).as_fields())
            refuse_previews(spec)
            admission = controller.admit(job.tenant, spec, job.id)
            controller.kernel.update(job, admission, caller.name, controller.clock.now_s)
            return job

        job = await controller.ask(change)
        await controller.commit()
        return self._reply(job, caller)

    def _progress_beyond(self, job: JobRecord, shown: float) -> list[EventRecord]:
        time_s = self._controller.driver.confirmed_s(job)
        progress = job.progress_at(time_s)
        if job.state is not JobState.RUNNING or progress <= shown:
            return []
        kind = EventType.PROGRESS
        return [EventRecord(job.number, job.events, kind, job.state, time_s, progress, "")]

    def _earlier(self, tenant: str, submission: Submission) -> JobRecord | None:
        """The job that an earlier request with this id made, stored or about to be."""
        if submission.request_id is None:
            return None
        key = tenant, submission.request_id
        unstored = self._controller.kernel.writes.jobs.values()
        job = next((j for j in unstored if (j.tenant, j.submission.request_id) == key), None)
        if job is None and (number := self._controller.store.job_number_for(*key)):
            job = self._controller.find(number)
        if job and job.submission.digest != submission.digest:
            raise InvalidInput(
                f"request_id: already used for {job.id}, whose spec differs. Use a new id.",
                "REQUEST_ID_REUSED",
            )
        return job

    def _preview(self, tenant: str, admission: Admission, submission: Submission) -> pb.Job:
        job = JobRecord(0, tenant, admission.spec, submission, self._controller.clock.now_s)
        if admission.refusal:
            job.state = JobState.REJECTED
        view = job_view(job, job.submit_s, admission.refusal)
        return to_message(pb.Job, view.model_copy(update={"id": "", "name": job.spec.name}))

    def _reply(self, job: JobRecord, caller: Caller) -> pb.Job:
        reply = to_message(pb.Job, self._controller.view(job))
        reply.reason = redact(self._controller, reply.reason, caller)
        for program in (reply.spec.command, reply.spec.train.program):
            if caller.role is Role.VIEWER and program.env:
                program.env.update(dict.fromkeys(program.env, _HIDDEN))
        if reply.HasField("refusal"):
            reply.refusal.message = redact(self._controller, reply.refusal.message, caller)
        return reply


def _require_room_in_queue(state: ClusterState, tenant: str) -> None:
    jobs, most = state.jobs.values(), _MOST_JOBS_OF_TENANT
    if len(jobs) >= most and sum(job.tenant == tenant for job in jobs) >= most:
        raise Conflict(
            f"Tenant {tenant} has {most:,} jobs that have not ended, and may have no more. "
            "Cancel some, or wait for them.",
            "TOO_MANY_JOBS",
        )


def _submission(request: pb.SubmitJobRequest, caller: Caller) -> Submission:
    if len(request.request_id) > _LONGEST_REQUEST_ID:
        raise InvalidInput(f"request_id: at most {_LONGEST_REQUEST_ID} characters.")
    digest = hashlib.sha256(request.spec.SerializeToString(deterministic=True)).hexdigest()[:32]
    return Submission(caller.name, request.request_id or None, digest)
