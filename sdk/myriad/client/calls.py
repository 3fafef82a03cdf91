"""The calls about jobs and the cluster, for both clients."""

import uuid
from collections.abc import Mapping
from typing import Any

from myriad import resources
from myriad.access import Caller
from myriad.client.rpc import PAGE_SIZE, Call, Methods, Page, many, one, page, word
from myriad.cluster import Cluster, ClusterChange, Usage
from myriad.specs.any_job import JobChanges, JobSpec
from myriad.specs.cluster import ClusterSpec
from myriad.v1 import access_pb2, cluster_pb2, jobs_pb2, scheduler_pb2
from myriad.validation import validate

_call = Methods(jobs_pb2, cluster_pb2, scheduler_pb2, access_pb2).call


def submit(spec: JobSpec, request_id: str | None, validate_only: bool) -> Call[resources.Job]:
    return _call(
        "SubmitJob",
        one(resources.Job),
        spec=spec,
        request_id=request_id or str(uuid.uuid4()),
        validate_only=validate_only,
    )


def job(job_id: str) -> Call[resources.Job]:
    return _call("GetJob", one(resources.Job), id=job_id)


def jobs(state: str | None, tenant: str | None, token: str) -> Call[Page[resources.Job]]:
    return _call(
        "ListJobs",
        page(resources.Job, "jobs"),
        state=word("state", state, resources.JobState) if state else None,
        tenant=tenant,
        page_size=PAGE_SIZE,
        page_token=token,
    )


def update(job_id: str, changes: Mapping[str, Any]) -> Call[resources.Job]:
    checked = validate(JobChanges, changes)
    return _call("UpdateJob", one(resources.Job), id=job_id, changes=checked)


def roll_back(job_id: str) -> Call[resources.Job]:
    return _call("RollBackJob", one(resources.Job), False, id=job_id)


def log(job_id: str, offset: int, follow: bool) -> Call[resources.LogChunk]:
    return _call("ReadJobLog", one(resources.LogChunk), id=job_id, offset=offset, follow=follow)


def metrics(job_id: str, token: str) -> Call[Page[resources.StepMetrics]]:
    read = page(resources.StepMetrics, "steps")
    return _call("ListJobMetrics", read, id=job_id, page_size=PAGE_SIZE, page_token=token)


def cancel(job_id: str) -> Call[resources.Job]:
    return _call("CancelJob", one(resources.Job), id=job_id)


def watch(job_id: str, after_sequence: int) -> Call[resources.JobEvent]:
    return _call("WatchJob", one(resources.JobEvent), id=job_id, after_sequence=after_sequence)


def why(job_id: str) -> Call[resources.Explanation]:
    return _call("ExplainJob", one(resources.Explanation), id=job_id)


def defragment(job_id: str | None, apply: bool) -> Call[resources.Defragmentation]:
    read = one(resources.Defragmentation)
    return _call("Defragment", read, not apply, job_id=job_id, validate_only=not apply)


def cluster() -> Call[Cluster]:
    return _call("GetCluster", one(Cluster))


def apply_cluster(
    spec: ClusterSpec, validate_only: bool, etag: str | None, confirm: bool
) -> Call[ClusterChange]:
    fields = {"validate_only": validate_only, "etag": etag, "confirm": confirm}
    return _call("ApplyCluster", one(ClusterChange), spec=spec, **fields)


def usage(since_s: float, until_s: float | None) -> Call[list[Usage]]:
    return _call(
        "GetUsage",
        many(Usage, "usage"),
        since_s=since_s,
        until_s=until_s,
    )


def whoami() -> Call[Caller]:
    return _call("GetCaller", one(Caller))
