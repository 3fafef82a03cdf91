"""Answers a request through a route: escalating, falling back, and adding up the cost."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

import structlog

from myriad.errors import InvalidInput, MyriadError, Overloaded, Unavailable
from myriad.replies import TokenUsage
from myriad_modelbuilder.models.routing.cache import ReplyCache, cache_key
from myriad_modelbuilder.models.routing.chooser import confidence_of
from myriad_modelbuilder.models.routing.route import (
    LiveRoute,
    ModelAttempt,
    RouteMember,
    ServedMember,
)
from myriad_modelbuilder.models.serving.backend import Capabilities, Chunk, Embedded, joined
from myriad_modelbuilder.models.serving.requests import ChatRequest, total_usage

log = structlog.get_logger()

Chunks = AsyncGenerator[Chunk, None]


class Bill:
    """What all the calls for one request have used and cost, whether or not they answered it."""

    def __init__(self) -> None:
        self._calls: list[tuple[RouteMember, TokenUsage]] = []

    def open(self, member: RouteMember) -> None:
        self._calls.append((member, TokenUsage()))
        member.spent += member.call_price or 0

    def stamped(self, chunk: Chunk) -> Chunk:
        """The latest call's chunk, with the usage and the cost of them all."""
        member, before = self._calls[-1]
        if chunk.delta.usage:
            self._calls[-1] = member, chunk.delta.usage
            member.spent += member.cost_of(chunk.delta.usage) - member.cost_of(before)
        priced = all(member.call_price is not None for member, _ in self._calls)
        cost = sum(member.cost_of(usage) for member, usage in self._calls) if priced else None
        total = total_usage([usage for _, usage in self._calls]).model_copy(update={"cost": cost})
        return Chunk(replace(chunk.delta, usage=total), chunk.origin)

    @property
    def is_itemised(self) -> bool:
        """Whether the latest call has told its usage so far. Providers tell it only at the end."""
        return self._calls[-1][1].input_tokens > 0


@dataclass(frozen=True)
class RouteBackend:
    route: LiveRoute
    cache: ReplyCache
    # What it takes beyond plain chat depends on its models, and is settled for each request.
    capabilities = Capabilities("chat")

    async def embed(self, texts: Sequence[str]) -> Embedded:
        raise InvalidInput(f"model: {self.route.name} is for chat, not embeddings.", "WRONG_TASK")

    def chat(self, request: ChatRequest, stream: bool) -> Chunks:
        if self.route.cache_s:
            return self._remembered(request, stream, self.route.cache_s)
        return self._answer(request, stream)

    async def _remembered(self, request: ChatRequest, stream: bool, keep_s: float) -> Chunks:
        key = cache_key(self.route.identity, request)
        if (reply := self.cache.get(key)) and self.route.still_serves(reply.origin):
            self.route.cache_hits += 1
            extra = reply.delta.extra_fields.model_copy(update={"usage": {}})
            unpaid = replace(reply.delta, usage=TokenUsage(cost=0.0), extra_fields=extra)
            yield replace(reply, delta=unpaid)
            return
        said = []
        async with aclosing(self._answer(request, stream)) as chunks:
            async for chunk in chunks:
                said.append(chunk)
                if chunk.delta.finish_reason:
                    self.cache.put(key, joined(said), keep_s)
                yield chunk

    async def _answer(self, request: ChatRequest, stream: bool) -> Chunks:
        bill = Bill()
        failures: dict[RouteMember, MyriadError] = {}
        for attempt in self.route.attempts(request):
            member, begun = attempt.served.member, False
            if member in failures:
                continue
            try:
                async with aclosing(_reply(attempt, request, stream, bill)) as reply:
                    async for chunk in reply:
                        begun = begun or not chunk.is_progress
                        member.answered += chunk.delta.finish_reason is not None
                        yield chunk
            except MyriadError as error:
                member.failed += 1
                if begun:
                    raise  # What the client has read cannot be taken back.
                failures[member] = error
                names = {"tenant": self.route.tenant, "route": self.route.name}
                log.info("route_fell_back", **names, model=member.spec.name, reason=error.reason)
                continue
            if begun:
                return
            member.escalated += 1
        raise _all_failed(self.route.name, failures)


def _reply(attempt: ModelAttempt, request: ChatRequest, stream: bool, bill: Bill) -> Chunks:
    if attempt.least_confidence is not None:
        return _if_sure(attempt.served, request, attempt.least_confidence, bill)
    reply = _call(attempt.served, request, bill, stream=stream, shown=stream)
    return reply if stream else _if_whole(reply)


async def _call(
    served: ServedMember, request: ChatRequest, bill: Bill, *, stream: bool, shown: bool
) -> Chunks:
    """One model's chunks. Its timeout runs until a client is `shown` one, or else to the end."""
    timeout_s = served.member.spec.timeout
    deadline = timeout_s and asyncio.get_running_loop().time() + timeout_s
    taken = False
    async with aclosing(served.backend.chat(request, stream)) as reply:
        while True:
            try:
                async with asyncio.timeout_at(deadline):
                    chunk = await anext(reply, None)
            except TimeoutError:
                served.member.timed_out = f"It took over {timeout_s:g} s."
                raise Unavailable(served.member.timed_out, "MODEL_TIMED_OUT") from None
            if chunk is None:
                served.member.timed_out = ""
                return
            if not taken:
                taken = True
                bill.open(served.member)
            if shown and not chunk.is_progress:
                deadline = None
            yield bill.stamped(chunk)


async def _if_whole(reply: Chunks) -> Chunks:
    """Progress, and then the whole reply, so that one which breaks off can be replaced."""
    chunks = []
    async with aclosing(reply):
        async for chunk in reply:
            chunks.append(chunk)
            yield chunk.as_progress()
    yield joined(chunks)


async def _if_sure(served: ServedMember, request: ChatRequest, least: float, bill: Bill) -> Chunks:
    """Progress, and then the whole reply only if its least likely token was likely enough."""
    with_logprobs = replace(request, top_logprobs=request.top_logprobs or 0)
    chunks, doubted = [], False
    async with aclosing(_call(served, with_logprobs, bill, stream=True, shown=False)) as reply:
        async for chunk in reply:
            chunks.append(chunk)
            yield chunk.as_progress()
            tokens = chunk.delta.logprobs
            doubted |= bool(tokens) and confidence_of(t.logprob for t in tokens) < least
            if doubted and bill.is_itemised:
                return  # No later token can raise it, so none is paid for.
    whole = joined(chunks)
    if confidence_of(token.logprob for token in whole.delta.logprobs) >= least:
        wanted = whole.delta.logprobs if request.top_logprobs is not None else ()
        yield replace(whole, delta=replace(whole.delta, logprobs=wanted))


def _all_failed(route: str, failures: dict[RouteMember, MyriadError]) -> MyriadError:
    """The request is at fault only if every model says so."""
    said = " ".join(f"{member.spec.name}: {error}" for member, error in failures.items())
    message, errors = f"No model of {route} could answer. {said}", list(failures.values())
    for kind in (InvalidInput, Overloaded):
        if all(isinstance(error, kind) for error in errors):
            return kind(message, errors[-1].reason)
    return Unavailable(message, "NO_MODEL")
