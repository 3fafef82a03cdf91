"""The one way to every model. The HTTP and gRPC ports only translate to this."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing
from dataclasses import replace
from typing import Literal

import numpy as np

from myriad.errors import Conflict, InvalidInput, MyriadError, NotFound, suggest
from myriad.replies import Endpoint, TokenUsage, ToolCall
from myriad.specs.chat import ChatMessage, ChatSpec, EmbedSpec
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving.backend import Backend, Chunk, Embedded, Source, joined
from myriad_modelbuilder.models.serving.concurrency import merged
from myriad_modelbuilder.models.serving.health import CallHealth
from myriad_modelbuilder.models.serving.requests import ChatRequest, Image, Message, total_usage
from myriad_modelbuilder.models.serving.usage import Ledger

# A `raw` prompt gets no chat template. With `score`, the last message is scored and not answered.
Form = Literal["chat", "raw", "score"]

_OWNERS = {"route": "a route", "app": "an app", "plugin": "a plug-in"}
_NO_USAGE = TokenUsage()


class Gateway:
    def __init__(self, ledger: Ledger | None = None) -> None:
        self._ledger = ledger
        self._sources: list[Source] = []
        # By tenant and name. Only plug-ins' is shown, since the other sources know better.
        self._health: defaultdict[tuple[str, str], CallHealth] = defaultdict(CallHealth)

    def add_source(self, source: Source) -> None:
        """Later sources are asked first. The first is the registry's, where a miss is slow."""
        self._sources.insert(0, source)

    def models(self, tenant: str) -> list[Endpoint]:
        listed = (each for source in reversed(self._sources) for each in source.endpoints(tenant))
        by_name = {
            each.name: self._health[tenant, each.name].added_to(each)
            if each.source == "plugin"
            else each
            for each in listed
        }
        return [by_name[name] for name in sorted(by_name)]

    def require_free(
        self, tenant: str, names: Collection[str], is_own: Callable[[Endpoint], bool]
    ) -> None:
        """A name has one owner in its tenant, among all the sources."""
        for taken in self.models(tenant):
            if taken.name in names and not is_own(taken):
                owner = taken.job_id or _OWNERS.get(taken.source, "a remote model")
                raise Conflict(
                    f"The name {taken.name} already belongs to {owner}. Choose another.",
                    "NAME_TAKEN",
                )

    def require_free_for_remote(self, tenant: str, name: str) -> None:
        self.require_free(tenant, [name], lambda its: its.source == "remote")

    def backend(self, tenant: str, name: str) -> Backend:
        """For a backend that stands for others. What it asks of them is not counted again."""
        for source in self._sources:
            if backend := source.backend(tenant, name):
                return backend
        raise self.not_found(tenant, name)

    def not_found(self, tenant: str, name: str) -> NotFound:
        endpoints, registered = self.models(tenant), name.rpartition("/")[2]
        hint = suggest(name, (each.name for each in endpoints)) + " " if endpoints else ""
        hint += "`myriad serve` starts a model." * (not hint.startswith("Did you"))
        for each in endpoints:
            if each.version and registered in (each.version, each.version.partition("@")[0]):
                hint = f"{each.version} is served as {each.name!r}."
        return NotFound(
            f"model: nothing answers as {name[:256]!r}. {hint}".strip(), "MODEL_NOT_FOUND"
        )

    async def chat(
        self, caller: Caller, spec: ChatSpec, stream: bool, choices: int = 1, form: Form = "chat"
    ) -> AsyncGenerator[Chunk, None]:
        """Chunks as they come or, without `stream`, one whole chunk for each choice.

        A chunk's usage and cost are the totals so far, over all choices. Closing stops the model.
        """
        backend = self.backend(tenant := caller.acting_for(spec.tenant), spec.model)
        if backend.capabilities.task == "embedding":
            raise InvalidInput(f"model: {spec.model} makes embeddings, not chat.", "WRONG_TASK")
        if form == "raw" and not backend.capabilities.raw_prompts:
            raise InvalidInput(f"model: {spec.model} takes chats, not raw prompts.", "WRONG_TASK")
        if form == "score" and not backend.capabilities.is_builtin:
            raise InvalidInput(f"model: {spec.model} is not on the builtin engine.", "WRONG_TASK")
        request = _request(spec, caller, form)
        if backend.capabilities.is_builtin and (unknown := request.provider_fields):
            why = f"{spec.model} is served here, and only a provider's model takes further fields"
            raise InvalidInput(f"{unknown[0][:80]}: unknown field. {why}.", "INVALID_SPEC")
        replies = [backend.chat(_variant(request, choice), stream) for choice in range(choices)]
        held: list[list[Chunk]] = [[] for _ in replies]
        totals, health = _Totals(), self._health[tenant, spec.model]
        try:
            async with aclosing(merged(replies)) as chunks:
                async for choice, chunk in chunks:
                    totals.note(choice, chunk)
                    if chunk.delta.finish_reason:
                        health.answered()
                    if chunk.is_progress:
                        continue
                    if stream:
                        yield totals.stamped(choice, chunk)
                    else:
                        held[choice].append(chunk)
        except MyriadError as error:
            health.failed(error)
            raise
        finally:
            if totals.usage:
                self._count(tenant, caller.user, spec.model, backend, totals.usage)
        await self._usage_stored()
        if not stream:
            for choice, reply in enumerate(held):
                yield totals.stamped(choice, joined(reply))

    async def embed(self, caller: Caller, spec: EmbedSpec) -> Embedded:
        backend = self.backend(tenant := caller.acting_for(spec.tenant), spec.model)
        if backend.capabilities.task != "embedding":
            raise InvalidInput(f"model: {spec.model} is for chat, not embeddings.", "WRONG_TASK")
        health = self._health[tenant, spec.model]
        with health.noting_failure():
            embedded = await backend.embed(spec.input)
        health.answered()
        self._count(tenant, caller.user, spec.model, backend, embedded.embeddings.usage)
        await self._usage_stored()
        if spec.dimensions is None:
            return embedded
        vectors = _shortened(embedded.embeddings.vectors, spec.dimensions)
        return replace(embedded, embeddings=replace(embedded.embeddings, vectors=vectors))

    def _count(
        self, tenant: str, user: str, name: str, backend: Backend, usage: TokenUsage
    ) -> None:
        if self._ledger:
            own = usage if backend.capabilities.counts_tokens else _NO_USAGE
            self._ledger.count(tenant, name, own, user)

    async def _usage_stored(self) -> None:
        """A reply ends only after this, so that a crash leaves no whole reply out of the bills."""
        if self._ledger:
            await self._ledger.stored()


class _Totals:
    """What all the choices of a request have used. They share a prompt, which counts once."""

    def __init__(self) -> None:
        self._usages: dict[int, TokenUsage] = {}

    def note(self, choice: int, chunk: Chunk) -> None:
        self._usages[choice] = chunk.delta.usage or self._usages.get(choice, _NO_USAGE)

    @property
    def usage(self) -> TokenUsage | None:
        """None until a model has taken the request."""
        if len(usages := self._usages.values()) < 2:
            return next(iter(usages), None)
        prompt_tokens = max(usage.input_tokens for usage in usages)
        return total_usage(usages).model_copy(update={"input_tokens": prompt_tokens})

    def stamped(self, choice: int, chunk: Chunk) -> Chunk:
        if (usage := self.usage) is chunk.delta.usage and choice == chunk.choice:
            return chunk
        delta = replace(chunk.delta, usage=usage)
        if len(self._usages) > 1:  # A provider's details are of one call.
            delta = replace(delta, extra_fields=delta.extra_fields.model_copy(update={"usage": {}}))
        return Chunk(delta, chunk.origin, choice)


def _request(spec: ChatSpec, caller: Caller, form: Form) -> ChatRequest:
    return ChatRequest(
        messages=tuple(map(_message, spec.messages)),
        tools=tuple(
            tool for tool in spec.tools if not spec.allowed_tools or tool.name in spec.allowed_tools
        ),
        tool_choice=spec.tool_choice,
        parallel_tool_calls=spec.parallel_tool_calls,
        json_schema=spec.json_schema,
        strict=spec.strict,
        max_tokens=spec.max_tokens,
        temperature=spec.temperature,
        top_p=spec.top_p,
        frequency_penalty=spec.frequency_penalty,
        presence_penalty=spec.presence_penalty,
        logit_bias=spec.logit_bias,
        seed=spec.seed,
        stop=spec.stop,
        top_logprobs=spec.top_logprobs if spec.logprobs else None,
        extra_body=spec.extra_body,
        caller=caller.name,
        is_raw=form == "raw",
        scores_reply=form == "score",
    )


def _message(message: ChatMessage) -> Message:
    return Message(
        message.role,
        tuple(Image(part.image) if part.image else part.text or "" for part in message.content),
        tuple(ToolCall(index=at, **vars(call)) for at, call in enumerate(message.tool_calls)),
        message.tool_call_id,
        message.reasoning_content,
        message.extra_fields,
        {at: part.extra_fields for at, part in enumerate(message.content) if part.extra_fields},
    )


def _variant(request: ChatRequest, choice: int) -> ChatRequest:
    """With one seed, all choices would be the same."""
    if choice == 0:
        return request
    seed = None if request.seed is None else (request.seed + choice) % 2**63
    return replace(request, seed=seed, choice=choice)


def _shortened(vectors: list[list[float]], dimensions: int) -> list[list[float]]:
    if dimensions > len(vectors[0]):
        raise InvalidInput(f"dimensions: this model has only {len(vectors[0])}.")
    kept = np.array([vector[:dimensions] for vector in vectors])
    lengths = np.linalg.norm(kept, axis=1, keepdims=True)
    shortened: list[list[float]] = (kept / np.where(lengths > 0, lengths, 1)).tolist()
    return shortened
