"""Reads a LoRA adapter as peft saves it, into plain matrices that any request may use."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from myriad.errors import InvalidInput, MyriadError

_WEIGHT = re.compile(r"base_model\.model\.(?P<layer>.+)\.lora_(?P<half>[AB])\.weight")
# With any of these, an adapter is more than a low-rank term added to an unchanged base.
_VARIANTS = ("use_dora", "use_qalora", "alora_invocation_tokens", "layer_replication", "lora_bias")
_CHANGES_BASE = ("pissa", "olora", "corda", "loftq", "lora_ga")


@dataclass(frozen=True, slots=True, eq=False)
class Adapter:
    # By layer: the layer adds `inputs @ down @ up` to its output. `up` is already scaled.
    terms: Mapping[str, tuple[torch.Tensor, torch.Tensor]]


def read_adapter(folder: Path, shapes: Mapping[str, tuple[int, int]], like: Any) -> Adapter:
    """`shapes` are the inputs and outputs of the base's layers, and `like` one of its tensors."""
    try:
        config = json.loads((folder / "adapter_config.json").read_bytes())
        _check_kind(config)
        halves = _halves(load_file(folder / "adapter_model.safetensors"))
        terms = {}
        for layer, pair in halves.items():
            down, up = pair["A"].T, pair["B"].T
            if shapes.get(layer) != (len(down), up.shape[1]) or down.shape[1] != len(up):
                raise _unusable(f"its layer {layer} does not fit the base model")
            scaled = up.float() * _scale(config, layer, rank=len(up))
            terms[layer] = (down.to(like).contiguous(), scaled.to(like).contiguous())
    except (OSError, ValueError, KeyError, TypeError, AttributeError, SafetensorError) as error:
        raise _unusable(f"its files cannot be read ({type(error).__name__}: {error})") from None
    if not terms:
        raise _unusable("it has no weights")
    return Adapter(terms)


def _check_kind(config: Mapping[str, Any]) -> None:
    if config.get("peft_type") != "LORA":
        raise _unusable(f"it is of the kind {config.get('peft_type')}, and only LoRA is served")
    variants = [name for name in _VARIANTS if config.get(name)]
    if str(config.get("init_lora_weights")).startswith(_CHANGES_BASE):
        variants.append(config["init_lora_weights"])
    if variants:
        raise _unusable(f"it uses {variants[0]}. Merge it into its base, and serve that")


def _halves(weights: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    halves: dict[str, dict[str, Any]] = {}
    for name, weight in weights.items():
        if found := _WEIGHT.fullmatch(name):
            halves.setdefault(found["layer"], {})[found["half"]] = weight
        # peft saves a copy of the frozen output layer whenever that layer is adapted.
        elif not name.endswith(".base_layer.weight"):
            raise _unusable(f"it also changes {name}. Merge it into its base, and serve that")
    return halves


def _scale(config: Mapping[str, Any], layer: str, rank: int) -> float:
    patterns = config.get("alpha_pattern") or {}
    own = (alpha for key, alpha in patterns.items() if re.fullmatch(rf"(.*\.)?({key})", layer))
    alpha = float(next(own, config["lora_alpha"]))
    return alpha / (math.sqrt(rank) if config.get("use_rslora") else rank)


def _unusable(cause: str) -> MyriadError:
    return InvalidInput(f"The adapter cannot be loaded: {cause}.", "MODEL_UNLOADABLE")
