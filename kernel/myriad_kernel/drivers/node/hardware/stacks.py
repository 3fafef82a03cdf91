"""How each software stack chooses a machine's devices. The catalogue's `stacks.yaml` explains."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import yaml

# Of the libraries through which ranks talk to each other.
SITE_PREFIXES = (
    *("NCCL_", "TORCH_NCCL_", "RCCL_", "HCCL_", "BKCL_", "CNCL_", "GLOO_", "TP_SOCKET_"),
    *("UCX_", "UCC_", "FI_", "OFI_", "NVSHMEM_", "SHARP_", "OMPI_MCA_"),
)


@dataclass(frozen=True)
class Stack:
    name: str = ""
    variables: Sequence[str] = ()
    none: str = ""
    numbering: Sequence[str] = ()
    files: str = ""
    shared: str = ""
    needs: Sequence[str] = ()
    found_by: str = ""
    gpus: bool = False
    apptainer: Sequence[str] = ()


def listed_in(value: str) -> list[str]:
    """As the drivers read a list: it ends at the first entry that names no device."""
    entries = (entry.strip() for entry in value.split(","))
    return list(takewhile(lambda entry: entry not in ("", "-1", "NoDevFiles"), entries))


def _read() -> dict[str, Stack]:
    # Every worker needs this, and importing the simulator would slow its start.
    package = find_spec("myriad_hwsim")
    assert package and package.origin
    text = (Path(package.origin).parent / "catalog/stacks.yaml").read_text(encoding="utf-8")
    return {name: Stack(name, **fields) for name, fields in yaml.safe_load(text).items()}


STACKS = _read()
