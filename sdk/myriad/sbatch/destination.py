"""The pools that a script may run in, by its partition and its type of GPU."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from myriad.resources import Job
from myriad.sbatch import options as slurm
from myriad.sbatch.directives import Directives
from myriad.specs.cluster import NodeSpec, PoolSpec

_GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-task")


class Server(Protocol):
    def cluster(self) -> Any: ...

    def job(self, job_id: str) -> Job: ...

    def whoami(self) -> Any: ...


@dataclass(frozen=True)
class Destination:
    # For the job's spec. None leaves the choice among `pools` to the scheduler.
    pool: str | None = None
    pools: Sequence[PoolSpec] = ()
    # Whether it runs on Slurm with no sandbox, and so may have all that `sbatch` would give it.
    is_own_slurm: bool = False

    @property
    def is_slurm(self) -> bool:
        return _are_slurms(self.pools)

    @property
    def nodes(self) -> list[NodeSpec]:
        return [node for pool in self.pools for node in pool.nodes]

    @property
    def chips_in_node(self) -> int:
        """Zero unless all its nodes are known to be alike."""
        sizes = {node.chips for node in self.nodes}
        return sizes.pop() if len(sizes) == 1 else 0

    @property
    def chips_are_cores(self) -> bool:
        return bool(self.pools) and all(map(_is_of_cores, self.pools))


def destination_of(given: Directives, own: Mapping[str, Any], server: Server | None) -> Destination:
    """`own` are the fields of its `#MYRIAD` lines."""
    partitions = given.take("partition", lambda text: list(filter(None, text.split(",")))) or []
    if server is None:
        _note_types(given)
        return Destination(partitions[0] if partitions else None)
    cluster = server.cluster().spec
    usual = [pool for pool in cluster.pools if not pool.is_simulated] or list(cluster.pools)
    pools = named = [pool for pool in cluster.pools if pool.name == own.get("pool")]
    if not named:
        named = _in_partitions(given, partitions, cluster.pools)
        pools = _with_its_chips(given, named or usual)
    if named or pools != usual:
        pools = pools[:1]
        if len(partitions) > 1 and named:
            given.note("partition", f"a job can name only one pool, so it takes {pools[0].name}")
    tenant = (own.get("tenant") or server.whoami().tenant) if _are_slurms(pools) else None
    pool = pools[0].name if named or pools != usual else None
    return Destination(pool, pools, tenant in cluster.allow_unsandboxed)


def _in_partitions(
    given: Directives, partitions: Sequence[str], pools: Sequence[PoolSpec]
) -> list[PoolSpec]:
    found = [pool for name in partitions for pool in pools if name in (pool.name, pool.partition)]
    if partitions and not found:
        # In another partition, it would be billed for other hardware than it asked for.
        if known := {pool.partition or pool.name for pool in pools if pool.has_queue}:
            others = ", ".join(sorted(known))
            raise given.error("partition", f"the cluster has no pool for it, but only for {others}")
        given.note("partition", "no pool has that name, so the scheduler chooses")
    return found


def _with_its_chips(given: Directives, pools: list[PoolSpec]) -> list[PoolSpec]:
    if not _are_slurms(pools):
        _note_types(given)
        return pools
    counts = (given.take(name, slurm.gpu_count) for name in _GPU_COUNTS)
    has_gpus = any([*counts, given.take("gres", slurm.gres_gpus), given.peek("ntasks-per-gpu")])
    pools = [pool for pool in pools if _is_of_cores(pool) != has_gpus] or pools
    for option, kind in _types(given).items():
        if fitting := [pool for pool in pools if pool.gres == f"gpu:{kind}"]:
            pools = fitting
        elif all(":" in (pool.gres or "") for pool in pools):
            has = ", ".join(sorted({pool.gres or "" for pool in pools}))
            raise given.error(option, f"its pools have no gpu:{kind[:40]}, but only {has}")
        else:
            given.note(option, "no pool's `gres` names that type of GPU, so it may get another")
    return pools


def _types(given: Directives) -> dict[str, str]:
    """The type of GPU that each option names."""
    patterns = dict.fromkeys(_GPU_COUNTS, r"(?:^|,)([^:,]+):")
    patterns["gres"] = r"(?:^|,)(?:gres[/:])?gpu:(?![0-9]+(?:,|$))([^:,]+)"
    types: dict[str, str] = {}
    for option, pattern in patterns.items():
        if len(found := set(re.findall(pattern, given.peek(option) or ""))) > 1:
            raise given.error(option, "a job can have only one type of GPU")
        types |= {option: found.pop()} if found else {}
    return types


def _note_types(given: Directives) -> None:
    for option in _types(given):
        given.note(option, "the type of GPU is not translated; choose a `pool`")


def _are_slurms(pools: Sequence[PoolSpec]) -> bool:
    return bool(pools) and all(pool.has_queue for pool in pools)


def _is_of_cores(pool: PoolSpec) -> bool:
    return pool.system == "cpu"
