"""Each call as data: its method, its request, and how to read its reply."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf import message_factory
from google.protobuf.message import Message
from pydantic import BaseModel

from myriad import resources
from myriad.errors import InvalidInput, suggest
from myriad.specs.cluster import ClusterSpec, FaultSpec, HoldSpec
from myriad.specs.jobs import JobChanges, JobSpec
from myriad.v1 import cluster_pb2, hardware_pb2, jobs_pb2, scheduler_pb2
from myriad.validation import validate
from myriad.wire.messages import from_message, to_fields, to_message

T = TypeVar("T")
R = TypeVar("R", bound=BaseModel)

_METHODS = {
    method.name: method
    for file in (jobs_pb2, cluster_pb2, hardware_pb2, scheduler_pb2)
    for service in file.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}
_PAGE_SIZE = 200


@dataclass(frozen=True)
class Call(Generic[T]):
    path: str
    request: bytes
    read: Callable[[bytes], T]
    # Whether the call may be repeated when it is unknown whether the server acted on it.
    repeatable: bool


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    next_token: str


def _call(
    name: str, read: Callable[[Any], T], repeatable: bool = True, /, **fields: Any
) -> Call[T]:
    method = _METHODS[name]
    reply = message_factory.GetMessageClass(method.output_type)
    try:
        request: Message = to_message(message_factory.GetMessageClass(method.input_type), fields)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{name} cannot carry its arguments: {error}") from None
    return Call(
        f"/{method.containing_service.full_name}/{name}",
        request.SerializeToString(),
        lambda raw: read(reply.FromString(raw)),
        repeatable,
    )


def _one(kind: type[R]) -> Callable[[Message], R]:
    return lambda message: from_message(kind, message)


def _list(kind: type[R], field: str) -> Callable[[Any], list[R]]:
    return lambda reply: list(map(_one(kind), getattr(reply, field)))


def _page(kind: type[R], field: str) -> Callable[[Any], Page[R]]:
    return lambda reply: Page(_list(kind, field)(reply), reply.next_page_token)


def _word(name: str, given: str, choices: Any) -> str:
    if given.lower() not in list(choices):
        words = [str(choice) for choice in choices]
        raise InvalidInput(f"Unknown {name} {given!r}. {suggest(given, words)}")
    return given.lower()


def submit(spec: JobSpec, request_id: str | None, validate_only: bool) -> Call[resources.Job]:
    return _call(
        "SubmitJob",
        _one(resources.Job),
        spec=spec,
        request_id=request_id or str(uuid.uuid4()),
        validate_only=validate_only,
    )


def job(job_id: str) -> Call[resources.Job]:
    return _call("GetJob", _one(resources.Job), id=job_id)


def jobs(state: str | None, tenant: str | None, token: str) -> Call[Page[resources.Job]]:
    return _call(
        "ListJobs",
        _page(resources.Job, "jobs"),
        state=_word("state", state, resources.JobState) if state else None,
        tenant=tenant,
        page_size=_PAGE_SIZE,
        page_token=token,
    )


def update(job_id: str, changes: Mapping[str, Any]) -> Call[resources.Job]:
    checked = validate(JobChanges, changes)
    return _call("UpdateJob", _one(resources.Job), id=job_id, changes=checked)


def cancel(job_id: str) -> Call[resources.Job]:
    return _call("CancelJob", _one(resources.Job), id=job_id)


def watch(job_id: str, after_sequence: int) -> Call[resources.JobEvent]:
    return _call("WatchJob", _one(resources.JobEvent), id=job_id, after_sequence=after_sequence)


def why(job_id: str) -> Call[resources.Explanation]:
    return _call("ExplainJob", _one(resources.Explanation), id=job_id)


def defragment(job_id: str | None, apply: bool) -> Call[resources.Defragmentation]:
    read = _one(resources.Defragmentation)
    return _call("Defragment", read, not apply, job_id=job_id, validate_only=not apply)


def cluster() -> Call[resources.Cluster]:
    return _call("GetCluster", _one(resources.Cluster))


def apply_cluster(
    spec: ClusterSpec, validate_only: bool, etag: str | None
) -> Call[resources.ClusterChange]:
    read = _one(resources.ClusterChange)
    return _call("ApplyCluster", read, spec=spec, validate_only=validate_only, etag=etag)


def create_hold(spec: HoldSpec | Mapping[str, Any]) -> Call[resources.Hold]:
    return _call("CreateHold", _one(resources.Hold), False, spec=validate(HoldSpec, spec))


def holds(token: str) -> Call[Page[resources.Hold]]:
    read = _page(resources.Hold, "holds")
    return _call("ListHolds", read, page_size=_PAGE_SIZE, page_token=token)


def delete_hold(hold_id: str) -> Call[None]:
    return _call("DeleteHold", lambda _: None, False, id=hold_id)


def usage(since_s: float, until_s: float | None) -> Call[list[resources.Usage]]:
    return _call(
        "GetUsage",
        _list(resources.Usage, "usage"),
        since_s=since_s,
        until_s=until_s,
    )


def create_token(tenant: str, role: str, name: str | None) -> Call[str]:
    role = _word("role", role, resources.Role)
    return _call(
        "CreateToken", lambda reply: str(reply.token), False, tenant=tenant, role=role, name=name
    )


def inspect(target: str) -> Call[dict[str, Any]]:
    return _call("InspectHardware", lambda reply: dict(to_fields(reply)["report"]), target=target)


def hardware_events(
    target: str | None, since_s: float, token: str
) -> Call[Page[resources.HardwareEvent]]:
    return _call(
        "ListHardwareEvents",
        _page(resources.HardwareEvent, "events"),
        target=target,
        since_s=since_s,
        page_size=_PAGE_SIZE,
        page_token=token,
    )


def diagnose(subject: str) -> Call[list[resources.Finding]]:
    return _call("Diagnose", _list(resources.Finding, "findings"), subject=subject)


def inject_fault(spec: FaultSpec | Mapping[str, Any]) -> Call[resources.InjectedFault]:
    read = _one(resources.InjectedFault)
    return _call("InjectFault", read, False, spec=validate(FaultSpec, spec))


def repair(target: str) -> Call[list[resources.InjectedFault]]:
    return _call("Repair", _list(resources.InjectedFault, "repaired"), False, target=target)
