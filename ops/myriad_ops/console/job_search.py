"""Finding jobs for the map, whose own data names only the largest."""

import heapq
from contextlib import suppress
from typing import Annotated, Any

from pydantic import Field

from myriad.errors import NotFound
from myriad.validation import Spec
from myriad_kernel.access import Caller
from myriad_kernel.api.jobs import visible_job
from myriad_kernel.controller import Controller
from myriad_kernel.core.records import JobRecord

_MOST_LISTED = 10


class JobSearch(Spec):
    # An id, or a part of a name or of an id.
    text: Annotated[str, Field(max_length=200)] = ""


def find_jobs(controller: Controller, search: JobSearch, caller: Caller) -> dict[str, Any]:
    """The job with that id comes first, even if it has ended, and then those that hold chips."""
    controller.settle()
    state, text = controller.state, search.text.strip().casefold()
    found = {
        job.number: job
        for job in state.jobs.values()
        if caller.may_see(job.tenant) and (text in job.id or text in job.spec.name.casefold())
    }
    exact = None
    with suppress(NotFound):
        exact = visible_job(controller, text, caller)
        found[exact.number] = exact

    def rank(job: JobRecord) -> tuple[bool, bool, bool, int]:
        has_that_name = job.spec.name.casefold() == text
        return job is not exact, not has_that_name, job.number not in state.chips_of, job.number

    return {
        "jobs": list(map(_row, heapq.nsmallest(_MOST_LISTED, found.values(), key=rank))),
        "total": len(found),
        "is_id": exact is not None,
    }


def _row(job: JobRecord) -> dict[str, Any]:
    return {
        "number": job.number,
        "id": job.id,
        "name": job.spec.name,
        "tenant": job.tenant,
        "state": job.state,
    }
