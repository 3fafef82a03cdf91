"""Attention over sequences laid end to end in one row, each with a cache of its own.

Nothing is padded, so a sequence joins or leaves a batch for free, and one step can hold both a
chunk of a prompt and the next tokens of other replies.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

IMPLEMENTATION = "myriad"
_GROWTH_TOKENS = 128
_UNSUPPORTED = ("softcap", "s_aux", "position_bias")


class KvCache:
    """One sequence's keys and values, by layer, as [1, heads, capacity, size of a head]."""

    def __init__(self) -> None:
        self.layers: dict[int, tuple[Any, Any]] = {}

    @property
    def size_bytes(self) -> int:
        return sum(keys.nbytes + values.nbytes for keys, values in self.layers.values())

    def prefix(self, length: int) -> "KvCache":
        copy = KvCache()
        for layer, (keys, values) in self.layers.items():
            copy.write(layer, 0, keys[:, :, :length], values[:, :, :length])
        return copy

    def write(self, layer: int, start: int, keys: Any, values: Any) -> tuple[Any, Any]:
        """Returns all up to the end of what was written. Writing the same again does no harm."""
        count = keys.shape[2]
        end = start + count
        held = self.layers.get(layer)
        if held is None or held[0].shape[2] < end:
            old_keys, old_values = held or (keys, values)
            capacity = end + max(_GROWTH_TOKENS, end // 8)
            held = _grown(old_keys, start, capacity), _grown(old_values, start, capacity)
            self.layers[layer] = held
        held[0].narrow(2, start, count).copy_(keys)
        held[1].narrow(2, start, count).copy_(values)
        return held[0].narrow(2, 0, end), held[1].narrow(2, 0, end)


def _grown(old: Any, kept: int, capacity: int) -> Any:
    new = old.new_empty(1, old.shape[1], capacity, old.shape[3])
    new[:, :, :kept] = old[:, :, :kept]
    return new


@dataclass(frozen=True, slots=True)
class Span:
    """`count` rows that continue a sequence from position `start`."""

    cache: KvCache
    start: int
    count: int


_step: ContextVar[tuple[Sequence[Span], Sequence[int | None]]] = ContextVar("step")


@contextmanager
def attending(spans: Sequence[Span], windows: Sequence[int | None]) -> Iterator[None]:
    """`windows` says how far back each layer sees, where that is limited."""
    before = _step.set((spans, windows))
    try:
        yield
    finally:
        _step.reset(before)


def _attend(
    module: Any, queries: Any, keys: Any, values: Any, attention_mask: Any, **options: Any
) -> tuple[Any, None]:
    if attention_mask is not None or any(options.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError("the model's attention is more than a scaled dot product")
    spans, windows = _step.get()
    layer, scale = module.layer_idx, options.get("scaling")
    window = windows[layer]
    counts = [span.count for span in spans]
    parts = (states.split_with_sizes(counts, 2) for states in (queries, keys, values))
    outputs = []
    for span, query, new_keys, new_values in zip(spans, *parts, strict=True):
        seen_keys, seen_values = span.cache.write(layer, span.start, new_keys, new_values)
        if window and (hidden := span.start + 1 - window) > 0:
            seen_keys, seen_values = seen_keys[:, :, hidden:], seen_values[:, :, hidden:]
        if span.count == 1:
            outputs.append(_one_row(query, seen_keys, seen_values, scale))
        else:
            outputs.append(_many_rows(query, seen_keys, seen_values, scale, window))
    return torch.cat(outputs, 1), None


def _one_row(query: Any, keys: Any, values: Any, scale: float | None) -> Any:
    # Heads that share keys pose as rows of one head, so the keys are read once for all of them.
    grouped = query.reshape(1, keys.shape[1], -1, query.shape[3])
    output = scaled_dot_product_attention(grouped, keys, values, scale=scale)
    return output.reshape(1, 1, query.shape[1], -1)


def _many_rows(query: Any, keys: Any, values: Any, scale: float | None, window: int | None) -> Any:
    rows, columns = query.shape[2], keys.shape[2]
    visible = query.new_ones(rows, columns, dtype=torch.bool).tril(columns - rows)
    if window:
        visible = visible.triu(columns - rows - window + 1)
    output = scaled_dot_product_attention(
        query, keys, values, attn_mask=visible, scale=scale, enable_gqa=True
    )
    return output.transpose(1, 2)


AttentionInterface.register(IMPLEMENTATION, _attend)
