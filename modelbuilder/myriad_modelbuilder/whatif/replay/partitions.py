"""Which pool each job of a trace runs in, by its partition and its type of chip."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from myriad.errors import InvalidInput, suggest
from myriad.units import counted
from myriad_hwsim.catalog import System, load_catalog
from myriad_hwsim.topology import Pool
from myriad_modelbuilder.whatif.importers.traces import TraceJob

_MOST_NAMED = 5
# A job's partition and type of chip, in lower case.
_Kind = tuple[str, str]


@dataclass(frozen=True)
class Assignment:
    # The jobs that the cluster has hardware for, each with its pool or None for any.
    jobs: list[tuple[TraceJob, str | None]]
    # What a reader must know in order not to be misled.
    caveats: list[str]


def assign_pools(
    jobs: Sequence[TraceJob], pools: Mapping[str, Pool], run_on: Mapping[str, str]
) -> Assignment:
    """`run_on` gives the pool for a partition or a type, where their names do not."""
    kinds = Counter(map(_kind, jobs))
    chosen = _checked(run_on, kinds, pools)
    matches = {kind: _matching(kind, pools, chosen) for kind in kinds}
    unmatched = [kind for kind in kinds if any(kind) and not matches[kind]]
    is_mixed = any(matches.values())
    models = (
        {model for system in load_catalog() for model in _models(system)} if unmatched else set()
    )
    other_hardware = [kind for kind in unmatched if kind[1] or _words(kind[0]) & models]
    absent = set(other_hardware if is_mixed else ())

    def described(some: Iterable[_Kind]) -> str:
        names = sorted({kind[1] or kind[0] for kind in some})
        listed = ", ".join(name[:40] for name in names[:_MOST_NAMED])
        more = " and others" * (len(names) > _MOST_NAMED)
        return f"{counted(sum(kinds[kind] for kind in some), 'job')} for {listed}{more}"

    caveats, advice = [], "Name a pool after the partition, or give --run-on NAME=POOL."
    if absent:
        caveats.append(f"Left out, as no pool has their chips: {described(absent)}. {advice}")
    if anywhere := [
        k for k in (unmatched if len(pools) > 1 else other_hardware) if k not in absent
    ]:
        caveats.append(f"Run on any pool, as none matches: {described(anywhere)}. {advice}")
    if divided := [kind for kind in kinds if 1 < len(matches[kind]) < len(pools)]:
        caveats.append(f"Divided by size among the pools that match: {described(divided)}.")

    load = dict.fromkeys(pools, 0.0)
    assigned: list[tuple[TraceJob, str | None]] = []
    for job in jobs:
        if (kind := _kind(job)) not in absent:
            pool = None
            if 0 < len(matches[kind]) < len(pools):
                pool = min(matches[kind], key=lambda p: (pools[p].chips < job.chips, load[p]))
                load[pool] += job.chips * job.duration_s / pools[pool].chips
            assigned.append((job, pool))
    return Assignment(assigned, caveats)


def _kind(job: TraceJob) -> _Kind:
    return (job.partition or "").lower(), (job.chip_type or "").lower()


def _checked(
    run_on: Mapping[str, str], kinds: Iterable[_Kind], pools: Mapping[str, Pool]
) -> dict[str, str]:
    names = {name for kind in kinds for name in kind if name}
    for name, pool in run_on.items():
        if name.lower() not in names:
            hint = suggest(name, names) if names else "The trace names none."
            raise InvalidInput(f"--run-on: no job has the partition or type {name!r}. {hint}")
        if pool not in pools:
            raise InvalidInput(f"--run-on: unknown pool {pool!r}. {suggest(pool, pools)}")
    return {name.lower(): pool for name, pool in run_on.items()}


def _matching(kind: _Kind, pools: Mapping[str, Pool], chosen: Mapping[str, str]) -> list[str]:
    by_name = {name.lower(): name for name in pools}
    for names in (chosen, by_name):
        if found := [names[name] for name in kind if name in names]:
            return found[:1]
    words = _words(kind[1] or kind[0])
    # `a100_40gb` is nearer to an A100 40G than to an A100 80G.
    nearness = {
        name: len(words & _words(f"{pool.system.chip.name} {name}"))
        for name, pool in pools.items()
        if words & _models(pool.system)
    }
    return [name for name, near in nearness.items() if near == max(nearness.values())]


def _words(text: str) -> set[str]:
    return {re.sub(r"(?<=\d)gb$", "g", word) for word in re.findall("[a-z0-9]+", text.lower())}


def _models(system: System) -> set[str]:
    """The words that name its chip, such as `h100`, or `4090` and `rtx4090`."""
    name = system.chip.name.lower()
    words = {*_words(name), name.replace(" ", "")}
    return {word for word in words if re.search(r"\d", word) and not re.fullmatch(r"\d+g", word)}
