"""Wires the tool layer."""

import asyncio
from functools import partial

from sqlalchemy import Engine

from myriad_kernel.controller import Controller
from myriad_ops.server.models import RealWork
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Ports
from myriad_ops.server.settings import Settings
from myriad_toolkit.apps.api import AppService
from myriad_toolkit.apps.catalog import AppCatalog, apps_using
from myriad_toolkit.apps.run_storage import RunStorage
from myriad_toolkit.apps.runs import Runs
from myriad_toolkit.endpoints import AppModels, app_routes
from myriad_toolkit.knowledge.api import KnowledgeService
from myriad_toolkit.knowledge.base_file import suit_disk
from myriad_toolkit.providers.source import PluginModels
from myriad_toolkit.store.runs import RunStore
from myriad_toolkit.tenancy import Tenancy
from myriad_toolkit.tenant_data import AppData


class Toolkit(Part):
    def __init__(
        self,
        settings: Settings,
        engine: Engine,
        controller: Controller,
        ports: Ports,
        real_work: RealWork,
    ) -> None:
        tenancy = Tenancy(
            ports.gate, ports.local_address, lambda: controller.state.spec, settings.private_paths
        )
        catalog = AppCatalog(engine, settings.home.apps_folder, tenancy.rights, ports.http_url)
        storage = RunStorage(RunStore(engine), real_work.require_room, real_work.quota_bytes)
        self._runs = Runs(storage, catalog, lambda: controller.state.spec.keep_history)
        folder, uploads = settings.home.knowledge_folder, real_work.uploads
        if settings.database:  # Any other home is on a local disk.
            suit_disk(folder)
        self._knowledge = KnowledgeService(
            folder, tenancy, uploads.require_quota, apps_using=partial(apps_using, catalog)
        )
        uploads.other_bytes += [self._knowledge.stored_bytes, storage.store.stored_bytes]
        ports.gate.find_guests_with(catalog.guest)
        self.tenant_data = AppData(engine, catalog, self._runs)
        self.services = [self._knowledge, AppService(catalog, self._runs)]
        self.routes = app_routes(catalog, self._runs)
        real_work.gateway.add_source(PluginModels())
        real_work.gateway.add_source(AppModels(catalog, self._runs))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._knowledge.run())
            tasks.create_task(self._runs.run())

    def halt(self) -> None:
        self._runs.halt()
