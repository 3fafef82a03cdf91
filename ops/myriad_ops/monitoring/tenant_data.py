"""A tenant's counters, as `RemovedTenants` needs them."""

from typing import Any

from myriad_ops.monitoring.part import Monitoring


class MetricRecords:
    """They are moved and not dropped, since the cluster's totals must never fall."""

    def __init__(self, monitoring: Monitoring) -> None:
        self._jobs, self._serving = monitoring._jobs, monitoring._serving

    def tenants(self) -> set[str]:
        return set()

    async def move(self, old: str, new: str) -> None:
        jobs, chip_time = self._jobs, self._jobs._time
        by_tenant_and_more: list[dict[tuple[str, Any], Any]] = [
            jobs._ended,
            jobs._setbacks,
            chip_time._lost_s,
        ]
        for counts in by_tenant_and_more:
            for key in [key for key in counts if key[0] == old]:
                counts[new, key[1]] += counts.pop(key)
        chip_time._elapsed_s[new] += chip_time._elapsed_s.pop(old, 0.0)
        self._serving._first_token_s.remove(old)
