"""Removing all that a home has left on a Ray cluster."""

import asyncio
from pathlib import Path
from typing import NamedTuple

from myriad.errors import Unavailable
from myriad_kernel.drivers.node.actors import kill_all
from myriad_kernel.drivers.node.files import disk
from myriad_kernel.drivers.node.node import NodeLost
from myriad_kernel.drivers.node.ray_cluster.external import JOINED_FILE, joined_ray, namespace_of
from myriad_kernel.drivers.node.registry import NodeLimits, RayNodeRegistry


class Removed(NamedTuple):
    actors: int
    nodes: int
    size_bytes: int


def leave(address: str, ray_folder: Path) -> Removed:
    with joined_ray(address, namespace := namespace_of(ray_folder)) as ray:
        registry = RayNodeRegistry(ray, namespace, NodeLimits(None, None, 0))
        actors = kill_all(but="agent")
        try:
            sizes_bytes = asyncio.run(_empty_nodes(registry))
        except NodeLost as error:
            raise Unavailable(f"Not all is gone, since {error}. Run this again.") from None
        finally:
            kill_all()
    (ray_folder / JOINED_FILE).unlink(missing_ok=True)
    return Removed(actors, len(sizes_bytes), sum(sizes_bytes))


async def _empty_nodes(registry: RayNodeRegistry) -> list[int]:
    await registry.start()
    nodes = registry.nodes.values()
    return [await node.call(disk.remove_home, node.folder) for node in nodes if node.folder]
