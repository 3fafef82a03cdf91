"""Apps as models at the gateway, named `app/NAME`."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import cast

from myriad.apps import App, Run, Turn
from myriad.errors import InvalidInput, NotFound
from myriad.replies import Endpoint
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_modelbuilder.models.serving.backend import (
    Backend,
    Capabilities,
    Chunk,
    Embedded,
    Origin,
)
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, FinishReason, Message
from myriad_toolkit.apps.catalog import AppCatalog
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.apps.validation import MODEL_PREFIX
from myriad_toolkit.endpoints.conversation import (
    inputs_from,
    new_run,
    require_answer,
    run_events,
    sources_of,
    without_sources,
)
from myriad_toolkit.values.json_schemas import plain_schema
from myriad_toolkit.values.types import kind_of, require_fit
from myriad_toolkit.values.unchecked import refuse_unchecked
from myriad_toolkit.workflows.block import MOST_TURNS

_BREAK = "\n\n"


class AppModels:
    """A source of names. The gateway's ports have checked the caller's role and tenant."""

    def __init__(self, catalog: AppCatalog, runs: Runs) -> None:
        self._catalog, self._runs = catalog, runs

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        for app in self._catalog.list(_viewer(tenant)):
            origin = _origin(app)
            yield Endpoint(
                name=origin.model, tenant=tenant, source="app", task="chat", version=origin.version
            )

    def backend(self, tenant: str, name: str) -> Backend | None:
        if not name.startswith(MODEL_PREFIX):
            return None
        try:
            app = self._catalog.get(_viewer(tenant), name.removeprefix(MODEL_PREFIX))
        except (NotFound, InvalidInput):
            return None
        return _AppBackend(app, self._runs)


class _AppBackend:
    capabilities = Capabilities(
        "chat", tools=False, logprobs=False, raw_prompts=False, counts_tokens=False
    )

    def __init__(self, app: App, runs: Runs) -> None:
        self._app, self._runs = app, runs

    async def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        app = self._app
        self._refuse_unsupported(request)
        history, message = _conversation(request.messages)
        asked = new_run(app, inputs_from(message, app), history=history[-MOST_TURNS:])
        # Sent text cannot be taken back. Prose survives a false start, but JSON would not.
        streams = stream and kind_of(app.output) in ("string", None) and not request.json_schema
        sent, gap = "", ""
        yield Chunk(Delta(), _origin(app))
        caller = Caller(request.caller, app.tenant, Role.USER)
        async with aclosing(run_events(self._runs, caller, asked)) as events:
            async for event in events:
                if event.restart and sent:
                    sent, gap = "", _BREAK
                if event.text and streams:
                    yield Chunk(Delta(text=gap + event.text), _origin(app))
                    sent, gap = sent + event.text, ""
        assert event.run
        yield _ending(event.run, _unsent(event.run.text, sent, gap), request)

    async def embed(self, texts: Sequence[str]) -> Embedded:
        raise InvalidInput("model: an app makes no embeddings.", "WRONG_TASK")

    def _refuse_unsupported(self, request: ChatRequest) -> None:
        """Only what the reply would have to hold. Clients send the other options unasked."""
        if request.tool_choice == "required":
            raise _unsupported("tool_choice", "an app calls only its own tools")
        if request.provider_fields:
            raise _unsupported(request.provider_fields[0][:80], "an app takes no provider's fields")
        if request.top_logprobs is not None:
            raise _unsupported("logprobs", "an app gives none")
        if request.json_schema and kind_of(self._app.output) == "string":
            raise _unsupported("response_format", f"{self._app.name} answers in text")


def _conversation(messages: Sequence[Message]) -> tuple[tuple[Turn, ...], str]:
    """The earlier turns, and the last message. An app has its own instructions and tools."""
    turns: list[Turn] = []
    asked: list[str] = []
    for message in messages:
        if not all(isinstance(part, str) for part in message.parts):
            raise _unsupported("messages", "an app reads no images")
        text = "\n".join(map(str, message.parts))
        if message.role == "user":
            asked.append(text)
        elif message.role == "assistant" and asked and text:
            turns.append(Turn(asked=_BREAK.join(asked), answered=without_sources(text)))
            asked = []
    if not asked:
        raise InvalidInput("messages: for an app, the last should be the user's.")
    turns += (Turn(asked=unanswered, answered="") for unanswered in asked[:-1])
    return tuple(turns), asked[-1]


def _unsent(text: str, sent: str, gap: str) -> str:
    if sent.strip() == text.strip():
        return ""
    return gap + text.removeprefix(sent) if text.startswith(sent) else _BREAK + text


def _ending(run: Run, unsent: str, request: ChatRequest) -> Chunk:
    require_answer(run)
    if request.json_schema:
        try:
            schema = plain_schema(request.json_schema)
        except ValueError as error:
            raise InvalidInput(f"response_format: {error}.") from None
        refuse_unchecked(request.json_schema, "response_format", set())
        require_fit(run.output, schema, f"response_format: the output of {run.id}")
    ended = cast(FinishReason, run.cut_off or "stop")
    delta = Delta(text=unsent + sources_of(run), finish_reason=ended, usage=run.usage)
    return Chunk(delta, _origin(run))


def _origin(of: App | Run) -> Origin:
    name = f"{MODEL_PREFIX}{of.name if isinstance(of, App) else of.app}"
    return Origin(name, f"{name}@{of.version}")


def _viewer(tenant: str) -> Caller:
    return Caller("gateway", tenant, Role.VIEWER)


def _unsupported(field: str, why: str) -> InvalidInput:
    return InvalidInput(f"{field}: not supported; {why}.", "UNSUPPORTED_PARAMETER")
