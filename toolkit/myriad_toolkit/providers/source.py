"""Plug-ins' models at the gateway. Nothing that a plug-in raises gets further than its request."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from typing import cast

import structlog
from pydantic import TypeAdapter

from myriad.errors import MyriadError
from myriad.registry import Task
from myriad.replies import Endpoint, ExtraFields, TokenUsage, ToolCall
from myriad_modelbuilder.models.serving.backend import (
    Backend,
    Capabilities,
    Chunk,
    Embedded,
    Origin,
)
from myriad_modelbuilder.models.serving.provider_requests import chat_body
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, Embeddings
from myriad_toolkit import plugins
from myriad_toolkit.providers.protocol import ModelProvider, Reasoning, ReplyEnd

log = structlog.get_logger()

_GROUP = "myriad.providers"
_MODELS = TypeAdapter(dict[str, Task])
_VECTORS = TypeAdapter(list[list[float]])
_END = TypeAdapter(ReplyEnd)


class PluginModels:
    """A source of names. Making it loads the plug-ins."""

    def __init__(self) -> None:
        self._providers: dict[str, ModelProvider] = {}
        for name in plugins.installed(_GROUP):
            try:
                self._providers[name] = _made(name)
            except (Exception, SystemExit) as error:
                log.error("plugin_broken", group=_GROUP, plugin=name, exc_info=error)

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        for provider in self._providers:
            with suppress(MyriadError):
                for model, task in self._models(provider, tenant).items():
                    name = f"{provider}/{model}"
                    yield Endpoint(name=name, tenant=tenant, source="plugin", task=task)

    def backend(self, tenant: str, name: str) -> Backend | None:
        provider, slash, model = name.partition("/")
        if not slash or provider not in self._providers:
            return None
        if (task := self._models(provider, tenant).get(model)) is None:
            return None
        return _PluginBackend(self._providers[provider], name, task, tenant)

    def _models(self, provider: str, tenant: str) -> dict[str, Task]:
        with _plugin_errors(provider):
            return _MODELS.validate_python(self._providers[provider].models(tenant))


class _PluginBackend:
    def __init__(self, provider: ModelProvider, name: str, task: Task, tenant: str) -> None:
        self.capabilities = Capabilities(task, logprobs=False, raw_prompts=False)
        self._provider, self._tenant, self._origin = provider, tenant, Origin(name)
        self._plugin, _, self._model = name.partition("/")

    async def chat(self, request: ChatRequest, stream: bool) -> AsyncGenerator[Chunk, None]:
        body, end, calls = chat_body(self._model, request, stream=False), ReplyEnd(), False
        yield Chunk(Delta(), self._origin)
        with _plugin_errors(self._plugin):
            reply = self._provider.chat(self._model, body, self._tenant)
            async with aclosing(cast(AsyncGenerator[object, None], reply)) as parts:
                async for part in parts:
                    if isinstance(part, ReplyEnd):
                        end = _END.validate_python(vars(part))
                    else:
                        calls |= isinstance(part, ToolCall)
                        yield Chunk(_delta(part), self._origin)
        reason = end.finish_reason or ("tool_calls" if calls else "stop")
        usage = TokenUsage(
            input_tokens=end.input_tokens, output_tokens=end.output_tokens, cost=end.cost
        )
        extra = ExtraFields(message=end.extra_fields)
        last = Delta(finish_reason=reason, usage=usage, extra_fields=extra)
        yield Chunk(last, self._origin)

    async def embed(self, texts: Sequence[str]) -> Embedded:
        with _plugin_errors(self._plugin):
            given = await self._provider.embed(self._model, texts, self._tenant)
            vectors = _VECTORS.validate_python(given)
            if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
                raise ValueError("embed() should return a vector of one length for each text")
        return Embedded(Embeddings(vectors, TokenUsage()), self._origin)


def _made(name: str) -> ModelProvider:
    if name == "app" or "/" in name:
        raise ValueError("a provider's name may not be `app`, nor hold a slash")
    if not isinstance(provider := plugins.load(_GROUP, name)(), ModelProvider):
        raise TypeError("the entry point should name a subclass of ModelProvider")
    return provider


def _delta(part: object) -> Delta:
    match part:
        case str():
            return Delta(text=part)
        case Reasoning(text=str(text)):
            return Delta(reasoning_content=text)
        case ToolCall():
            return Delta(tool_calls=(part,))
    raise TypeError(f"chat() should yield text, Reasoning, ToolCall or ReplyEnd, not {type(part)}")


@contextmanager
def _plugin_errors(plugin: str) -> Iterator[None]:
    try:
        yield
    except MyriadError:
        raise
    except (Exception, SystemExit) as error:
        log.error("plugin_failed", group=_GROUP, plugin=plugin, exc_info=error)
        raise MyriadError(
            f"The provider {plugin} failed with {type(error).__name__}. "
            "The server's log has the details.",
            "PROVIDER_FAILED",
        ) from None
