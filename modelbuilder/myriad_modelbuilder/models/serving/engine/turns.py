"""The tokens of an assistant's turn, as tuning teaches them and as evaluation scores them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from myriad_modelbuilder.models.serving.engine import tool_prompts
from myriad_modelbuilder.models.serving.engine.prompts import Prompts
from myriad_modelbuilder.models.serving.requests import ChatRequest, Message


class TurnEncoder:
    def __init__(self, tokenizer: Any, prompts: Prompts, end_tokens: Sequence[int]) -> None:
        self._tokenizer, self._prompts, self._end_tokens = tokenizer, prompts, end_tokens

    def encode(self, request: ChatRequest) -> tuple[list[int], list[int]]:
        """The prompt as it is served, and the last message as the model would write it."""
        *earlier, last = request.messages
        before = self._prompts.render(replace(request, messages=tuple(earlier)))
        after = self._prompts.render(request)
        prompt, whole = self._tokens(before), self._tokens(after)
        if whole[: len(prompt)] == prompt:
            rest = whole[len(prompt) :]
        else:
            # A token straddles the two, and the model will be given the prompt's own.
            rest = self._tokens(after[len(before) :]) if after.startswith(before) else []
        # A prompt breaks up control tokens that it takes for text, where a reply must not.
        if last.tool_calls and self._prompts.syntax.opening not in after[len(before) :]:
            rest = []
        return prompt, self._through_end(rest) or self._bare_answer(last)

    def _through_end(self, tokens: list[int]) -> list[int]:
        """Up to where generation would stop, or nothing if it would not."""
        ends = (at + 1 for at, token in enumerate(tokens) if token in self._end_tokens)
        return tokens[: next(ends, 0)]

    def _bare_answer(self, reply: Message) -> list[int]:
        """For a template that does not continue its own prompt, or does not end the turn."""
        tokens = self._tokens(tool_prompts.text_of(reply), split_special_tokens=True)
        if calls := [(call.name, call.arguments) for call in reply.tool_calls]:
            tokens += self._tokens(self._prompts.syntax.write(calls))
        return [*tokens, *self._end_tokens[:1]]

    def _tokens(self, text: str, **options: bool) -> list[int]:
        return list(
            self._tokenizer.encode(text, add_special_tokens=False, verbose=False, **options)
        )
