"""Calls a model through OpenAI's API. No error or log line ever holds a key."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

import structlog
from pydantic import ValidationError

from myriad.errors import InvalidInput, MyriadError, Overloaded, Unavailable
from myriad_modelbuilder.models.serving import provider_replies as wire
from myriad_modelbuilder.models.serving.backend import Capabilities, Chunk, Embedded, Origin
from myriad_modelbuilder.models.serving.dialects import Dialect, Negotiation
from myriad_modelbuilder.models.serving.event_streams import Response, documents_in, whole_body
from myriad_modelbuilder.models.serving.health import CallHealth
from myriad_modelbuilder.models.serving.provider_requests import chat_body, path_for
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, Embeddings

log = structlog.get_logger()

_LONGEST_QUOTE = 500
# OpenAI may answer 400 instead of `length`, when thinking has taken all the tokens.
_RAN_OUT = "max_tokens or model output limit was reached"
# As llama.cpp and vLLM put it.
_TOO_LONG = re.compile("exceeds the available context size|maximum context length")


class ApiServer(Protocol):
    """A provider, or a replica's engine."""

    # Which of those, for messages.
    role: str
    key: str

    def post(self, path: str, body: dict[str, Any]) -> AbstractAsyncContextManager[Response]:
        """`path` lies under /v1. Leaving hangs up."""


@dataclass(frozen=True)
class Known:
    """What calls have shown of one model, at one address and with one key."""

    dialect: Dialect = field(default_factory=Dialect)
    health: CallHealth = field(default_factory=CallHealth)


class _Refused(Exception):
    """A provider's own error, which another form of the request may avoid."""

    def __init__(self, status: int, error: wire.Error | None) -> None:
        self.status, self.error = status, error or wire.Error()


class ProviderClient:
    """The backend for one model."""

    def __init__(
        self,
        server: ApiServer,
        model: str,
        origin: Origin,
        capabilities: Capabilities,
        known: Known,
    ) -> None:
        """`model` is its name at that server."""
        self.capabilities = capabilities
        self._server, self._model, self._origin = server, model, origin
        self._dialect, self._health = known.dialect, known.health

    async def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        negotiation = Negotiation(self._dialect, chat_body(self._model, request, stream))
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
        reader = wire.ReplyReader(estimates_usage=self._server.role == "engine")
        async with self._post(path_for(body), body) as response:
            yield reader.read_texts(())
            async with aclosing(documents_in(response)) as arrivals:
                async for documents in arrivals:
                    for delta in self._deltas(reader, documents):
                        yield delta
        if (last := reader.end()).finish_reason is None:
            raise self._failure("broke off its reply")
        yield last

    def _deltas(self, reader: wire.ReplyReader, documents: Sequence[bytes]) -> Iterator[Delta]:
        """Past its first, an engine's tokens that arrive together go on together.

        So a gateway that has fallen behind has less to do, and catches up.
        """
        texts: list[str] = []
        for document in documents:
            if text := reader.plain_text(document):
                texts.append(text)
            may_join = text is not None and reader.chunks_shown and self._server.role == "engine"
            if texts and not may_join:
                yield reader.read_texts(texts)
                texts = []
            if text is None:
                yield reader.read(self._read(wire.Completion, document))
        if texts:
            yield reader.read_texts(texts)

    async def embed(self, texts: Sequence[str]) -> Embedded:
        body = {"model": self._model, "input": list(texts), "encoding_format": "float"}
        with self._health.noting_failure():
            try:
                async with self._post("embeddings", body) as response:
                    reply = self._read(wire.EmbeddingList, await whole_body(response))
            except _Refused as refused:
                raise self._refusal(refused) from None
            vectors = [item.embedding for item in sorted(reply.data, key=lambda item: item.index)]
            if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
                raise self._failure("did not send one vector for each text")
        self._health.answered()
        return Embedded(Embeddings(vectors, reply.usage.tokens()), self._origin)

    @asynccontextmanager
    async def _post(self, path: str, body: dict[str, Any]) -> AsyncIterator[Response]:
        async with self._server.post(path, body) as response:
            if not 200 <= response.status < 300:
                raise _Refused(response.status, wire.error_in(await whole_body(response)))
            yield response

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
            too_long = error.code == "context_length_exceeded" or _TOO_LONG.search(error.message)
            return InvalidInput(self._about(what), "CONTEXT_LENGTH_EXCEEDED" if too_long else None)
        if status >= 500:
            return Unavailable(self._about(what), "PROVIDER_FAILED")
        return self._failure(what)

    def _quote(self, error: wire.Error) -> str:
        key = self._server.key
        message = error.message.replace(key, "[key]") if key else error.message
        return message[:_LONGEST_QUOTE].rstrip(".")

    def _failure(self, what: str) -> MyriadError:
        return MyriadError(self._about(what), "PROVIDER_FAILED")

    def _about(self, what: str) -> str:
        return f"The {self._server.role} of {self._origin.model} {what}."
