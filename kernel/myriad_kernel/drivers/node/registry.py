"""Which nodes there are."""

import asyncio
import math
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass
from typing import Any, Protocol

import structlog

from myriad.errors import Conflict, MyriadError, Unavailable
from myriad_kernel.core.host import LOCAL_NODE, NodeResources, Resources
from myriad_kernel.drivers.node.files import disk
from myriad_kernel.drivers.node.hardware.devices import this_machine
from myriad_kernel.drivers.node.node import Node, NodeLost
from myriad_kernel.drivers.node.ray_cluster.access import (
    HOME_LABEL,
    IDENTITY_LABEL,
    LOOPBACK,
    NAME_LABEL,
    RayKeys,
)

log = structlog.get_logger()

_LOOK_EVERY_WALL_S = 1.0
_GREETING_WALL_S = 120.0
_GREET_AGAIN_WALL_S = 10.0


class NodeRegistry:
    """By itself, a fixed list of nodes."""

    def __init__(self, nodes: list[Node], namespace: str = "", cache_bytes: int = 0) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.namespace = namespace
        self.cache_bytes = cache_bytes
        # Told at once when nodes come, begin to leave or go.
        self.observers: list[Callable[[], None]] = []

    @staticmethod
    def embedded(capacity: Resources) -> "NodeRegistry":
        return NodeRegistry([local_node(capacity)])

    @property
    def working(self) -> list[Node]:
        """For simulated pools. As is Ray's custom, a node with no cores takes no work."""
        nodes = (node for node in self.nodes.values() if node.machine is None)
        return [node for node in nodes if node.capacity.millicores or node.name == LOCAL_NODE]

    @property
    def capacity(self) -> NodeResources:
        return NodeResources({node.name: node.capacity for node in self.working})

    async def need_ray(self) -> None:
        """Await this before starting an actor."""

    async def watch(self) -> None:
        """Follow the nodes as they come and go."""

    async def refresh(self) -> None:
        """An actor has died: find out whether its node has, before anything is put there."""


def local_node(capacity: Resources) -> Node:
    return Node(LOCAL_NODE, LOOPBACK, capacity)


@dataclass(frozen=True)
class NodeLimits:
    """The most that Myriad may use of each node."""

    cpus: float | None
    memory_bytes: int | None
    cache_bytes: int


class Ray(Protocol):
    @property
    def is_up(self) -> bool: ...

    @property
    def access(self) -> tuple[str, RayKeys]:
        """The head's address, and its keys."""

    def start(self, expects_machines: bool) -> None: ...


class RayNodeRegistry(NodeRegistry):
    """The machines that have joined, and either `local` or the nodes of somebody's Ray cluster."""

    def __init__(
        self, ray: Ray, namespace: str, limits: NodeLimits, local: Node | None = None
    ) -> None:
        super().__init__([local] if local else [], namespace, limits.cache_bytes)
        self.ray, self._limits, self._is_embedded = ray, limits, local is not None
        self.has_ray_pool: Callable[[], bool] = lambda: False
        self._looking = asyncio.Lock()
        self._may_change = asyncio.Event()
        # These go by Ray's id. A greeting gives the reason for a refusal.
        self._alive: dict[str, dict[str, Any]] = {}
        self._greetings: dict[str, asyncio.Task[MyriadError | None]] = {}

    async def start(self) -> None:
        """Return once every node has joined or been refused."""
        await self.refresh()
        problems = await asyncio.gather(*map(self._greeting, self._alive))
        if not self.nodes:
            cause = next(filter(None, problems), "")
            raise Unavailable(f"No node of the Ray cluster can run Myriad. {cause}")
        if self._alive:
            self._may_change.set()

    async def need_ray(self) -> None:
        if not self.ray.is_up:
            await asyncio.to_thread(self.ray.start, self.has_ray_pool())

    async def expect_machines(self) -> None:
        await self.need_ray()
        self._may_change.set()
        await self.refresh()

    async def watch(self) -> None:
        await self._may_change.wait()
        while True:
            await asyncio.sleep(_LOOK_EVERY_WALL_S)
            await self.refresh()
            for ray_id in self._alive:
                self._greeting(ray_id)

    async def refresh(self) -> None:
        if not self.ray.is_up:
            return
        import ray

        async with self._looking:
            try:
                listed = await asyncio.to_thread(ray.nodes)
            except ray.exceptions.RayError as error:
                log.warning("ray_head_silent", detail=str(error)[:500])
                return
            self._alive = {entry["NodeID"]: entry for entry in listed if self._is_ours(entry)}
            for ray_id in self._greetings.keys() - self._alive.keys():
                del self._greetings[ray_id]
            lost = [n for n in self.nodes.values() if n.ray_id and n.ray_id not in self._alive]
            for node in lost:
                log.warning("node_lost", node=node.name, address=node.address)
                del self.nodes[node.name]
            if lost:
                self._announce()

    def require_free(self, name: str, identity: str) -> None:
        """`identity` tells a machine that comes back from another of the same name."""
        if (node := self.nodes.get(name)) is None:
            return
        if self._alive.get(node.ray_id or "", {}).get("Labels", {}).get(IDENTITY_LABEL) == identity:
            raise Unavailable(f"The server has yet to notice that {name} left.", "NODE_LEAVING")
        raise Conflict(
            f"A node named {name} has joined already, from {node.address}. "
            "Choose another name with --name.",
            "NAME_IN_USE",
        )

    async def admitted(self, ray_id: str) -> Node:
        """Return once a machine whose Ray has started is a node, or raise the reason why not."""
        await self.refresh()
        if ray_id in self._alive and (problem := await asyncio.shield(self._greeting(ray_id))):
            raise problem
        for node in self.nodes.values():
            if node.ray_id == ray_id:
                return node
        raise Unavailable("Ray's head has lost this machine.", "NODE_UNREACHABLE")

    def mark_leaving(self, ray_id: str) -> Node | None:
        """None unless that is a machine that has joined."""
        node = next((n for n in self.nodes.values() if n.machine and n.ray_id == ray_id), None)
        if node and not node.is_leaving:
            log.info("node_leaving", node=node.name, address=node.address)
            node.is_leaving = True
            self._announce()
        return node

    def _is_ours(self, entry: dict[str, Any]) -> bool:
        """Another server's machines may have joined the same cluster."""
        home = entry["Labels"].get(HOME_LABEL)
        return bool(entry["Alive"]) and (home == self.namespace if home else not self._is_embedded)

    def _greeting(self, ray_id: str) -> asyncio.Task[MyriadError | None]:
        if ray_id not in self._greetings:
            # What follows from it is not to be logged as part of the call that happened to ask.
            greeting = self._greet(self._alive[ray_id])
            self._greetings[ray_id] = asyncio.create_task(greeting, context=Context())
        return self._greetings[ray_id]

    async def _greet(self, entry: dict[str, Any]) -> MyriadError | None:
        ray_id, labels = entry["NodeID"], entry["Labels"]
        name = labels.get(NAME_LABEL, ray_id[:8])
        node = Node(name, entry["NodeManagerAddress"], self._capacity_of(entry), ray_id)
        try:
            await self._prepare(node, has_joined=NAME_LABEL in labels)
            self.require_free(name, labels.get(IDENTITY_LABEL, ""))
            self._require_own_devices(node)
        except MyriadError as error:
            log.warning("node_refused", node=name, address=node.address, detail=str(error))
            loop = asyncio.get_running_loop()
            loop.call_later(_GREET_AGAIN_WALL_S, self._greetings.pop, ray_id, None)
            return error
        if ray_id in self._alive:
            cores = node.capacity.millicores / 1000
            log.info("node_joined", node=name, address=node.address, cpus=cores)
            self.nodes[name] = node
            self._announce()
        return None

    async def _prepare(self, node: Node, has_joined: bool) -> None:
        try:
            async with asyncio.timeout(_GREETING_WALL_S):
                node.folder = await node.call(disk.prepare, self.namespace, disk.VERSION)
                if has_joined:
                    machine = node.machine = await node.call(this_machine)
                    node.capacity = Resources.of(len(machine.cores), machine.memory_bytes, 0)
        except (NodeLost, TimeoutError):
            raise Unavailable(
                f"Node {node.name} does not answer at {node.address}. The server must be able to "
                "reach every TCP port there.",
                "NODE_UNREACHABLE",
            ) from None

    def _require_own_devices(self, node: Node) -> None:
        """One computer may join twice, and two jobs must not then be given one card."""

        def uuids(of: Node) -> set[str]:
            return {each.id for each in of.machine.devices if each.files} if of.machine else set()

        for other in self.nodes.values():
            if shared := uuids(node) & uuids(other):
                assert node.machine
                raise Conflict(
                    f"Node {other.name} offers {min(shared)} already. Give each `myriad join` "
                    f"other devices, in {node.machine.device_variables[0]}.",
                    "DEVICE_IN_USE",
                )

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
