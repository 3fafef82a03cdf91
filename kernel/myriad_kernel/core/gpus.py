"""Which GPUs a machine has, and which of them a worker may see.

A lease numbers a node's GPUs from 0, in the order in which the node's own environment lists them.
"""

import os
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path

_CUDA, _HIP = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
VISIBILITY_VARIABLES = (_CUDA, _HIP)
# These decide which GPU a number in those lists means.
NUMBERING_VARIABLES = ("CUDA_DEVICE_ORDER", "ROCR_VISIBLE_DEVICES")
_DEVICE_FILES = Path("/dev")
# AMD's driver, and that of WSL, have one file for all GPUs. There the admin lists them.
_UNNUMBERED_DEVICES = ("kfd", "dxg")


def count_gpus() -> int:
    """Those that this process may use."""
    listed = _names(os.environ.get(_HIP) or os.environ.get(_CUDA, ""))
    if listed and any((_DEVICE_FILES / name).exists() for name in _UNNUMBERED_DEVICES):
        return len(listed)
    installed = len(list(_DEVICE_FILES.glob("nvidia[0-9]*")))
    return min(installed, len(_names(os.environ[_CUDA]))) if _CUDA in os.environ else installed


def visibility(devices: Sequence[int], node_environment: Mapping[str, str]) -> dict[str, str]:
    """The variables under which a process sees these of its node's GPUs, and no others."""
    listed = {
        variable: _names(node_environment[variable])
        for variable in VISIBILITY_VARIABLES
        if variable in node_environment
    }
    # AMD's runtime reads either variable, so one that the node leaves unset follows the other.
    numbers = [str(number) for number in range(max(devices, default=0) + 1)]
    usual = listed.get(_HIP) or listed.get(_CUDA) or numbers

    def granted(variable: str) -> str:
        names = listed.get(variable, usual)
        return ",".join(names[device] for device in devices if device < len(names))

    # Some releases of HIP take an empty list for no limit.
    return {_CUDA: granted(_CUDA), _HIP: granted(_HIP) or "-1"}


def _names(listed: str) -> list[str]:
    """As the drivers read a list: it ends at the first entry that names no GPU."""
    entries = (entry.strip() for entry in listed.split(","))
    return list(takewhile(lambda entry: entry not in ("", "-1", "NoDevFiles"), entries))
