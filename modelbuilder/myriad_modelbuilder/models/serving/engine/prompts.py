"""Turns a request's messages into the text that a model continues. Loads no torch."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from jinja2 import TemplateError

from myriad.errors import InvalidInput
from myriad.replies import ToolCall
from myriad.specs.chat import ToolSpec
from myriad_modelbuilder.models.registry.chat_template import (
    FALLBACK_TEMPLATE,
    ensure_chat_template,
)
from myriad_modelbuilder.models.serving.control_tokens import ControlTokens
from myriad_modelbuilder.models.serving.engine import tool_prompts
from myriad_modelbuilder.models.serving.engine.call_syntax import TAUGHT, syntax_of_template
from myriad_modelbuilder.models.serving.requests import ChatRequest, Image, Message


class Prompts:
    """A request with no tools is rendered exactly as `apply_chat_template` renders it."""

    def __init__(self, tokenizer: Any, *, typed_parts: bool = False) -> None:
        """A vision model's template wants `typed_parts`, and a text model's plain strings."""
        ensure_chat_template(tokenizer)
        self._tokenizer = tokenizer
        self._typed_parts = typed_parts
        added = tokenizer.added_tokens_decoder.values()
        controls = [token.content for token in added if token.special and len(token.content) > 1]
        self._as_text = ControlTokens(controls).as_text
        self._own_syntax = syntax_of_template(self._apply, controls)
        self.syntax = self._own_syntax or TAUGHT
        # Untuned, a base model goes on to write the user's next turn.
        self.stops = ("\nUser:",) if tokenizer.chat_template == FALLBACK_TEMPLATE else ()

    def render(self, request: ChatRequest) -> str:
        messages: Sequence[Message] = request.messages
        tools = request.tools if request.tool_choice != "none" else ()
        try:
            if self._own_syntax:
                return self._render(messages, tools)
            if not tools:
                return self._render(tool_prompts.without_calls(messages))
            return self._render_taught(tool_prompts.in_plain_turns(messages), tools)
        except (TemplateError, TypeError, ValueError) as error:
            raise InvalidInput(
                f"The model's chat template refuses these messages: {error}"
            ) from None

    def _render_taught(self, messages: Sequence[Message], tools: Sequence[ToolSpec]) -> str:
        taught = tool_prompts.with_lesson(messages, tools)
        # Some templates refuse a second system message, and some leave it out.
        with suppress(TemplateError):
            if (text := self._render(taught)).count(tool_prompts.RULE) > 1:
                return text
        return self._render(tool_prompts.without_system_role(taught))

    def _render(self, messages: Sequence[Message], tools: Sequence[ToolSpec] = ()) -> str:
        offered = [{"type": "function", "function": tool_prompts.described(t)} for t in tools]
        turns = [self._turn(message) for message in messages]
        return self._apply(self._as_text(turns), self._as_text(offered), True)

    def _apply(self, turns: list[Any], tools: list[Any], prompting: bool) -> str:
        text: str = self._tokenizer.apply_chat_template(
            turns, tools=tools or None, add_generation_prompt=prompting, tokenize=False
        )
        return text

    def _turn(self, message: Message) -> dict[str, Any]:
        turn: dict[str, Any] = {"role": message.role}
        if self._typed_parts:
            turn["content"] = [
                {"type": "image"} if isinstance(part, Image) else {"type": "text", "text": part}
                for part in message.parts or ("",)
            ]
        else:
            turn["content"] = tool_prompts.text_of(message)
        if message.tool_calls:
            turn["tool_calls"] = [_call(call) for call in message.tool_calls]
        if message.tool_call_id:
            turn["tool_call_id"] = message.tool_call_id
        return turn


def _call(call: ToolCall) -> dict[str, Any]:
    try:
        arguments = json.loads(call.arguments or "{}")
    except ValueError:
        arguments = call.arguments
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}
