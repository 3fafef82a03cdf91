"""`myriad.Client()` has the rights of a user of the app's tenant, and sees only its jobs."""

import myriad
from myriad_toolkit import tool

MOST_JOBS = 5


@tool
def why_waiting(job: str = "") -> str:
    """Explain why a job is waiting, pending or not running. Give its id or name if known."""
    with myriad.Client() as client:
        waiting = client.jobs(state="pending")
        named = [each for each in waiting if job in (each.id, each.name)]
        reasons = [
            f"{each.id} ({each.name}) is waiting. {client.why(each.id).summary}"
            for each in (named or waiting)[:MOST_JOBS]
        ]
    return "\n".join(reasons) or "No job is waiting."


@tool
def free_chips() -> str:
    """Count the free chips in each pool of the cluster."""
    with myriad.Client() as client:
        pools = client.cluster().pools
    return "\n".join(
        f"{pool.name} has {pool.chips_free} of {pool.chips} chips free." for pool in pools
    )


@tool(changes_things=True)
def cancel_job(job_id: str) -> str:
    """Cancel a job, by an id such as job-12."""
    with myriad.Client() as client:
        job = client.cancel(job_id)
    return f"{job.id} ({job.name}) is {job.state}."
