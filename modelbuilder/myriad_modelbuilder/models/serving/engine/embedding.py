"""Embeds the texts of concurrent calls in shared batches."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from myriad.errors import InvalidInput
from myriad.replies import TokenUsage
from myriad_modelbuilder.models.serving.engine.cpu_meter import CpuAccount, CpuMeter
from myriad_modelbuilder.models.serving.engine.encoder import Encoder
from myriad_modelbuilder.models.serving.requests import Embeddings

_TOKENS_PER_ROUND = 1024
# Texts share a batch while the shortest is at least this share of the longest.
_LEAST_FILL = 0.7


@dataclass(eq=False, slots=True)
class _Text:
    tokens: list[int]
    account: CpuAccount
    vector: asyncio.Future[list[float]]


class EmbeddingModel:
    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._meter = CpuMeter()
        self._thread = ThreadPoolExecutor(1, "embedding")
        self._calls: deque[list[_Text]] = deque()
        self._working: asyncio.Task[None] | None = None

    async def embed(self, texts: Sequence[str]) -> Embeddings:
        loop, account = asyncio.get_running_loop(), CpuAccount()
        rows = await loop.run_in_executor(self._thread, self._tokenize, texts, account)
        call = [_Text(row, account, loop.create_future()) for row in rows]
        self._calls.append(sorted(call, key=_length))
        if self._working is None or self._working.done():
            self._working = asyncio.create_task(self._run())
        vectors = await asyncio.gather(*(text.vector for text in call))
        return Embeddings(
            vectors, TokenUsage(input_tokens=sum(map(len, rows)), cpu_s=account.cpu_s)
        )

    def _tokenize(self, texts: Sequence[str], account: CpuAccount) -> list[list[int]]:
        with self._meter.charging({account: 1}):
            rows = self._encoder.tokenize(texts)
        if not all(rows):
            raise InvalidInput("This model cannot embed an empty text.")
        return rows

    async def _run(self) -> None:
        while self._calls:
            for batch in _of_like_length(self._next_round()):
                await self._settle(batch)

    def _next_round(self) -> list[_Text]:
        """A text from each call in turn, so that a query does not wait for a whole library."""
        taken, room = [], _TOKENS_PER_ROUND
        while self._calls and room > 0:
            call = self._calls.popleft()
            text = call.pop()
            if text.vector.cancelled():
                continue
            taken.append(text)
            room -= len(text.tokens)
            if call:
                self._calls.append(call)
        return taken

    async def _settle(self, batch: list[_Text]) -> None:
        loop = asyncio.get_running_loop()
        try:
            vectors = await loop.run_in_executor(self._thread, self._encode, batch)
        except Exception as error:
            for text in batch:
                if len(batch) > 1:
                    # Alone, each shows whether it was the cause.
                    await self._settle([text])
                elif not text.vector.done():
                    text.vector.set_exception(error)
            return
        for text, vector in zip(batch, vectors, strict=True):
            if not text.vector.done():
                text.vector.set_result(vector)

    def _encode(self, batch: list[_Text]) -> list[list[float]]:
        tokens = dict.fromkeys((text.account for text in batch), 0)
        for text in batch:
            tokens[text.account] += len(text.tokens)
        with self._meter.charging(tokens):
            return self._encoder.encode([text.tokens for text in batch])


def _length(text: _Text) -> int:
    return len(text.tokens)


def _of_like_length(texts: list[_Text]) -> list[list[_Text]]:
    batches: list[list[_Text]] = []
    for text in sorted(texts, key=_length, reverse=True):
        if batches and _length(text) >= _LEAST_FILL * _length(batches[-1][0]):
            batches[-1].append(text)
        else:
            batches.append([text])
    return batches
