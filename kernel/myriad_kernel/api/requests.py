"""What can be told of a gRPC request without knowing its method."""

from typing import Any

from google.protobuf.message import DecodeError, Message

from myriad.errors import InvalidInput
from myriad.units import name_ranges
from myriad.v1.access_pb2 import Confirmation, DeleteSecretRequest, SetSecretRequest
from myriad.v1.cluster_pb2 import ClusterChange, Hold
from myriad.v1.jobs_pb2 import Cancellation
from myriad.wire.messages import to_fields

# Only these are read, so that no prompt, key or document can reach the audit log.
_NAMING_FIELDS = ("id", "reference", "job_id", "base", "app", "name", "target", "targets", "digest")
_NESTING_FIELDS = ("spec", "details")
# Merely converting millions of items would stall the server.
_MOST_ITEMS = 40_000


def parsed(kind: type[Message], raw: bytes) -> Message:
    try:
        request = kind.FromString(raw)
    except DecodeError:
        raise InvalidInput(f"The request is not a {kind.DESCRIPTOR.full_name}.") from None
    if len(raw) > _MOST_ITEMS:  # Each item takes a byte at least.
        _count_items(request)
    return request


def subject_of(message: Any) -> str:
    """What a request or a reply is about, such as `job-12` or `vision/support@3`."""
    if isinstance(message, SetSecretRequest | DeleteSecretRequest):
        return ""  # The name may be a misplaced value. The reply has it, if it is good.
    if isinstance(message, ClusterChange):
        return "; ".join(message.changes[:20])
    if isinstance(message, Confirmation):
        return ", ".join([*(token.id for token in message.tokens), *message.links][:50])
    if isinstance(message, Cancellation):
        return name_ranges(job.id for job in message.jobs)
    if isinstance(message, Hold):  # Its id alone says nothing once it has ended.
        spec = to_fields(message.spec)
        return f"{message.id}: {spec['mode']} {', '.join(spec['targets'][:20])}"
    given = {field.name: value for field, value in message.ListFields()}
    for name in _NAMING_FIELDS:
        if value := given.get(name):
            named = value if isinstance(value, str) else ", ".join(map(str, value[:20]))
            return f"{given['tenant']}/{named}" if "tenant" in given and name != "id" else named
    nested = (given[name] for name in _NESTING_FIELDS if isinstance(given.get(name), Message))
    return next(map(subject_of, nested), "")


def _count_items(request: Message) -> None:
    unread, items = [request], 0
    while unread:
        for field, value in unread.pop().ListFields():
            if field.is_repeated and (items := items + len(value)) > _MOST_ITEMS:
                raise InvalidInput(
                    f"{field.name}: the request holds far too many items.", "REQUEST_TOO_LARGE"
                )
            if field.message_type is None:
                continue
            if not field.is_repeated:
                unread.append(value)
            else:
                inner = value.values() if field.message_type.GetOptions().map_entry else value
                unread += (each for each in inner if isinstance(each, Message))
