"""The clients' calls to models."""

from collections.abc import AsyncGenerator, Coroutine, Generator, Sequence
from typing import Any, Literal, Unpack, overload

from myriad.client import inference_calls as calls
from myriad.client.inference_calls import ChatOptions, Prompt
from myriad.client.transport import AsyncTransport, Transport
from myriad.replies import Embeddings, Endpoint, ModelUsage, Piece, Reply

# A request may wait for a replica to start, and a CPU then writes a few tokens a second.
_GENERATION_S = 900.0


class Inference:
    _transport: Transport

    @overload
    def chat(
        self,
        model: str,
        messages: Prompt,
        *,
        stream: Literal[False] = ...,
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> Reply: ...

    @overload
    def chat(
        self,
        model: str,
        messages: Prompt,
        *,
        stream: Literal[True],
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> Generator[Piece, None, None]: ...

    def chat(
        self,
        model: str,
        messages: Prompt,
        *,
        stream: bool = False,
        timeout_s: float = _GENERATION_S,
        **options: Unpack[ChatOptions],
    ) -> Reply | Generator[Piece, None, None]:
        """Ask a model. With `stream` it yields pieces, and closing it stops the model."""
        if stream:
            return self._transport.stream(calls.stream_chat(model, messages, options), timeout_s)
        return self._transport.send(calls.chat(model, messages, options), timeout_s)

    def embed(
        self,
        model: str,
        texts: str | Sequence[str],
        *,
        dimensions: int | None = None,
        tenant: str | None = None,
        timeout_s: float = _GENERATION_S,
    ) -> Embeddings:
        return self._transport.send(calls.embed(model, texts, dimensions, tenant), timeout_s)

    def endpoints(self, *, tenant: str | None = None) -> list[Endpoint]:
        """The names that answer at the gateway."""
        return self._transport.send(calls.endpoints(tenant))

    def model_usage(
        self, *, tenant: str | None = None, last: str | float | None = None
    ) -> list[ModelUsage]:
        """Requests and tokens by tenant and model: ever, or in the `last` span, such as `24h`."""
        return self._transport.send(calls.model_usage(tenant, last))


class AsyncInference:
    _transport: AsyncTransport

    @overload
    def chat(
        self,
        model: str,
        messages: Prompt,
        *,
        stream: Literal[False] = ...,
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> Coroutine[Any, Any, Reply]: ...

    @overload
    def chat(
        self,
        model: str,
        messages: Prompt,
        *,
        stream: Literal[True],
        timeout_s: float = ...,
        **options: Unpack[ChatOptions],
    ) -> AsyncGenerator[Piece, None]: ...

    def chat(
        self,
        model: str,
        messages: Prompt,
        *,
        stream: bool = False,
        timeout_s: float = _GENERATION_S,
        **options: Unpack[ChatOptions],
    ) -> Coroutine[Any, Any, Reply] | AsyncGenerator[Piece, None]:
        """Ask a model: `await` the reply or, with `stream`, read its pieces with `async for`."""
        if stream:
            return self._transport.stream(calls.stream_chat(model, messages, options), timeout_s)
        return self._transport.send(calls.chat(model, messages, options), timeout_s)

    async def embed(
        self,
        model: str,
        texts: str | Sequence[str],
        *,
        dimensions: int | None = None,
        tenant: str | None = None,
        timeout_s: float = _GENERATION_S,
    ) -> Embeddings:
        return await self._transport.send(calls.embed(model, texts, dimensions, tenant), timeout_s)

    async def endpoints(self, *, tenant: str | None = None) -> list[Endpoint]:
        """The names that answer at the gateway."""
        return await self._transport.send(calls.endpoints(tenant))

    async def model_usage(
        self, *, tenant: str | None = None, last: str | float | None = None
    ) -> list[ModelUsage]:
        """Requests and tokens by tenant and model: ever, or in the `last` span, such as `24h`."""
        return await self._transport.send(calls.model_usage(tenant, last))
