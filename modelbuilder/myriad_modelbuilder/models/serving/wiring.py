"""Serving, put together for a server."""

import asyncio
from collections.abc import Callable

from sqlalchemy import Engine

from myriad.specs.cluster import ClusterSpec
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.serving.api import InferenceService
from myriad_modelbuilder.models.serving.deployment import Deployments, ServingJobs
from myriad_modelbuilder.models.serving.gateway import Gateway
from myriad_modelbuilder.models.serving.outside.process import OutsideEngines
from myriad_modelbuilder.models.serving.remote import Providers
from myriad_modelbuilder.models.serving.runner import ServeRunner
from myriad_modelbuilder.models.serving.usage import Ledger

_CHORES_EVERY_S = 1.0


class Serving:
    def __init__(
        self,
        registry: Registry,
        engine: Engine,
        serving_jobs: ServingJobs,
        cluster: Callable[[], ClusterSpec],
        outside: OutsideEngines,
    ) -> None:
        self.ledger = Ledger(engine)
        self.providers = Providers(registry)
        self.deployments = Deployments(registry, serving_jobs, self.providers)
        self.gateway = Gateway(self.ledger)
        self.gateway.add_source(self.providers)
        self.gateway.add_source(self.deployments)
        self.runner = ServeRunner(registry, self.gateway, self.deployments, self.providers, outside)
        self.service = InferenceService(self.gateway, self.ledger, cluster)

    async def run(self) -> None:
        try:
            while True:
                await asyncio.sleep(_CHORES_EVERY_S)
                self.deployments.refuse_overdue_requests()
                await self.ledger.stored()  # For requests that were cut short.
        finally:
            self.ledger.try_to_store()
            await self.providers.close()
