"""myriad.v1.TenantService."""

from myriad.resources import Role
from myriad.v1 import cluster_pb2 as pb
from myriad.wire.messages import to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.rpc import needs
from myriad_kernel.tenants.removed import RemovedTenants


class TenantService:
    descriptor = pb.DESCRIPTOR.services_by_name["TenantService"]

    def __init__(self, removed: RemovedTenants) -> None:
        self._removed = removed

    @needs(Role.ADMIN, audited=False)
    async def ListRemovedTenants(
        self, request: pb.ListRemovedTenantsRequest, caller: Caller
    ) -> pb.ListRemovedTenantsResponse:
        return to_message(pb.ListRemovedTenantsResponse, {"tenants": self._removed.list()})

    @needs(Role.ADMIN)
    async def RecoverTenant(
        self, request: pb.RecoverTenantRequest, caller: Caller
    ) -> pb.RemovedTenant:
        recovery = self._removed.exclusively(self._removed.recover(request.id, request.into))
        return to_message(pb.RemovedTenant, await recovery)

    @needs(Role.ADMIN)
    async def DeleteRemovedTenant(
        self, request: pb.DeleteRemovedTenantRequest, caller: Caller
    ) -> pb.RemovedTenant:
        deletion = self._removed.exclusively(self._removed.delete(request.id))
        return to_message(pb.RemovedTenant, await deletion)
