"""A request for a response, and the chat that answers it."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field, StrictStr

from myriad.errors import InvalidInput
from myriad.specs.chat import MOST_ITEMS, ToolSpec
from myriad.validation import Count, Spec, validate
from myriad_modelbuilder.models.serving.openai_api.bodies import ChatBody, Metadata, read, refuse
from myriad_modelbuilder.models.serving.openai_api.documents import Document
from myriad_modelbuilder.models.serving.openai_api.responses.items import Item, chat_messages

_LOGPROBS = "message.output_text.logprobs"
_UNSUPPORTED = {
    "background": "use a batch",
    "context_management": "shorten the input yourself",
    "conversation": "use `previous_response_id`",
    "messages": "use `input`",
    "n": "a response has one choice",
    "prompt": "send the text itself",
    "response_format": "use `text.format`",
}
# How an error names a chat's field, and what the caller called it.
_RENAMED = {
    r"messages[\w.\[\]]*": "input",
    r"response_format(\.json_schema)?": "text.format",
}


class _Text(Spec):
    format: dict[str, Any] = Field(default_factory=lambda: {"type": "text"})
    verbosity: Literal["low", "medium", "high"] | None = None


class _Own(Spec):
    """The fields that a chat does not have, or reads in another way."""

    input: Annotated[tuple[Item, ...], Field(max_length=MOST_ITEMS)] = ()
    instructions: StrictStr | None = None
    previous_response_id: Annotated[StrictStr, Field(max_length=256)] | None = None
    max_output_tokens: Count | None = None
    text: _Text = Field(default_factory=_Text)
    reasoning: dict[str, Any] = Field(default_factory=dict)
    include: Annotated[tuple[str, ...], Field(max_length=32)] = ()
    store: bool = True
    metadata: Metadata = Field(default_factory=dict)
    # The first bounds OpenAI's own tools, and under the second too long an input is still an error.
    max_tool_calls: int | None = None
    truncation: Literal["auto", "disabled"] = "disabled"

    @classmethod
    def _expand(cls, data: Any) -> Any:
        match data:
            case {"input": str(text)}:
                return data | {"input": [{"role": "user", "content": text}]}
        return data


class ResponseRequest:
    def __init__(self, fields: Mapping[str, Any]) -> None:
        for name in fields.keys() & _UNSUPPORTED:
            if fields[name]:
                refuse(name, _UNSUPPORTED[name])
        self.own = validate(_Own, {k: fields[k] for k in fields.keys() & _Own.model_fields})
        others = fields.keys() - _Own.model_fields.keys() - _UNSUPPORTED.keys()
        self._rest = {name: value for name, value in fields.items() if name in others}

    def chat(self, items: Sequence[Item]) -> ChatBody:
        """`items` are the whole conversation, of which `input` is the end."""
        own, fields = self.own, dict(self._rest)
        system = [{"role": "system", "content": own.instructions}] if own.instructions else []
        fields["messages"] = system + chat_messages(items)
        fields["response_format"] = _response_format(own.text.format)
        fields["logprobs"] = _LOGPROBS in own.include or bool(fields.get("top_logprobs"))
        optional = {
            "max_tokens": own.max_output_tokens,
            "tool_choice": _tool_choice(fields.get("tool_choice")),
            "reasoning_effort": own.reasoning.get("effort"),
            "verbosity": own.text.verbosity,
        }
        try:
            return read(ChatBody, fields | {k: v for k, v in optional.items() if v is not None})
        except InvalidInput as error:
            message = str(error)
            for theirs, ours in _RENAMED.items():
                message = re.sub(f"(?m)^{theirs}", ours, message)
            raise InvalidInput(message, error.reason) from None

    def echoed(self, chat: ChatBody) -> Document:
        """What a response repeats of its request."""
        own = self.own
        return {
            "instructions": own.instructions,
            "max_output_tokens": chat.max_tokens,
            "metadata": own.metadata,
            "parallel_tool_calls": chat.parallel_tool_calls,
            "previous_response_id": own.previous_response_id,
            "store": own.store,
            "temperature": chat.temperature,
            "text": own.text.model_dump(exclude_none=True),
            "tool_choice": self._rest.get("tool_choice", "auto"),
            "tools": list(map(_tool, chat.tools)),
            "top_p": chat.top_p,
            "truncation": "disabled",
        }


def _response_format(wanted: Mapping[str, Any]) -> Document:
    schema = {name: value for name, value in wanted.items() if name != "type"}
    return {"type": wanted.get("type"), "json_schema": schema or None}


def _tool_choice(choice: Any) -> Any:
    match choice:
        case {"type": "function", "name": name}:
            return {"function": {"name": name}}
        case {"type": "allowed_tools", "mode": mode, "tools": list(tools)}:
            return {"allowed_tools": {"mode": mode, "tools": [{"function": it} for it in tools]}}
    return choice


def _tool(tool: ToolSpec) -> Document:
    names = ("name", "description", "parameters", "strict")
    return {"type": "function"} | {name: getattr(tool, name) for name in names}
