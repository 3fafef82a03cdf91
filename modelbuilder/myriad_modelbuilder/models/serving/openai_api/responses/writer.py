"""Turns the chunks of a reply into a response, and into the events by which it grows."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from myriad.replies import TokenUsage, ToolCall
from myriad_modelbuilder.models.serving.backend import Chunk
from myriad_modelbuilder.models.serving.openai_api.documents import Document, token_document
from myriad_modelbuilder.models.serving.requests import Delta

_KEY_CHARACTERS = 32
_PREFIXES = {"message": "msg", "reasoning": "rs", "function_call": "fc"}
# What a text is called in a part's type and in its events.
_TEXTS = {"message": "output_text", "reasoning": "reasoning_text"}
_CUT_SHORT = {"length": "max_output_tokens", "content_filter": "content_filter"}


def response_of(item_id: str) -> str:
    """An item's id holds that of its response, so that a reference to it can be followed."""
    return f"resp_{item_id.partition('_')[2][:_KEY_CHARACTERS]}"


def token_counts(usage: TokenUsage, details: Document) -> Document:
    """`details` are a provider's, in the words of a chat."""

    def detail(group: str, name: str) -> int:
        found = details.get(group)
        return count if isinstance(found, dict) and type(count := found.get(name)) is int else 0

    cached = detail("prompt_tokens_details", "cached_tokens")
    thought = detail("completion_tokens_details", "reasoning_tokens")
    return {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": thought},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    } | ({} if usage.cost is None else {"cost": usage.cost})


@dataclass
class _Item:
    type: str
    id: str
    index: int
    # Only a call has any.
    fields: Document = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)
    logprobs: list[Document] = field(default_factory=list)
    status: str = "in_progress"

    @property
    def place(self) -> Document:
        inner = {"content_index": 0} if self.type in _TEXTS else {}
        return {"item_id": self.id, "output_index": self.index} | inner

    def part(self) -> Document:
        part: Document = {"type": _TEXTS[self.type], "text": "".join(self.pieces)}
        if self.type == "message":
            part |= {"annotations": [], "logprobs": list(self.logprobs)}
        return part

    def document(self) -> Document:
        item: Document = {"type": self.type, "id": self.id, "status": self.status}
        if self.type == "function_call":
            return item | self.fields | {"arguments": "".join(self.pieces)}
        item["content"] = [self.part()] if self.pieces else []
        own: Document = {"role": "assistant"} if self.type == "message" else {"summary": []}
        return item | own


class ResponseWriter:
    def __init__(self, echoed: Document) -> None:
        self._key = secrets.token_hex(_KEY_CHARACTERS // 2)
        self.id = f"resp_{self._key}"
        self._fields: Document = echoed | {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "usage": None,
        }
        self._items: list[_Item] = []
        self._text: _Item | None = None
        # These stay open to the end, since a provider may write several at once.
        self._calls: dict[int, _Item] = {}
        self._events = 0

    def document(self) -> Document:
        return self._fields | {"output": [item.document() for item in self._items]}

    def input_id(self, index: int) -> str:
        return f"in_{self._key}{index:x}"

    def add(self, chunk: Chunk) -> Iterator[Document]:
        """All events but the last, which must not be sent before the response is stored."""
        delta = chunk.delta
        self._fields["model"] = chunk.origin.model
        if not self._events:
            yield self._event("created", response=self.document())
            yield self._event("in_progress", response=self.document())
        if delta.reasoning_content:
            yield from self._write("reasoning", delta.reasoning_content, [])
        if delta.text or delta.logprobs:
            yield from self._write("message", delta.text, list(map(token_document, delta.logprobs)))
        for call in delta.tool_calls:
            yield from self._write_call(call)
        if delta.finish_reason:
            yield from self._finish(delta)

    def last_event(self) -> Document:
        return self._event(self._fields["status"], response=self.document())

    def failure_events(self, failure: Document) -> list[Document]:
        """The official client raises an error only for an event that has an `error` field."""
        error = failure["error"]
        event = self._event("error", **{k: error[k] for k in ("code", "message", "param")})
        cause = {"code": "server_error", "message": error["message"]}
        self._fields |= {"status": "failed", "error": cause}
        return [event | failure | {"type": "error"}, self.last_event()]

    def _write(self, kind: str, text: str, logprobs: list[Document]) -> Iterator[Document]:
        if not (self._text and self._text.type == kind):
            yield from self._close_text("completed")
            self._text = self._new_item(kind)
            yield self._item_event("added", self._text)
            yield self._event("content_part.added", **self._text.place, part=self._text.part())
        item = self._text
        item.pieces.append(text)
        item.logprobs += logprobs
        own = {"logprobs": logprobs} if kind == "message" else {}
        yield self._event(f"{_TEXTS[kind]}.delta", **item.place, delta=text, **own)

    def _write_call(self, call: ToolCall) -> Iterator[Document]:
        if (item := self._calls.get(call.index)) is None:
            yield from self._close_text("completed")
            item = self._calls[call.index] = self._new_item("function_call")
            item.fields = {"call_id": call.id or f"call_{item.id[3:]}", "name": call.name}
            yield self._item_event("added", item)
        if call.extra_fields:
            earlier = item.fields.get("provider_fields", {})
            item.fields["provider_fields"] = earlier | call.extra_fields
        if call.arguments:
            item.pieces.append(call.arguments)
            yield self._event("function_call_arguments.delta", **item.place, delta=call.arguments)

    def _finish(self, delta: Delta) -> Iterator[Document]:
        reason = _CUT_SHORT.get(str(delta.finish_reason))
        status = "incomplete" if reason else "completed"
        if not self._items:
            yield from self._write("message", "", [])
        for item in self._calls.values():
            item.status = status
            whole = {"name": item.fields["name"], "arguments": "".join(item.pieces)}
            yield self._event("function_call_arguments.done", **item.place, **whole)
            yield self._item_event("done", item)
        yield from self._close_text(status)
        self._fields |= {
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "completed_at": None if reason else int(time.time()),
            "usage": token_counts(delta.usage or TokenUsage(), delta.extra_fields.usage),
        }

    def _close_text(self, status: str) -> Iterator[Document]:
        item, self._text = self._text, None
        if item:
            item.status, part = status, item.part()
            said = {name: part[name] for name in ("text", "logprobs") if name in part}
            yield self._event(f"{_TEXTS[item.type]}.done", **item.place, **said)
            yield self._event("content_part.done", **item.place, part=part)
            yield self._item_event("done", item)

    def _new_item(self, kind: str) -> _Item:
        index = len(self._items)
        self._items.append(_Item(kind, f"{_PREFIXES[kind]}_{self._key}{index:x}", index))
        return self._items[-1]

    def _item_event(self, what: str, item: _Item) -> Document:
        return self._event(f"output_item.{what}", output_index=item.index, item=item.document())

    def _event(self, name: str, /, **fields: object) -> Document:
        self._events += 1
        return {"type": f"response.{name}", "sequence_number": self._events - 1, **fields}
