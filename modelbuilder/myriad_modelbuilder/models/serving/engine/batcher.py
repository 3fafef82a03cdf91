"""Continuous batching: requests join and leave between steps.

The lists change only on the event loop and between steps, which run in one thread of their own.
So nothing here needs a lock.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import torch

from myriad_modelbuilder.models.serving.engine.cpu_meter import CpuMeter
from myriad_modelbuilder.models.serving.engine.generation import Generation
from myriad_modelbuilder.models.serving.engine.readers import TokenContext, TokenReader
from myriad_modelbuilder.models.serving.requests import Delta

# Tokens of prompts in one step. More would be hardly quicker, and would hold up the replies.
PROMPT_TOKENS_PER_STEP = 128
_KEPT_CONTEXTS = 32
_KEPT_BYTES = 256 * 2**20


class PrefixCache:
    """Spares a prompt the start that it shares with another: a system prompt, or a chat so far."""

    def __init__(self) -> None:
        self._finished: deque[TokenContext] = deque(maxlen=_KEPT_CONTEXTS)

    def keep(self, context: TokenContext) -> None:
        if context.read and context.embeddings is None and context.cache.size_bytes <= _KEPT_BYTES:
            self._finished.append(context)
            while sum(kept.cache.size_bytes for kept in self._finished) > _KEPT_BYTES:
                self._finished.popleft()

    def start(self, context: TokenContext, running: Iterable[TokenContext]) -> None:
        """Give an unread context a copy of the longest start that has been read already."""
        others = (*self._finished, *running)
        source = max(others, key=lambda other: _shared(context, other), default=context)
        if length := _shared(context, source):
            context.cache, context.read = source.cache.prefix(length), length


def _shared(new: TokenContext, old: TokenContext) -> int:
    # All pictures have the same tokens, so tokens cannot tell them apart.
    pictured = new.embeddings is not None or old.embeddings is not None
    if pictured or new.adapter is not old.adapter:
        return 0
    # The last token is always read, for its logits.
    most = min(old.read, len(new.tokens) - 1)
    return next((at for at in range(most) if new.tokens[at] != old.tokens[at]), most)


@dataclass(eq=False)
class _Slot:
    generation: Generation
    outbox: asyncio.Queue[Delta | Exception] = field(default_factory=asyncio.Queue)
    leaving: bool = False


_Work = list[tuple[_Slot, int]]
_Results = dict[_Slot, Delta | Exception]


class Batcher:
    def __init__(self, reader: TokenReader, concurrency: int, meter: CpuMeter) -> None:
        self._reader = reader
        self._concurrency = concurrency
        self._meter = meter
        self._prefixes = PrefixCache()
        self._thread = ThreadPoolExecutor(1, "steps")
        self._waiting: deque[_Slot] = deque()
        self._running: list[_Slot] = []
        self._stepping: asyncio.Task[None] | None = None

    async def stream(self, generation: Generation) -> AsyncGenerator[Delta, None]:
        slot = _Slot(generation)
        self._waiting.append(slot)
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._run())
        try:
            while True:
                results = [await slot.outbox.get()]
                results += (slot.outbox.get_nowait() for _ in range(slot.outbox.qsize()))
                if deltas := [result for result in results if isinstance(result, Delta)]:
                    yield _joined(deltas)
                if isinstance(results[-1], Exception):
                    raise results[-1]
                if results[-1].finish_reason:
                    return
        finally:
            slot.leaving = True

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._fill_slots():
            try:
                results = await loop.run_in_executor(self._thread, self._step)
            except Exception as error:
                results = dict.fromkeys(self._running, error)
            for slot, result in results.items():
                if isinstance(result, Delta):
                    result = replace(result, usage=slot.generation.usage)
                slot.leaving |= isinstance(result, Exception) or bool(result.finish_reason)
                slot.outbox.put_nowait(result)

    def _fill_slots(self) -> bool:
        for slot in self._running:
            if slot.leaving and self._reader.batches:
                self._prefixes.keep(slot.generation.context)
        self._running = [slot for slot in self._running if not slot.leaving]
        self._waiting = deque(slot for slot in self._waiting if not slot.leaving)
        while self._waiting and len(self._running) < self._concurrency:
            self._running.append(self._waiting.popleft())
        return bool(self._running)

    def _step(self) -> _Results:
        with torch.inference_mode():
            if self._reader.batches:
                return self._work_on(self._plan())
            return self._work_in_turn([(slot, _unread(slot)) for slot in self._running])

    def _plan(self) -> _Work:
        """Every reply goes on. Short prompts go first, but the oldest always gets a part."""
        counts = {slot: _unread(slot) for slot in self._running if slot.generation.output_tokens}
        prompts = [slot for slot in self._running if slot not in counts]
        for slot in prompts:
            if not slot.generation.context.read:
                contexts = (other.generation.context for other in self._running)
                self._prefixes.start(slot.generation.context, contexts)
        room = PROMPT_TOKENS_PER_STEP
        claims = [(slot, room // 4) for slot in prompts[:1]]
        for slot, most in claims + [(slot, room) for slot in sorted(prompts, key=_unread)]:
            if count := min(most, room, _unread(slot) - counts.get(slot, 0)):
                counts[slot] = counts.get(slot, 0) + count
                room -= count
        # Neighbours with the same adapter share its products.
        return sorted(counts.items(), key=lambda pair: id(pair[0].generation.context.adapter))

    def _work_on(self, work: _Work) -> _Results:
        with self._meter.charging({slot.generation.account: count for slot, count in work}):
            try:
                logits = self._reader.read([(slot.generation.context, n) for slot, n in work])
            except Exception as error:
                # Alone, each shows whether it was the cause.
                return self._work_in_turn(work) if len(work) > 1 else {work[0][0]: error}
            rows = zip(work, logits, strict=True)
            return {slot: self._advance(slot, row) for (slot, _), row in rows if not _unread(slot)}

    def _work_in_turn(self, work: _Work) -> _Results:
        return {slot: result for one in work for slot, result in self._work_on([one]).items()}

    def _advance(self, slot: _Slot, logits: torch.Tensor) -> Delta | Exception:
        try:
            return slot.generation.advance(logits)
        except Exception as error:
            return error


def _unread(slot: _Slot) -> int:
    return slot.generation.context.unread


def _joined(deltas: Sequence[Delta]) -> Delta:
    return replace(
        deltas[-1],
        text="".join(delta.text for delta in deltas),
        tool_calls=tuple(call for delta in deltas for call in delta.tool_calls),
        logprobs=tuple(entry for delta in deltas for entry in delta.logprobs),
    )
