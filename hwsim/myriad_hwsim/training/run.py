"""What is trained, apart from how it is spread over chips."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from myriad.errors import InvalidInput
from myriad_hwsim.arguments import require_choice, require_counts
from myriad_hwsim.models import ModelShape
from myriad_hwsim.training.frameworks import framework_named

METHODS = ("pretrain", "full", "lora")
DISPATCHERS = ("alltoall", "deepep")
# Activations, gradients and the weights that are communicated stay 16-bit at every precision.
ELEMENT_BYTES = 2


class NumberFormat(NamedTuple):
    """The format of the layers' matrix multiplications."""

    rate: str  # which of a chip's peak rates applies
    operand_bytes: float
    block_scaled: bool = False


PRECISIONS = {
    "bf16": NumberFormat("bf16", 2),
    "fp16": NumberFormat("bf16", 2),
    "fp8": NumberFormat("fp8", 1),
    "mxfp8": NumberFormat("fp8", 1, block_scaled=True),
    "fp4": NumberFormat("fp4", 0.5, block_scaled=True),
    "nvfp4": NumberFormat("fp4", 0.5, block_scaled=True),
}


@dataclass(frozen=True)
class TrainingRun:
    """A model, and the batch on which it is trained."""

    shape: ModelShape
    seq_len: int
    global_batch: int  # sequences
    precision: str = "bf16"
    method: str = "pretrain"
    lora_rank: int = 16
    framework: str | None = None  # None: the usual one for the system's software stack
    packed: bool = True  # in fine-tuning, a sequence holds several shorter samples
    scored_share: float = 1.0  # of the tokens, for which logits are computed
    released: float | None = None  # the framework's release, as a year; None: a typical one
    dispatcher: str | None = None  # of tokens to experts; None: the framework's usual one
    overlaps_dispatch: bool = False  # with another micro-batch's computation
    balanced_experts: bool = True  # False where a learned router loads some chips more

    def __post_init__(self) -> None:
        require_counts(self, "seq_len", "global_batch", "lora_rank")
        require_choice("precision", self.precision, PRECISIONS)
        require_choice("method", self.method, METHODS)
        if self.shape.recurrent or self.shape.sparse:
            raise InvalidInput(
                f"Model {self.shape.name!r} has recurrent layers or sparse attention. Myriad can "
                "estimate serving it, but not training it.",
                "UNSUPPORTED_ARCHITECTURE",
            )
        if self.framework is not None:
            framework_named(self.framework)
        if self.dispatcher is not None:
            require_choice("dispatcher", self.dispatcher, DISPATCHERS)

    @property
    def tokens_per_step(self) -> int:
        return self.seq_len * self.global_batch

    @property
    def trains_weights(self) -> bool:
        """False when the model is frozen and only adapters learn."""
        return self.method != "lora"

    @property
    def prediction_layers(self) -> int:
        """Multi-token prediction is a pre-training objective; fine-tuning drops it."""
        return self.shape.prediction_layers if self.method == "pretrain" else 0

    @cached_property
    def of_one_sequence(self) -> "TrainingRun":
        """A key for what the batch does not change. A search across pools tries many batches."""
        return replace(self, global_batch=1)

    @cached_property
    def model_flops(self) -> float:
        """Useful work in one step: causal attention, and nothing that is recomputed."""
        shape = self.shape
        head = 2 * shape.head_parameters
        layers = shape.matrix_flops_per_token - head
        attention = shape.attention_flops_per_pair * shape.mean_keys_attended(self.seq_len)
        depth = 1 + self.prediction_layers / shape.layers
        matrices = layers * depth + head * (self.scored_share + self.prediction_layers)
        matrix_passes = 3 if self.trains_weights else 2
        return self.tokens_per_step * (matrix_passes * matrices + 3 * attention * depth)
