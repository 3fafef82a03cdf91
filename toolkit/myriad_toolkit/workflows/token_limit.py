"""The limit on a reply's tokens, which a reasoning model's thinking also counts towards."""

from dataclasses import dataclass

from myriad.client.inference_calls import ChatOptions, Prompt
from myriad.errors import InvalidInput
from myriad.replies import Reply
from myriad_toolkit.workflows.context import StepContext
from myriad_toolkit.workflows.sources import Citer

_THINKING_TOKENS = 32_768


@dataclass(frozen=True)
class TokenLimit:
    tokens: int
    # Whether the app's author wrote it. Only the default is raised for a model that thinks.
    is_given: bool

    async def chat(
        self,
        context: StepContext,
        model: str,
        messages: Prompt,
        options: ChatOptions,
        citer: Citer | None = None,
    ) -> Reply:
        """Only a reply shows that a model thinks, so it may be asked twice. `citer` is fed text."""

        async def ask(max_tokens: int | None) -> Reply:
            limited = options | {"max_tokens": max_tokens}
            return await context.chat(model, messages, citer.feed if citer else None, **limited)

        if self.is_given or model not in context.app.thinking_models:
            try:
                reply = await ask(self.tokens)
            except InvalidInput as error:
                if self.is_given or error.reason != "CONTEXT_LENGTH_EXCEEDED":
                    raise
                return await ask(None)  # What is left of the context is less, and may be enough.
            if self.is_given or not reply.ran_out_thinking:
                return reply
            if reply.model == model:  # A route may choose a model that does not think next time.
                context.app.thinking_models.add(model)
            context.journal.note_cut_off(context.path, "")
            context.journal.retract_text(context.path)
            if citer:
                citer.begin()
        try:
            return await ask(_THINKING_TOKENS)
        except InvalidInput:
            return await ask(None)  # The model's own limit is lower, and holds instead.

    def exceeded_by(self, reply: Reply) -> InvalidInput:
        """For a reply that was cut off before it was of any use."""
        if not reply.ran_out_thinking:
            return InvalidInput(f"max_tokens: the reply needs more than {self.tokens}.")
        hint = "Raise it, or leave it out" if self.is_given else f"Give over {_THINKING_TOKENS:,}"
        return InvalidInput(f"max_tokens: {reply.model} used up its tokens by thinking. {hint}.")
