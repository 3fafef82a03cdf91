"""A LoRA adapter as a GGUF file, which llama.cpp applies beside its base's."""

import json
from pathlib import Path

import gguf
import numpy as np

from myriad.errors import InvalidInput
from myriad.files.model_folders import ADAPTER_CONFIG
from myriad_modelbuilder.models.registry.exports import GGUF_FAMILIES
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.registry.weights.merging import Weights, lora_scale
from myriad_modelbuilder.models.registry.weights.tensors import interleaved, tensors_in


def write_gguf_adapter(base: Path, adapter: Path, target: Path) -> None:
    Weights(ModelFiles(base, adapter))  # It refuses whatever is more than a sum with its base.
    config = json.loads((base / "config.json").read_bytes())
    settings = json.loads((adapter / ADAPTER_CONFIG).read_bytes())
    family = GGUF_FAMILIES[config["architectures"][0]]
    (arch,) = (arch for arch, name in gguf.MODEL_ARCH_NAMES.items() if name == family)
    names = gguf.get_tensor_name_map(arch, config["num_hidden_layers"])
    head_rows = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer = gguf.GGUFWriter(target, family)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    # Each layer may have a scale of its own, so that goes into its matrix.
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, 0.0)
    stored = tensors_in(adapter / "adapter_model.safetensors")
    for key, tensor in stored.items():
        layer, _, part = key.removeprefix("base_model.model.").rpartition(".lora_")
        if part not in ("A.weight", "B.weight") or not (name := names.get_name(layer)):
            raise InvalidInput(
                f"llama.cpp cannot apply the adapter's {key[:100]}. Serve it by itself, and it is "
                "merged into its base.",
                "UNSUPPORTED_MODEL",
            )
        values = tensor.read()
        if part == "B.weight":
            is_rotated = family == "llama" and name.endswith((".attn_q", ".attn_k"))
            values = interleaved(values, head_rows if is_rotated else None)
            values = values * lora_scale(settings, layer, tensor.shape[1])
        writer.add_tensor(f"{name}.weight.lora_{part[0].lower()}", np.asarray(values, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
