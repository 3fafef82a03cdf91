"""A recorded trace as a scenario."""

from collections.abc import Iterable, Sequence
from functools import partial

from myriad.errors import InvalidInput
from myriad.specs.cluster import ClusterSpec, TenantSpec
from myriad.specs.jobs import GangSpec
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.scenario import JobArrival, Scenario

_SHORTEST_S = 0.001
_MOST_TENANTS = 1000


def trace_scenario(jobs: Sequence[TraceJob], cluster: ClusterSpec) -> Scenario:
    """Each job of a trace as a gang. Tenants that the cluster does not list get no quota."""
    written = {job.tenant for job in jobs if job.tenant}
    if len(written) > _MOST_TENANTS:
        raise InvalidInput(
            f"The trace has {len(written):,} tenants, and the limit is {_MOST_TENANTS:,}. "
            "Choose a coarser column with --column tenant=NAME, or none with --column tenant=."
        )
    names = {name: _tenant_name(name) for name in written}
    gang = partial(GangSpec.model_construct, kind="gang")
    arrivals = [
        JobArrival(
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
    return Scenario(with_tenants(cluster, names.values()), arrivals)


def with_tenants(cluster: ClusterSpec, names: Iterable[str | None]) -> ClusterSpec:
    """The cluster, and a tenant with no quota for each name that it lacks."""
    missing = set(filter(None, names)) - {tenant.name for tenant in cluster.all_tenants}
    added = (TenantSpec(name=name) for name in sorted(missing))
    return cluster.model_copy(update={"tenants": (*cluster.tenants, *added)})


def _tenant_name(written: str) -> str:
    kept = (c if c.isalpha() or c.isdecimal() or c in ".-" else "_" for c in written[:62])
    return f"{'_' * (written[0] in '.-')}{''.join(kept)}"
