"""A base's weights with a LoRA adapter folded in, as peft would fold it."""

import json
import math
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from myriad.errors import InvalidInput
from myriad.files.model_folders import ADAPTER_CONFIG
from myriad_modelbuilder.models.registry.versions import ModelFiles
from myriad_modelbuilder.models.registry.weights.tensors import (
    Floats,
    Tensor,
    encoded,
    tensors_in,
    weights_of,
)

# With any of these, an adapter is more than a sum with its base.
_OTHER_METHODS = (
    "alora_invocation_tokens",
    "arrow_config",
    "kasa_config",
    "layer_replication",
    "target_parameters",
    "trainable_token_indices",
    "use_bdlora",
    "use_qalora",
)
# The others, such as PiSSA, change the base's weights when they are loaded.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
_DOWN = re.compile(r"(.+)\.lora_(A\.weight|embedding_A)")
_EMBEDDINGS = re.compile(r"(.*\.)?(lm_head|embed_tokens|wte|word_embeddings)\.weight")


class Weights:
    """A version's whole weights, whether or not it is an adapter."""

    def __init__(self, files: ModelFiles) -> None:
        self.tensors = weights_of(files.base)
        self.changed: dict[str, Callable[[slice], Floats]] = {}
        if files.adapter:
            self._fold_in(files.adapter)
            self._refuse_to_change_tied(json.loads((files.base / "config.json").read_bytes()))

    def read(self, name: str, rows: slice) -> Floats:
        return self.changed.get(name, self.tensors[name].read)(rows)

    def _fold_in(self, folder: Path) -> None:
        config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
        if method := next((name for name in _OTHER_METHODS if config.get(name)), None):
            raise _cannot_merge(f"it uses `{method}`")
        if config.get("init_lora_weights", True) not in _PLAIN_STARTS:
            raise _cannot_merge("its `init_lora_weights` changes the base too")
        stored = tensors_in(folder / "adapter_model.safetensors")
        left = {name.removeprefix("base_model.model."): each for name, each in stored.items()}
        downs = [match for name in left if (match := _DOWN.fullmatch(name))]
        # What is not LoRA's own was trained whole: biases, and `modules_to_save`.
        for name in [name for name in left if ".lora_" not in name]:
            whole = left.pop(name)
            self.changed[self._target(name.replace(".base_layer.", "."), whole.shape)] = whole.read
        for match in downs:
            self._add_product(match[1], "embedding" in match[2], left, config)
        if left:
            raise _cannot_merge(f"{min(left)[:100]} is no part of plain LoRA or DoRA")

    def _add_product(
        self, layer: str, is_embedding: bool, left: dict[str, Tensor], config: dict[str, Any]
    ) -> None:
        pattern = f"{layer}.lora_embedding_{{}}" if is_embedding else f"{layer}.lora_{{}}.weight"
        down, up = (left.pop(pattern.replace("{}", side), None) for side in "AB")
        if not (down and up and len(down.shape) == len(up.shape) == 2):
            raise _cannot_merge(f"{layer[:100]} does not have two matrices")
        # Embeddings and GPT-2's layers are stored with their inputs as rows.
        transposed = is_embedding or bool(config.get("fan_in_fan_out"))
        shape = (down.shape[1], up.shape[0]) if transposed else (up.shape[0], down.shape[1])
        name = self._target(f"{layer}.weight", shape)
        # DoRA's norm is over inputs, which in a transposed matrix span the blocks.
        lengths = None if transposed else left.pop(f"{layer}.lora_magnitude_vector", None)
        scale = lora_scale(config, layer, down.shape[0])
        before = self.changed.get(name, self.tensors[name].read)

        def read(rows: slice) -> Floats:
            product = (
                down.read().T[rows] @ up.read().T if transposed else up.read(rows) @ down.read()
            )
            weight: Floats = before(rows) + scale * product
            if lengths:
                weight *= (lengths.read(rows) / np.linalg.norm(weight, axis=1))[:, None]
            return weight

        self.changed[name] = read

    def _target(self, name: str, shape: tuple[int, ...]) -> str:
        """Some checkpoints leave out the first part of the loaded model's names."""
        found = self.tensors.get(name) or self.tensors.get(name.partition(".")[2])
        if not found:
            raise _cannot_merge(f"its base stores no {name[:100]}")
        if found.shape != shape:
            raise _cannot_merge(f"its {name[:100]} has another size than its base's")
        return found.name

    def _refuse_to_change_tied(self, config: dict[str, Any]) -> None:
        stored = [name for name in self.tensors if _EMBEDDINGS.fullmatch(name)]
        tied = config.get("tie_word_embeddings") or len(stored) == 1
        if tied and any(name in self.changed for name in stored):
            raise _cannot_merge("it changes embeddings that its base ties to the output layer")


def write_merged(files: ModelFiles, folder: Path) -> list[str]:
    """Write the base's files that the adapter changes, in their own types. Returns their names."""
    weights = Weights(files)
    changed = [weights.tensors[name] for name in weights.changed]
    for source in (sources := sorted({tensor.path for tensor in changed})):
        with shutil.copyfile(source, folder / source.name).open("r+b") as file:
            for tensor in (tensor for tensor in changed if tensor.path == source):
                file.seek(tensor.start_byte)
                for rows in tensor.blocks():
                    file.write(encoded(weights.read(tensor.name, rows), tensor.dtype).data)
    return [source.name for source in sources]


def lora_scale(config: dict[str, Any], layer: str, rank: int) -> float:
    patterns = (config.get("alpha_pattern") or {}).items()
    own = (alpha for key, alpha in patterns if re.fullmatch(rf"(.*\.)?({key})", layer))
    alpha = float(next(own, config.get("lora_alpha", 8)))
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)


def _cannot_merge(cause: str) -> InvalidInput:
    return InvalidInput(
        f"The adapter cannot be merged, since {cause}. Pull it, and merge it with peft.",
        "UNSUPPORTED_MODEL",
    )
