"""One simulated engine, with continuous batching and chunked prefill."""

import math
from collections import deque
from dataclasses import dataclass
from heapq import heappop, heappush, heapreplace

from myriad_hwsim.inference import CHUNK_TOKENS
from myriad_modelbuilder.whatif.serving.design import ReplicaDesign

# A run of decoding steps is timed at its middle, so its contexts must not grow far: by this
# many tokens or, if more, by this share. A long reply then takes few runs.
_RUN_TOKENS, _RUN_SHARE = 128, 1 / 32


@dataclass(slots=True, eq=False)
class Request:
    index: int
    arrival_s: float
    input_tokens: int
    output_tokens: int
    unread_tokens: int  # of the prompt
    dispatch_s: float = math.inf
    first_token_s: float = math.inf
    end_s: float = math.inf


class SimulatedReplica:
    """Steps that only decode are taken in runs, which the next arrival cuts short."""

    def __init__(self, design: ReplicaDesign, ordered_s: float, ready_s: float) -> None:
        self.design, self.ordered_s, self.ready_s = design, ordered_s, ready_s
        self.stopped_s = math.inf
        self.draining = False
        self.held = 0  # requests that have cache here
        self.link_free_s = 0.0
        self.due_s = math.inf  # when the run under way ends
        self._free_bytes = design.cache_bytes
        self._prompts: deque[Request] = deque()
        self._unread_tokens = 0
        self._joining: list[Request] = []
        self._decoding: list[tuple[int, int, Request]] = []  # a heap, by each one's last step
        self._context_tokens = 0
        self._steps_done = 0
        self._chunks: list[tuple[Request, int]] = []
        self._run_start_s = self._step_s = 0.0
        self._run_steps = 0

    def has_room(self, size_bytes: float) -> bool:
        """Prompts beyond the next step's stay with the gateway, where any replica can take them."""
        return (
            self._unread_tokens < self.design.step_prompt_tokens
            and self.held < self.design.concurrency
            and size_bytes <= self._free_bytes
        )

    def reserve(self, size_bytes: float) -> None:
        self.held += 1
        self._free_bytes -= size_bytes

    def release(self, size_bytes: float) -> None:
        self.held -= 1
        self._free_bytes = self._free_bytes + size_bytes if self.held else self.design.cache_bytes

    def take(self, request: Request) -> None:
        """Work on a request from the next step: its prompt or, if that is read, its reply."""
        if request.unread_tokens:
            self._prompts.append(request)
            self._unread_tokens += request.unread_tokens
        else:
            self._joining.append(request)

    def resume(self, now_s: float) -> bool:
        """Start a run, or end the one under way with its current step. True if `due_s` moved."""
        if self.due_s == math.inf:
            return self._start_run(now_s)
        if self._run_steps == 1 or not (self._prompts or self._joining):
            return False
        steps = int((now_s - self._run_start_s) / self._step_s) + 1
        if steps >= self._run_steps:
            return False
        self._run_steps, self.due_s = steps, self._run_start_s + steps * self._step_s
        return True

    def end_run(self) -> tuple[list[Request], list[Request]]:
        """The requests whose prompts are now read, and those that have their last token."""
        self.due_s = math.inf
        self._steps_done += self._run_steps
        self._context_tokens += self._run_steps * len(self._decoding)
        finished = []
        while self._decoding and self._decoding[0][0] <= self._steps_done:
            finished.append(request := heappop(self._decoding)[2])
            self._context_tokens -= request.input_tokens + request.output_tokens
        read = []
        for request, tokens in reversed(self._chunks):
            self._unread_tokens -= tokens
            request.unread_tokens -= tokens
            if request.unread_tokens:
                self._prompts.appendleft(request)
            else:
                read.append(request)
        self._chunks = []
        return read[::-1], finished

    def _start_run(self, now_s: float) -> bool:
        for request in self._joining:
            last_step = self._steps_done + request.output_tokens - 1
            heappush(self._decoding, (last_step, request.index, request))
            self._context_tokens += request.input_tokens + 1
        self._joining.clear()
        decoding = len(self._decoding)
        context = self._context_tokens / (decoding or 1)
        if self._prompts:
            self._run_steps = 1
            self._step_s = self.design.mixed_s(decoding, context, *self._deal_chunks())
        elif decoding:
            longest = max(_RUN_TOKENS, int(_RUN_SHARE * context))
            self._run_steps = min(self._decoding[0][0] - self._steps_done, longest)
            self._step_s = self.design.decode_s(decoding, context + self._run_steps / 2)
        else:
            return False
        self._run_start_s, self.due_s = now_s, now_s + self._run_steps * self._step_s
        return True

    def _deal_chunks(self) -> tuple[list[int], float]:
        """Each prompt goes to the emptiest lane. Gives the lanes, and the usual prompt's length."""
        lanes = [0] * min(self.design.lanes, len(self._prompts))
        weighted_length = 0
        while self._prompts and lanes[0] < CHUNK_TOKENS:
            request = self._prompts.popleft()
            tokens = min(request.unread_tokens, CHUNK_TOKENS - lanes[0])
            heapreplace(lanes, lanes[0] + tokens)
            self._chunks.append((request, tokens))
            weighted_length += tokens * request.input_tokens
        return lanes, weighted_length / sum(lanes)
