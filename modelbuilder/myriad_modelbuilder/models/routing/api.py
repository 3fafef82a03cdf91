"""myriad.v1.RouteService."""

from myriad.resources import Role
from myriad.specs.routes import RouteSpec
from myriad.v1 import routes_pb2 as pb
from myriad.wire.messages import from_message, to_message
from myriad_kernel.access import Caller
from myriad_kernel.api.rpc import needs
from myriad_modelbuilder.models.routing.router import Router


class RouteService:
    descriptor = pb.DESCRIPTOR.services_by_name["RouteService"]

    def __init__(self, router: Router) -> None:
        self._router = router

    @needs(Role.USER)
    async def ApplyRoute(self, request: pb.ApplyRouteRequest, caller: Caller) -> pb.Route:
        spec = from_message(RouteSpec, request.spec)
        route = self._router.apply(caller.acting_for(spec.tenant), spec, request.validate_only)
        return to_message(pb.Route, route)

    @needs(Role.VIEWER)
    async def GetRoute(self, request: pb.GetRouteRequest, caller: Caller) -> pb.Route:
        route = self._router.get(caller.acting_for(request.tenant), request.name)
        return to_message(pb.Route, route)

    @needs(Role.VIEWER)
    async def ListRoutes(
        self, request: pb.ListRoutesRequest, caller: Caller
    ) -> pb.ListRoutesResponse:
        routes = self._router.list(caller.acting_for(request.tenant))
        return to_message(pb.ListRoutesResponse, {"routes": routes})

    @needs(Role.USER)
    async def DeleteRoute(self, request: pb.DeleteRouteRequest, caller: Caller) -> pb.Route:
        route = self._router.delete(caller.acting_for(request.tenant), request.name)
        return to_message(pb.Route, route)
