"""A tenant's counters, as `RemovedTenants` needs them."""

from dataclasses import dataclass

from myriad_ops.monitoring.jobs import JobMetrics
from myriad_ops.monitoring.serving import ServingMetrics


@dataclass(frozen=True)
class MetricRecords:
    jobs: JobMetrics
    serving: ServingMetrics

    def tenants(self) -> set[str]:
        return set()

    async def move(self, old: str, new: str) -> None:
        self.jobs.rename_tenant(old, new)
        self.serving.forget_tenant(old)
