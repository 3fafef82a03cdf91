"""`client.routes`."""

from myriad.client.parts import Part, Sender, Via, one_call, several_calls
from myriad.client.rpc import Call, Methods, many, one
from myriad.routes import Route
from myriad.specs.routes import RouteSource, load_route
from myriad.v1 import routes_pb2

_call = Methods(routes_pb2).call


class Routes(Part[Via]):
    """Names that stand for several models. `client.chat` calls one as it does any model."""

    @several_calls
    def apply(self: "Routes[Sender]", route: RouteSource, *, validate_only: bool = False) -> Route:
        """Create or replace a route, from a file, a mapping or a spec."""
        fields = {"spec": load_route(route), "validate_only": validate_only}
        return self._transport.send(_call("ApplyRoute", one(Route), **fields))

    @one_call
    def get(self, name: str, *, tenant: str | None = None) -> Call[Route]:
        return _call("GetRoute", one(Route), name=name, tenant=tenant)

    @one_call
    def list(self, *, tenant: str | None = None) -> Call[list[Route]]:
        return _call("ListRoutes", many(Route, "routes"), tenant=tenant)

    @one_call
    def delete(self, name: str, *, tenant: str | None = None) -> Call[Route]:
        return _call("DeleteRoute", one(Route), False, name=name, tenant=tenant)
