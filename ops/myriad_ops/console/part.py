"""The console, as a part of the server."""

from collections.abc import Sequence

from myriad_kernel.api.rpc import Service
from myriad_ops.server.part import Part
from myriad_ops.server.scheduling import Scheduling


class Console(Part):
    def __init__(self, scheduling: Scheduling, services: Sequence[Service]) -> None:
        self.routes = []
