"""Monitoring, as a part of the server."""

from sqlalchemy import Engine

from myriad_ops.server.models import RealWork
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Ports
from myriad_ops.server.scheduling import Scheduling


class Monitoring(Part):
    def __init__(
        self, engine: Engine, ports: Ports, scheduling: Scheduling, real_work: RealWork
    ) -> None:
        self.routes = []
