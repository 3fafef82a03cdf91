"""Runs a model over the next tokens of several sequences: together if it can, else in turn."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import structlog
import torch

from myriad_modelbuilder.models.serving.engine import attention, projections
from myriad_modelbuilder.models.serving.engine.adapters import Adapter
from myriad_modelbuilder.models.serving.engine.attention import KvCache, Span

log = structlog.get_logger()


@dataclass(eq=False, slots=True)
class TokenContext:
    """A sequence's tokens, and what the model remembers of the first `read` of them."""

    tokens: list[int]
    adapter: Adapter | None = None
    # A prompt with pictures comes as embeddings, one for each of its tokens.
    embeddings: Any = None
    read: int = 0
    cache: Any = None

    @property
    def unread(self) -> int:
        return len(self.tokens) - self.read


class TokenReader(Protocol):
    model: Any
    # The inputs and outputs of each layer that an adapter may change.
    shapes: dict[str, tuple[int, int]]
    # If not, give it one context at a time, with all its unread tokens.
    batches: bool

    def read(self, work: Sequence[tuple[TokenContext, int]]) -> Any:
        """Read so many more tokens of each context, and return a row of logits for each."""


class BatchReader:
    """The model's own code, with its attention and its linear layers replaced."""

    batches = True

    def __init__(self, model: Any) -> None:
        self.model = model
        config = model.config.get_text_config()
        self._windows = _windows(config)
        self.shapes = projections.take_over(model, pack=True)
        config._attn_implementation = attention.IMPLEMENTATION

    def read(self, work: Sequence[tuple[TokenContext, int]]) -> Any:
        for context, _ in work:
            context.cache = context.cache or KvCache()
        spans = [Span(context.cache, context.read, count) for context, count in work]
        positions = [at for span in spans for at in range(span.start, span.start + span.count)]
        device = self.model.device
        with (
            attention.attending(spans, self._windows),
            projections.adapting([(context.adapter, count) for context, count in work]),
        ):
            output = self.model(
                **_inputs(self.model, work),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor([n for _, n in work], device=device).cumsum(0) - 1,
                use_cache=False,
            )
        for context, count in work:
            context.read += count
        return output.logits[0].float().cpu()


class TurnReader:
    """For any other model, such as a recurrent one. It keeps the cache that it makes itself."""

    batches = False

    def __init__(self, model: Any) -> None:
        self.model = model
        self.shapes = projections.take_over(model, pack=False)
        takes = inspect.signature(model.forward).parameters
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}
        self._cache_name = next((name for name in _CACHE_NAMES if name in takes), None)

    def read(self, work: Sequence[tuple[TokenContext, int]]) -> Any:
        [(context, count)] = work
        # Like `generate`: the prompt whole and then a token at a time, as some caches require.
        for size in [1] * count if context.read else [count]:
            logits = self._read(context, size)
        return logits

    def _read(self, context: TokenContext, count: int) -> Any:
        if self._cache_name is None:
            count, context.read = context.read + count, 0
        memory = {self._cache_name: context.cache, "use_cache": True} if self._cache_name else {}
        with projections.adapting([(context.adapter, count)]):
            inputs = _inputs(self.model, [(context, count)])
            output = self.model(**inputs, **memory, **self._last_only)
        context.cache = output.get(self._cache_name)
        context.read += count
        return output.logits[:, -1].float().cpu()


_CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")


def _inputs(model: Any, work: Sequence[tuple[TokenContext, int]]) -> dict[str, Any]:
    tokens = [t for context, n in work for t in context.tokens[context.read : context.read + n]]
    ids = torch.tensor([tokens], device=model.device)
    if all(context.embeddings is None for context, _ in work):
        return {"input_ids": ids}
    embeddings, row = model.get_input_embeddings()(ids), 0
    for context, count in work:
        if context.embeddings is not None:
            given = context.embeddings[context.read : context.read + count]
            embeddings[0, row : row + len(given)] = given
        row += count
    return {"inputs_embeds": embeddings}


def _windows(config: Any) -> list[int | None]:
    """Also refuses what changes only in long sequences, where the probe would miss it."""
    window = getattr(config, "sliding_window", None)
    every = ["sliding_attention" if window else "full_attention"] * config.num_hidden_layers
    kinds = getattr(config, "layer_types", None) or every
    if others := set(kinds) - {"full_attention", "sliding_attention"}:
        raise NotImplementedError(f"it has layers of {others.pop()}")
    if any(kind in str(getattr(config, "rope_parameters", "")) for kind in ("dynamic", "longrope")):
        raise NotImplementedError("its positions depend on the length of the sequence")
    return [window if kind == "sliding_attention" else None for kind in kinds]


def _probe(model: Any) -> BatchReader:
    """Batch two sequences, in two chunks each, and demand the logits of the untouched model."""
    first, second = TokenContext([11, 12, 13, 14, 15]), TokenContext([21, 22, 23, 24])
    expected = [
        model(input_ids=torch.tensor([context.tokens], device=model.device)).logits[0, -1]
        for context in (first, second)
    ]
    reader = BatchReader(model)
    reader.read([(first, 2), (second, 3)])
    logits, wanted = reader.read([(first, 3), (second, 1)]), torch.stack(expected).float().cpu()
    tolerance = 1e-4 if model.dtype == torch.float32 else 5e-2
    if not first.cache.layers or not (logits - wanted).norm() <= tolerance * wanted.norm():
        raise NotImplementedError("its output changes in a batch")
    return reader


def best_reader(load: Callable[[], Any]) -> TokenReader:
    model = load()
    try:
        with torch.inference_mode():
            return _probe(model)
    except Exception as error:
        log.warning("requests_take_turns", cause=f"{type(error).__name__}: {error}"[:200])
    # The probe has taken it apart.
    del model
    return TurnReader(load())
