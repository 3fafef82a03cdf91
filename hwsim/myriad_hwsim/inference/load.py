"""What a replica is asked to serve, and how it is spread over its chips."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from myriad.errors import InvalidInput
from myriad_hwsim.arguments import require_choice, require_counts
from myriad_hwsim.inference.engines import Engine, engine_named
from myriad_hwsim.models import ModelShape

# Activations, embeddings and the output matrix stay 16-bit at every precision.
ELEMENT_BYTES = 2
BATCHINGS = ("closed-loop", "offline", "static")
_MOST_DRAFT_TOKENS = 16


class NumberFormat(NamedTuple):
    bits: int
    size_bytes: float  # with the scale that each block of 16 or 32 numbers shares
    arithmetic: str  # which of a chip's peak rates applies, if it has that one


PRECISIONS = {
    "bf16": NumberFormat(16, 2, "bf16"),
    "fp16": NumberFormat(16, 2, "bf16"),
    "fp8": NumberFormat(8, 1, "fp8"),
    "mxfp8": NumberFormat(8, 1 + 1 / 32, "fp8"),
    "fp4": NumberFormat(4, 0.5 + 1 / 16, "fp4"),
    "nvfp4": NumberFormat(4, 0.5 + 1 / 16, "fp4"),
    "mxfp4": NumberFormat(4, 0.5 + 1 / 32, "fp4"),
    "int8": NumberFormat(8, 1, "int8"),
    "w8a16": NumberFormat(8, 1, "bf16"),
    "int4": NumberFormat(4, 0.5 + 1 / 32, "bf16"),
}


@dataclass(frozen=True)
class ServingLoad:
    """A model, the requests that it gets, and the engine's settings."""

    shape: ModelShape
    input_tokens: int
    output_tokens: int
    concurrency: int | None = None
    """None is as many as fit."""
    precision: str = "bf16"
    """Becomes that of a quantised checkpoint, unless this has fewer bits."""
    framework: str | None = None
    """The engine. One that was never measured, or None, is taken to lie between those that were."""
    kv_precision: str | None = None
    """None is FP8 where the chip multiplies in FP8 or FP4, and otherwise 16 bits."""
    draft_tokens: int = 0
    """Guessed in each step by a head of one layer, for speculative decoding."""
    acceptance: float = 0.7
    """The chance that a drafted token is kept, if those before it were."""
    prefix_reuse: float = 0.0
    """The share of each prompt that is found in the cache."""
    batching: str = "closed-loop"
    """Clients that each send a request when their last is answered, a backlog, or one batch."""

    def __post_init__(self) -> None:
        require_counts(self, "input_tokens", "output_tokens")
        if self.concurrency is not None:
            require_counts(self, "concurrency")
        require_choice("precision", self.precision, PRECISIONS)
        if self.kv_precision is not None:
            require_choice("kv_precision", self.kv_precision, PRECISIONS)
        require_choice("batching", self.batching, BATCHINGS)
        limits = {"draft_tokens": _MOST_DRAFT_TOKENS, "acceptance": 1, "prefix_reuse": 1}
        for name, most in limits.items():
            if not 0 <= (value := getattr(self, name)) <= most:
                raise InvalidInput(f"{name} is {value!r:.40}, but must be from 0 to {most}.")
        stored = self.shape.quantization
        if stored and PRECISIONS[stored.precision].bits <= PRECISIONS[self.precision].bits:
            object.__setattr__(self, "precision", stored.precision)
        elif self.precision == "fp4":
            object.__setattr__(self, "precision", self.shape.fp4_format)

    def of_prefill(self) -> Self:
        """For workers that hold a request only until its first token, and draft none."""
        return replace(self, output_tokens=1, draft_tokens=0, concurrency=None)

    @cached_property
    def engine(self) -> Engine:
        return engine_named(self.framework)

    @property
    def mean_decode_context(self) -> float:
        return self.input_tokens + self.output_tokens / 2

    @property
    def tokens_per_step(self) -> float:
        """What a decoding request gains in a step: one token, and the drafts that are kept."""
        return sum(self.acceptance**kept for kept in range(self.draft_tokens + 1))

    def uncached(self, prompt_length: int) -> int:
        """The tokens of a prompt that pass through the model. The last always does."""
        return max(1, round(prompt_length * (1 - self.prefix_reuse)))

    @property
    def prefill_tokens(self) -> int:
        return self.uncached(self.input_tokens)

    def keys_held(self, context: float) -> float:
        """By a request of this length, over all layers."""
        if self.engine.frees_windows:
            return self.shape.keys_cached(context)
        return self.shape.attention_layers * context

    @property
    def flops_per_request(self) -> float:
        """Useful work: none for a cached prefix, and logits for a prompt's last token only."""
        shape, tokens = self.shape, self.input_tokens + self.output_tokens - 1
        skipped = 2 * shape.head_parameters * (self.prefill_tokens - 1)
        if cached := self.input_tokens - self.prefill_tokens:
            skipped += round(cached * shape.flops_per_token(cached))
        return tokens * shape.flops_per_token(tokens) - skipped


@dataclass(frozen=True)
class ServingLayout:
    """A replica has `pp` stages of `tp` chips, with `tp` varying fastest over its ranks."""

    tp: int = 1
    pp: int = 1
    ep: int = 1
    """Groups within a stage that each hold some of the experts."""
    attention_dp: int | None = None
    """Groups within a stage that each attend for their own requests. None chooses by the load."""

    def __post_init__(self) -> None:
        require_counts(self, "tp", "pp", "ep")
        if self.attention_dp is not None:
            require_counts(self, "attention_dp")

    @property
    def chips(self) -> int:
        return self.tp * self.pp
