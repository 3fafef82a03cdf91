"""A recorded trace as a scenario."""

from collections.abc import Sequence
from functools import partial

from myriad.specs.cluster import ClusterSpec, TenantSpec
from myriad.specs.jobs import GangSpec
from myriad_modelbuilder.importing.traces import TraceJob
from myriad_modelbuilder.replay.scenario import Arrival, Scenario

_SHORTEST_S = 0.001


def trace_scenario(jobs: Sequence[TraceJob], cluster: ClusterSpec) -> Scenario:
    """Each job of a trace as a gang. Tenants that the cluster does not list get no quota."""
    known = {tenant.name for tenant in cluster.all_tenants}
    names = {job.tenant: _tenant_name(job.tenant) for job in jobs if job.tenant}
    added = [TenantSpec(name=name) for name in sorted(set(names.values()) - known)]
    if added:
        cluster = cluster.model_copy(update={"tenants": (*cluster.tenants, *added)})
    gang = partial(GangSpec.model_construct, kind="gang")
    arrivals = [
        Arrival(
            job.submit_s,
            gang(
                name=job.name,
                tenant=names.get(job.tenant or ""),
                chips=job.chips,
                duration=max(job.duration_s, _SHORTEST_S),
                time_limit=job.time_limit_s,
            ),
            from_trace=True,
            recorded_wait_s=job.recorded_wait_s,
        )
        for job in jobs
    ]
    return Scenario(cluster, arrivals)


def _tenant_name(written: str | None) -> str:
    name = "".join(c if c.isalnum() or c in "._-" else "_" for c in written or "")[:62]
    return name if name[:1].isalnum() or name[:1] == "_" else f"_{name}"
