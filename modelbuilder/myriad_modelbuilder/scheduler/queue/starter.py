"""The decision to start a job on chips that it may have, and leaving room for the next few."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, set_of, union
from myriad_kernel.core.decisions import Grow, Start
from myriad_kernel.core.leases import Gang
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.uplinks import running_traffic
from myriad_modelbuilder.scheduler.placement.chooser import (
    Neighbours,
    PlacementChoice,
    PlacementChooser,
)
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest, fits
from myriad_modelbuilder.scheduler.placement.greedy import best_fit
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer
from myriad_modelbuilder.scheduler.planning import with_totals
from myriad_modelbuilder.scheduler.planning.launch.variables import plan_variables
from myriad_modelbuilder.scheduler.planning.workload import length_s
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.checkpoint_policy import checkpoint_policy_for, startup_s
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.queue.node_room import slots_for
from myriad_modelbuilder.scheduler.queue.splits import split_reason
from myriad_modelbuilder.scheduler.solver import Solver

# Options that fit, each with the chips that it may use.
Offers = Sequence[tuple[Option, ChipSet]]


@dataclass
class SolverRecord:
    """How CP-SAT has fared against its greedy hint."""

    solves: int = 0
    wins: int = 0
    total_gain: float = 0.0

    def add(self, gain: float) -> None:
        self.solves += 1
        self.wins += gain > 1e-6
        self.total_gain += gain


@dataclass
class Starter:
    solver: Solver
    record: SolverRecord = field(default_factory=SolverRecord)

    def start(
        self, cache: SchedulerCache, pending: PendingJob, offers: Offers, priority: int
    ) -> Start | Grow:
        job, spec, policy = pending.job, pending.job.spec, cache.state.spec.policy
        if spec.has_range:
            spec = spec.at_size(pending.profile.demand.chips)
        if job.lacks_replicas:
            gang = _replica(cache, job, *offers[0])
            return Grow(job, gang, slots_for(cache, pending, (gang,)))
        if pending.profile.demand.workload is None:
            placements = (cache.placer.place(option, chips) for option, chips in offers)
            is_choice = (
                len(offers) > 1 and not spec.pools[1:]
            )  # Splits come in order of preference.
            gangs = min(placements, key=_domains) if is_choice else next(placements)
            checkpoints = checkpoint_policy_for(spec, None, policy)
            slots = slots_for(cache, pending, gangs)
            whole_s, split = length_s(spec, math.nan), _split(cache, pending, offers, gangs[0])
            return Start(job, gangs, whole_s, priority, checkpoints, slots=slots, split=split)
        choice, pools = self._choose(cache, pending, offers), cache.state.inventory.pools
        if choice.solver_gain is not None:
            self.record.add(choice.solver_gain)
        rate = policy.expected_failure_rate
        system = pools[choice.plan.pools[0]].system
        return Start(
            job,
            choice.gangs,
            length_s(spec, choice.plan.step_s),
            priority,
            checkpoint_policy_for(spec, choice.plan, policy),
            startup_s(job, spec.chips),
            plan=with_totals(choice.plan, spec, pools, rate),
            runner_up=choice.runner_up and with_totals(choice.runner_up, spec, pools, rate),
            traffic=choice.traffic,
            slots=slots_for(cache, pending, choice.gangs),
            variables=plan_variables(spec, choice.plan, system) if job.has_folder else {},
            split=_split(cache, pending, offers, choice.gangs[0]),
        )

    def _choose(
        self, cache: SchedulerCache, pending: PendingJob, offers: Offers
    ) -> PlacementChoice:
        state, workload = cache.state, pending.profile.demand.workload

        def build() -> Callable[[], PlacementChoice]:
            assert workload is not None
            traffic = running_traffic(state)
            chips = {number: state.chips_of[number].bit_count() for number in traffic}
            neighbours = Neighbours(traffic, chips)
            return PlacementChooser(cache.placer, workload, offers, neighbours).choose

        # An answer that was worked out before other jobs took the chips is asked for again.
        allowed = union(chips & cache.placer.reach(option) for option, chips in offers)
        while True:
            choice = self.solver.answer((pending.job.number, pending.profile.demand), build)
            shares = tuple((share.pool, share.count) for share in choice.gangs[0])
            is_offered = len(shares) == 1 or any(shares == it.shares for it, _ in offers)
            if is_offered and not union(map(cache.placer.chips_of, choice.gangs)) & ~allowed:
                return choice


def _split(cache: SchedulerCache, pending: PendingJob, offers: Offers, gang: Gang) -> str:
    if pending.job.spec.has_range:  # The choice of its size took in the split.
        return ""
    return split_reason(pending.profile.demand.options, offers, gang, cache.state.inventory)


def _replica(cache: SchedulerCache, job: JobRecord, option: Option, chips: ChipSet) -> Gang:
    """In a cabinet that holds none of the job's other replicas, where it can be."""
    taken = cache.state.inventory.widened(cache.state.chips_of.get(job.number, 0), "cabinet")
    apart = chips & ~taken
    return cache.placer.place(option, apart if cache.placer.fits(option, apart) else chips)[0]


def _domains(gangs: tuple[Gang, ...]) -> int:
    return sum(len(share.counts_by(share.domain_chips)) for gang in gangs for share in gang)


def packs_badly(demand: Demand, placer: Placer) -> bool:
    """Best fit packs sizes that divide each other perfectly. Segments and odd sizes defeat it."""
    for option in demand.options:
        for name, want in option.wants:
            tray = placer.inventory.pools[name].system.chips_per_tray
            if tray % want.segment or tray % (want.chips % tray or tray):
                return True
    return False


def place_together(
    cache: SchedulerCache,
    solver: Solver,
    batch: Sequence[tuple[PendingJob, list[Option]]],
    free: ChipSet,
) -> Offers:
    """The first job's room in a joint placement that starts more of the batch than greedy would.

    Empty when there is none. Each later job is solved for again when its turn comes.
    """
    option, inventory = batch[0][1][0], cache.placer.inventory
    if len(option.wants) > 1:
        return []
    name = option.pools[0]
    pool, inside = inventory.pools[name], inventory.within(name, free)
    wants: list[ChipRequest] = []
    for _, options in batch:
        here = [o.wants[0][1] for o in options if o.pools == (name,) and o.gangs == 1]
        room_left = inside.bit_count() - sum(want.chips for want in wants)
        if not here or here[0].chips > room_left or not fits(pool, inside, here[0]):
            break
        wants.append(here[0])
    by_greedy = _placed_one_by_one(pool, inside, wants)
    if by_greedy == len(wants):
        return []
    key = (name, inside, *wants)
    if key not in cache.packings:
        cache.packings[key] = solver.answer(key, lambda: partial(_pack, pool, inside, wants))
    packed = cache.packings[key]
    return [(option, inventory.across(name, packed[0]))] if len(packed) > by_greedy else []


def _placed_one_by_one(pool: Pool, free: ChipSet, wants: list[ChipRequest]) -> int:
    for placed, want in enumerate(wants):
        if not (ranks := best_fit(pool, free, want)):
            return placed
        free ^= set_of(ranks)
    return len(wants)


def _pack(pool: Pool, free: ChipSet, wants: list[ChipRequest]) -> list[ChipSet]:
    from myriad_modelbuilder.scheduler.placement.packing import pack_in_order

    return pack_in_order(pool, free, wants)
