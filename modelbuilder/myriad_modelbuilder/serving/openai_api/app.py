"""The paths under /v1. It is plain ASGI, so that a client who hangs up is noticed at once."""

import time
from collections.abc import Callable
from contextlib import aclosing

import structlog
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from myriad.errors import InvalidInput, MyriadError, NotFound
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_modelbuilder.serving.concurrency import first_of
from myriad_modelbuilder.serving.gateway import Gateway
from myriad_modelbuilder.serving.openai_api import documents
from myriad_modelbuilder.serving.openai_api.bodies import ChatBody, EmbedBody, read
from myriad_modelbuilder.serving.openai_api.exchange import Exchange

# From an `authorization` header and the lowest role that will do.
Authenticate = Callable[[str, Role], Caller]

log = structlog.get_logger()


class OpenAiApi:
    def __init__(self, gateway: Gateway, authenticate: Authenticate) -> None:
        self._gateway = gateway
        self._authenticate = authenticate
        self._started_unix_s = int(time.time())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            await self._route(exchange, scope["path_params"]["path"].rstrip("/"))
        except ClientDisconnect:
            pass
        except MyriadError as error:
            await exchange.fail(error)
        except Exception as error:
            log.error("request_failed", id=exchange.headers["x-request-id"], exc_info=error)
            await exchange.fail(
                MyriadError("The gateway failed. The server's log has the details.")
            )

    async def _route(self, exchange: Exchange, path: str) -> None:
        match path.split("/", 1):
            case ["chat", "completions"]:
                caller = self._caller(exchange, "POST", Role.USER)
                chat = read(ChatBody, await exchange.body())
                await first_of(self._chat(exchange, caller, chat), exchange.hung_up())
            case ["embeddings"]:
                caller = self._caller(exchange, "POST", Role.USER)
                embed = read(EmbedBody, await exchange.body())
                await first_of(self._embed(exchange, caller, embed), exchange.hung_up())
            case ["models", *name]:
                await self._models(exchange, self._caller(exchange, "GET", Role.VIEWER), *name)
            case _:
                raise NotFound(
                    f"There is no /v1/{path[:100]}. The gateway has /v1/chat/completions, "
                    "/v1/embeddings and /v1/models.",
                    "UNKNOWN_URL",
                )

    def _caller(self, exchange: Exchange, method: str, role: Role) -> Caller:
        if exchange.request.method != method:
            exchange.headers["allow"] = method
            raise InvalidInput(f"This path takes only {method}.", "METHOD_NOT_ALLOWED")
        return self._authenticate(exchange.request.headers.get("authorization", ""), role)

    async def _chat(self, exchange: Exchange, caller: Caller, body: ChatBody) -> None:
        completion = documents.Completion(body)
        reply = self._gateway.chat(caller.acting_for(body.tenant), body.spec(), body.stream, body.n)
        async with aclosing(reply) as pieces:
            if not body.stream:
                await exchange.reply(completion.whole([piece async for piece in pieces]))
                return
            async for piece in pieces:
                await exchange.emit(*completion.chunks(piece))
        if body.stream_options.include_usage:
            await exchange.emit(completion.usage_chunk(piece))
        await exchange.end_stream()

    async def _embed(self, exchange: Exchange, caller: Caller, body: EmbedBody) -> None:
        embedded = await self._gateway.embed(caller.acting_for(body.tenant), body)
        await exchange.reply(documents.embedding_list(embedded, body.encoding_format == "base64"))

    async def _models(self, exchange: Exchange, caller: Caller, name: str | None = None) -> None:
        models = {
            endpoint.name: documents.model(endpoint, self._started_unix_s)
            for endpoint in self._gateway.models(caller.tenant)
        }
        if name is not None and name not in models:
            raise self._gateway.not_found(caller.tenant, name)
        listing = {"object": "list", "data": list(models.values())}
        await exchange.reply(listing if name is None else models[name])
