"""What a fine-tune asks of its chips, from the model's config and the size of its data alone."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from myriad.errors import InvalidInput
from myriad.specs.jobs import ModelSource
from myriad.specs.real_jobs import FinetuneSpec
from myriad.specs.tuning import TuningNeeds, TuningWorkload
from myriad.validation import validate
from myriad_hwsim.models import read_shape
from myriad_hwsim.models.fields import Fields
from myriad_hwsim.training import TrainingRun
from myriad_modelbuilder.models.registry.versions import ResolvedDataset, ResolvedModel
from myriad_modelbuilder.models.tuning.packs import GPU_PACK_TOKENS, PACK_TOKENS
from myriad_modelbuilder.models.tuning.rows import held_out_count

_FLOAT_BYTES = 4
# Python with torch, transformers and a tokenizer. On a GPU, assumed for its driver and libraries.
_PROCESS_BYTES, _GPU_RUNTIME_BYTES = 600e6, 2e9
# Values that the backward pass keeps of one token in one layer, in multiples of the width.
_KEPT_PER_WIDTH = 32
# The logits, their log-softmax, and the gradients of both.
_LOGIT_COPIES = 4
# The sum of the inputs and outputs of one layer's matrices, in multiples of the width.
_LORA_PER_WIDTH = 20
# Of a stored row. Its JSON stands in for the template's tokens, of which a pass shares most.
_BYTES_PER_TOKEN = 4.5
_LARGEST_CONFIG_BYTES = 65_536


@dataclass(frozen=True, slots=True)
class _Sizes:
    parameters: int
    layers: int
    width: int
    vocab: int


def workload_of(spec: FinetuneSpec, model: ResolvedModel, data: ResolvedDataset) -> TuningWorkload:
    assert model.files
    text = (model.files.base / "config.json").read_bytes()
    config, data_bytes = json.loads(text), data.path.stat().st_size
    sizes = _sizes(config, model)
    rows = data.rows - (0 if spec.eval_data else held_out_count(data.rows))
    batch_rows = min(spec.global_batch, rows)
    most_tokens = spec.seq_len * (2 if spec.objective == "dpo" else 1)
    is_small = len(text) <= _LARGEST_CONFIG_BYTES
    rows_bytes = data_bytes * 2 + data.rows * 500
    return TuningWorkload(
        model=(is_small and _known_shape(config, model.reference)) or _usual_shape(sizes),
        row_tokens=min(math.ceil(data_bytes / data.rows / _BYTES_PER_TOKEN), most_tokens),
        batch_rows=batch_rows,
        steps=spec.steps or math.ceil((spec.epochs or 1) * rows / batch_rows),
        on_cpu=_needs(spec, sizes, most_tokens, _PROCESS_BYTES + rows_bytes, on_gpu=False),
        on_gpu=_needs(spec, sizes, most_tokens, _GPU_RUNTIME_BYTES, on_gpu=True),
    )


def _needs(
    spec: FinetuneSpec, sizes: _Sizes, row_tokens: int, fixed_bytes: float, on_gpu: bool
) -> TuningNeeds:
    """For rows that fill `seq_len` with answers. Short rows need less."""
    value_bytes, pack_tokens = (2, GPU_PACK_TOKENS) if on_gpu else (_FLOAT_BYTES, PACK_TOKENS)
    is_full, kept = spec.method == "full", _KEPT_PER_WIDTH * sizes.width
    lora = spec.lora_rank * _LORA_PER_WIDTH * sizes.width * sizes.layers
    trained = sizes.parameters if is_full else lora
    # A weight that learns has a gradient and two moments.
    state_bytes = 4 * _FLOAT_BYTES * trained + (0 if is_full else value_bytes * sizes.parameters)
    # A pack that is longer than a CPU's usual keeps each layer's input, and recomputes the rest.
    tokens = row_tokens + pack_tokens
    activations = max(
        PACK_TOKENS * sizes.layers * kept, tokens * (sizes.layers * sizes.width + kept)
    )
    logits = max(row_tokens, pack_tokens) * sizes.vocab * _LOGIT_COPIES
    working_bytes = fixed_bytes + value_bytes * activations + _FLOAT_BYTES * logits
    # In 16 bits: a GPU's copies of the weights that learn, or the files that a CPU widens.
    copy_bytes = 2 * sizes.parameters if is_full == on_gpu else 0
    alone_bytes = working_bytes + state_bytes + copy_bytes
    # FSDP gathers the embeddings and two layers, each through a buffer, and their gradients.
    gathered = 2 * sizes.vocab * sizes.width + 2 * sizes.parameters / sizes.layers
    gathered_bytes = gathered * (2 * value_bytes + is_full * _FLOAT_BYTES)
    return TuningNeeds(
        alone_bytes=round(alone_bytes),
        ddp_bytes=round(alone_bytes + _FLOAT_BYTES * trained),
        fsdp_bytes=round(working_bytes + gathered_bytes),
        sharded_bytes=round(state_bytes),
        pass_tokens=pack_tokens,
    )


def _sizes(config: Any, model: ResolvedModel) -> _Sizes:
    """Transformers loads more families than the simulator has shapes for, so gaps are guessed."""
    fields = Fields(config, model.reference)
    fields = fields.section("text_config") or fields
    # A usual transformer has 12 × layers × width² weights, and a layer for each 100 of width.
    width = fields.count("hidden_size", max(round((model.parameters / 0.12) ** (1 / 3)), 1))
    layers = fields.count("num_hidden_layers", width // 100 + 1)
    return _Sizes(model.parameters, layers, width, fields.count("vocab_size", 128_000))


def _known_shape(config: Any, name: str) -> ModelSource | None:
    with suppress(InvalidInput):
        source: ModelSource = validate(ModelSource, {"name": name, "config": config})
        TrainingRun(read_shape(config, name), 1, 1)
        return source
    return None


def _usual_shape(sizes: _Sizes) -> ModelSource:
    """A Llama with about as many weights, which does about as much work."""
    heads = max(sizes.width // 64, 1)
    width = 64 * heads
    in_layer = (sizes.parameters - sizes.vocab * width) / sizes.layers
    config = {"model_type": "llama", "hidden_size": width, "num_attention_heads": heads}
    config |= {"intermediate_size": max(round((in_layer / width - 4 * width) / 3), width)}
    config |= {"num_hidden_layers": sizes.layers, "vocab_size": sizes.vocab}
    return ModelSource(name="stand-in", config=config | {"tie_word_embeddings": True})
