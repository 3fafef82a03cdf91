"""Replies to exact repeats. All routes share one bounded store, under keys of their own."""

import dataclasses
import hashlib
import json
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, NamedTuple

from pydantic import BaseModel

from myriad_modelbuilder.models.serving.backend import Chunk
from myriad_modelbuilder.models.serving.requests import ChatRequest

_CAPACITY_BYTES = 64 * 2**20
# Roughly what Python takes for an entry, a character and a token's log-probability.
_ENTRY_BYTES, _CHARACTER_BYTES, _LOGPROB_BYTES = 1000, 4, 700


class _Entry(NamedTuple):
    reply: Chunk
    expires_s: float
    size_bytes: int


class ReplyCache:
    def __init__(
        self, capacity_bytes: int = _CAPACITY_BYTES, now_s: Callable[[], float] = time.monotonic
    ) -> None:
        self._capacity_bytes, self._now_s = capacity_bytes, now_s
        self._entries: OrderedDict[bytes, _Entry] = OrderedDict()
        self._held_bytes = 0

    def get(self, key: bytes) -> Chunk | None:
        entry = self._entries.get(key)
        if entry is None or entry.expires_s <= self._now_s():
            self._forget(key)
            return None
        self._entries.move_to_end(key)
        return entry.reply

    def put(self, key: bytes, reply: Chunk, keep_s: float) -> None:
        self._forget(key)
        # One huge reply must not push out all the others.
        if (size_bytes := _size_bytes(reply)) > self._capacity_bytes // 16:
            return
        self._entries[key] = _Entry(reply, self._now_s() + keep_s, size_bytes)
        self._held_bytes += size_bytes
        while self._held_bytes > self._capacity_bytes:
            self._forget(next(iter(self._entries)))

    def _forget(self, key: bytes) -> None:
        if entry := self._entries.pop(key, None):
            self._held_bytes -= entry.size_bytes


def cache_key(route_identity: str, request: ChatRequest) -> bytes:
    asked = [route_identity, dataclasses.replace(request, caller="")]
    return hashlib.sha256(json.dumps(asked, default=_plain).encode()).digest()


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, BaseModel):
        return vars(value)
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _size_bytes(reply: Chunk) -> int:
    delta = reply.delta
    characters = len(delta.text) + sum(len(c.id + c.name + c.arguments) for c in delta.tool_calls)
    extra = [*vars(delta.extra_fields).values(), *(call.extra_fields for call in delta.tool_calls)]
    characters += len(delta.reasoning_content) + sum(len(str(fields)) for fields in extra if fields)
    logprobs = sum(1 + len(token.top) for token in delta.logprobs)
    return _ENTRY_BYTES + _CHARACTER_BYTES * characters + _LOGPROB_BYTES * logprobs
