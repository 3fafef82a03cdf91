"""How a model writes a tool call: as its chat template does, or as the prompt teaches it."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

# From turns, tools and whether to prompt for a reply, to text.
ApplyTemplate = Callable[[list[Any], list[Any], bool], str]


@dataclass(frozen=True, slots=True)
class CallSyntax:
    """Calls read: opening NAME middle ARGUMENTS (separator NAME middle ARGUMENTS)* closing."""

    opening: str
    middle: str
    closing: str
    # None where a reply holds one call at most.
    separator: str | None

    def write(self, calls: Iterable[tuple[str, str]]) -> str:
        written = (name + self.middle + arguments for name, arguments in calls)
        return self.opening + (self.separator or "").join(written) + self.closing

    def triggers(self, names: Iterable[str]) -> tuple[str, ...]:
        """The texts by which a model commits itself to a call."""
        if tag := re.match(r"<[^<>]+>|\[\w+\]", self.opening):
            return (tag[0],)
        # Bare JSON may be an ordinary answer, until it names a tool.
        return tuple(self.opening + name + self.middle.rstrip() for name in names)


TAUGHT = CallSyntax(
    opening='<tool_call>{"name": "',
    middle='", "arguments": ',
    closing="}</tool_call>",
    separator='}</tool_call>\n<tool_call>{"name": "',
)

_NAME, _ID = "probe_tool", "probe0id"
_CALL = rf'{_NAME}(.*?)\{{"probe_key": ?1\}}'


def syntax_of_template(apply: ApplyTemplate, controls: Sequence[str]) -> CallSyntax | None:
    """Learn the syntax by having the template write calls, so that no model needs code of its own.

    None if it knows nothing of tools, or writes arguments in some other way than JSON.
    """
    one = re.fullmatch(f"(.+?){_CALL}(.*)", _reply_with_calls(apply, 1, controls), re.DOTALL)
    if not one or _ID in one[0] or _NAME in one[3]:
        return None
    two = re.match(f".+?{_CALL}(.+?){_CALL}", _reply_with_calls(apply, 2, controls), re.DOTALL)
    return CallSyntax(one[1], one[2], one[3], two[2] if two else None)


def _reply_with_calls(apply: ApplyTemplate, count: int, controls: Sequence[str]) -> str:
    parameters = {"type": "object", "properties": {"probe_key": {"type": "integer"}}}
    tool = {"name": _NAME, "description": "A probe.", "parameters": parameters}
    tools = [{"type": "function", "function": tool}]
    function = {"name": _NAME, "arguments": {"probe_key": 1}}
    calls = [{"id": f"{_ID}{n}", "type": "function", "function": function} for n in range(count)]
    question = {"role": "user", "content": "Hello"}
    answer = {"role": "assistant", "content": "", "tool_calls": calls}
    try:
        prompt, whole = apply([question], tools, True), apply([question, answer], tools, False)
    except Exception:
        # A template is a program, and fails in any way that it likes.
        return ""
    if _NAME not in prompt or not whole.startswith(prompt):
        return ""
    # A reasoning model's template writes an empty thought first.
    reply = whole.removeprefix(prompt).rpartition("</think>")[2].strip()
    end_of_turn = next((token for token in controls if reply.endswith(token)), "")
    return reply.removesuffix(end_of_turn).rstrip()
