"""How much memory a tuning worker needs at its peak, from the model's config alone."""

import json
from dataclasses import dataclass

from myriad.specs.real_jobs import FinetuneSpec
from myriad_hwsim.models.fields import Fields
from myriad_modelbuilder.models.registry.versions import ResolvedDataset, ResolvedModel
from myriad_modelbuilder.models.tuning.packs import PACK_TOKENS

_FLOAT_BYTES = 4
# Python with Ray, torch, transformers and a tokenizer.
_PROCESS_BYTES = 600e6
# Floats that the backward pass keeps of one token in one layer, in multiples of the width.
_KEPT_PER_WIDTH = 32
# The logits, their log-softmax, and the gradients of both.
_LOGIT_COPIES = 4
# The sum of the inputs and outputs of one layer's matrices, in multiples of the width.
_LORA_PER_WIDTH = 20


@dataclass(frozen=True, slots=True)
class _Sizes:
    layers: int
    width: int
    vocab: int


def peak_bytes(spec: FinetuneSpec, model: ResolvedModel, data: ResolvedDataset) -> int:
    """For rows that fill `seq_len` with answers. Short rows need less."""
    sizes = _sizes(model)
    lora = spec.lora_rank * _LORA_PER_WIDTH * sizes.width * sizes.layers
    # A weight that learns has a gradient and two moments. Loading holds the file's weights too.
    weights = model.parameters * 4 if spec.method == "full" else model.parameters * 1.5 + lora * 4
    kept = _KEPT_PER_WIDTH * sizes.width
    # A pack that is longer than usual keeps each layer's input, and recomputes the rest.
    tokens = spec.seq_len + PACK_TOKENS
    activations = max(
        PACK_TOKENS * sizes.layers * kept, tokens * (sizes.layers * sizes.width + kept)
    )
    logits = max(spec.seq_len, PACK_TOKENS) * sizes.vocab * _LOGIT_COPIES
    rows = data.path.stat().st_size * 2 + data.rows * 500
    return round(_PROCESS_BYTES + _FLOAT_BYTES * (weights + activations + logits) + rows)


def _sizes(model: ResolvedModel) -> _Sizes:
    """Transformers loads more families than the simulator has shapes for, so gaps are guessed."""
    assert model.files
    config = Fields(json.loads((model.files.base / "config.json").read_bytes()), model.reference)
    config = config.section("text_config") or config
    # A usual transformer has 12 × layers × width² weights, and a layer for each 100 of width.
    width = config.count("hidden_size", round((model.parameters / 0.12) ** (1 / 3)))
    layers = config.count("num_hidden_layers", width // 100 + 1)
    return _Sizes(layers, width, config.count("vocab_size", 128_000))
