"""What this machine has: its cores, its memory and its accelerators."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from myriad.errors import InvalidInput
from myriad.units import format_bytes
from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.hardware.devices import Device, Machine
from myriad_kernel.drivers.node.hardware.gpus import NUMBERING_VARIABLES, count_gpus
from myriad_kernel.drivers.node.hardware.stacks import SITE_PREFIXES, STACKS, Stack, listed_in

# The rest is left to the server, Ray and the system.
_WORKERS_SHARE_OF_MEMORY = 0.85
_CGROUP = Path("/sys/fs/cgroup")


def detect_capacity() -> Resources:
    """What this process may use, also inside a container."""
    cpus: float = len(os.sched_getaffinity(0))
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with suppress(OSError, ValueError):
        quota_us, period_us = map(int, (_CGROUP / "cpu.max").read_text().split())
        cpus = min(cpus, quota_us / period_us)
    with suppress(OSError, ValueError):
        memory_bytes = min(memory_bytes, int((_CGROUP / "memory.max").read_text()))
    return Resources.of(cpus, int(memory_bytes * _WORKERS_SHARE_OF_MEMORY), count_gpus())


def offered(cpus: int | None, memory_bytes: int | None) -> tuple[tuple[int, ...], int]:
    """The cores and the memory for jobs: all that there is, or as little as was asked."""
    has = detect_capacity()
    most_cpus = max(math.floor(has.millicores / 1000), 1)
    most_bytes = round(has.memory_bytes / _WORKERS_SHARE_OF_MEMORY)
    if cpus is not None and cpus > most_cpus:
        raise InvalidInput(f"--cpus: this process may use {most_cpus} at most, not {cpus}.")
    if memory_bytes is not None and memory_bytes > most_bytes:
        raise InvalidInput(f"--memory: this machine has only {format_bytes(most_bytes)}.")
    cores = sorted(os.sched_getaffinity(0))[: cpus or most_cpus]
    return tuple(cores), memory_bytes or has.memory_bytes


def stack_of(name: str, variable: str | None) -> Stack:
    """That of a system, which may name a variable of its own."""
    stack = STACKS.get(name, Stack())
    is_usual = not variable or variable in stack.variables[:1]
    return stack if is_usual else Stack(variables=[str(variable)])


def machine_with(pool: str, stack: Stack, cores: Sequence[int], memory_bytes: int) -> Machine:
    if stack.found_by == "cores":
        devices = [Device(str(core), "CPU core", memory_bytes // len(cores)) for core in cores]
    else:
        devices = accelerators(stack)
    environment = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(SITE_PREFIXES) or name in NUMBERING_VARIABLES
    }
    variables = tuple(stack.variables)
    return Machine(pool, tuple(devices), tuple(cores), memory_bytes, variables, environment)


def accelerators(stack: Stack) -> list[Device]:
    """Those that the stack's variable lists in this process, or else all of them."""
    variable = next((name for name in stack.variables if name in os.environ), None)
    listed = listed_in(os.environ[variable]) if variable else []
    if not stack.found_by:
        return [Device(entry) for entry in dict.fromkeys(listed)]
    installed = _through_nvml() if stack.found_by == "nvml" else _through_ray(stack.found_by)
    chosen = installed
    if variable and installed:
        chosen = list(dict.fromkeys(_named_by(entry, installed, variable) for entry in listed))
    for silent in (device for device in chosen if not device.id):
        advice = f"To go without it, list the others in {stack.variables[0]}."
        raise InvalidInput(f"{silent.name}. {advice}", "DEVICE_FAILED")
    return chosen


def is_known_as(device_name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(device_name.lower(), pattern.lower()) for pattern in patterns)


def _named_by(entry: str, installed: Sequence[Device], variable: str) -> Device:
    """By its number, or by the beginning of its UUID."""
    if entry.isdecimal():
        found = [device for number, device in enumerate(installed) if str(number) == entry]
    else:
        found = [device for device in installed if device.id.startswith(entry)]
    if len(found) != 1:
        raise InvalidInput(
            f"{variable} lists {entry[:80]!r}, which is not one of this machine's "
            f"{len(installed)} devices. List whole devices, by number or by UUID.",
            "UNKNOWN_DEVICE",
        )
    return found[0]


def _through_nvml() -> list[Device]:
    """One that does not answer has no id, and the error for a name."""
    import pynvml

    def described(number: int) -> Device:
        try:
            card = pynvml.nvmlDeviceGetHandleByIndex(number)
            device = Device(pynvml.nvmlDeviceGetUUID(card), pynvml.nvmlDeviceGetName(card))
            with suppress(pynvml.NVMLError_NotSupported):
                device = replace(device, memory_bytes=pynvml.nvmlDeviceGetMemoryInfo(card).total)
            with suppress(pynvml.NVMLError_NotSupported):
                minor = pynvml.nvmlDeviceGetMinorNumber(card)
                device = replace(device, files=(f"/dev/nvidia{minor}",))
        except pynvml.NVMLError as error:
            return Device("", f"GPU {number} of this machine does not answer: {error}")
        return device

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    try:
        return list(map(described, range(pynvml.nvmlDeviceGetCount())))
    finally:
        pynvml.nvmlShutdown()


def _through_ray(detector: str) -> list[Device]:
    from ray._private import accelerators as detectors

    manager = getattr(detectors, detector)
    count = manager.get_current_node_num_accelerators()
    name = manager.get_current_node_accelerator_type() if count else None
    return [Device(str(number), name or "") for number in range(count)]
