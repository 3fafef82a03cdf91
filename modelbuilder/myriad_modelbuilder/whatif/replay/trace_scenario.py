"""A recorded trace as a scenario."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from myriad.errors import InvalidInput
from myriad.specs.cluster import ClusterSpec, TenantSpec
from myriad.specs.jobs import GangSpec
from myriad.units import counted
from myriad_kernel.core.inventory import build_pools
from myriad_modelbuilder.scheduler.queue.slurm_rules import SlurmSettings
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.partitions import assign_pools
from myriad_modelbuilder.whatif.replay.scenario import (
    JobArrival,
    Scenario,
    SlurmSite,
    check_simulated,
)
from myriad_modelbuilder.whatif.replay.slurm_history import Priorities, settings_of

_SHORTEST_S = 0.001
_MOST_TENANTS = 1000


def trace_scenario(
    jobs: Sequence[TraceJob],
    cluster: ClusterSpec,
    slurm_origin_s: float | None = None,
    run_on: Mapping[str, str] | None = None,
) -> Scenario:
    """Each job of a trace as a gang. Tenants that the cluster does not list get no quota."""
    check_simulated(cluster)
    names, pools = _tenant_names(jobs), build_pools(cluster)
    assignment, priorities = assign_pools(jobs, pools, run_on or {}), Priorities(jobs)
    site, cleanup_s, caveats = None, 0.0, assignment.caveats
    if slurm_origin_s is not None:
        by_pool = defaultdict(list)
        for job, pool in assignment.jobs:
            by_pool[pool].append(job)
        settings = settings_of(by_pool, priorities, pools, slurm_origin_s)
        site, cleanup_s = SlurmSite(settings, priorities.gain_per_s), settings.cleanup_s
        caveats += _node_caveats(settings)
    blank = GangSpec.model_construct(kind="gang", chips=1, duration=_SHORTEST_S)

    def gang(**fields: object) -> GangSpec:
        return blank.model_copy(update=fields)

    arrivals = [
        JobArrival(
            job.submit_s,
            gang(
                name=job.name,
                tenant=names.get(job.tenant or ""),
                chips=job.chips,
                pool=pool,
                priority=(standing := priorities.of(job)).qos_rank,
                duration=max(job.duration_s + cleanup_s, _SHORTEST_S),
                time_limit=job.time_limit_s and job.time_limit_s + cleanup_s,
            ),
            recorded=job,
            standing=standing,
        )
        for job, pool in assignment.jobs
    ]
    return Scenario(
        with_tenants(cluster, names.values()), arrivals, slurm=site, caveats=(*caveats,)
    )


def with_tenants(cluster: ClusterSpec, names: Iterable[str | None]) -> ClusterSpec:
    """The cluster, and a tenant with no quota for each name that it lacks."""
    missing = set(filter(None, names)) - {tenant.name for tenant in cluster.all_tenants}
    added = (TenantSpec(name=name) for name in sorted(missing))
    return cluster.model_copy(update={"tenants": (*cluster.tenants, *added)})


def _node_caveats(settings: SlurmSettings) -> Iterator[str]:
    for pool, chips in settings.node_chips.items():
        yield (
            f"No job took more than {counted(chips, 'chip')} of a node, so Slurm's rules take pool "
            f"{pool}'s nodes for that size. `myriad import topology` has --chips-per-node."
        )


def _tenant_names(jobs: Sequence[TraceJob]) -> dict[str, str]:
    written = {job.tenant for job in jobs if job.tenant}
    if len(written) > _MOST_TENANTS:
        raise InvalidInput(
            f"The trace has {len(written):,} tenants, and the limit is {_MOST_TENANTS:,}. "
            "Choose a coarser column with --column tenant=NAME, or none with --column tenant=."
        )
    return {name: _tenant_name(name) for name in written}


def _tenant_name(written: str) -> str:
    kept = (c if c.isalpha() or c.isdecimal() or c in ".-" else "_" for c in written[:62])
    return f"{'_' * (written[0] in '.-')}{''.join(kept)}"
