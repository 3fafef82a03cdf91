"""Turning a request into jobs: one, or a whole sweep."""

import hashlib
from dataclasses import replace

from myriad.dates import format_date
from myriad.errors import Conflict, InvalidInput
from myriad.specs.any_job import JobSpec
from myriad.specs.jobs import RangedJobSpec
from myriad.specs.real_jobs import CommandSpec, combinations_in, refuse_previews, with_variables
from myriad.units import counted, format_bytes
from myriad.v1 import jobs_pb2 as pb
from myriad_kernel.access import Caller
from myriad_kernel.controller import Controller
from myriad_kernel.core.decisions import Admission
from myriad_kernel.core.dependencies import predecessors
from myriad_kernel.core.ids import number_in
from myriad_kernel.core.records import JobRecord, Submission, SweepMember
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tasks import tasks_of, with_layout_of
from myriad_kernel.drivers.tasks.resuming import check_source

_LONGEST_REQUEST_ID = 128
# Each is held in memory until it has ended.
_MOST_JOBS_OF_TENANT = 50_000
# Every job of a sweep has its own copy of the spec, in the commit and in the reply.
_MOST_SWEEP_BYTES = 32 * 10**6


def submission_of(
    controller: Controller, request: pb.SubmitJobRequest, spec: JobSpec, caller: Caller
) -> Submission:
    if len(request.request_id) > _LONGEST_REQUEST_ID:
        raise InvalidInput(f"request_id: at most {_LONGEST_REQUEST_ID} characters.")
    digest = hashlib.sha256(request.spec.SerializeToString(deterministic=True)).hexdigest()[:32]
    source_id, inherits_secrets = tasks_of(spec).resume_from, False
    source = controller.find_latest(number_in(source_id, "job")) if source_id else None
    if source and caller.may_see(source.tenant):  # Any other is refused as unknown.
        caller.require_folder(source)
        inherits_secrets = source.has_had_secrets
    rights = caller.user, caller.manages_jobs, inherits_secrets
    return Submission(caller.name, request.request_id or None, digest, *rights)


def admit(
    controller: Controller, tenant: str, spec: JobSpec, job_id: str | None = None
) -> Admission:
    """For a new job, or a change to `job_id`. May raise `NotReady`."""
    controller.state.account(tenant)
    spec, folders = controller.driver.tasks.admit(tenant, spec, job_id), controller.folders
    if job_id is not None:
        return controller.kernel.admit(tenant, spec, is_new=False)
    after = predecessors(tenant, spec.after, controller.find_latest)
    if (tasks := tasks_of(spec)).has_folder:
        if source_id := tasks.resume_from:
            source = controller.find_latest(number := number_in(source_id, "job"))
            check_source(tenant, spec, source_id, source, folders, after.awaits(number))
            spec = with_layout_of(spec, source.spec) if source else spec
        copies = len(combinations_in(spec))
        controller.require_storage(tenant, copies * folders.sizes_bytes.get(source_id or "", 0))
    return replace(controller.kernel.admit(tenant, spec), after=after)


def admissions(
    controller: Controller, tenant: str, user: str, spec: JobSpec
) -> list[tuple[Admission, dict[str, str]]]:
    """Each job with its variables. They differ in nothing else, so one verdict serves for all."""
    combinations = combinations_in(spec)
    _require_room(controller.state, tenant, len(combinations))
    _require_future_deadline(controller, spec)
    if combinations[1:]:
        each_bytes = len(with_variables(spec, {}).model_dump_json().encode())
        variables_bytes = sum(len(value) for each in combinations for value in each.values())
        if each_bytes * len(combinations) + variables_bytes > _MOST_SWEEP_BYTES:
            raise InvalidInput(
                f"sweep: its jobs' specs would take more than {format_bytes(_MOST_SWEEP_BYTES)} "
                "together. Move long text from `command` and `env` to `files`."
            )
    admission = admit(controller, tenant, spec)
    controller.check_secrets(tenant, user, tasks_of(spec).secrets)
    if spec.webhook:
        controller.check_webhook(tenant, user, spec.webhook)
    return [
        (replace(admission, spec=with_variables(admission.spec, variables)), variables)
        for variables in combinations
    ]


def submit(
    controller: Controller, tenant: str, spec: JobSpec, submission: Submission
) -> list[JobRecord]:
    """It changes nothing until nothing more can fail, and the next commit stores all the jobs."""
    refuse_previews(spec)
    if first := _earlier(controller, tenant, submission):
        numbers = first.sweep.numbers if first.sweep else [first.number]
        return list(filter(None, map(controller.find_latest, numbers)))
    admitted, jobs = admissions(controller, tenant, submission.user, spec), []
    first_number, now_s = controller.state.counters.job + 1, controller.clock.now_s
    most = spec.max_parallel if isinstance(spec, CommandSpec) else None
    for admission, variables in admitted:
        member = SweepMember(first_number, len(admitted), variables, most) if variables else None
        jobs.append(controller.kernel.submit(tenant, admission, submission, now_s, member))
        submission = replace(submission, request_id=None)  # The first job answers for the rest.
    return jobs


def _earlier(controller: Controller, tenant: str, submission: Submission) -> JobRecord | None:
    """The job that an earlier request with this id made, stored or about to be."""
    if submission.request_id is None:
        return None
    key = tenant, submission.request_id
    unstored = controller.unstored_jobs.values()
    job = next((j for j in unstored if (j.tenant, j.submission.request_id) == key), None)
    if job is None and (number := controller.store.job_number_for(*key)):
        job = controller.find(number)
    if job and job.submission.digest != submission.digest:
        raise InvalidInput(
            f"request_id: already used for {job.id}, whose spec differs. Use a new id.",
            "REQUEST_ID_REUSED",
        )
    return job


def _require_future_deadline(controller: Controller, spec: JobSpec) -> None:
    """The spec cannot check this, since a stored job must open after its deadline too."""
    due_unix_s = spec.deadline_unix_s if isinstance(spec, RangedJobSpec) else None
    if due_unix_s and due_unix_s <= controller.timeline.unix_s(controller.clock.now_s):
        raise InvalidInput(
            f"deadline: {format_date(due_unix_s)} has passed. Give a later one, or leave it out."
        )


def _require_room(state: ClusterState, tenant: str, more: int) -> None:
    jobs, most = state.jobs.values(), _MOST_JOBS_OF_TENANT
    if len(jobs) + more > most and (has := sum(job.tenant == tenant for job in jobs)) + more > most:
        raise Conflict(
            f"Tenant {tenant} has {counted(has, 'job')} that have not ended, and may have no more "
            f"than {most:,}. Cancel some, or wait for them.",
            "TOO_MANY_JOBS",
        )
