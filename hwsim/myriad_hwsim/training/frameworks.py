"""Training frameworks: what each does by design. How well it does so is fitted."""

from dataclasses import dataclass, replace

from myriad.errors import InvalidInput, suggest


@dataclass(frozen=True)
class Framework:
    name: str
    # Frameworks of one lineage share kernels, so what is measured on one informs the other.
    lineage: str
    # Axes whose communication can run beside computation.
    overlaps: frozenset[str]
    # Bytes of each gradient as it is accumulated and reduced.
    gradient_bytes: int
    # A compiled step launches no kernels from the host, so small layers cannot starve the chip.
    compiled: bool = False
    offloads_activations: bool = False


_EVERY_AXIS = frozenset({"tp", "cp", "ep", "pp", "dp"})
_MEGATRON_CORE = Framework("megatron-core", "megatron-core", _EVERY_AXIS, gradient_bytes=4)
_MEGATRON_LM = Framework("megatron-lm", "megatron-lm", frozenset(), gradient_bytes=4)

_FRAMEWORKS = {
    framework.name: framework
    for framework in (
        _MEGATRON_CORE,
        replace(_MEGATRON_CORE, name="megatron-bridge", offloads_activations=True),
        replace(_MEGATRON_CORE, name="mindspeed", lineage="mindspeed"),
        _MEGATRON_LM,
        replace(_MEGATRON_LM, name="megatron-deepspeed", gradient_bytes=2),
        Framework("torch-fsdp", "torch-fsdp", frozenset({"cp", "pp", "dp"}), gradient_bytes=2),
        Framework("maxtext", "maxtext", _EVERY_AXIS, 2, compiled=True, offloads_activations=True),
    )
}
# By software stack. Other vendors ship a port of Megatron-Core.
_USUAL = {"xla": "maxtext", "cann": "mindspeed"}


def frameworks() -> list[str]:
    return sorted(_FRAMEWORKS)


def framework_named(name: str) -> Framework:
    if name not in _FRAMEWORKS:
        raise InvalidInput(f"Unknown framework {name!r:.60}. {suggest(name, _FRAMEWORKS)}")
    return _FRAMEWORKS[name]


def usual_framework(software_stack: str) -> Framework:
    """The framework that a new job on this software stack would most likely use."""
    return _FRAMEWORKS[_USUAL.get(software_stack, _MEGATRON_CORE.name)]
