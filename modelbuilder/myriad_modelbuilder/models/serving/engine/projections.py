"""A model's linear layers, with weights laid out for small batches and an adapter for each row."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import groupby
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from myriad_kernel.heap import return_freed_memory
from myriad_modelbuilder.models.serving.engine.adapters import Adapter
from myriad_modelbuilder.models.serving.engine.packed_weights import Product, packed

_Routes = list[tuple[Adapter, slice]]
# For the layers that see every token, and for the output layer, which sees each sequence's last.
_routes: ContextVar[tuple[_Routes, _Routes]] = ContextVar("routes", default=([], []))


@contextmanager
def adapting(sequences: Sequence[tuple[Adapter | None, int]]) -> Iterator[None]:
    """In this thread, apply each sequence's adapter to its number of rows."""
    lasts = [(adapter, 1) for adapter, _ in sequences]
    before = _routes.set((_route(sequences), _route(lasts)))
    try:
        yield
    finally:
        _routes.reset(before)


def _route(sequences: Sequence[tuple[Adapter | None, int]]) -> _Routes:
    routes, start = [], 0
    neighbours = groupby(sequences, lambda sequence: sequence[0])
    runs = [(adapter, sum(rows for _, rows in run)) for adapter, run in neighbours]
    for adapter, rows in runs:
        if adapter:
            routes.append((adapter, slice(start, start + rows) if len(runs) > 1 else slice(None)))
        start += rows
    return routes


def take_over(model: Any, *, pack: bool) -> dict[str, tuple[int, int]]:
    """Make the linear layers obey `adapting`, and return their inputs and outputs by name."""
    head = model.get_output_embeddings()
    shapes = {}
    for name, layer in model.named_modules():
        if isinstance(layer, torch.nn.Linear | Conv1D):
            weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
            shapes[name] = (weight.shape[1], weight.shape[0])
            ordinary = type(layer) in (torch.nn.Linear, Conv1D)
            multiply = _packed(layer, weight) if pack and ordinary else layer.forward
            layer.forward = _adapted(multiply, name, is_head=layer is head)
    return_freed_memory()  # The space of the unpacked weights lies between the packed ones.
    return shapes


def _packed(layer: Any, weight: Any) -> Product:
    product = packed(weight.data, None if layer.bias is None else layer.bias.data)
    if product:
        # Frees the original. A model that reads it directly now gives NaN, and fails its probe.
        hollow = weight.new_full((), torch.nan).expand(layer.weight.shape)
        layer.weight = torch.nn.Parameter(hollow, requires_grad=False)
    return product or layer.forward


def _adapted(multiply: Product, name: str, *, is_head: bool) -> Product:
    def forward(inputs: Any) -> Any:
        outputs = multiply(inputs)
        for adapter, rows in _routes.get()[is_head]:
            if term := adapter.terms.get(name):
                down, up = term
                outputs[..., rows, :].add_(inputs[..., rows, :] @ down @ up)
        return outputs

    return forward
