"""Which nodes there are."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import structlog

from myriad.errors import MyriadError, Unavailable
from myriad_kernel.core.host import LOCAL_NODE, NodeResources, Resources
from myriad_kernel.drivers.node import disk
from myriad_kernel.drivers.node.node import Node, NodeLost

log = structlog.get_logger()

_LOOK_EVERY_WALL_S = 2.0
_GREETING_WALL_S = 120.0
_GREET_AGAIN_WALL_S = 10.0


class NodeRegistry:
    """By itself, the one node of embedded Ray."""

    # Whether work goes on when the server stops.
    outlives_server = False

    def __init__(self, nodes: list[Node], namespace: str = "", cache_bytes: int = 0) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.namespace = namespace
        self.cache_bytes = cache_bytes
        # Told at once when nodes come or go.
        self.observers: list[Callable[[], None]] = []

    @staticmethod
    def embedded(capacity: Resources) -> "NodeRegistry":
        return NodeRegistry([Node(LOCAL_NODE, "127.0.0.1", capacity)])

    @property
    def working(self) -> list[Node]:
        """As is Ray's custom, a node that was started with no cores takes no work."""
        nodes = self.nodes.values()
        return [node for node in nodes if node.capacity.millicores or node.name == LOCAL_NODE]

    @property
    def capacity(self) -> NodeResources:
        return NodeResources({node.name: node.capacity for node in self.working})

    async def watch(self) -> None:
        """Follow the nodes as they come and go."""

    async def refresh(self) -> None:
        """An actor has died: find out whether its node has, before anything is put there."""


@dataclass(frozen=True)
class NodeLimits:
    """The most that Myriad may use of each node."""

    cpus: float | None
    memory_bytes: int | None
    cache_bytes: int


class RayNodeRegistry(NodeRegistry):
    """The nodes of a Ray cluster that can run this version of Myriad."""

    outlives_server = True

    def __init__(self, namespace: str, limits: NodeLimits) -> None:
        super().__init__([], namespace, limits.cache_bytes)
        self._limits = limits
        self._looking = asyncio.Lock()
        self._alive: dict[str, dict[str, Any]] = {}
        self._problem = ""

    async def start(self) -> None:
        """Return once every node has joined or been refused."""
        await self.refresh()
        await asyncio.gather(*map(self._greet, self._alive))
        if not self.nodes:
            raise Unavailable(f"No node of the Ray cluster can run Myriad. {self._problem}")

    async def watch(self) -> None:
        greeted = {node.ray_id for node in self.nodes.values()}
        async with asyncio.TaskGroup() as greetings:
            while True:
                await asyncio.sleep(_LOOK_EVERY_WALL_S)
                await self.refresh()
                for ray_id in self._alive.keys() - greeted:
                    greeted.add(ray_id)
                    greetings.create_task(self._greet_until_it_joins(ray_id))

    async def refresh(self) -> None:
        import ray

        async with self._looking:
            try:
                listed = await asyncio.to_thread(ray.nodes)
            except ray.exceptions.RayError as error:
                log.warning("ray_head_silent", detail=str(error)[:500])
                return
            self._alive = {entry["NodeID"]: entry for entry in listed if entry["Alive"]}
            lost = [node for node in self.nodes.values() if node.ray_id not in self._alive]
            for node in lost:
                log.warning("node_lost", node=node.name, address=node.address)
                del self.nodes[node.name]
            if lost:
                self._announce()

    async def _greet_until_it_joins(self, ray_id: str) -> None:
        while ray_id in self._alive and not await self._greet(ray_id):  # noqa: ASYNC110
            await asyncio.sleep(_GREET_AGAIN_WALL_S)

    async def _greet(self, ray_id: str) -> bool:
        entry = self._alive[ray_id]
        node = Node(ray_id[:8], entry["NodeManagerAddress"], self._capacity_of(entry), ray_id)
        try:
            async with asyncio.timeout(_GREETING_WALL_S):
                node.folder = await node.call(disk.prepare, self.namespace, disk.VERSION)
        except (MyriadError, NodeLost, TimeoutError) as error:
            self._problem = str(error) or f"Node {node.name} does not answer."
            log.warning("node_refused", node=node.name, address=node.address, detail=self._problem)
            return False
        cores = node.capacity.millicores / 1000
        log.info("node_joined", node=node.name, address=node.address, cpus=cores)
        self.nodes[node.name] = node
        self._announce()
        return True

    def _capacity_of(self, entry: dict[str, Any]) -> Resources:
        has, limits = entry["Resources"], self._limits
        return Resources.of(
            min(has.get("CPU", 0), math.inf if limits.cpus is None else limits.cpus),
            int(min(has.get("memory", 0), limits.memory_bytes or math.inf)),
            has.get("GPU", 0),
        )

    def _announce(self) -> None:
        for observe in self.observers:
            observe()
