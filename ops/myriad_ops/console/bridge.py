"""The gRPC handlers that the page uses, as its calls. Each keeps its own role and audit rule."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from typing import Any

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from starlette.requests import Request

from myriad.wire.messages import from_json_fields, to_fields
from myriad_kernel.access import Caller
from myriad_kernel.api.http import GuardedRoute
from myriad_kernel.api.rpc import Service, relay
from myriad_ops.console.calls import console_call, read_fields

_BRIDGED = {
    "AccessService": ("GetCaller", "ListTokens", "CreateToken", "RevokeToken", "ListAuditEntries"),
    "AppService": (
        "ListApps",
        "GetApp",
        "RollBackApp",
        "ListRuns",
        "GetRun",
        "DecideStep",
        "CancelRun",
    ),
    "ClusterService": ("GetCluster", "GetUsage", "ListHolds"),
    "HardwareService": ("Diagnose", "InspectHardware"),
    "InferenceService": ("ListEndpoints", "GetModelUsage"),
    "JobService": (
        "GetJob",
        "CancelJobs",
        "UpdateJob",
        "RequeueJob",
        "WatchJob",
        "ReadJobLog",
        "ListJobMetrics",
    ),
    "KnowledgeService": ("ListKnowledgeBases", "ListDocuments", "SearchPassages"),
    "RegistryService": ("ListModels", "ListDatasets"),
    "ReservationService": ("CreateReservation", "ListReservations", "DeleteReservation"),
    "RouteService": ("ListRoutes",),
    "SchedulerService": ("ExplainJob", "GetObservations"),
}
_ENOUGH_STREAMED_BYTES = 2**14


def bridged_calls(services: Sequence[Service]) -> Iterator[GuardedRoute]:
    for service in services:
        for name in _BRIDGED.get(service.descriptor.name, ()):
            yield _bridge(service.descriptor.methods_by_name[name], getattr(service, name))


def _bridge(method: Any, handler: Any) -> GuardedRoute:
    async def answer(request: Request, _: Caller) -> Any:
        message = from_json_fields(GetMessageClass(method.input_type), await read_fields(request))
        if method.server_streaming:
            return await _ready_now(relay(request, handler, message))
        return to_fields(await relay(request, handler, message))

    return console_call(method.name, handler.role, answer, handler.audited)


async def _ready_now(stream: AsyncGenerator[Message, None]) -> dict[str, Any]:
    """What a stream gives before it first waits. The page asks again from where that ends."""
    replies, size_bytes = [], 0
    with suppress(TimeoutError):
        async with aclosing(stream), asyncio.timeout(0):
            async for reply in stream:
                replies.append(to_fields(reply))
                if (size_bytes := size_bytes + reply.ByteSize()) >= _ENOUGH_STREAMED_BYTES:
                    break
    return {"replies": replies, "may_have_more": size_bytes >= _ENOUGH_STREAMED_BYTES}
