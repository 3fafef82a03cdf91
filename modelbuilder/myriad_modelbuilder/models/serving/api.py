"""myriad.v1.InferenceService."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import asdict

from myriad.resources import Role
from myriad.specs.chat import ChatSpec, EmbedSpec
from myriad.v1 import inference_pb2 as pb
from myriad.wire.messages import from_message, to_fields, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.rpc import needs
from myriad_modelbuilder.models.serving.backend import Chunk
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.usage import Ledger


class InferenceService:
    descriptor = pb.DESCRIPTOR.services_by_name["InferenceService"]

    def __init__(self, gateway: Gateway, ledger: Ledger) -> None:
        self._gateway = gateway
        self._ledger = ledger

    @needs(Role.USER, audited=False)
    async def Chat(self, request: pb.ChatRequest, caller: Caller) -> pb.ChatReply:
        spec = from_message(ChatSpec, request)
        tenant = caller.acting_for(spec.tenant)
        chunks = self._gateway.chat(tenant, spec, stream=False, caller=caller.name)
        (whole,) = [chunk async for chunk in chunks]
        return _reply(whole)

    @needs(Role.USER, audited=False)
    async def StreamChat(
        self, request: pb.ChatRequest, caller: Caller
    ) -> AsyncIterator[pb.ChatReply]:
        spec = from_message(ChatSpec, request)
        tenant = caller.acting_for(spec.tenant)
        chunks = self._gateway.chat(tenant, spec, stream=True, caller=caller.name)
        async with aclosing(chunks):
            async for chunk in chunks:
                yield _reply(chunk)

    @needs(Role.USER, audited=False)
    async def Embed(self, request: pb.EmbedRequest, caller: Caller) -> pb.EmbedResponse:
        spec = from_message(EmbedSpec, request)
        embedded = await self._gateway.embed(caller.acting_for(spec.tenant), spec)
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
        everyone = caller.role is Role.ADMIN and not request.tenant
        tenant = None if everyone else caller.acting_for(request.tenant)
        usage = await asyncio.to_thread(self._ledger.totals, tenant, to_fields(request).get("last"))
        return to_message(pb.GetModelUsageResponse, {"usage": usage})


def _reply(chunk: Chunk) -> pb.ChatReply:
    return to_message(pb.ChatReply, asdict(chunk.origin) | vars(chunk.delta))
