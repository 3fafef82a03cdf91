"""The pools that a job may use, and what rules them out whatever the job runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from myriad.errors import InvalidInput, suggest
from myriad.resources import Cause, Refusal
from myriad.specs.cluster import ClusterSpec
from myriad.specs.jobs import BaseJobSpec, GangSpec, TrainingSpec
from myriad.units import counted
from myriad_hwsim.topology import Pool


def without_spares(cluster: ClusterSpec, pools: Mapping[str, Pool]) -> dict[str, Pool]:
    """The chips on which jobs may start."""
    return {it.name: _without_last(pools[it.name], it.spares) for it in cluster.pools}


def pool_groups(spec: BaseJobSpec, pools: Mapping[str, Pool]) -> list[tuple[Pool, ...]]:
    """The pools that the job names, together; or else each pool alone."""
    for name in spec.named_pools:
        if name not in pools:
            field = "pool" if spec.pool else "pools"
            problem = f"{field}: unknown pool {name!r}. {suggest(name, pools)}"
            raise InvalidInput(problem, "UNKNOWN_POOL")
    if spec.named_pools:
        return [tuple(pools[name] for name in spec.named_pools)]
    return [(pool,) for pool in pools.values()]


def group_refusal(spec: BaseJobSpec, pools: Sequence[Pool]) -> Refusal | None:
    """For one of the job's `pool_groups`."""
    may_span = not spec.named_pools and isinstance(spec, GangSpec | TrainingSpec)
    return software_refusal(spec.requires, pools) or size_refusal(
        pools, spec.chips, spec.segment, spec.gangs, may_span
    )


def software_refusal(requires: str | None, pools: Sequence[Pool]) -> Refusal | None:
    for pool in pools:
        if requires not in (None, pool.system.stack):
            return Refusal(
                cause=Cause.SOFTWARE,
                message=f"it requires {requires}, and pool {pool.name} runs {pool.system.stack}.",
                suggestion="Choose another pool, or leave out `requires`.",
            )
    return None


def size_refusal(
    pools: Sequence[Pool], chips: int, segment: int | None, gangs: int = 1, may_span: bool = False
) -> Refusal | None:
    if len(pools) > 1 and chips < (fewest := len(pools) * (segment or 1)):
        return Refusal(
            cause=Cause.TOPOLOGY,
            message=f"{counted(chips, 'chip')} cannot span {len(pools)} pools.",
            needed=fewest,
            available=chips,
            suggestion=f"Ask for at least {fewest:,}, or for fewer pools.",
        )
    needed, installed = chips * gangs, sum(pool.installed.bit_count() for pool in pools)
    if needed <= installed:
        return None
    where = f"pool {pools[0].name} has" if len(pools) == 1 else "its pools have"
    advice = f"Ask for at most {counted(installed, 'chip')}"
    if not installed:
        advice, may_span = f"Add a machine with `myriad join ADDRESS --pool {pools[0].name}`", False
    elif chips <= installed:
        advice = f"Set replicas to {installed // chips:,}"
    return Refusal(
        cause=Cause.CAPACITY,
        message=f"it needs {counted(needed, 'chip')}, but {where} {installed:,} for jobs.",
        needed=needed,
        available=installed,
        suggestion=f"{advice}{', or list several `pools` for it to span' * may_span}.",
    )


def _without_last(pool: Pool, spares: int) -> Pool:
    chips = pool.chips - spares
    edges = [min(edge, chips) for edge in pool.pod_edges] if pool.pod_sizes else []
    sizes = tuple(end - start for start, end in pairwise(edges) if end > start)
    return replace(pool, chips=chips, pod_sizes=sizes)
