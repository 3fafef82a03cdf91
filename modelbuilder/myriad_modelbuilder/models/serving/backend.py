"""What stands behind a name at the gateway, and where the gateway looks for names."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from myriad.replies import Endpoint, ExtraFields, joined_calls
from myriad_modelbuilder.models.registry.versions import ResolvedModel, Task
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, Embeddings


@dataclass(frozen=True, slots=True)
class Capabilities:
    """`task` is `vision` for a chat model that also reads images."""

    task: Task
    context_tokens: int | None = None
    tools: bool = True
    logprobs: bool = True
    raw_prompts: bool = True
    # False where it asks the gateway in turn, which counts the tokens under those models' names.
    counts_tokens: bool = True
    # The registered version that these describe, as in an `Origin`.
    version: str = ""
    # Whether Myriad's own engine runs it, which knows no provider's fields.
    is_builtin: bool = False

    @classmethod
    def of(cls, model: ResolvedModel) -> "Capabilities":
        return cls(
            model.task, model.context_tokens, version=model.reference, is_builtin=not model.remote
        )


@dataclass(frozen=True, slots=True)
class Origin:
    """The name that answered, and the registered version behind it."""

    model: str
    version: str = ""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A delta, and who wrote it."""

    delta: Delta
    origin: Origin
    # Which reply it belongs to, when several were asked for.
    choice: int = 0

    @property
    def is_progress(self) -> bool:
        return self.delta.is_progress

    def as_progress(self) -> "Chunk":
        return replace(self, delta=Delta(usage=self.delta.usage))


@dataclass(frozen=True, slots=True)
class Embedded:
    embeddings: Embeddings
    origin: Origin


class Backend(Protocol):
    """Every failure that a caller can act on is a `MyriadError`."""

    @property
    def capabilities(self) -> Capabilities: ...

    def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        """A reply, whose last chunk has a finish reason. Closing it stops the work.

        Without `stream` nobody reads before the end, so a backend may hold text back in order
        to start again. It still yields progress, by which a caller who hangs up is counted.
        """

    async def embed(self, texts: Sequence[str]) -> Embedded: ...


class Source(Protocol):
    """One kind of name, such as those of serving jobs. It is asked on every request."""

    def endpoints(self, tenant: str) -> Iterable[Endpoint]: ...

    def backend(self, tenant: str, name: str) -> Backend | None: ...


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """The chunks of one reply, as one chunk."""
    deltas = [chunk.delta for chunk in chunks]
    whole = Delta(
        text="".join(delta.text for delta in deltas),
        tool_calls=tuple(joined_calls(call for delta in deltas for call in delta.tool_calls)),
        logprobs=tuple(token for delta in deltas for token in delta.logprobs),
        finish_reason=deltas[-1].finish_reason,
        usage=next((delta.usage for delta in reversed(deltas) if delta.usage), None),
        reasoning_content="".join(delta.reasoning_content for delta in deltas),
        extra_fields=ExtraFields.joined([delta.extra_fields for delta in deltas]),
    )
    return replace(chunks[-1], delta=whole)
