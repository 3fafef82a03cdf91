"""Admission: what a job needs of this cluster, or why it can never have it."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from myriad.errors import InvalidInput
from myriad.resources import Cause, PoolCorrections, Refusal
from myriad.specs.any_job import JobSpec
from myriad.specs.jobs import GangSpec, TrainingSpec
from myriad.units import counted
from myriad_hwsim.topology import Pool
from myriad_kernel.core.accounts import Account
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_kernel.core.tasks import tasks_of, with_host_defaults
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, fits, largest_fit
from myriad_modelbuilder.scheduler.placement.placer import Option, fits_gangs
from myriad_modelbuilder.scheduler.planning import Candidate, Workload, shortlist
from myriad_modelbuilder.scheduler.planning.mixed.shares import GANG_CUTS, share_choices
from myriad_modelbuilder.scheduler.planning.pools import group_refusal, without_spares
from myriad_modelbuilder.scheduler.planning.ranking import with_less_memory
from myriad_modelbuilder.scheduler.planning.workload import length_s, workload_of
from myriad_modelbuilder.scheduler.queue.checkpoint_policy import startup_s
from myriad_modelbuilder.scheduler.queue.real_pools import (
    eligible_groups,
    machine_refusal,
    nothing_listed,
)
from myriad_modelbuilder.scheduler.queue.size_ladder import size_ladder, with_fewer_replicas
from myriad_modelbuilder.scheduler.solver import Solver

# Before it has chips, a job is taken to run this much slower than on ideal ones.
_ESTIMATE_MARGIN = 1.1
_MOST_REMEMBERED = 4096
# When pools refuse for different causes, the one that came closest to running the job speaks.
_CLOSEST_FIRST = (
    Cause.HOST,
    Cause.MEMORY,
    Cause.LAYOUT,
    Cause.TOPOLOGY,
    Cause.CAPACITY,
    Cause.SOFTWARE,
)


@dataclass(frozen=True, eq=False)
class Demand:
    """Jobs of one shape share one of these. It has options or a refusal, never both."""

    chips: int
    options: tuple[Option, ...]
    workload: Workload | None = None
    refusal: Refusal | None = None
    # Whether it is refused by real pools, whose machines come and go without an admin's say.
    awaits_machines: bool = False
    # For a job with a range: each size in each pool, with that one option. It waits for its
    # `options`, which are the smallest in each pool.
    sizes: tuple["Demand", ...] = ()
    _narrowed: dict[int, "Demand"] = field(default_factory=dict, init=False, repr=False)

    def with_first(self, count: int) -> "Demand":
        """With only so many of its options. The same count always gives the same object."""
        if count == len(self.options):
            return self
        return self._narrowed.setdefault(count, replace(self, options=self.options[:count]))

    def refusal_for(self, account: Account, preemptible: bool) -> Refusal | None:
        """Why a job could not run even if its tenant had the cluster to itself."""
        if self.options and not account.is_bounded(preemptible):
            return None
        idle = account.idle()
        if any(idle.allows(option.amounts, preemptible) for option in self.options):
            return None
        return self.refusal or idle.refusal(self.options[0].amounts, preemptible)

    def option_of(self, job: JobRecord) -> Option:
        """The option that a job with chips is running in."""
        gang, segment = job.open_leases[0].shares, job.spec.segment or 1
        wants = tuple((share.pool, ChipRequest(share.count, segment)) for share in gang)
        # The cluster may have changed so that it would no longer be given this option.
        options = (option for each in self.sizes or (self,) for option in each.options)
        same = (option for option in options if option.wants == wants)
        return next(same, Option(wants, job.spec.gangs))

    def expected_s(self, state: ClusterState, job: JobRecord) -> float:
        """How long a waiting job would hold its chips; infinite if nobody knows."""
        time_limit_s = state.time_limit_s(job) or math.inf
        return time_limit_s if job.spec.time_limit else min(self._length_s(job), time_limit_s)

    def _length_s(self, job: JobRecord) -> float:
        if job.duration_hidden:
            return math.inf
        if job.tasks.reports_progress:  # Nothing would stop its program at the predicted time.
            return math.inf
        step_s = max(option.ideal_step_s for option in self.options)
        if (whole_s := length_s(job.spec, step_s * _ESTIMATE_MARGIN)) is None:
            return math.inf
        return startup_s(job, self.chips) + whole_s * (1 - job.saved_progress)


class Demands:
    """Remembers each shape's demand, for as long as the hardware stays the same."""

    def __init__(self, state: ClusterState, searcher: Solver) -> None:
        self._spec = state.spec
        self._pools = without_spares(state.spec, state.inventory.pools)
        self._bridge_bytes_per_s = state.spec.between_pools_gbytes_per_s_per_chip * 1e9
        self._queueing = state.queueing_pools
        self._is_replay = state.host is None
        self._searcher = searcher
        self._known: dict[Hashable, Demand] = {}

    def is_for(self, state: ClusterState) -> bool:
        hardware = ("pools", "systems", "between_pools_gbytes_per_s_per_chip")
        return state.spec is self._spec or all(
            getattr(state.spec, name) == getattr(self._spec, name) for name in hardware
        )

    def completed(self, state: ClusterState, spec: JobSpec) -> JobSpec:
        """With what its workers reserve filled in, if it runs beside simulated chips."""
        if isinstance(spec, GangSpec):
            return spec
        pool = eligible_groups(spec, self._pools, self._queueing, False)[0][0]
        if pool.nodes is not None:
            if spec.kind == "finetune" and spec.pools[1:]:
                raise InvalidInput("pools: a real fine-tune runs in one pool. Give `pool`.")
            return spec
        has_gpu = any(node.milligpus for node in state.host_capacity.nodes.values())
        return with_host_defaults(spec, has_gpu, pool.system.chips_per_tray)

    def of(self, spec: JobSpec, corrections: tuple[PoolCorrections, ...] = ()) -> Demand:
        workload = None if type(spec) is GangSpec else workload_of(spec, corrections)
        return self._of_range(spec, workload) if spec.has_range else self._cached(spec, workload)

    def of_size(self, spec: JobSpec, workload: Workload | None, chips: int) -> Demand:
        """For a job with a range, whose batch must be the same at every size."""
        workload = workload and replace(workload, chips=chips, exact_batch=True)
        return self._cached(spec.at_size(chips), workload)

    def of_replica(self, job: JobRecord) -> Demand:
        """One more for a running job. A simulated one keeps its layout, and so its pool."""
        changes: dict[str, object] = {"replicas": 1, "autoscale": None}
        if plan := job.running.plan:
            changes |= {"pool": None, "pools": plan.pools}
        if plan and plan.pools[1:]:  # Prefill and decode also keep their shares of them.
            segment = job.spec.segment or 1
            wants = tuple((share.pool, ChipRequest(share.chips, segment)) for share in plan.shares)
            return self._known.setdefault(wants, Demand(job.spec.chips, (Option(wants, 1),)))
        return self._cached(job.spec.model_copy(update=changes), None)

    def _cached(self, spec: JobSpec, workload: Workload | None) -> Demand:
        tasks = tasks_of(spec)
        each = tasks.workers()
        workers = each.count and (
            tasks.workers_per_tray,
            tasks.runs_program,
            each,
            tasks.device_memory_bytes,
        )
        shape = (spec.chips, spec.gangs, spec.segment, spec.named_pools, spec.requires)
        key = (workload, workers, *shape)
        demand = self._remembered(key, lambda: self._compute(key, spec, workload))
        return demand.with_first(_splits_in_time(spec, demand.options))

    def _of_range(self, spec: JobSpec, workload: Workload | None) -> Demand:
        choices = eligible_groups(spec, self._pools, self._queueing, workload is not None)
        planned = [self.of_size(spec, workload, chips) for chips in size_ladder(spec, choices)]
        largest = [it for option in planned[-1].options for it in option.candidates]
        for chips in set(with_fewer_replicas(spec, largest)) - {it.chips for it in planned}:
            planned.append(
                self._cached(spec.at_size(chips), workload and replace(workload, chips=chips))
            )
        planned.sort(key=lambda each: each.chips)
        if not (options := [(each, option) for each in planned for option in each.options]):
            return planned[-1]
        # At a size that is too slow for its time limit, it would only fail.
        options = [it for it in options if _ends_in_time(spec, it[1])] or options
        return self._remembered(
            tuple((each, option.wants) for each, option in options), lambda: _ranged(options)
        )

    def _remembered(self, key: Hashable, compute: Callable[[], Demand]) -> Demand:
        demand = self._known.pop(key) if key in self._known else compute()
        self._known[key] = demand
        if len(self._known) > _MOST_REMEMBERED:
            del self._known[next(iter(self._known))]
        return demand

    def _compute(self, key: Hashable, spec: JobSpec, workload: Workload | None) -> Demand:
        choices = eligible_groups(spec, self._pools, self._queueing, workload is not None)
        question = partial(_options, spec, workload, choices, self._bridge_bytes_per_s)
        if workload is None:
            found = question()
        else:
            found = self._searcher.answer((key, *choices), lambda: question)
        found = [self._with_workers(spec, o) if isinstance(o, Option) else o for o in found]
        options = tuple(each for each in found if isinstance(each, Option))
        refusals = [each for each in found if isinstance(each, Refusal) and not options]
        if refusals and all(g[0].name in self._queueing and not g[0].nodes for g in choices):
            refusals = [nothing_listed(choices[0][0].name)]
        closest = min(
            refusals, key=lambda r: (_CLOSEST_FIRST.index(r.cause), -r.available), default=None
        )
        awaits_machines = not options and choices[0][0].nodes is not None
        return Demand(spec.chips * spec.gangs, options, workload, closest, awaits_machines)

    def _with_workers(self, spec: JobSpec, option: Option) -> Option | Refusal:
        tasks, pools = tasks_of(spec), self._pools
        if tasks.workers().count and self._is_replay:
            advice = "Use a gang" if spec.kind == "command" else "Add `simulate: true`"
            raise InvalidInput(f"kind: a replay does no real work. {advice}.", "NOT_SIMULATED")
        if option.pools[0] in self._queueing:  # Each replica is a request of its own there.
            option = replace(option, gangs=1)
        trays = sum(-(-want.chips // pools[p].system.chips_per_tray) for p, want in option.wants)
        workers = tasks.workers(trays, option.gangs)
        if not workers.count or pools[option.pools[0]].nodes is not None:
            return machine_refusal(tasks, option, pools, self._queueing) or option
        compact = option.compact and replace(option.compact, workers=workers)
        return replace(option, workers=workers, compact=compact)


def _splits_in_time(spec: JobSpec, options: Sequence[Option]) -> int:
    """Across pools, a job waits for a faster split rather than start and reach its time limit."""
    if not (spec.time_limit and spec.pools[1:] and isinstance(spec, TrainingSpec)):
        return len(options)
    in_time = sum(_ends_in_time(spec, option) for option in options)
    return min(max(in_time, 1), len(options))


def _ends_in_time(spec: JobSpec, option: Option) -> bool:
    whole_s = length_s(spec, option.ideal_step_s * _ESTIMATE_MARGIN)
    return not (spec.time_limit and whole_s and whole_s > spec.time_limit)


def _ranged(options: Sequence[tuple[Demand, Option]]) -> Demand:
    """They come in order of size."""
    fewest = {option.pools: planned.chips for planned, option in reversed(options)}
    smallest = tuple(option for planned, option in options if planned.chips == fewest[option.pools])
    sizes = tuple(replace(planned, options=(option,)) for planned, option in options)
    return replace(sizes[0], options=smallest, sizes=sizes)


def _options(
    spec: JobSpec,
    workload: Workload | None,
    choices: Sequence[tuple[Pool, ...]],
    bridge_bytes_per_s: float,
) -> list[Option | Refusal]:
    return [
        it for pools in choices for it in _options_in(spec, workload, pools, bridge_bytes_per_s)
    ]


def _options_in(
    spec: JobSpec, workload: Workload | None, pools: tuple[Pool, ...], bridge_bytes_per_s: float
) -> list[Option | Refusal]:
    """One for a single pool. Across pools, one for each split of the chips, the best first."""
    if refusal := group_refusal(spec, pools):
        return [refusal]
    whole = ChipRequest(spec.chips, spec.segment or 1)
    if len(pools) == 1 and (refusal := _shape_refusal(pools[0], whole, spec.gangs)):
        return [refusal]
    candidates = _candidates(workload, pools, bridge_bytes_per_s) if workload else ()
    if isinstance(candidates, Refusal):
        return [candidates]
    if not candidates:
        splits = share_choices(spec.chips, pools, spec.segment, GANG_CUTS) if pools[1:] else None
        return [_option(spec, pools, shares, ()) for shares in splits or [(spec.chips,)]]
    by_shares: dict[tuple[int, ...], list[Candidate]] = {}
    for candidate in candidates:
        by_shares.setdefault(tuple(n for _, n in candidate.shares), []).append(candidate)
    return [_option(spec, pools, shares, tuple(own)) for shares, own in by_shares.items()]


def _option(
    spec: JobSpec,
    pools: tuple[Pool, ...],
    shares: Sequence[int],
    candidates: tuple[Candidate, ...],
) -> Option | Refusal:
    whole = ChipRequest(spec.chips, spec.segment or 1)
    wants = [(pool, replace(whole, chips=chips)) for pool, chips in zip(pools, shares, strict=True)]
    for pool, want in wants:
        if refusal := _shape_refusal(pool, want, spec.gangs):
            return refusal
    option = Option(tuple((pool.name, want) for pool, want in wants), spec.gangs, candidates)
    return _with_compact(option, pools[0]) if isinstance(spec, TrainingSpec) else option


def _candidates(
    workload: Workload, pools: tuple[Pool, ...], bridge_bytes_per_s: float
) -> tuple[Candidate, ...] | Refusal:
    """A real program that runs out of memory fails, so on machines a thin margin comes last."""
    if pools[0].nodes is not None:
        smaller = with_less_memory({pool.name: pool for pool in pools})
        roomy = shortlist(workload, tuple(smaller.values()), bridge_bytes_per_s)
        if not isinstance(roomy, Refusal):
            return roomy
    return shortlist(workload, pools, bridge_bytes_per_s)


def _with_compact(option: Option, pool: Pool) -> Option:
    name, want = option.wants[0]
    thin_uplinks = pool.oversubscription > 1 and pool.pods > 1
    if len(option.wants) > 1 or not thin_uplinks or want.chips <= pool.system.chips_per_tray:
        return option
    want = want.tighter(option.candidates[0].group_size)
    shapes = (replace(want, most_pods=pods) for pods in range(1, pool.pods + 1))
    fewest = next((shape for shape in shapes if fits(pool, pool.installed, shape)), None)
    return replace(option, compact=replace(option, wants=((name, fewest),))) if fewest else option


def _shape_refusal(pool: Pool, want: ChipRequest, gangs: int) -> Refusal | None:
    everything, system = pool.installed, pool.system
    if fits_gangs(pool, everything, want, gangs):
        return None
    most = largest_fit(pool, want, partial(fits, pool, everything))
    domain = min(system.chips_per_domain, pool.chips)
    if want.segment > domain:
        problem = f"a segment of {want.segment:,} chips cannot fit a domain of {domain:,}"
        advice, most = f"Use a segment of at most {domain:,}.", domain
    elif fits_gangs(pool, everything, want, 1):
        problem = f"{gangs:,} replicas of {counted(want.chips, 'chip')} do not fit its trays"
        advice = "Ask for fewer replicas."
    elif len({node.chips for node in pool.nodes or ()}) > 1:
        problem = (
            f"a job that spans machines takes whole ones of the largest size, "
            f"{counted(system.chips_per_tray, 'chip')}, and a part of only one other"
        )
        advice = f"Ask for at most {most:,}, or give each size of machine a pool of its own."
    elif sizes := system.fabric.slice_sizes:
        problem = f"{counted(want.chips, 'chip')} make no valid slice of {system.name}"
        above = [size for size in sizes if want.chips < size <= pool.chips][:1]
        advice = f"Ask for {' or '.join(f'{n:,}' for n in [most, *above] if n)} chips."
    else:
        problem = (
            f"{counted(want.chips, 'chip')} in segments of {want.segment:,} do not fit "
            f"{counted(pool.domains, 'domain')} of {domain:,}, "
            f"in whole trays of {system.chips_per_tray}"
        )
        advice = f"Ask for at most {most:,}, or use another segment."
    return Refusal(
        cause=Cause.TOPOLOGY,
        message=f"in pool {pool.name}, {problem}.",
        needed=want.chips * gangs,
        available=most,
        suggestion=advice,
    )
