"""The limit on a reply's tokens, which a reasoning model's thinking also counts towards."""

from myriad.client.inference_calls import ChatOptions, Prompt
from myriad.errors import InvalidInput
from myriad.replies import Reply
from myriad_toolkit.apps.citing import Citer
from myriad_toolkit.apps.context import StepContext

_DEFAULT_TOKENS = 512
_THINKING_TOKENS = 32_768


async def chat_within_limit(
    context: StepContext, model: str, messages: Prompt, options: ChatOptions, citer: Citer | None
) -> Reply:
    """Without `max_tokens`, a model that uses up the default by thinking is asked again with more.

    Only a reply shows whether a model thinks. `citer` is fed the text as it is written.
    """

    async def chat(max_tokens: int | None) -> Reply:
        limited = options | {"max_tokens": max_tokens}
        return await context.chat(model, messages, citer.feed if citer else None, **limited)

    if given := options.get("max_tokens"):
        return await chat(given)
    if model not in context.program.thinking_models:
        reply = await chat(_DEFAULT_TOKENS)
        if not reply.ran_out_thinking:
            return reply
        if reply.model == model:  # A route may choose a model that does not think next time.
            context.program.thinking_models.add(model)
        context.journal.note_cut_off(context.path, "")
        context.journal.unsay(context.path)
        if citer:
            citer.begin()
    try:
        return await chat(_THINKING_TOKENS)
    except InvalidInput:
        return await chat(None)  # The model's own limit is lower, and holds instead.


def out_of_tokens(reply: Reply, max_tokens: int | None) -> InvalidInput:
    """For a reply that was cut off before it was of any use."""
    if not reply.ran_out_thinking:
        return InvalidInput(
            f"max_tokens: the reply needs more than {max_tokens or _DEFAULT_TOKENS}."
        )
    mend = "Raise it, or leave it out" if max_tokens else f"Give more than {_THINKING_TOKENS:,}"
    return InvalidInput(f"max_tokens: {reply.model} used up its tokens by thinking. {mend}.")
