"""Training frameworks: what each does by design. How well it does so is fitted.

Releases are dated in years, so that 2025.5 is the first of July.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from myriad_hwsim.arguments import require_choice
from myriad_hwsim.catalog import System


@dataclass(frozen=True)
class Framework:
    name: str
    # Frameworks of one lineage share kernels, so what is measured on one informs the other.
    lineage: str
    # Axes whose communication can run beside computation.
    overlaps: frozenset[str]
    usual_release: float = 2026.0  # for a run that names none
    # A compiled step launches no kernels from the host, so small layers cannot starve the chip,
    # and it splits all activations over tp without being asked to.
    compiled: bool = False
    offloads_activations: bool = False
    # Has kernels of its own for norms, activation functions, and a loss on logits split over tp.
    fused: bool = True
    # In a pipeline, gathers sharded weights and sums their gradients only once a step.
    pipeline_keeps_weights: bool = False
    # Of a layer's matrix products, that its selective recomputation repeats.
    selective_matmul_share: float = 0.0
    # When it moved to each newer generation of attention kernel.
    attention_upgrades: tuple[float, ...] = ()
    deepep_since: float = math.inf
    # Since when its block-scaled grouped kernels need no host, and take in the experts' activation
    # function and casts.
    fused_experts_since: float = math.inf


class AttentionTiles(NamedTuple):
    """A flash-attention kernel works in whole tiles, however much of one is masked or padding."""

    keys: int = 128
    head_dim: int = 8


_EVERY_AXIS = frozenset({"tp", "cp", "ep", "pp", "dp"})
_MEGATRON_CORE = Framework(
    "megatron-core", "megatron-core", _EVERY_AXIS, deepep_since=2025.5, fused_experts_since=2026.4
)
_MEGATRON_BRIDGE = replace(_MEGATRON_CORE, name="megatron-bridge")
_TORCH_FSDP = Framework(
    "torch-fsdp",
    "torch-fsdp",
    frozenset({"cp", "ep", "pp", "dp"}),
    usual_release=2025.6,
    pipeline_keeps_weights=True,
    selective_matmul_share=0.5,
    attention_upgrades=(2024.0, 2025.75),  # to FlashAttention-2, and to cuDNN's
    deepep_since=2025.5,
)
# Eager PyTorch, which also stands for any framework that is not listed.
_PYTORCH = Framework(
    "pytorch",
    _TORCH_FSDP.lineage,
    frozenset({"dp"}),
    usual_release=_TORCH_FSDP.usual_release,
    fused=False,
    attention_upgrades=_TORCH_FSDP.attention_upgrades,
)

_FRAMEWORKS = {
    framework.name: framework
    for framework in (
        _MEGATRON_CORE,
        _MEGATRON_BRIDGE,
        Framework("mindspeed", "mindspeed", _EVERY_AXIS, usual_release=2024.5),
        Framework("megatron-lm", "megatron-lm", frozenset(), usual_release=2022.5),
        Framework("megatron-deepspeed", "megatron-deepspeed", frozenset(), usual_release=2023.5),
        _TORCH_FSDP,
        _PYTORCH,
        Framework("maxtext", "maxtext", _EVERY_AXIS, compiled=True, offloads_activations=True),
    )
}
# By software stack. The others run Megatron-Core or a port of it, and Bridge is its latest form.
_USUAL = {"xla": "maxtext", "cann": "mindspeed"}
_STACKS_WITH_DEEPEP = frozenset({"cuda"})

# Splash attention fills 128 lanes, and MaxText's guide advises blocks of 2,048 keys.
_ATTENTION_TILES = {"xla": AttentionTiles(keys=2048, head_dim=128)}


def attention_tiles(software_stack: str) -> AttentionTiles:
    return _ATTENTION_TILES.get(software_stack, AttentionTiles())


def frameworks() -> list[str]:
    return sorted(_FRAMEWORKS)


def framework_named(name: str) -> Framework:
    require_choice("framework", name, _FRAMEWORKS)
    return _FRAMEWORKS[name]


def usual_framework(software_stack: str) -> Framework:
    """The framework that a new job on this software stack would most likely use."""
    return _FRAMEWORKS[_USUAL.get(software_stack, _MEGATRON_BRIDGE.name)]


def stand_in_framework(software_stack: str) -> Framework:
    """For a framework that is not listed, whose tuning cannot be taken for granted."""
    usual = usual_framework(software_stack)
    return usual if usual.compiled else _PYTORCH


def usual_dispatcher(framework: Framework, released: float, system: System) -> str:
    """DeepEP needs a recent NVLink, which the catalogue shows as switches that can reduce."""
    suits = system.stack in _STACKS_WITH_DEEPEP and system.fabric.reduces_in_switch
    return "deepep" if suits and framework.deepep_since < released else "alltoall"
