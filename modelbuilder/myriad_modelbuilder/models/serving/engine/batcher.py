"""Continuous batching: requests join and leave between steps.

The lists change only on the event loop and between steps, which run in one thread of their own.
So nothing here needs a lock.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import torch

from myriad_modelbuilder.models.serving.engine.generation import Generation
from myriad_modelbuilder.models.serving.engine.metering import CpuMeter
from myriad_modelbuilder.models.serving.engine.prefixes import Prefixes
from myriad_modelbuilder.models.serving.engine.readers import Reader
from myriad_modelbuilder.models.serving.requests import Delta

# Tokens of prompts in one step. More would be hardly quicker, and would hold up the replies.
PROMPT_TOKENS_PER_STEP = 128


@dataclass(eq=False)
class _Seat:
    generation: Generation
    outbox: asyncio.Queue[Delta | Exception] = field(default_factory=asyncio.Queue)
    leaving: bool = False


_Work = list[tuple[_Seat, int]]
_Results = dict[_Seat, Delta | Exception]


class Batcher:
    def __init__(self, reader: Reader, concurrency: int, meter: CpuMeter) -> None:
        self._reader = reader
        self._concurrency = concurrency
        self._meter = meter
        self._prefixes = Prefixes()
        self._thread = ThreadPoolExecutor(1, "steps")
        self._waiting: deque[_Seat] = deque()
        self._seated: list[_Seat] = []
        self._stepping: asyncio.Task[None] | None = None

    async def stream(self, generation: Generation) -> AsyncGenerator[Delta, None]:
        seat = _Seat(generation)
        self._waiting.append(seat)
        if self._stepping is None or self._stepping.done():
            self._stepping = asyncio.create_task(self._run())
        try:
            while True:
                results = [await seat.outbox.get()]
                results += (seat.outbox.get_nowait() for _ in range(seat.outbox.qsize()))
                if deltas := [result for result in results if isinstance(result, Delta)]:
                    yield _joined(deltas)
                if isinstance(results[-1], Exception):
                    raise results[-1]
                if results[-1].finish_reason:
                    return
        finally:
            seat.leaving = True

    async def _run(self) -> None:
        loop = asyncio.get_running_loop()
        while self._reseat():
            try:
                results = await loop.run_in_executor(self._thread, self._step)
            except Exception as error:
                results = dict.fromkeys(self._seated, error)
            for seat, result in results.items():
                if isinstance(result, Delta):
                    result = replace(result, usage=seat.generation.usage)
                seat.leaving |= isinstance(result, Exception) or bool(result.finish_reason)
                seat.outbox.put_nowait(result)

    def _reseat(self) -> bool:
        for seat in self._seated:
            if seat.leaving and self._reader.batches:
                self._prefixes.keep(seat.generation.context)
        self._seated = [seat for seat in self._seated if not seat.leaving]
        self._waiting = deque(seat for seat in self._waiting if not seat.leaving)
        while self._waiting and len(self._seated) < self._concurrency:
            self._seated.append(self._waiting.popleft())
        return bool(self._seated)

    def _step(self) -> _Results:
        with torch.inference_mode():
            if self._reader.batches:
                return self._work_on(self._plan())
            return self._work_in_turn([(seat, _unread(seat)) for seat in self._seated])

    def _plan(self) -> _Work:
        """Every reply goes on. Short prompts go first, but the oldest always gets a part."""
        counts = {seat: _unread(seat) for seat in self._seated if seat.generation.output_tokens}
        prompts = [seat for seat in self._seated if seat not in counts]
        for seat in prompts:
            if not seat.generation.context.read:
                contexts = (other.generation.context for other in self._seated)
                self._prefixes.start(seat.generation.context, contexts)
        room = PROMPT_TOKENS_PER_STEP
        claims = [(seat, room // 4) for seat in prompts[:1]]
        for seat, most in claims + [(seat, room) for seat in sorted(prompts, key=_unread)]:
            if count := min(most, room, _unread(seat) - counts.get(seat, 0)):
                counts[seat] = counts.get(seat, 0) + count
                room -= count
        # Neighbours with the same adapter share its products.
        return sorted(counts.items(), key=lambda pair: id(pair[0].generation.context.adapter))

    def _work_on(self, work: _Work) -> _Results:
        with self._meter.charging({seat.generation.account: count for seat, count in work}):
            try:
                logits = self._reader.read([(seat.generation.context, n) for seat, n in work])
            except Exception as error:
                # Alone, each shows whether it was the cause.
                return self._work_in_turn(work) if len(work) > 1 else {work[0][0]: error}
            rows = zip(work, logits, strict=True)
            return {seat: self._advance(seat, row) for (seat, _), row in rows if not _unread(seat)}

    def _work_in_turn(self, work: _Work) -> _Results:
        return {seat: result for one in work for seat, result in self._work_on([one]).items()}

    def _advance(self, seat: _Seat, logits: torch.Tensor) -> Delta | Exception:
        try:
            return seat.generation.advance(logits)
        except Exception as error:
            return error


def _unread(seat: _Seat) -> int:
    return seat.generation.context.unread


def _joined(deltas: Sequence[Delta]) -> Delta:
    return replace(
        deltas[-1],
        text="".join(delta.text for delta in deltas),
        tool_calls=tuple(call for delta in deltas for call in delta.tool_calls),
        logprobs=tuple(entry for delta in deltas for entry in delta.logprobs),
    )
