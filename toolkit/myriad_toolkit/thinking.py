"""Reasoning models, whose thinking counts towards the limit on a reply's tokens."""

from myriad.replies import Reply


def ran_out_thinking(reply: Reply) -> bool:
    """Whether it was cut off at its limit, having spent tokens that are not in the answer."""
    return reply.finish_reason == "length" and (_shows_thinking(reply) or _hides_tokens(reply))


def _shows_thinking(reply: Reply) -> bool:
    details = reply.extra_fields.usage.get("completion_tokens_details")
    is_counted = isinstance(details, dict) and details.get("reasoning_tokens")
    return bool(
        is_counted or reply.reasoning_content or reply.extra_fields.message.get("reasoning")
    )


def _hides_tokens(reply: Reply) -> bool:
    """Some providers neither show thinking nor count it apart. A token is at least one byte."""
    if reply.usage.cpu_s:  # The built-in engine withholds only a call that is not whole.
        return False
    said = reply.text + "".join(call.name + call.arguments for call in reply.tool_calls)
    return len(said.encode()) < max(reply.usage.output_tokens, 1)
