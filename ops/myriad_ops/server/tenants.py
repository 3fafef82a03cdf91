"""Wires changes to the cluster, which set aside what every layer keeps for a removed tenant."""

from sqlalchemy import Engine

from myriad.home import Home
from myriad_kernel.api.cluster import ClusterService
from myriad_kernel.api.tenants import TenantService
from myriad_kernel.budgets import Budgets
from myriad_kernel.tenants.data import JobData, KernelRecords, SecretData
from myriad_kernel.tenants.removed import RemovedTenants
from myriad_modelbuilder.models.tenant_data import ModelRecords
from myriad_modelbuilder.scheduler.tenant_data import RecentUse
from myriad_ops.monitoring.part import Monitoring
from myriad_ops.server.models import RealWork
from myriad_ops.server.part import Part
from myriad_ops.server.ports import Ports
from myriad_ops.server.scheduling import Scheduling
from myriad_ops.server.toolkit import Toolkit
from myriad_toolkit.tenant_data import KnowledgeData


class Tenants(Part):
    def __init__(
        self,
        engine: Engine,
        home: Home,
        ports: Ports,
        scheduling: Scheduling,
        real_work: RealWork,
        toolkit: Toolkit,
        monitoring: Monitoring,
        budgets: Budgets,
    ) -> None:
        controller = scheduling.controller
        self.removed = RemovedTenants(
            engine,
            lambda: controller.state.accounts,
            # Runs stop first, since they write to the rest. Secrets may be on a read-only mount.
            data=[
                toolkit.tenant_data,
                JobData(engine, controller.folders),
                real_work.openai_api.storage,
                real_work.tenant_data,
                KnowledgeData(home.knowledge_folder),
                SecretData(home.secrets_folder),
            ],
            records=[
                KernelRecords(engine, ports.tokens, ports.audit),
                ModelRecords(engine, real_work.serving.ledger),
                RecentUse(controller, scheduling.scheduler.cache.fair_share),
                monitoring.tenant_records,
            ],
        )
        self.services = [
            ClusterService(
                controller, ports.tokens, self.removed, budgets, ports.address, ports.http_url
            ),
            TenantService(self.removed),
        ]
