"""myriad.v1.NodeService."""

import asyncio
from contextlib import suppress

from myriad.client.connection import is_loopback
from myriad.errors import Conflict, InvalidInput, suggest
from myriad.resources import Role
from myriad.specs.cluster import ClusterSpec, NodeName, PoolSpec
from myriad.v1 import nodes_pb2 as pb
from myriad.validation import validate
from myriad_hwsim.catalog import load_catalog
from myriad_kernel.access import Caller
from myriad_kernel.api.rpc import needs
from myriad_kernel.controller import Controller
from myriad_kernel.drivers.node.files.disk import VERSIONS
from myriad_kernel.drivers.node.ray_cluster.access import split_address
from myriad_kernel.drivers.node.ray_cluster.addresses import network_id
from myriad_kernel.drivers.node.registry import RayNodeRegistry

# Ray's limit on a label.
_LONGEST_NAME = 63
_LISTED_WITHIN_WALL_S = 20.0
_ANSWER_LEAVER_WALL_S = 10.0


class NodeService:
    descriptor = pb.DESCRIPTOR.services_by_name["NodeService"]

    def __init__(self, registry: RayNodeRegistry, controller: Controller) -> None:
        self._registry, self._controller = registry, controller

    @needs(Role.ADMIN)
    async def JoinNode(self, request: pb.JoinNodeRequest, caller: Caller) -> pb.JoinTicket:
        if request.versions != VERSIONS:
            raise Conflict(
                f"This machine has {request.versions[:200] or 'no version'}, and the server has "
                f"{VERSIONS}. Install the same here.",
                "WRONG_VERSION",
            )
        cluster, registry = self._cluster(), self._registry
        system = load_catalog(cluster.systems)[_ray_pool(cluster, request.pool).system]
        _check_name(cluster, request.name)
        await registry.expect_machines()
        registry.require_free(request.name, request.identity)
        address, keys = registry.ray.access
        if is_loopback(split_address(address)[0]) and request.network_id != network_id():
            raise Conflict(
                "The server's Ray listens on loopback, so no other machine can join. Now that it "
                "has a ray pool, start the server again, with a --host that this machine reaches.",
                "RAY_ON_LOOPBACK",
            )
        return pb.JoinTicket(
            ray_address=address,
            ray_token=keys.token,
            ray_authority=keys.authority,
            namespace=registry.namespace,
            system=system.name,
            stack=system.stack,
            device_variable=system.device_variable,
            device_names=system.device_names,
        )

    @needs(Role.ADMIN)
    async def ConfirmNode(self, request: pb.ConfirmNodeRequest, caller: Caller) -> pb.JoinedNode:
        node = await self._registry.admitted(request.ray_id)
        # Whoever reads that it has joined may submit at once, so its pool must have its chips.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LISTED_WITHIN_WALL_S):
                while not any(n.name == node.name for p in self._cluster().pools for n in p.nodes):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
        return pb.JoinedNode(name=node.name, address=node.address)

    @needs(Role.ADMIN)
    async def LeaveNode(self, request: pb.LeaveNodeRequest, caller: Caller) -> pb.LeaveNodeResponse:
        if (node := self._registry.mark_leaving(request.ray_id)) is None:
            return pb.LeaveNodeResponse()
        await self._controller.commit()  # No runner begins there after this.
        tasks = self._controller.driver.tasks
        if runners := tasks.runners_on(node):
            await asyncio.wait([each.done for each in runners], timeout=_ANSWER_LEAVER_WALL_S)
        stopping = (each.job_id for each in tasks.runners_on(node) if not each.done.done())
        return pb.LeaveNodeResponse(job_ids=list(dict.fromkeys(stopping)))

    def _cluster(self) -> ClusterSpec:
        return self._controller.state.spec


def _ray_pool(cluster: ClusterSpec, name: str) -> PoolSpec:
    pools = {pool.name: pool for pool in cluster.pools if pool.driver == "ray"}
    if name in pools:
        return pools[name]
    hint = suggest(name, pools) if pools else "`myriad cluster discover` prints one to apply."
    raise InvalidInput(
        f"The cluster has no pool {name[:80]!r} with `driver: ray`. {hint}", "UNKNOWN_POOL"
    )


def _check_name(cluster: ClusterSpec, name: str) -> None:
    validate(NodeName, name, lambda _: "--name")
    if len(name) > _LONGEST_NAME or not name[-1].isalnum():
        raise InvalidInput(
            f"--name: use at most {_LONGEST_NAME} characters, and end with a letter or a digit."
        )
    if any(pool.name == name for pool in cluster.pools):
        raise InvalidInput(f"--name: {name} is the name of a pool. Choose another.")
