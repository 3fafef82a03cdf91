"""Changing a job for one who may: any field while it waits, and its time limit while it runs."""

from dataclasses import replace

from myriad.errors import Conflict
from myriad.resources import Role
from myriad.specs.any_job import JobChanges
from myriad.specs.loading import JOB_SPEC
from myriad.specs.real_jobs import refuse_previews
from myriad.validation import validate
from myriad_kernel.access import Caller
from myriad_kernel.api.submitting import admit
from myriad_kernel.controller import Controller
from myriad_kernel.core.ids import not_found
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.tasks import with_layout_for_size
from myriad_kernel.core.time_limits import check_extension


def change(controller: Controller, job: JobRecord, changes: JobChanges, caller: Caller) -> None:
    """May raise `NotReady`, and has then changed nothing."""
    spec = validate(JOB_SPEC, job.spec.model_dump() | changes.as_fields(job.spec))
    refuse_previews(spec)
    if job.attempts or job.resume_from:
        spec = with_layout_for_size(spec, job.spec)
    is_bounded = changes.time_limit and caller.role is not Role.ADMIN
    if is_bounded and (refusal := controller.state.too_long(job.tenant, spec)):
        raise Conflict(f"{job.id} could then never run. {refusal}", "WOULD_NEVER_RUN")
    admission = admit(controller, job.tenant, spec, job.id)
    controller.kernel.update(job, admission, caller.name, controller.clock.now_s)
    # What a lead has put above colleagues' jobs is this job as it was.
    if changes.priority is not None or not (caller.manages_jobs or changes.is_about_serving):
        job.submission = replace(job.submission, may_preempt_colleagues=caller.manages_jobs)


async def extend(controller: Controller, job: JobRecord, limit: float, caller: Caller) -> JobRecord:
    """Another queue that has the last word is asked first."""
    caller.require(Role.ADMIN)
    check_extension(controller.state, job, limit, controller.clock.now_s)
    lease, queue = job.open_leases[0], controller.driver.queue
    if queue and lease.request is not None:
        await queue.set_time_limit(lease, limit)
        if (latest := controller.find_latest(job.number)) is None:
            raise not_found(job.id, "job")
        job = latest
    controller.kernel.extend(job, limit, caller.name, controller.clock.now_s)
    await controller.commit()
    return job
