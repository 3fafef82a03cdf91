"""The items of a conversation, and the chat messages that they stand for."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictStr, field_validator, model_validator

from myriad.specs.chat import MOST_ITEMS
from myriad.validation import field_error
from myriad_modelbuilder.models.serving.openai_api.documents import Document

_NEEDED = {
    "message": ("role", "content"),
    "function_call": ("call_id", "name", "arguments"),
    "function_call_output": ("call_id", "output"),
    "reasoning": (),
    "item_reference": ("id",),
}


class _Lenient(BaseModel):
    """Clients send back what a response held, with fields of their own added."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        return cls._expand({name: value for name, value in data.items() if value is not None})

    @classmethod
    def _expand(cls, data: dict[str, Any]) -> dict[str, Any]:
        return data


class _Part(_Lenient):
    type: Literal["input_text", "output_text", "reasoning_text", "text", "refusal", "input_image"]
    text: StrictStr | None = None
    refusal: StrictStr | None = None
    image_url: StrictStr | None = None
    detail: str = "auto"

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        needed = {"input_image": "image_url", "refusal": "refusal"}.get(self.type, "text")
        if getattr(self, needed) is None:
            raise field_error(needed, "missing. Add it")
        return self

    def in_a_chat(self) -> Document:
        if self.image_url is None:
            return {"type": "text", "text": self.text or self.refusal or ""}
        detail = {} if self.detail == "auto" else {"detail": self.detail}
        return {"type": "image_url", "image_url": {"url": self.image_url, **detail}}

    def listed(self, role: str) -> Document:
        if self.image_url is not None:
            return {"type": "input_image", "image_url": self.image_url, "detail": self.detail}
        text = self.text or self.refusal or ""
        if role == "assistant":
            return {"type": "output_text", "text": text, "annotations": []}
        return {"type": "input_text", "text": text}


_Parts = Annotated[tuple[_Part, ...], Field(max_length=MOST_ITEMS)]


class Item(_Lenient):
    type: Literal["message", "function_call", "function_call_output", "reasoning", "item_reference"]
    id: StrictStr = ""
    role: Literal["user", "assistant", "system", "developer"] = "user"
    content: _Parts = ()
    call_id: StrictStr = ""
    name: StrictStr = ""
    arguments: StrictStr = ""
    output: _Parts = ()
    # Such as a signature, which a provider needs back with its call.
    provider_fields: dict[str, Any] = {}

    @classmethod
    def _expand(cls, data: dict[str, Any]) -> dict[str, Any]:
        is_reference = "id" in data and not data.keys() & {"role", "content"}
        return {"type": "item_reference" if is_reference else "message"} | data

    @field_validator("content", "output", mode="before")
    @classmethod
    def _as_parts(cls, given: Any) -> Any:
        return [{"type": "text", "text": given}] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for name in _NEEDED[self.type]:
            if name not in self.model_fields_set:
                raise field_error(name, "missing. Add it")
        return self

    @property
    def size_characters(self) -> int:
        texts = (p.text or p.image_url or p.refusal or "" for p in (*self.content, *self.output))
        call = self.call_id, self.name, self.arguments, str(self.provider_fields)
        return sum(map(len, (*texts, *call)))

    def listed(self, new_id: str) -> Document:
        """As it is stored, and as the API lists it."""
        item: Document = {"type": self.type, "id": new_id, "status": "completed"}
        if self.type == "message":
            content = [part.listed(self.role) for part in self.content]
            return item | {"role": self.role, "content": content}
        if self.type == "reasoning":
            content = [{"type": "reasoning_text", "text": part.text or ""} for part in self.content]
            return item | {"summary": [], "content": content}
        if self.type == "function_call_output":
            output = [part.listed("user") for part in self.output]
            return item | {"call_id": self.call_id, "output": output}
        own = {"provider_fields": self.provider_fields} if self.provider_fields else {}
        return (
            item | {"call_id": self.call_id, "name": self.name, "arguments": self.arguments} | own
        )


def chat_messages(items: Iterable[Item]) -> list[Document]:
    """An assistant's reasoning, text and calls are items side by side, but one message."""
    messages: list[Document] = []
    for item in items:
        if item.type == "function_call_output":
            content = [part.in_a_chat() for part in item.output]
            messages.append({"role": "tool", "tool_call_id": item.call_id, "content": content})
        elif item.type == "message" and item.role != "assistant":
            messages.append({"role": item.role, "content": [p.in_a_chat() for p in item.content]})
        elif item.content or item.type != "reasoning":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": [], "tool_calls": []})
            _add_to_turn(messages[-1], item)
    return messages


def _add_to_turn(turn: Document, item: Item) -> None:
    if item.type == "function_call":
        function = {"name": item.name, "arguments": item.arguments}
        call = {"id": item.call_id, "extra_fields": item.provider_fields} | function
        turn["tool_calls"].append(call)
    elif item.type == "reasoning":
        thought = "".join(part.text or "" for part in item.content)
        turn["reasoning_content"] = turn.get("reasoning_content", "") + thought
    else:
        turn["content"] += (part.in_a_chat() for part in item.content)
