"""Training frameworks: what each does by design. How well it does so is fitted."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from myriad_hwsim.arguments import require_choice


@dataclass(frozen=True)
class Framework:
    name: str
    # Frameworks of one lineage share kernels, so what is measured on one informs the other.
    lineage: str
    # Axes whose communication can run beside computation.
    overlaps: frozenset[str]
    # A compiled step launches no kernels from the host, so small layers cannot starve the chip,
    # and it splits all activations over tp without being asked to.
    compiled: bool = False
    # Replays recorded stretches of a layer's kernels, which spares the host part of its work.
    captures_graphs: bool = False
    offloads_activations: bool = False


class AttentionTiles(NamedTuple):
    """A flash-attention kernel works in whole tiles, however much of one is masked or padding."""

    keys: int = 128
    head_dim: int = 8


_EVERY_AXIS = frozenset({"tp", "cp", "ep", "pp", "dp"})
_MEGATRON_CORE = Framework("megatron-core", "megatron-core", _EVERY_AXIS)
_MEGATRON_BRIDGE = replace(_MEGATRON_CORE, name="megatron-bridge", captures_graphs=True)
_MEGATRON_LM = Framework("megatron-lm", "megatron-lm", frozenset())

_FRAMEWORKS = {
    framework.name: framework
    for framework in (
        _MEGATRON_CORE,
        _MEGATRON_BRIDGE,
        replace(_MEGATRON_CORE, name="mindspeed", lineage="mindspeed"),
        _MEGATRON_LM,
        replace(_MEGATRON_LM, name="megatron-deepspeed"),
        Framework("torch-fsdp", "torch-fsdp", frozenset({"cp", "pp", "dp"})),
        Framework("maxtext", "maxtext", _EVERY_AXIS, compiled=True, offloads_activations=True),
    )
}
# By software stack. The others run Megatron-Core or a port of it, and Bridge is its latest form.
_USUAL = {"xla": "maxtext", "cann": "mindspeed"}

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
