"""Wires the tool layer."""

from sqlalchemy import Engine

from myriad.home import Home
from myriad_kernel.controller import Controller
from myriad_modelbuilder.serving.gateway import Gateway
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Ports
from myriad_toolkit.knowledge.api import KnowledgeService
from myriad_toolkit.tenancy import Tenancy


class Toolkit(Part):
    def __init__(
        self, controller: Controller, engine: Engine, home: Home, ports: Ports, gateway: Gateway
    ) -> None:
        tenancy = Tenancy(ports.gate, ports.local_address, lambda: controller.state.spec)
        self._knowledge = KnowledgeService(home.knowledge_folder, tenancy)
        self.services = [self._knowledge]

    async def run(self) -> None:
        await self._knowledge.run()
