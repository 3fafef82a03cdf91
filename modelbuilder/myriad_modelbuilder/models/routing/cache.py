"""Replies to exact repeats. All routes share one bounded store, under keys of their own."""

import dataclasses
import hashlib
import json
import time
from collections.abc import Callable
from typing import Any

from cachetools import TLRUCache
from pydantic import BaseModel

from myriad_modelbuilder.models.serving.backend import Chunk
from myriad_modelbuilder.models.serving.requests import ChatRequest

_CAPACITY_BYTES = 64 * 2**20
# Roughly what Python takes for an entry, a character and a token's log-probability.
_ENTRY_BYTES, _CHARACTER_BYTES, _LOGPROB_BYTES = 1000, 4, 700


class ReplyCache:
    def __init__(
        self, capacity_bytes: int = _CAPACITY_BYTES, now_s: Callable[[], float] = time.monotonic
    ) -> None:
        # Each reply with the seconds for which it is kept.
        self._kept = TLRUCache[bytes, tuple[Chunk, float]](
            capacity_bytes, lambda _, kept, at_s: at_s + kept[1], now_s, lambda k: _size_bytes(k[0])
        )

    def get(self, key: bytes) -> Chunk | None:
        kept = self._kept.get(key)
        return kept[0] if kept else None

    def put(self, key: bytes, reply: Chunk, keep_s: float) -> None:
        self._kept.pop(key, None)
        # One huge reply must not push out all the others.
        if _size_bytes(reply) <= self._kept.maxsize // 16:
            self._kept[key] = reply, keep_s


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
