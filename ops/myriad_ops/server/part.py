"""What the server is put together from."""

from collections.abc import Sequence

from myriad_kernel.api.http import HttpRoute
from myriad_kernel.api.rpc import Service


class Part:
    """Brings any of gRPC services, HTTP routes and work in the background."""

    services: Sequence[Service] = ()
    routes: Sequence[HttpRoute] = ()

    async def run(self) -> None:
        """Started once the ports answer, and cancelled when the server stops."""
