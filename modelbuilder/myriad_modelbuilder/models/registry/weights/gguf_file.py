"""A chat model as one GGUF file, for llama.cpp. Only what comes out exactly right is written."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import transformers
from transformers.modeling_rope_utils import ROPE_INIT_FUNCTIONS

from myriad_modelbuilder.models.registry.exports import GGUF_FAMILIES, no_gguf
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.registry.weights.gguf_tokenizer import add_tokenizer
from myriad_modelbuilder.models.registry.weights.merging import Weights
from myriad_modelbuilder.models.registry.weights.tensors import Floats, Tensor, encoded, interleaved

_LOCAL_ONLY = {"local_files_only": True, "trust_remote_code": False}
_FILE_TYPES = {
    "F32": gguf.LlamaFileType.ALL_F32,
    "F16": gguf.LlamaFileType.MOSTLY_F16,
    "BF16": gguf.LlamaFileType.MOSTLY_BF16,
}
_OUTPUT = "lm_head.weight"
# The settings of YaRN that llama.cpp takes for granted.
_USUAL_YARN = {"beta_fast": 32, "beta_slow": 1, "truncate": True}
_USUAL_YARN |= dict.fromkeys(("attention_factor", "mscale", "mscale_all_dim"), 0)


@dataclass(frozen=True, slots=True)
class _Entry:
    source: Tensor
    name: str
    dtype: str
    # For queries and keys whose rows must be reordered: how many make a head.
    head_rows: int | None


def write_gguf(files: ModelFiles, target: Path, dtype: str | None = None) -> None:
    """An adapter is merged in. `dtype` is F32, F16 or BF16, and by default that of the weights."""
    config = transformers.AutoConfig.from_pretrained(files.base, **_LOCAL_ONLY)
    family, weights = _family(config), Weights(files)
    largest = max(weights.tensors.values(), key=lambda tensor: tensor.size_bytes)
    dtype = dtype or (largest.dtype if largest.dtype in _FILE_TYPES else "F32")
    writer = gguf.GGUFWriter(target, family)
    writer.add_file_type(_FILE_TYPES[dtype])
    _add_sizes(writer, config)
    slowdowns = _add_rope(writer, config, family)
    tokenizer = transformers.AutoTokenizer.from_pretrained(files.base, **_LOCAL_ONLY)
    add_tokenizer(writer, tokenizer, config.vocab_size, _end_tokens(files.base, config, tokenizer))
    entries = list(_entries(weights, config, family, dtype))
    for entry in entries:
        kind = gguf.GGMLQuantizationType[entry.dtype]
        size_bytes = math.prod(entry.source.shape) * gguf.GGML_QUANT_SIZES[kind][1]
        writer.add_tensor_info(entry.name, entry.source.shape, np.dtype("f"), size_bytes, kind)
    if slowdowns is not None:
        writer.add_tensor_info(
            "rope_freqs.weight", slowdowns.shape, slowdowns.dtype, slowdowns.nbytes
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    # The writer takes only whole tensors, and an embedding may have gigabytes.
    with target.open("ab") as file:
        for entry in entries:
            writer.write_padding(file, file.tell())
            for rows in entry.source.blocks(entry.head_rows or 1):
                values = interleaved(weights.read(entry.source.name, rows), entry.head_rows)
                file.write(encoded(values, entry.dtype).data)
        writer.write_padding(file, file.tell())
        if slowdowns is not None:
            file.write(slowdowns.data)
            writer.write_padding(file, file.tell())


def _family(config: Any) -> str:
    architecture = (config.architectures or ["unnamed"])[0]
    if not (family := GGUF_FAMILIES.get(architecture)):
        raise no_gguf(f"it is a {architecture}")
    if getattr(config, "quantization_config", None):
        raise no_gguf("its weights are quantised already")
    if config.hidden_act != "silu":
        raise no_gguf(f"its activation is {config.hidden_act}, and not silu")
    if family == "qwen3" and config.attention_bias:
        raise no_gguf("its attention has biases")
    if family == "qwen2" and _head_rows(config) * config.num_attention_heads != config.hidden_size:
        raise no_gguf("its heads do not add up to its width")
    return family


def _head_rows(config: Any) -> int:
    return int(
        getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    )


def _add_sizes(writer: gguf.GGUFWriter, config: Any) -> None:
    # In these families llama.cpp has no sliding window, so they agree only as far as it reaches.
    window = getattr(config, "sliding_window", None) if config.model_type != "llama" else None
    writer.add_context_length(min(config.max_position_embeddings, window or 2**31))
    writer.add_vocab_size(config.vocab_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(_head_rows(config))
    writer.add_value_length(_head_rows(config))
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def _add_rope(writer: gguf.GGUFWriter, config: Any, family: str) -> Floats | None:
    """For Llama 3's scaling, which GGUF holds as a tensor, returns how much each wave is slowed."""
    rope, width = config.rope_parameters, _head_rows(config)
    kind = rope["rope_type"]
    writer.add_rope_dimension_count(width)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope.get("partial_rotary_factor", 1) != 1:
        raise no_gguf("it rotates only a part of each head")
    if kind == "llama3" and family == "llama":
        plain = rope["rope_theta"] ** -(np.arange(0, width, 2) / width)
        slowdowns: Floats = (plain / ROPE_INIT_FUNCTIONS[kind](config)[0].numpy()).astype("f")
        return slowdowns
    usual = all(rope.get(name) in (None, value) for name, value in _USUAL_YARN.items())
    if kind in ("linear", "yarn") and usual and rope["factor"]:
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(rope["factor"])
        if kind == "yarn":
            writer.add_rope_scaling_orig_ctx_len(rope["original_max_position_embeddings"])
    elif kind != "default":
        raise no_gguf(f"llama.cpp does not scale positions as its `{kind}` settings do")
    return None


def _end_tokens(folder: Path, config: Any, tokenizer: Any) -> list[int]:
    if (folder / "generation_config.json").exists():
        config = transformers.GenerationConfig.from_pretrained(folder, local_files_only=True)
    stated = config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]
    # The tokenizer's comes first, since a template's `eos_token` means that one.
    return [
        token for token in dict.fromkeys([tokenizer.eos_token_id, *stated]) if token is not None
    ]


def _entries(weights: Weights, config: Any, family: str, dtype: str) -> Iterator[_Entry]:
    (arch,) = (arch for arch, name in gguf.MODEL_ARCH_NAMES.items() if name == family)
    names = gguf.get_tensor_name_map(arch, config.num_hidden_layers)
    if not config.tie_word_embeddings and _OUTPUT not in weights.tensors:
        raise no_gguf(f"it has no {_OUTPUT}")
    for tensor in weights.tensors.values():
        if tensor.name.endswith(".inv_freq"):  # Old checkpoints store what follows from the config.
            continue
        if not (name := names.get_name(tensor.name, (".weight", ".bias"))):
            raise no_gguf(f"llama.cpp has no place for its {tensor.name[:100]}")
        rotated = family == "llama" and (".attn_q." in name or ".attn_k." in name)
        its_dtype = dtype if len(tensor.shape) > 1 else "F32"
        yield _Entry(tensor, name, its_dtype, _head_rows(config) if rotated else None)
