"""Several jobs in one request: by ids, ranges and sweeps, and by filters."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from myriad.errors import InvalidInput, NotFound
from myriad.resources import Cancellation, JobState, JobSummary, Role
from myriad.specs.cluster import ClusterSpec
from myriad.v1 import jobs_pb2 as pb
from myriad.wire.messages import to_fields
from myriad_kernel.access import Caller
from myriad_kernel.controller import Controller
from myriad_kernel.core.ids import not_found, number_in
from myriad_kernel.core.records import JobRecord

_RANGE = re.compile(r"(?:job-)?([0-9]{1,17})(?:\.\.|-)(?:job-)?([0-9]{1,17})")
_SWEEP = re.compile(r"sweep-([0-9]{1,17})")
_MOST_IDS = 1_000
_LONGEST_PATTERN = 256


class Numbers:
    """A set of job numbers, as ranges that may be very long."""

    def __init__(self, ranges: Sequence[range]) -> None:
        self.ranges: list[range] = []
        for each in sorted(ranges, key=lambda each: each.start):
            if self.ranges and each.start <= (last := self.ranges[-1]).stop:
                self.ranges[-1] = range(last.start, max(last.stop, each.stop))
            else:
                self.ranges.append(each)

    def __contains__(self, number: int) -> bool:
        index = bisect_right(self.ranges, number, key=lambda each: each.start)
        return index > 0 and number in self.ranges[index - 1]


@dataclass(frozen=True)
class Selection:
    # Single jobs and sweeps, each of which the caller may see.
    named: Numbers
    # These and the ranges, which may take in anyone's jobs.
    all: Numbers
    ended: list[JobRecord]


def selected(controller: Controller, ids: Sequence[str], caller: Caller) -> Selection:
    if len(ids) > _MOST_IDS:
        raise InvalidInput(f"ids: at most {_MOST_IDS:,}. Write a range like 12..2000.")
    controller.settle()
    named, ranges, ended = [], [], {}
    for given in dict.fromkeys(each.strip().lower() for each in ids):
        if found := _RANGE.fullmatch(given):
            if not (numbers := range(int(found[1]), int(found[2]) + 1)):
                raise InvalidInput(f"The range {given} runs backwards. Write it like 12..20.")
            ranges.append(numbers)
            continue
        sweep = _SWEEP.fullmatch(given)
        job = controller.find(int(sweep[1]) if sweep else number_in(given, "job"))
        is_seen = job and caller.may_see(job.tenant)
        if sweep and not (job and is_seen and job.begins_sweep):
            hint = "`myriad job ID` names a job's sweep."
            raise NotFound(f"There is no sweep with the id {given!r}. {hint}", "SWEEP_NOT_FOUND")
        if not (job and is_seen):
            raise not_found(given, "job")
        named.append(
            job.sweep.numbers if sweep and job.sweep else range(job.number, job.number + 1)
        )
        if job.state.ended and not sweep:
            ended[job.number] = job
    return Selection(Numbers(named), Numbers([*named, *ranges]), list(ended.values()))


def listed_tenants(spec: ClusterSpec, tenant: str, caller: Caller) -> tuple[str, ...] | None:
    """A tenant that is named comes with those below it. None is every one."""
    if not tenant:
        return caller.listing(None)
    lineages = spec.lineages().items()
    below = (name for name, (_, *above) in lineages if any(it.name == tenant for it in above))
    return (caller.acting_for(tenant), *filter(caller.may_see, below))


def stored_numbers(
    controller: Controller,
    among: Numbers,
    after: int,
    state: str | None,
    tenants: Collection[str] | None,
    most: int,
) -> Iterator[int]:
    """In order, and at most `most` of each range."""
    for each in among.ranges:
        if (count := each.stop - (start := max(each.start, after + 1))) > 0:
            found = controller.store.job_numbers(start - 1, state, tenants, min(most, count))
            yield from filter(each.__contains__, found)


def to_cancel(
    controller: Controller, request: pb.CancelJobsRequest, caller: Caller
) -> tuple[list[JobRecord], Cancellation]:
    """A range or a filter reaches only the caller's own jobs, unless the request says otherwise."""
    state, tenant = to_fields(request).get("state"), caller.acting_for(request.tenant)
    controller.state.account(tenant)
    _check_filters(request, state)
    user = request.user or caller.user
    if (request.everyone or user != caller.user) and not caller.manages_jobs:
        caller.require(Role.LEAD)
    selection, jobs, spared = selected(controller, request.ids, caller), [], 0
    for job in controller.state.jobs.values():
        is_match = (
            not job.state.ended
            and (not request.ids or job.number in selection.all)
            and state in (None, job.state)
            and (not request.name or fnmatchcase(job.spec.name or job.id, request.name))
            and request.user in ("", job.owner)
        )
        is_own = job.tenant == tenant and (request.everyone or job.owner == user)
        if is_match and (is_own or job.number in selection.named):
            jobs.append(job)
        elif is_match and caller.may_see(job.tenant):
            spared += 1
    for job in (*jobs, *selection.ended):
        caller.require_owner(job, "cancel it")
    dependents = controller.state.dependencies.downstream(job.number for job in jobs)
    return jobs, Cancellation(
        jobs=_summaries(jobs),
        dependents=_summaries(list(dependents)),
        already_ended=_summaries(selection.ended),
        others_jobs=spared,
        applied=not request.validate_only,
    )


def _check_filters(request: pb.CancelJobsRequest, state: object) -> None:
    if not (request.ids or request.name or request.user or state or request.all):
        raise InvalidInput("Say which jobs to cancel: give ids, a state, a name, a user or `all`.")
    if state and state not in [each for each in JobState if not each.ended]:
        raise InvalidInput("state: only a job that is pending, running or recovering can be ended.")
    if len(request.name) > _LONGEST_PATTERN:
        raise InvalidInput(f"name: at most {_LONGEST_PATTERN} characters.")


def _summaries(jobs: Sequence[JobRecord]) -> list[JobSummary]:
    return [
        JobSummary(id=job.id, name=job.spec.name or job.id, tenant=job.tenant, state=job.state)
        for job in sorted(jobs, key=lambda job: job.number)
    ]
