"""Models at OpenAI-compatible providers. No error or log line ever holds a key."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import httpx
import structlog
from httpx_sse import EventSource
from pydantic import ValidationError

from myriad.errors import Conflict, InvalidInput, MyriadError, NotFound, Overloaded, Unavailable
from myriad.replies import Endpoint
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import Remote, ResolvedModel
from myriad_modelbuilder.models.serving import provider_replies as wire
from myriad_modelbuilder.models.serving.backend import (
    Backend,
    Capabilities,
    Chunk,
    Embedded,
    Origin,
)
from myriad_modelbuilder.models.serving.dialects import Dialect, Negotiation
from myriad_modelbuilder.models.serving.health import CallHealth
from myriad_modelbuilder.models.serving.provider_requests import chat_body, path_for
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, Embeddings

log = structlog.get_logger()

_TIMEOUT_S = httpx.Timeout(600.0, connect=10.0, pool=10.0)
_MOST_CONNECTIONS = 256
_LARGEST_REPLY_BYTES = 256 * 2**20
_EVENT_STREAM = "text/event-stream"
_LONGEST_QUOTE = 500
_MOST_MODELS_KNOWN = 4096
# What the end of a stream means, where no chunk has given a reason.
_STOPPED = b'{"choices": [{"finish_reason": "stop"}]}'
# OpenAI may answer 400 instead of `length`, when thinking has taken all the tokens.
_RAN_OUT = "max_tokens or model output limit was reached"


@dataclass(frozen=True)
class _Known:
    """What calls have shown of one model, at one address and with one key."""

    dialect: Dialect = field(default_factory=Dialect)
    health: CallHealth = field(default_factory=CallHealth)


class _Refused(Exception):
    """A provider's own error, which another form of the request may avoid."""

    def __init__(self, status: int, error: wire.Error | None) -> None:
        self.status, self.error = status, error or wire.Error()


class Providers:
    """The registry's remote models, as a source of names. They need no serving job."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._client: httpx.AsyncClient | None = None
        self._known: Callable[[Remote], _Known] = lru_cache(_MOST_MODELS_KNOWN)(lambda _: _Known())

    def backend(self, tenant: str, name: str) -> Backend | None:
        if "@" in name:  # The gateway has names, and no versions.
            return None
        try:
            model = self._registry.model(tenant, name)
        except (NotFound, InvalidInput):
            return None
        return self.connect(name, model) if model.remote else None

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        for name in self._registry.remote_models(tenant):
            version = self._registry.models.get(tenant, name)
            endpoint = Endpoint(
                name=name,
                tenant=tenant,
                source="remote",
                task=version.task,
                version=version.reference,
                context_tokens=version.context_tokens,
            )
            yield self.with_health(endpoint)

    def with_health(self, endpoint: Endpoint) -> Endpoint:
        """For an endpoint whose version is a remote model."""
        try:
            remote = self._registry.model(endpoint.tenant, endpoint.version).remote
        except Conflict as error:
            return endpoint.model_copy(update={"failure": str(error)})
        assert remote
        return self._known(remote).health.added_to(endpoint)

    def connect(self, name: str, model: ResolvedModel) -> Backend:
        # A redirect, or a proxy from the environment, would take the key where nobody sent it.
        self._client = self._client or httpx.AsyncClient(
            follow_redirects=False,
            trust_env=False,
            verify=httpx.create_ssl_context(),
            timeout=_TIMEOUT_S,
            limits=httpx.Limits(max_connections=_MOST_CONNECTIONS),
        )
        assert model.remote
        return _AtProvider(self._client, name, model, self._known(model.remote))

    async def close(self) -> None:
        if self._client:
            await self._client.aclose()


class _AtProvider:
    def __init__(
        self, client: httpx.AsyncClient, name: str, model: ResolvedModel, known: _Known
    ) -> None:
        assert model.remote
        self.capabilities = Capabilities.of(model)
        self._client, self._remote = client, model.remote
        self._origin = Origin(name, model.reference)
        self._dialect, self._health = known.dialect, known.health

    async def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        negotiation = Negotiation(self._dialect, chat_body(self._remote.model, request, stream))
        with self._health.noting_failure():
            async with aclosing(self._negotiated(negotiation)) as deltas:
                async for delta in deltas:
                    if delta.finish_reason:
                        self._health.answered()
                    yield Chunk(delta, self._origin)

    async def _negotiated(self, negotiation: Negotiation) -> AsyncGenerator[Delta, None]:
        begun, unexplained = False, None
        while True:
            try:
                async with aclosing(self._reply(negotiation.body)) as deltas:
                    async for delta in deltas:
                        if not (begun or delta.is_progress):
                            begun = True
                            negotiation.accepted()
                        yield delta
                return
            except _Refused as refused:
                status, error = refused.status, refused.error
                if _RAN_OUT in error.message:
                    negotiation.accepted()
                    yield Delta(finish_reason="length")
                    return
                # Some providers send an error as a success, and some proxies as their own.
                may_pass = not begun and status in (200, 400, 422, 500)
                if not negotiation.is_about_a_form(error):
                    unexplained = refused
                if not (may_pass and negotiation.try_another(error, status in (400, 422))):
                    # A form that was only a guess is not what the caller has to fix.
                    raise self._refusal(
                        unexplained if may_pass and unexplained else refused
                    ) from None
                log.info("provider_form_refused", model=self._origin.version, status=status)

    async def _reply(self, body: dict[str, Any]) -> AsyncGenerator[Delta, None]:
        reader = wire.ReplyReader()
        async with self._post(path_for(body), body) as response:
            yield Delta()
            async with aclosing(_documents(response)) as documents:
                async for document in documents:
                    yield reader.read(self._read(wire.Completion, document))
        if (last := reader.end()).finish_reason is None:
            raise self._failure("broke off its reply")
        yield last

    async def embed(self, texts: Sequence[str]) -> Embedded:
        body = {"model": self._remote.model, "input": list(texts), "encoding_format": "float"}
        with self._health.noting_failure():
            try:
                async with self._post("embeddings", body) as response:
                    reply = self._read(wire.EmbeddingList, await _body(response))
            except _Refused as refused:
                raise self._refusal(refused) from None
            vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
            if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
                raise self._failure("did not send one vector for each text")
        self._health.answered()
        return Embedded(Embeddings(vectors, reply.usage.tokens()), self._origin)

    @asynccontextmanager
    async def _post(self, path: str, body: dict[str, Any]) -> AsyncIterator[httpx.Response]:
        url, key = f"{self._remote.base_url}/{path}", self._remote.api_key
        headers = {"authorization": f"Bearer {key}"} if key else {}
        try:
            async with self._client.stream("POST", url, json=body, headers=headers) as response:
                if not response.is_success:
                    raise _Refused(response.status_code, wire.error_in(await _body(response)))
                yield response
        except httpx.PoolTimeout:
            raise Overloaded("Too many requests are out at providers. Try again.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            what = f"did not answer at {self._remote.base_url} ({type(error).__name__})"
            raise Unavailable(self._about(what), "PROVIDER_UNREACHABLE") from None

    def _read(self, kind: type[wire.R], document: bytes) -> wire.R:
        try:
            reply = kind.model_validate_json(document)
        except ValidationError:
            raise self._failure("sent something that is not OpenAI's API") from None
        if error := reply.error or (wire.error_in(document) if reply.is_empty else None):
            raise _Refused(200, error)
        return reply

    def _refusal(self, refused: _Refused) -> MyriadError:
        status, error = refused.status, refused.error
        if status == 200:
            return self._failure(f"failed: {self._quote(error)}")
        if status in (401, 403):
            # Such a message tends to show a part of the key.
            return self._failure(f"refused the key ({status}). Add the model again, with a new one")
        if status < 400:
            return self._failure(f"redirects ({status}). Add the model with its new address")
        what = f"answered {status}: {self._quote(error)}" if error.message else f"answered {status}"
        if status == 429:
            return Overloaded(self._about(what), "PROVIDER_OVERLOADED")
        if status in (400, 413, 422):
            too_long = error.code == "context_length_exceeded"
            return InvalidInput(self._about(what), "CONTEXT_LENGTH_EXCEEDED" if too_long else None)
        if status >= 500:
            return Unavailable(self._about(what), "PROVIDER_FAILED")
        return self._failure(what)

    def _quote(self, error: wire.Error) -> str:
        key = self._remote.api_key
        message = error.message.replace(key, "[key]") if key else error.message
        return message[:_LONGEST_QUOTE].rstrip(".")

    def _failure(self, what: str) -> MyriadError:
        return MyriadError(self._about(what), "PROVIDER_FAILED")

    def _about(self, what: str) -> str:
        return f"The provider of {self._origin.model} {what}."


async def _documents(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    """Each event of a stream, or else the one body: some providers stream only if they can."""
    if _EVENT_STREAM not in response.headers.get("content-type", ""):
        yield await _body(response)
        return
    # httpx-sse reads a response without any limit, so it gets one whose body is limited.
    headers = {"content-type": _EVENT_STREAM}
    limited = httpx.Response(200, headers=headers, content=_event_bytes(response))
    async with aclosing(EventSource(limited).aiter_sse()) as events:
        async for event in events:
            if (data := event.data.strip()) == "[DONE]":
                yield _STOPPED
                return
            if data:
                yield data.encode()


async def _event_bytes(response: httpx.Response) -> AsyncIterator[bytes]:
    async for chunk in _chunks(response):
        yield chunk
    yield b"\n"  # Some providers leave out the blank line that ends their last event.


async def _body(response: httpx.Response) -> bytes:
    return b"".join([chunk async for chunk in _chunks(response)])


async def _chunks(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        if (size := size + len(chunk)) > _LARGEST_REPLY_BYTES:
            raise MyriadError("A provider's reply is too large.", "PROVIDER_FAILED")
        yield chunk
