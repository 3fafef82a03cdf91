"""What a fine-tune asks of its chips, from the model's config and a sample of its rows."""

import json
import math
import os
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
from myriad_modelbuilder.models.tuning.schedule import Schedule

_FLOAT_BYTES = 4
# Python with torch, transformers and a tokenizer. On a GPU, assumed for its driver and libraries.
_PROCESS_BYTES, _GPU_RUNTIME_BYTES = 600e6, 2e9
# Values that the backward pass keeps of one token in one layer, in multiples of the width.
_KEPT_PER_WIDTH = 32
# The logits, their log-softmax, and the gradients of both.
_LOGIT_COPIES = 4
# The sum of the inputs and outputs of one layer's matrices, in multiples of the width.
_LORA_PER_WIDTH = 20
# Assumed, since the server runs no tokenizer. A chat template adds tokens around each message.
_BYTES_PER_TOKEN, _TOKENS_PER_MESSAGE = 4.5, 5
_SAMPLE_BYTES = 200_000
_LARGEST_CONFIG_BYTES = 65_536


@dataclass(frozen=True, slots=True)
class _Sizes:
    parameters: int
    layers: int
    width: int
    vocab: int


def workload_of(spec: FinetuneSpec, model: ResolvedModel, data: ResolvedDataset) -> TuningWorkload:
    assert model.files and spec.seq_len
    text = (model.files.base / "config.json").read_bytes()
    config, data_bytes = json.loads(text), data.path.stat().st_size
    sizes = _sizes(config, model)
    rows = data.rows - (0 if spec.eval_data else held_out_count(data.rows))
    schedule = Schedule(spec, rows)
    most_tokens = spec.seq_len * (2 if spec.objective == "dpo" else 1)
    is_small = len(text) <= _LARGEST_CONFIG_BYTES
    row_tokens, answer_share = _row_size(data, schedule.batch_rows, spec.objective == "dpo")
    rows_bytes = data_bytes * 2 + data.rows * 500
    return TuningWorkload(
        model=(is_small and _known_shape(config, model.reference)) or _usual_shape(sizes),
        row_tokens=min(math.ceil(row_tokens), most_tokens),
        answer_share=answer_share,
        batch_rows=schedule.batch_rows,
        steps=schedule.steps,
        on_cpu=_needs(spec, sizes, most_tokens, _PROCESS_BYTES + rows_bytes, on_gpu=False),
        on_gpu=_needs(spec, sizes, most_tokens, _GPU_RUNTIME_BYTES, on_gpu=True),
    )


def _row_size(data: ResolvedDataset, batch_rows: int, in_pairs: bool) -> tuple[float, float]:
    """The tokens that a row adds to a pass, and the share of them that are answers."""
    with data.path.open("rb") as file:
        lines = file.readlines(_SAMPLE_BYTES)
    texts, answer_bytes, messages = [], 0, 0
    for row in map(json.loads, lines):
        turns = row["messages"] + ([row["rejected"]] if in_pairs and "rejected" in row else [])
        said = [f"{it['content']}{it.get('tool_calls', '')}".encode() for it in turns]
        texts.append(str(row.get("tools", "")).encode() + b"".join(said))
        answers = (text for text, it in zip(said, turns, strict=True) if it["role"] == "assistant")
        answer_bytes += sum(map(len, answers))
        messages += len(turns)
    # What all rows begin with, such as a system prompt, is computed once in a pass.
    shared = len(os.path.commonprefix(texts)) / _BYTES_PER_TOKEN * (len(texts) > 1)  # noqa: RUF071
    sampled = sum(map(len, texts)) / _BYTES_PER_TOKEN + messages * _TOKENS_PER_MESSAGE
    # The first rows may be longer or shorter than the rest.
    mean = sampled / sum(map(len, lines)) * data.path.stat().st_size / data.rows
    own = max(mean - shared, _TOKENS_PER_MESSAGE)
    tokens = own + shared / min(batch_rows, max(PACK_TOKENS // own, 1))
    answer_tokens = (answer_bytes / _BYTES_PER_TOKEN + len(texts)) * mean / sampled
    return tokens, min(answer_tokens / tokens, 1.0)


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
