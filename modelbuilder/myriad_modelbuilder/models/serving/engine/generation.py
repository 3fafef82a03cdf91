"""One request's reply, from each step's logits to the chunks that its reader gets."""

from collections.abc import Sequence
from typing import Any

from myriad.errors import MyriadError
from myriad.replies import TokenLogprob, TokenUsage, ToolCall
from myriad_modelbuilder.models.serving.engine.call_syntax import CallSyntax
from myriad_modelbuilder.models.serving.engine.cpu_meter import CpuAccount
from myriad_modelbuilder.models.serving.engine.grammars import constraint_for
from myriad_modelbuilder.models.serving.engine.readers import TokenContext
from myriad_modelbuilder.models.serving.engine.replies import CallReader, MarkFinder
from myriad_modelbuilder.models.serving.engine.sampler import Sampler
from myriad_modelbuilder.models.serving.engine.vocabulary import Detokenizer, Vocabulary
from myriad_modelbuilder.models.serving.requests import ChatRequest, Delta, FinishReason

# JSON has no infinity, and this is what OpenAI gives in its place.
_LEAST_LOGPROB = -9999.0


class Generation:
    def __init__(
        self,
        request: ChatRequest,
        context: TokenContext,
        account: CpuAccount,
        *,
        max_tokens: int,
        sampler: Sampler,
        vocabulary: Vocabulary,
        syntax: CallSyntax,
    ) -> None:
        self.context = context
        self.account = account
        self.output_tokens = 0
        self._input_tokens = len(context.tokens)
        self._max_tokens = max_tokens
        self._top_logprobs = request.top_logprobs
        self._sampler = sampler
        self._vocabulary = vocabulary

        tools = request.tools if request.tool_choice != "none" else ()
        self._constraint = constraint_for(request, syntax, vocabulary)
        # Left to choose, the model writes freely until it starts a call.
        self._free = request.tool_choice != "required" and request.json_schema is None
        triggers = syntax.triggers(tool.name for tool in tools) if tools else ()
        self._trigger = MarkFinder(triggers, only_at_start=not self._free)
        self._calls = CallReader(syntax)
        self._stop = MarkFinder(request.stop)
        continued = context.tokens[-1:] if request.is_raw else []
        self._words = Detokenizer(vocabulary, controls=bool(tools), after=continued)
        self._markup = syntax.opening + syntax.middle + syntax.closing + (syntax.separator or "")

        self._text = ""
        self._new_calls: list[ToolCall] = []
        self._logprobs: list[TokenLogprob] = []
        self._finish: FinishReason | None = None

    @property
    def usage(self) -> TokenUsage:
        return TokenUsage(
            input_tokens=self._input_tokens,
            output_tokens=self.output_tokens,
            cpu_s=self.account.cpu_s,
        )

    def advance(self, logits: Any) -> Delta:
        binding = None if self._free else self._constraint
        forbidden = binding.forbidden() if binding else None
        token = self._sampler.choose(logits, forbidden, self._vocabulary.ends)
        if self._top_logprobs is not None and token not in self._vocabulary.ends:
            self._logprobs.append(self._logprob(logits.log_softmax(0), token))
        self._append(token)
        if binding and not self._finish and self._top_logprobs is None:
            self._append_forced(binding.forced())

        delta = Delta(self._text, tuple(self._new_calls), tuple(self._logprobs), self._finish)
        self._text, self._new_calls, self._logprobs = "", [], []
        return delta

    def _append_forced(self, tokens: Sequence[int]) -> None:
        for token in tokens:
            if not self._finish:
                self._append(token)

    def _append(self, token: int) -> None:
        self.output_tokens += 1
        self.context.tokens.append(token)
        self._sampler.record(token)
        if token in self._vocabulary.ends:
            self._end("stop")
            return
        binding = None if self._free else self._constraint
        if binding:
            binding.advance(token)
        if not self._vocabulary.is_control(token) or self._is_markup(token):
            self._write(self._words.add(token))
        if self._stop.found or self._calls.repeated or (binding and binding.complete):
            self._end("stop")
        elif self.output_tokens >= self._max_tokens:
            self._end("length")

    def _is_markup(self, token: int) -> bool:
        return self._vocabulary.decode([token], controls=True) in self._markup

    def _write(self, text: str) -> None:
        if self._trigger.found:
            self._new_calls += self._calls.add(text)
            return
        self._text += self._stop.add(self._trigger.add(text))
        if trigger := self._trigger.found:
            self._new_calls += self._calls.add(self._begin_call(trigger, self._trigger.held))

    def _begin_call(self, trigger: str, written: str) -> str:
        """The last token may run on past the trigger. If that part is not valid, it is dropped."""
        if self._free and self._constraint:
            self._free = False
            if not self._constraint.advance_over(written):
                self._constraint.advance_over(trigger)
                return trigger
        return written

    def _end(self, reason: FinishReason) -> None:
        if not self._stop.found:
            self._write(self._words.rest())
            self._text += self._stop.add(self._trigger.rest())
            self._text += self._stop.rest()
        self._finish = "tool_calls" if reason == "stop" and self._calls.any else reason

    def _logprob(self, logprobs: Any, token: int) -> TokenLogprob:
        """By the model alone: before temperature, penalties, biases and constraints."""

        def entry(token: int, top: Sequence[TokenLogprob] = ()) -> TokenLogprob:
            data = self._vocabulary.bytes_of(token)
            logprob = max(float(logprobs[token]), _LEAST_LOGPROB)
            text = data.decode(errors="replace")
            return TokenLogprob(token=text, logprob=logprob, token_bytes=data, top=list(top))

        return entry(token, tuple(map(entry, logprobs.topk(self._top_logprobs).indices.tolist())))


class Scoring(Generation):
    """Takes a reply that is given, and says how likely the model found each of its tokens."""

    def __init__(self, reply: Sequence[int], *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._reply = reply

    def advance(self, logits: Any) -> Delta:
        token = self._reply[self.output_tokens]
        if not logits[token].isfinite():
            raise MyriadError("The model's output is not a number. Its weights may have diverged.")
        self.output_tokens += 1
        self.context.tokens.append(token)
        scored = self._logprob(logits.log_softmax(0), token)
        is_last = self.output_tokens == len(self._reply)
        return Delta(logprobs=(scored,), finish_reason="stop" if is_last else None)
