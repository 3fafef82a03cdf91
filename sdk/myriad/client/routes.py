"""`client.routes`."""

from collections.abc import Sequence

from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.rpc import Methods, many, one
from myriad.routes import Route
from myriad.specs.routes import RouteSource, load_route
from myriad.v1 import routes_pb2

_call = Methods(routes_pb2).call


class Routes:
    """Names that stand for several models. `client.chat` calls one as it does any model."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def apply(self, route: RouteSource, *, validate_only: bool = False) -> Route:
        """Create or replace a route, from a file, a mapping or a spec."""
        fields = {"spec": load_route(route), "validate_only": validate_only}
        return self._transport.send(_call("ApplyRoute", one(Route), **fields))

    def get(self, name: str, *, tenant: str | None = None) -> Route:
        return self._transport.send(_call("GetRoute", one(Route), name=name, tenant=tenant))

    def list(self, *, tenant: str | None = None) -> Sequence[Route]:
        return self._transport.send(_call("ListRoutes", many(Route, "routes"), tenant=tenant))

    def delete(self, name: str, *, tenant: str | None = None) -> Route:
        deletion = _call("DeleteRoute", one(Route), False, name=name, tenant=tenant)
        return self._transport.send(deletion)


class AsyncRoutes(AsyncTwin):
    """`Routes` for asyncio."""

    _blocking = Routes
    apply = awaitable(Routes.apply)
    get = awaitable(Routes.get)
    list = awaitable(Routes.list)
    delete = awaitable(Routes.delete)
