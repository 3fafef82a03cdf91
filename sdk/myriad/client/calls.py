"""The calls about jobs and the cluster."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from myriad import resources
from myriad.access import Caller
from myriad.client.inference_calls import Inference
from myriad.client.parts import Sender, Via, one_call, several_calls
from myriad.client.rpc import Call, Methods, many, one, period, word
from myriad.client.transport import Resume
from myriad.cluster import Cluster, ClusterChange, Usage
from myriad.dates import GivenDate
from myriad.errors import DeadlineExceeded
from myriad.registry import Progress
from myriad.resources import Job, JobEvent, LogChunk
from myriad.specs.any_job import JobChanges, JobSpec
from myriad.specs.loading import ClusterSource, load_cluster
from myriad.specs.real_jobs import is_sweep
from myriad.v1 import access_pb2, cluster_pb2, jobs_pb2, scheduler_pb2
from myriad.validation import validate

_methods = Methods(jobs_pb2, cluster_pb2, scheduler_pb2, access_pb2)
_call, _pages = _methods.call, _methods.pages
_LONG_PLANNING_S = 600.0


class Calls(Inference[Via]):
    @one_call
    def job(self, job_id: str) -> Call[Job]:
        return _call("GetJob", one(Job), id=job_id)

    @one_call
    def jobs(
        self,
        *ids: str,
        state: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        with_archived: bool = False,
    ) -> Call[list[Job]]:
        """The jobs that the caller may see, oldest first.

        `ids` keeps to some jobs, ranges and sweeps, such as `job-7`, `12..20` and `sweep-30`.
        Without them, jobs that ended longer ago than `keep_history` need `with_archived`.
        """
        state = word("state", state, resources.JobState) if state else None
        return _pages(
            "ListJobs",
            Job,
            "jobs",
            ids=ids,
            state=state,
            tenant=tenant,
            user=user,
            with_archived=with_archived,
        )

    @one_call
    def update(self, /, job_id: str, **changes: Any) -> Call[Job]:
        """Change a serving job's `replicas`, `autoscale`, or the model and adapters it `serves`.

        A waiting job's priority, preemptible, time_limit, pool, chips, max_chips and segment may
        change too. An admin may set the time_limit of a job that runs.
        """
        return _call("UpdateJob", one(Job), id=job_id, changes=validate(JobChanges, changes))

    @one_call
    def requeue(self, job_id: str) -> Call[Job]:
        """Stop a running job, which waits again and goes on from its checkpoint. For admins."""
        return _call("RequeueJob", one(Job), False, id=job_id)

    @one_call
    def roll_back(self, job_id: str) -> Call[Job]:
        """Return a serving job to what it served before its last update."""
        return _call("RollBackJob", one(Job), False, id=job_id)

    @one_call
    def cancel(self, job_id: str) -> Call[Job]:
        return _call("CancelJob", one(Job), id=job_id)

    @one_call
    def cancel_many(
        self,
        *ids: str,
        state: str | None = None,
        name: str | None = None,
        tenant: str | None = None,
        user: str | None = None,
        all: bool = False,
        everyone: bool = False,
        validate_only: bool = False,
    ) -> Call[resources.Cancellation]:
        """Cancel the jobs that match all that is given, in one step. `name` may hold `*` and `?`.

        `ids` are as for `jobs`. Ranges, filters and `all` reach only jobs of one tenant, and only
        those of this token's user, unless a lead or an admin sets `user` or `everyone`.
        """
        state = word("state", state, resources.JobState) if state else None
        fields = {"ids": ids, "state": state, "name": name, "tenant": tenant, "all": all}
        fields |= {"user": user, "everyone": everyone, "validate_only": validate_only}
        # Repeated, it would also reach jobs that have come to match since.
        return _call("CancelJobs", one(resources.Cancellation), validate_only, **fields)

    @several_calls
    def pull(
        self: "Calls[Sender]",
        job_id: str,
        path: str = "",
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
        progress: Progress | None = None,
    ) -> resources.PulledFiles:
        """Copy a job's folder, or a path in it, into `out`: by default a folder named for the job.

        A broken pull resumes. Files in `out` that differ are kept and named, unless `overwrite`.
        """
        from myriad.client import job_files

        return job_files.pull(self._transport, job_id, path, out, overwrite, progress)

    @several_calls
    def delete(
        self: "Calls[Sender]", job_id: str, *, progress: Progress | None = None
    ) -> resources.DeletedFiles:
        """Delete an ended job's folder and log. The job and its usage stay."""
        from myriad.client import job_files

        return job_files.delete(self._transport, job_id, progress)

    @one_call
    def metrics(self, job_id: str) -> Call[list[resources.StepMetrics]]:
        """What a real job has measured at each step, such as its loss."""
        return _pages("ListJobMetrics", resources.StepMetrics, "steps", id=job_id)

    @one_call
    def why(self, job_id: str) -> Call[resources.Explanation]:
        """Why a job is not running, what is in its way, and what would start it."""
        return _call("ExplainJob", one(resources.Explanation), id=job_id)

    @one_call
    def observations(self, *, tenant: str | None = None) -> Call[resources.Observations]:
        """Step times that were measured on real pools, and what they correct plans by."""
        return _call("GetObservations", one(resources.Observations), tenant=tenant)

    @one_call
    def defragment(
        self, job_id: str | None = None, *, apply: bool = False
    ) -> Call[resources.Defragmentation]:
        """The cheapest moves that gather scattered free chips. `apply` makes them."""
        read = one(resources.Defragmentation)
        return _call("Defragment", read, not apply, job_id=job_id, validate_only=not apply)

    @one_call
    def cluster(self) -> Call[Cluster]:
        return _call("GetCluster", one(Cluster))

    @one_call
    def apply_cluster(
        self,
        cluster: ClusterSource,
        *,
        validate_only: bool = False,
        etag: str | None = None,
        confirm: bool = False,
    ) -> Call[ClusterChange]:
        """Replace the cluster's pools, tenants and policy while jobs run.

        A change that would delete history, or leave a quota unmet, is refused without `confirm`.
        """
        fields = {"validate_only": validate_only, "etag": etag, "confirm": confirm}
        return _call("ApplyCluster", one(ClusterChange), spec=load_cluster(cluster), **fields)

    @one_call
    def usage(
        self,
        *,
        since_s: float = 0.0,
        until_s: float | None = None,
        start: GivenDate | None = None,
        end: GivenDate | None = None,
        month: str | None = None,
        by: str = "tenant",
        monthly: bool = False,
        tenant: str | None = None,
    ) -> Call[list[Usage]]:
        """Chip-hours and their cost in each pool, by `tenant`, `user` or `job`.

        Give dates, a `month` such as `2027-03`, or a span of cluster time. An `end` without a time
        of day takes in that day. `monthly` splits the rows by calendar month.
        """
        fields = period(start, end, month) | {"since_s": since_s, "until_s": until_s}
        by = word("grouping", by, ("tenant", "user", "job"))
        return _pages("GetUsage", Usage, "usage", by=by, monthly=monthly, tenant=tenant, **fields)

    @one_call
    def whoami(self) -> Call[Caller]:
        """The holder of this client's token."""
        return _call("GetCaller", one(Caller))


def submit(spec: JobSpec, request_id: str | None, validate_only: bool) -> Call[Any]:
    fields = {"request_id": request_id or str(uuid.uuid4()), "validate_only": validate_only}
    if is_sweep(spec):
        return _call("SubmitSweep", many(Job, "jobs"), spec=spec, **fields)
    call = _call("SubmitJob", one(Job), spec=spec, **fields)
    # The server searches layouts for each size, each division of it, and each pool.
    return call.within(_LONG_PLANNING_S) if spec.has_range and spec.pools[1:] else call


def log(job_id: str, follow: bool) -> Resume[LogChunk]:
    return lambda last: _call(
        "ReadJobLog", one(LogChunk), id=job_id, offset=last and last.end_offset, follow=follow
    )


@contextmanager
def watching(job_id: str, after: int, timeout_s: float | None) -> Iterator[Resume[JobEvent]]:
    try:
        yield lambda last: _call(
            "WatchJob", one(JobEvent), id=job_id, after_sequence=last.sequence if last else after
        )
    except DeadlineExceeded:
        raise DeadlineExceeded(f"{job_id} had not ended after {timeout_s} s.") from None
