"""Wires the parts that do real work: the registry, the runners and the gateway."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Engine

from myriad.errors import InvalidInput
from myriad.specs.mounts import MountSpec
from myriad.specs.real_jobs import ServeSpec, references_in
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.api.job_files import JobFileService
from myriad_kernel.api.job_sessions import JobSessionService
from myriad_kernel.disk_guard import DiskGuard
from myriad_kernel.drivers.tasks.command import CommandRunner
from myriad_kernel.store.disk import require_room
from myriad_modelbuilder.models.autoscaling.live import LiveScaling
from myriad_modelbuilder.models.evaluation.api import EvaluationService
from myriad_modelbuilder.models.evaluation.hosting import Hosting
from myriad_modelbuilder.models.registry.api import RegistryService
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.routing.api import RouteService
from myriad_modelbuilder.models.routing.router import Router
from myriad_modelbuilder.models.serving.openai_api.app import OpenAiApi
from myriad_modelbuilder.models.serving.outside.flavors import Hardware
from myriad_modelbuilder.models.serving.outside.process import OutsideEngines
from myriad_modelbuilder.models.serving.wiring import Serving
from myriad_modelbuilder.models.tenant_data import ModelData
from myriad_modelbuilder.models.tuning.runner import TuningRunner
from myriad_modelbuilder.scheduler.planning.launch.vllm_replica import replica_options
from myriad_ops.server.part import Part
from myriad_ops.server.scheduling import Scheduling
from myriad_ops.server.settings import Settings


class RealWork(Part):
    def __init__(
        self, scheduling: Scheduling, engine: Engine, settings: Settings, secrets: SecretStore
    ) -> None:
        self._controller = controller = scheduling.controller
        folder = settings.home.registry_folder
        registry = Registry(engine, folder, self._in_use, self.quota_bytes)
        self.uploads, self._disk = registry.uploads, DiskGuard(controller)
        self.uploads.other_bytes.append(self._disk.stored_bytes)
        controller.require_storage = self.uploads.require_quota
        commands = CommandRunner(
            lambda: controller.state.spec,
            registry.file,
            partial(_registered, registry),
            secrets,
            settings.private_paths,
        )
        outside = OutsideEngines(registry, commands, self._plan_vllm)
        self.serving = Serving(
            registry, engine, self._serving_jobs, lambda: controller.state.spec, outside
        )
        self._routes = Router(engine, [self.serving.deployments, self.serving.providers])
        self.serving.gateway.add_source(self._routes)
        self.tenant_data = ModelData(engine, registry, self._routes)
        self._scaling = LiveScaling(controller, self.serving.deployments)
        controller.check_secrets = commands.check_secrets
        controller.check_setup = commands.check_setup
        scheduling.task_kinds.update(
            finetune=TuningRunner(registry),
            serve=self.serving.runner,
            command=commands,
            train=commands,
        )
        self.gateway = self.serving.gateway
        self._home = settings.home.root
        self.openai_api = OpenAiApi(self.gateway, engine, self.require_room)
        self.uploads.other_bytes.append(self.openai_api.storage.stored_bytes)
        self.routes = self.openai_api.routes
        hosting = Hosting(controller, registry, self.gateway)
        self._evaluations = EvaluationService(registry, self.gateway, hosting)
        self.services = [
            self._evaluations,
            RegistryService(registry, self.gateway.require_free_for_remote),
            self.serving.service,
            RouteService(self._routes),
            JobFileService(controller),
            JobSessionService(controller),
        ]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.serving.run())
            tasks.create_task(self.openai_api.run())
            tasks.create_task(self._evaluations.run())
            tasks.create_task(self._scaling.run())
            tasks.create_task(self._disk.run())

    def require_room(self, tenant: str, more_bytes: int) -> None:
        self.uploads.require_quota(tenant, more_bytes)
        require_room(self._home, more_bytes)

    def _in_use(self, tenant: str) -> set[str]:
        jobs = [
            job for job in self._controller.state.jobs_with_tasks.values() if job.tenant == tenant
        ]
        specs = (spec for job in jobs for spec in (job.spec, *job.served))
        used = {reference for spec in specs for reference in references_in(spec)}
        return used | self._evaluations.in_use(tenant)

    def _plan_vllm(
        self, config: Mapping[str, Any], hardware: Hardware, requests: int, share: float
    ) -> list[str]:
        pool = self._controller.state.inventory.pools[hardware.pool]
        return replica_options(
            config, pool, hardware.accelerators, hardware.machines, requests, share
        )

    def quota_bytes(self, tenant: str) -> int | None:
        account = self._controller.state.accounts.get(tenant)
        return account.spec.storage if account else None

    def _serving_jobs(self, tenant: str | None) -> Iterator[tuple[str, str, ServeSpec]]:
        by_tenant = self._controller.state.serving_jobs
        for jobs in by_tenant.values() if tenant is None else [by_tenant.get(tenant, {})]:
            for job in jobs.values():
                if isinstance(job.spec, ServeSpec) and not job.state.ended:
                    yield job.id, job.tenant, job.spec


def _registered(registry: Registry, tenant: str, mount: MountSpec) -> tuple[MountSpec, Path]:
    if mount.dataset:
        dataset = registry.dataset(tenant, mount.dataset)
        return mount.model_copy(update={"dataset": dataset.reference}), dataset.path
    model = registry.model(tenant, str(mount.model))
    if model.files is None:
        raise InvalidInput(f"mounts: {model.reference} is remote, and has no files.", "BAD_MOUNT")
    folder = model.files.adapter or model.files.base
    return mount.model_copy(update={"model": model.reference}), folder
