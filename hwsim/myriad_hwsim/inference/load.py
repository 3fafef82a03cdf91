"""What a replica is asked to serve, and how it is spread over its chips."""

from dataclasses import dataclass
from typing import NamedTuple

from myriad_hwsim.arguments import require_choice, require_counts
from myriad_hwsim.models import ModelShape

# Activations, embeddings and the output matrix stay 16-bit at every precision.
ELEMENT_BYTES = 2


class WeightFormat(NamedTuple):
    weight_bytes: float  # with the scale that each block of 16 or 32 weights shares
    arithmetic: str  # which of a chip's peak rates applies, if it has that one


PRECISIONS = {
    "bf16": WeightFormat(2, "bf16"),
    "fp16": WeightFormat(2, "bf16"),
    "fp8": WeightFormat(1, "fp8"),
    "mxfp8": WeightFormat(1 + 1 / 32, "fp8"),
    "fp4": WeightFormat(0.5 + 1 / 16, "fp4"),
    "nvfp4": WeightFormat(0.5 + 1 / 16, "fp4"),
    "mxfp4": WeightFormat(0.5 + 1 / 32, "fp4"),
    "int8": WeightFormat(1, "bf16"),
    "int4": WeightFormat(0.5 + 1 / 32, "bf16"),
}


@dataclass(frozen=True)
class ServingLoad:
    """Clients that each send a new request as soon as their last one is answered."""

    shape: ModelShape
    input_tokens: int
    output_tokens: int
    concurrency: int | None = None
    """None is as many as fit."""
    precision: str = "bf16"
    framework: str | None = None
    """The engine. One that was never measured, or None, is taken to lie between those that were."""

    def __post_init__(self) -> None:
        require_counts(self, "input_tokens", "output_tokens")
        if self.concurrency is not None:
            require_counts(self, "concurrency")
        require_choice("precision", self.precision, PRECISIONS)

    @property
    def mean_decode_context(self) -> float:
        return self.input_tokens + self.output_tokens / 2

    @property
    def flops_per_request(self) -> float:
        """Useful work: a prompt needs logits for its last token only."""
        shape, tokens = self.shape, self.input_tokens + self.output_tokens - 1
        skipped = 2 * shape.head_parameters * (self.input_tokens - 1)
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


def serving_layout_problem(load: ServingLoad, layout: ServingLayout) -> str | None:
    """Why an engine could not run the model this way, whatever the memory."""
    shape, tp = load.shape, layout.tp
    if layout.pp > shape.layers:
        return f"pp is {layout.pp}, but the model has only {shape.layers} layers"
    if problem := grouping_problem(shape, layout):
        return problem
    if shape.experts and layout.ep > shape.experts.count:
        return f"ep is {layout.ep}, but the model has only {shape.experts.count} experts"
    if shape.experts and layout.attention_dp is None:
        return None  # Where the heads cannot be split, each chip attends on its own.
    return head_split_problem(shape, tp // (layout.attention_dp or 1))


def grouping_problem(shape: ModelShape, layout: ServingLayout) -> str | None:
    """The problems that leave nothing to time, since the groups cannot even be formed."""
    for name, groups in (("ep", layout.ep), ("attention_dp", layout.attention_dp or 1)):
        if groups > 1 and not shape.experts:
            return f"{name} is {groups}, but the model has no experts"
        if layout.tp % groups:
            return f"{name} is {groups}, which does not divide a stage's {layout.tp} chips (tp)"
    return None


def head_split_problem(shape: ModelShape, ways: int) -> str | None:
    if shape.heads % ways:
        return f"{shape.heads} attention heads cannot be split over {ways} chips"
    if shape.kv_heads % ways and ways % shape.kv_heads:
        return f"{shape.kv_heads} KV heads can be neither split nor copied over {ways} chips"
    return None
