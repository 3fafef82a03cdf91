"""`client.tenants`."""

from collections.abc import Sequence

from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.rpc import Methods, many, one
from myriad.cluster import RemovedTenant
from myriad.v1 import cluster_pb2

_call = Methods(cluster_pb2).call


class Tenants:
    """What removed tenants have left, each under an id such as `vision~1`. For admins."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def removed(self) -> Sequence[RemovedTenant]:
        """Oldest first."""
        return self._transport.send(_call("ListRemovedTenants", many(RemovedTenant, "tenants")))

    def recover(self, removed_id: str, *, into: str | None = None) -> RemovedTenant:
        """Give it all to a tenant of the cluster, by default the one of its former name."""
        recovery = _call("RecoverTenant", one(RemovedTenant), False, id=removed_id, into=into)
        return self._transport.send(recovery)

    def delete(self, removed_id: str) -> RemovedTenant:
        """Delete it for good. Its usage and audit entries stay."""
        deletion = _call("DeleteRemovedTenant", one(RemovedTenant), False, id=removed_id)
        return self._transport.send(deletion)


class AsyncTenants(AsyncTwin):
    """`Tenants` for asyncio."""

    _blocking = Tenants
    removed = awaitable(Tenants.removed)
    recover = awaitable(Tenants.recover)
    delete = awaitable(Tenants.delete)
