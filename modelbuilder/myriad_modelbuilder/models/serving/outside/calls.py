"""Requests to one run of an engine, and whether it still answers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

from pydantic_core import from_json, to_json

from myriad.errors import InvalidInput, MyriadError, Overloaded, Unavailable
from myriad_kernel.drivers.node.ranks.service import Request
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_kernel.drivers.tasks.service_link import Broken, ServiceLink
from myriad_modelbuilder.models.serving.backend import Chunk, Embedded
from myriad_modelbuilder.models.serving.control_tokens import ControlTokens
from myriad_modelbuilder.models.serving.event_streams import Response, whole_body
from myriad_modelbuilder.models.serving.provider_client import ProviderClient
from myriad_modelbuilder.models.serving.requests import ChatRequest

_CHECK_EVERY_S = 10.0
_CHECK_TIMEOUT_S = 30.0
_MOST_FAILED_CHECKS = 3
# Any other status, even 404, shows that it is there and has no complaint of its own.
_AILING = (500, 502, 503, 504)


class EngineServer:
    # Its agent adds the key.
    role, key = "engine", ""

    def __init__(self, link: ServiceLink, health_path: str, controls: ControlTokens) -> None:
        self._controls = controls
        self._link, self._health = link, Request("GET", health_path)
        self._checking: asyncio.Task[str] | None = None
        # Why it was given up.
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @asynccontextmanager
    async def post(self, path: str, body: dict[str, Any]) -> AsyncIterator[Response]:
        prompt = {name: body[name] for name in ("messages", "tools") if name in body}
        body = body | self._controls.as_text(prompt)
        try:
            with self._link.calling(Request("POST", f"/v1/{path}", to_json(body))) as reply:
                yield Response(*await reply.head(), reply)
        except Broken as broken:
            raise Unavailable(f"The engine did not answer: {broken}.", "PROVIDER_FAILED") from None

    async def get(self, path: str) -> Any:
        """A JSON document."""
        try:
            async with asyncio.timeout(_CHECK_TIMEOUT_S):
                with self._link.calling(Request("GET", path)) as reply:
                    return from_json(await whole_body(Response(*await reply.head(), reply)))
        except (Broken, TimeoutError, ValueError):
            raise WorkerLost(f"its engine did not answer at {path}.") from None

    async def problem(self) -> str:
        """Empty if it is healthy. Those who ask at the same time share one check."""
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        return await asyncio.shield(self._checking)

    async def keep_checking(self) -> None:
        """Returns once it is lost. A busy engine may be slow once, so that is not enough."""
        failures = 0
        while not (await asyncio.wait([self.lost], timeout=_CHECK_EVERY_S))[0]:
            failures = failures + 1 if (problem := await self.problem()) else 0
            if failures >= _MOST_FAILED_CHECKS:
                self.give_up(f"failed {failures} health checks running ({problem})")

    async def require_alive(self) -> None:
        """After a request has failed: was that the engine's end?"""
        # A check that was already under way may have been answered before that.
        if self._checking and not self._checking.done():
            await self.problem()
        if problem := await self.problem():
            self.give_up(f"failed a request and then its health check ({problem})")
            raise WorkerLost(problem)

    async def answers_without_key(self) -> bool:
        request = Request("POST", "/v1/chat/completions", b"{}", has_key=False)
        with suppress(Broken):
            return await self._status(request) not in (401, 403)
        return True

    def give_up(self, why: str) -> None:
        if not self.lost.done():
            self.lost.set_result(why)
        self._link.close()

    async def _check(self) -> str:
        try:
            status = await self._status(self._health)
        except Broken as broken:
            return str(broken)
        return f"{self._health.path} answered {status}" if status in _AILING else ""

    async def _status(self, request: Request) -> int:
        try:
            async with asyncio.timeout(_CHECK_TIMEOUT_S):
                with self._link.calling(request) as reply:
                    head = await reply.head()
                    async for _ in reply:  # Or it would log a client that hung up.
                        pass
        except TimeoutError:
            raise Broken(f"no answer in {_CHECK_TIMEOUT_S:g} s") from None
        return head.status


class EngineBackend:
    """One of an engine's names."""

    def __init__(
        self,
        server: EngineServer,
        client: ProviderClient,
        adapt: Callable[[ChatRequest], ChatRequest],
    ) -> None:
        self.capabilities = client.capabilities
        self._server, self._client, self._adapt = server, client, adapt

    async def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        """The engine always streams, which shows its first token and what a hang-up has cost."""
        if any(message.part_fields for message in request.messages):
            # vLLM would fetch an `image_url` among a text part's fields.
            plain = tuple(replace(message, part_fields={}) for message in request.messages)
            request = replace(request, messages=plain)
        async with (
            self._noticing_its_end(),
            aclosing(self._client.chat(self._adapt(request), True)) as chunks,
        ):
            async for chunk in chunks:
                yield _without_top_logprobs(chunk) if request.top_logprobs == 0 else chunk

    async def embed(self, texts: Sequence[str]) -> Embedded:
        async with self._noticing_its_end():
            return await self._client.embed(texts)

    @asynccontextmanager
    async def _noticing_its_end(self) -> AsyncIterator[None]:
        try:
            yield
        except MyriadError as error:
            if not isinstance(error, InvalidInput | Overloaded):
                await self._server.require_alive()
            raise


def _without_top_logprobs(chunk: Chunk) -> Chunk:
    chosen = tuple(token.model_copy(update={"top": []}) for token in chunk.delta.logprobs)
    return replace(chunk, delta=replace(chunk.delta, logprobs=chosen))
