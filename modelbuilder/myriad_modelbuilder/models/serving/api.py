"""myriad.v1.InferenceService."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import asdict
from functools import partial

from myriad.replies import ModelUsage
from myriad.resources import Role
from myriad.specs.chat import ChatSpec, EmbedSpec
from myriad.specs.cluster import ClusterSpec
from myriad.v1 import inference_pb2 as pb
from myriad.wire.messages import from_message, to_fields, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.periods import dates_in, months_in
from myriad_kernel.api.rpc import needs
from myriad_kernel.api.usage import billed_tenants
from myriad_modelbuilder.models.serving.backend import Chunk
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.usage import Ledger


class InferenceService:
    descriptor = pb.DESCRIPTOR.services_by_name["InferenceService"]

    def __init__(
        self, gateway: Gateway, ledger: Ledger, cluster: Callable[[], ClusterSpec]
    ) -> None:
        self._gateway = gateway
        self._ledger = ledger
        self._cluster = cluster

    @needs(Role.USER, audited=False)
    async def Chat(self, request: pb.ChatRequest, caller: Caller) -> pb.ChatReply:
        chunks = self._gateway.chat(caller, from_message(ChatSpec, request), stream=False)
        (whole,) = [chunk async for chunk in chunks]
        return _reply(whole)

    @needs(Role.USER, audited=False)
    async def StreamChat(
        self, request: pb.ChatRequest, caller: Caller
    ) -> AsyncIterator[pb.ChatReply]:
        chunks = self._gateway.chat(caller, from_message(ChatSpec, request), stream=True)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield _reply(chunk)

    @needs(Role.USER, audited=False)
    async def Embed(self, request: pb.EmbedRequest, caller: Caller) -> pb.EmbedResponse:
        embedded = await self._gateway.embed(caller, from_message(EmbedSpec, request))
        return pb.EmbedResponse(
            **asdict(embedded.origin),
            embeddings=[pb.Embedding(values=vector) for vector in embedded.embeddings.vectors],
            usage=to_message(pb.TokenUsage, embedded.embeddings.usage),
        )

    @needs(Role.VIEWER)
    async def ListEndpoints(
        self, request: pb.ListEndpointsRequest, caller: Caller
    ) -> pb.ListEndpointsResponse:
        endpoints = self._gateway.models(caller.acting_for(request.tenant))
        return to_message(pb.ListEndpointsResponse, {"endpoints": endpoints})

    @needs(Role.VIEWER)
    async def GetModelUsage(
        self, request: pb.GetModelUsageRequest, caller: Caller
    ) -> pb.GetModelUsageResponse:
        spec, fields = self._cluster(), to_fields(request)
        tenant = request.tenant and caller.acting_for(request.tenant)
        tenants = billed_tenants(self._ledger.engine, spec, tenant, caller, dated=True)
        first, last = dates_in(request, spec.zone)
        if "last" in fields:
            first = max(first, (time.time() - fields["last"]) // 3600 * 3600)
        totals = partial(self._ledger.totals, tenants, by_user=request.by_user)

        def by_month() -> list[ModelUsage]:
            known = self._ledger.first_unix_s(), time.time()
            return [
                row.model_copy(update={"month": month})
                for month, dates in months_in((first, last), known, spec.zone)
                for row in totals(dates)
            ]

        read = by_month if request.monthly else partial(totals, (first, last))
        return to_message(pb.GetModelUsageResponse, {"usage": await asyncio.to_thread(read)})


def _reply(chunk: Chunk) -> pb.ChatReply:
    return to_message(pb.ChatReply, asdict(chunk.origin) | vars(chunk.delta))
