"""The GPUs of a node that runs the tasks of simulated pools, and which of them a worker may see.

A lease numbers a node's GPUs from 0, in the order in which the node's own environment lists them.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from myriad_kernel.drivers.node.hardware.stacks import STACKS, listed_in

_GPU_STACKS = [stack for stack in STACKS.values() if stack.gpus]
# With what each holds for no GPU at all.
NO_GPUS = {stack.variables[0]: stack.none for stack in _GPU_STACKS}
# These decide which GPU a number in those lists means.
NUMBERING_VARIABLES = tuple(name for stack in _GPU_STACKS for name in stack.numbering)
_DEVICE_FILES = Path("/dev")


def count_gpus() -> int:
    """Those that this process may use."""
    counts = []
    for stack in _GPU_STACKS:
        lists = [listed_in(os.environ[name]) for name in stack.variables if name in os.environ]
        installed = len(list(_DEVICE_FILES.glob(stack.files))) if stack.files else 0
        if any(lists) and (_DEVICE_FILES / stack.shared).exists():
            counts.append(len(next(filter(None, lists))))
        else:
            counts.append(min([installed, *map(len, lists)]))
    return max(counts)


def visibility(devices: Sequence[int], node_environment: Mapping[str, str]) -> dict[str, str]:
    """The variables under which a process sees these of its node's GPUs, and no others."""
    listed = {
        name: listed_in(node_environment[name]) for name in NO_GPUS if name in node_environment
    }
    # A runtime may read either variable, so one that the node leaves unset follows the other.
    numbers = [str(number) for number in range(max(devices, default=0) + 1)]
    usual = next(filter(None, listed.values()), numbers)

    def granted(variable: str) -> str:
        names = listed.get(variable, usual)
        return ",".join(names[device] for device in devices if device < len(names))

    return {variable: granted(variable) or none for variable, none in NO_GPUS.items()}
