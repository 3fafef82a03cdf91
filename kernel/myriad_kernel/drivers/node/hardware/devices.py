"""What a machine brings to a real pool, and the part of it that one worker is granted."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from myriad_kernel.drivers.node.hardware.gpus import NO_GPUS

# `myriad join` describes its machine here, to all that runs under its Ray.
MACHINE_VARIABLE = "MYRIAD_MACHINE"


@dataclass(frozen=True)
class Device:
    """One chip: an accelerator, or a core of a machine that has none."""

    # As the vendor's variable lists it.
    id: str
    name: str = ""
    memory_bytes: int = 0
    # Those in /dev that belong to it alone.
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Grant:
    # They name its devices. A job cannot change them.
    variables: Mapping[str, str]
    cores: tuple[int, ...]
    memory_bytes: int
    devices: tuple[Device, ...]


@dataclass(frozen=True)
class Machine:
    pool: str
    # In the order of the tray's chips.
    devices: tuple[Device, ...]
    cores: tuple[int, ...]
    memory_bytes: int
    # The variables that choose devices, from the catalogue. Cores have none.
    device_variables: tuple[str, ...] = ()
    # The site's settings that jobs inherit, such as `NCCL_SOCKET_IFNAME`.
    environment: Mapping[str, str] = field(default_factory=dict)

    def grant(self, chips: Sequence[int]) -> Grant:
        """Each chip comes with an equal part of the cores and the memory."""
        devices, count = tuple(self.devices[chip] for chip in chips), len(self.devices)
        listed = ",".join(device.id for device in devices)
        cores = {core for chip in chips for core in self._cores_of(chip)}
        return Grant(
            # A machine that offers only its cores may have GPUs too.
            dict.fromkeys(self.device_variables, listed) or NO_GPUS,
            tuple(sorted(cores)),
            self.memory_bytes * len(chips) // count,
            devices,
        )

    def _cores_of(self, chip: int) -> tuple[int, ...]:
        first, end = (len(self.cores) * edge // len(self.devices) for edge in (chip, chip + 1))
        return self.cores[first : max(end, first + 1)]


def this_machine() -> Machine:
    fields = json.loads(os.environ[MACHINE_VARIABLE])
    devices = (Device(**each | {"files": tuple(each["files"])}) for each in fields["devices"])
    tuples = {name: tuple(fields[name]) for name in ("cores", "device_variables")}
    return Machine(**fields | tuples | {"devices": tuple(devices)})
