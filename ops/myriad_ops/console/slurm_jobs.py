"""A job's place in Slurm's queue."""

import re
from typing import Any

from myriad_kernel.core.records import JobRecord
from myriad_kernel.drivers.slurm import reasons

_ID = re.compile(r"\bSlurm job (\d+)")


def slurm_job(job: JobRecord) -> dict[str, Any] | None:
    """Only while it waits there. It says no more than `myriad why`, whose words it is read from."""
    if (request := job.request) is None:
        return None
    found = _ID.search(request.known_as or (request.refusal.message if request.refusal else ""))
    if not found:
        return {"pool": request.pool, "id": None, "state": None}
    is_starting = request.granted or request.refusal == reasons.starting(int(found[1]))
    return {"pool": request.pool, "id": found[1], "state": "starting" if is_starting else "pending"}
