"""`myriad cluster discover`: the pools that some machines would make."""

import asyncio
import os
import re
import socket
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from myriad.errors import Unavailable
from myriad.units import counted
from myriad_kernel.core.host import Resources
from myriad_kernel.drivers.node.hardware.devices import Device
from myriad_kernel.drivers.node.hardware.discovery import accelerators, is_known_as
from myriad_kernel.drivers.node.hardware.stacks import STACKS
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.ray_cluster.access import QUIET_RAY
from myriad_kernel.drivers.node.ray_cluster.external import joined_ray

if TYPE_CHECKING:
    from myriad_hwsim.catalog import Catalog


@dataclass(frozen=True)
class Host:
    name: str
    stack: str
    # Empty where it has only cores.
    devices: tuple[Device, ...]


def this_host() -> Host:
    os.environ.update(QUIET_RAY)
    name = socket.gethostname().partition(".")[0]
    for stack_name, stack in STACKS.items():
        # Several stacks share a variable, so one that merely follows another's proves nothing.
        is_listed = stack.variables and stack.variables[0] in os.environ
        if stack.variables and (stack.found_by or is_listed) and (found := accelerators(stack)):
            return Host(name, stack_name, tuple(found))
    return Host(name, next(name for name, stack in STACKS.items() if not stack.variables), ())


def hosts_of(ray_address: str) -> list[Host]:
    with joined_ray(ray_address, "myriad-discover"):
        import ray

        alive = [each for each in ray.nodes() if each["Alive"]]  # type: ignore[no-untyped-call]
        nodes = [
            Node(entry["NodeManagerHostname"], "", Resources(), entry["NodeID"]) for entry in alive
        ]
        try:
            return list(dict.fromkeys(asyncio.run(_ask(nodes))))
        except NodeLost as error:
            raise Unavailable(f"The list would not be whole, since {error}.") from None


def cluster_for(hosts: Sequence[Host], catalog: "Catalog") -> tuple[dict[str, Any], list[str]]:
    """With one pool for each kind of chip, and what its reader should be told."""
    members, added, notes = defaultdict(list), {}, []
    for host in hosts:
        for device in {each.name: each for each in host.devices}.values() or [Device("")]:
            if not (system := _known_system(host.stack, device, catalog)):
                document = _new_system(host.stack, device, catalog)
                added[system := document["name"]] = document
            members[system].append(host.name)
    for name, document in added.items():
        notes.append(
            f"The catalogue has no {document['chip']['name']}, so {name} has the speeds of "
            f"{document['extends']}. Correct them under `systems` for true predictions."
        )
    for system, names in members.items():
        notes.append(
            f"On {counted(len(names), 'machine')} ({', '.join(sorted(names))}), run: "
            f"myriad join SERVER:7470 --pool {system}"
        )
    pools = [{"name": system, "driver": "ray", "system": system} for system in members]
    return {"pools": pools} | ({"systems": list(added.values())} if added else {}), notes


async def _ask(nodes: Sequence[Node]) -> list[Host]:
    return await asyncio.gather(*(node.call(this_host) for node in nodes))


def _known_system(stack: str, device: Device, catalog: "Catalog") -> str | None:
    """Where nothing names the chip, the smallest system of its stack."""
    systems = [system for system in catalog if system.stack == stack]
    if device.name:
        systems = [system for system in systems if is_known_as(device.name, system.device_names)]
    return min(systems, key=lambda system: system.chips_per_domain).name if systems else None


def _new_system(stack: str, device: Device, catalog: "Catalog") -> dict[str, Any]:
    """Like the system of its stack whose chip is nearest in memory."""
    nearest = min(
        (system for system in catalog if system.stack == stack),
        key=lambda each: (each.chips_per_domain, abs(each.chip.memory_bytes - device.memory_bytes)),
    )
    memory = {"memory": f"{device.memory_bytes // 2**20} MiB"} if device.memory_bytes else {}
    return {
        "name": "-".join(re.findall("[a-z0-9]+", device.name.lower()))[:60].strip("-") or stack,
        "extends": nearest.name,
        "device_names": [re.sub(r"[\[*?]", r"[\g<0>]", device.name)],
        "chip": {"name": device.name, **memory},
    }
