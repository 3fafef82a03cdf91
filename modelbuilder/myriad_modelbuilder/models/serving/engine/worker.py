"""What a worker process hosts: one base model, and any number of adapters on it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path

from myriad.errors import InvalidInput, NotFound
from myriad_modelbuilder.models.serving.engine.adapters import Adapter
from myriad_modelbuilder.models.serving.engine.chat import ChatModel
from myriad_modelbuilder.models.serving.engine.embedding import EmbeddingModel
from myriad_modelbuilder.models.serving.engine.encoder import Encoder
from myriad_modelbuilder.models.serving.engine.loader import explaining_failure
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, Embeddings


class ServingWorker:
    def __init__(self, base: Path, task: str, concurrency: int) -> None:
        """`concurrency` replies are written at once, and any more wait their turn."""
        self._adapters: dict[str, Adapter] = {}
        self._model: ChatModel | EmbeddingModel
        with explaining_failure():
            if task == "embedding":
                self._model = EmbeddingModel(Encoder(base))
            else:
                self._model = ChatModel(base, concurrency, vision=task == "vision")

    async def adapters(self) -> list[str]:
        return list(self._adapters)

    async def load_adapter(self, key: str, folder: Path) -> None:
        self._adapters[key] = await asyncio.to_thread(self._chatting().read_adapter, folder)

    async def unload_adapter(self, key: str) -> None:
        """Requests that have begun hold the adapter themselves, and finish with it."""
        self._adapters.pop(key, None)

    async def chat(
        self, request: ChatRequest, adapter: str | None = None
    ) -> AsyncGenerator[Delta, None]:
        """A bad request fails before its first delta. Closing this stops the generation."""
        if adapter is not None and adapter not in self._adapters:
            raise NotFound(f"The adapter {adapter!r} is not loaded.")
        chosen = None if adapter is None else self._adapters[adapter]
        async with aclosing(self._chatting().chat(request, chosen)) as deltas:
            async for delta in deltas:
                yield delta

    async def embed(self, texts: Sequence[str]) -> Embeddings:
        if not isinstance(self._model, EmbeddingModel):
            raise InvalidInput("This is a chat model, which makes no embeddings.")
        return await self._model.embed(texts)

    def _chatting(self) -> ChatModel:
        if not isinstance(self._model, ChatModel):
            raise InvalidInput(
                "This is an embedding model, which neither chats nor takes adapters."
            )
        return self._model
