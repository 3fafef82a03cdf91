"""The best way to carry one job on with the chips that are to be had."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from myriad.specs.jobs import Layout, TrainingSpec
from myriad.units import name_ranges
from myriad_hwsim.faults.timings import onto_spare_s, restart_in_place_s
from myriad_hwsim.training import Ranks
from myriad_kernel.core.chipset import ChipSet, blocks_touched, set_of, union
from myriad_kernel.core.decisions import Replace
from myriad_kernel.core.leases import Gang, Share
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.placement.repair import ChipReplacer, MoveSizes
from myriad_modelbuilder.scheduler.planning import Candidate, Workload, evaluate
from myriad_modelbuilder.scheduler.planning.planner import step_s_on
from myriad_modelbuilder.scheduler.queue.checkpoint_policy import replica_count

# Healthy neighbours move only for a step time that is better by more than this, and only where
# they are no more than this share of the job.
_WORTH_MOVING_MORE = 1.0005
_FEW_SHARE = 0.01
_MOST_TIMINGS_KEPT = 256


@dataclass(frozen=True)
class Repair:
    """A job's chips, some of which may still be down."""

    gangs: tuple[Gang, ...]
    chips: ChipSet
    displacement: float
    idle: Gang
    # 0 if the job cannot run like this.
    active_share: float

    @property
    def rate(self) -> float:
        return self.active_share / self.displacement


@dataclass
class DamagedJob:
    """A job that holds chips, some of which have failed, are ailing or are not its planned ones."""

    state: ClusterState
    job: JobRecord
    option: Option
    workload: Workload | None
    # How things stood when it was last found to need nothing.
    seen: Hashable = None
    _timed: dict[Gang, float] = field(default_factory=dict)

    @property
    def chips(self) -> ChipSet:
        return self.state.chips_of[self.job.number]

    @property
    def ailing(self) -> ChipSet:
        health = self.state.health
        return health.unpowered | (health.ailing if self.state.spec.policy.early_drain else 0)

    def best(self, free: ChipSet) -> Repair:
        """The repair that moves least, unless moving more makes the job faster.

        One group alone in a domain must carry its replicas' whole gradient through its own NICs,
        so taking its neighbours along, or moving displaced ranks back, can pay.
        """
        attempt, sizes = self.job.running, self._sizes_to_try
        held = tuple(lease.shares for lease in attempt.leases)
        tries = list(dict.fromkeys(product((held, attempt.home or held), sizes)))
        best = self._repaired(held, free, sizes[0])
        for gangs, size in tries[1:]:
            if best.displacement <= _WORTH_MOVING_MORE:
                break
            best = _better(best, self._repaired(gangs, free, size))
        if self._replicas > 1 and best.displacement > self._replicas / (self._replicas - 1):
            # A group that is split between domains slows every replica. It can sit out instead.
            best = _better(best, self._repaired(held, free, sizes[0], whole_groups=True))
        return best

    @cached_property
    def _sizes_to_try(self) -> list[int]:
        """How many ranks to move at once: 1, 2, 4 or 8 groups if that is few, else the least."""
        pool, plan = self.state.inventory.pools[self.option.pools[0]], self.job.running.plan
        groups = self.groups(pool.name)
        most = min(_FEW_SHARE * self.job.chips, pool.system.chips_per_domain)
        few = [size for power in range(4) if (size := groups[0] << power) <= most]
        return few or [math.lcm(groups[-1], (plan and plan.layout.tp) or 1)]

    def decision(self, repair: Repair) -> Replace:
        names, added = self.state.inventory.tray_names, repair.chips & ~self.chips
        reason = "Restarted in place."
        if added:
            left = self.chips & ~repair.chips
            reason = f"Moved from {name_ranges(names(left))} to {name_ranges(names(added))}."
        elif repair.active_share > self.job.running.active_share:
            reason = "Its missing replicas are back."
        if repair.active_share < 1:
            reason = f"Carrying on with {repair.active_share:.1%} of its replicas."
        return Replace(
            self.job,
            repair.gangs,
            self.pause_s(repair),
            reason,
            repair.displacement,
            repair.idle,
            repair.active_share,
        )

    def pause_s(self, repair: Repair) -> float:
        """How long the change stops the job, or for an elastic job the work that it costs."""
        attempt, added = self.job.running, repair.chips & ~self.chips
        if attempt.plan is None or self.job.tasks.reports_progress:
            return 0.0
        full_s = (onto_spare_s if added else restart_in_place_s)(self.job.chips)
        if self._replicas == 1:
            return full_s
        # The others lose a step to regroup, and work on while the replicas concerned restart.
        moved = self._idle_ranks(repair.gangs[0][0], added).mean()
        rejoining = max(moved, repair.active_share - attempt.active_share, 1 / self._replicas)
        return min(attempt.plan.step_s + float(rejoining) * full_s, full_s)

    def groups(self, pool: str) -> list[int]:
        """The runs of ranks that may move to another domain, the one that costs no speed first."""
        tray = self.state.inventory.pools[pool].system.chips_per_tray
        unit = math.lcm(self.job.spec.segment or 1, tray)
        sizes = [unit]
        if (layout := self._layout_in(pool)) and self._candidate:
            sizes += [self._candidate.group_sizes[self.option.pools.index(pool)], layout.tp or 1]
        return sorted({math.lcm(size, unit) for size in sizes}, reverse=True)

    def missing(self, pool: str) -> ChipRequest | None:
        """The least that would have to come free, anywhere in the pool, to replace what is down."""
        size = self.groups(pool)[-1]
        down = self.state.inventory.within(pool, self.state.health.down)
        hit = [
            len(group)
            for _, share in self.job.shares()
            if share.pool == pool
            for ranks in [share.ranks]
            for group in (ranks[first : first + size] for first in range(0, len(ranks), size))
            if set_of(group) & down
        ]
        if len(hit) == 1:  # It may be the last group, which can be short.
            return ChipRequest(hit[0], hit[0])
        return ChipRequest(size * len(hit), size) if hit else None

    def _repaired(
        self, gangs: tuple[Gang, ...], free: ChipSet, most_ranks: int, whole_groups: bool = False
    ) -> Repair:
        state, inventory = self.state, self.state.inventory
        wanted, usable = union(map(state.gang_chips, gangs)), self.chips | free
        lost = wanted & (state.health.down | ~usable)
        unfit = state.health.unusable | lost
        replacers = {
            name: ChipReplacer(
                inventory.pools[name],
                inventory.within(name, usable & ~wanted),
                inventory.within(name, unfit),
            )
            for name in self.option.pools
        }
        ranks = [list(map(_numbers, gang)) for gang in gangs]
        for bad in (lost, wanted & self.ailing & ~lost):
            for gang, gang_ranks in zip(gangs, ranks, strict=True):
                for share, its in zip(gang, gang_ranks, strict=True):
                    if here := inventory.within(share.pool, bad) & share.chips:
                        moves = self._moves(share, most_ranks, whole_groups and bad is lost)
                        replacers[share.pool].replace(its, here, moves)
        pools = [inventory.pools[name] for name in self.option.pools]
        repaired = tuple(tuple(map(Share.of, pools, its)) for its in ranks)
        return self._repair_on(repaired, usable)

    def _moves(self, share: Share, most_ranks: int, whole_groups: bool) -> MoveSizes:
        groups, layout = self.groups(share.pool), self._layout_in(share.pool)
        sizes = [groups[0] << power for power in (3, 2, 1, 0)]
        sizes += [] if whole_groups else groups[1:]
        allowed = [size for size in sizes if size <= max(most_ranks, groups[-1])]
        return MoveSizes(allowed, groups[0], share.count // (layout.pp or 1) if layout else 0)

    def _layout_in(self, pool: str) -> Layout | None:
        if (plan := self.job.running.plan) is None:
            return None
        return plan.shares[self.option.pools.index(pool)].layout or plan.layout

    def _repair_on(self, gangs: tuple[Gang, ...], usable: ChipSet) -> Repair:
        chips = union(map(self.state.gang_chips, gangs))
        if chips & ~usable:  # It set out from chips that are no longer to be had.
            return Repair(gangs, chips, 1.0, (), 0.0)
        if not (down := chips & self.state.health.down):
            return Repair(gangs, chips, self._displacement(gangs), (), 1.0)
        share = gangs[0][0]
        if self._replicas == 1 or (out := self._idle_ranks(share, down)).all():
            return Repair(gangs, chips, 1.0, (), 0.0)
        if self.job.spec.has_range and (~out).sum() < self.job.spec.chips:
            return Repair(gangs, chips, 1.0, (), 0.0)
        idle = Share.of(self.state.inventory.pools[share.pool], _numbers(share)[out])
        return Repair(gangs, chips, self._displacement(gangs), (idle,), 1 - float(out.mean()))

    def _idle_ranks(self, share: Share, chips: ChipSet) -> NDArray[np.bool_]:
        """For each rank, whether its replica has any of `chips`. Ranks go by tp, cp, dp, pp."""
        assert self.job.running.plan is not None
        stage = share.count // (self.job.running.plan.layout.pp or 1)
        replica = np.arange(share.count) % stage * self._replicas // stage
        inside = self.state.inventory.within(share.pool, chips)
        return np.isin(replica, replica[np.isin(_numbers(share), list(blocks_touched(inside, 1)))])

    def _displacement(self, gangs: tuple[Gang, ...]) -> float:
        attempt = self.job.running
        if gangs == tuple(lease.shares for lease in attempt.leases):
            return attempt.displacement
        # A real program is never moved for a speed that is only predicted.
        if self.job.tasks.reports_progress or not (attempt.plan and self._candidate):
            return 1.0
        return max(*(self._step_s(gang) / attempt.plan.step_s for gang in gangs), 1.0)

    def _step_s(self, gang: Gang) -> float:
        assert self.workload is not None and self._candidate is not None
        if gang not in self._timed:
            if len(self._timed) > _MOST_TIMINGS_KEPT:
                self._timed.clear()
            self._timed[gang] = step_s_on(self.workload, self._candidate, self._placement(gang))
        return self._timed[gang]

    def _placement(self, gang: Gang) -> list[Ranks]:
        return [Ranks(self.state.inventory.pools[share.pool], _numbers(share)) for share in gang]

    @cached_property
    def _candidate(self) -> Candidate | None:
        """The one that the job's plan came from. Only the plan is stored."""
        plan, gang = self.job.running.plan, self.job.running.leases[0].shares
        if plan and self.workload:
            for candidate in self.option.candidates:
                evaluation = evaluate(self.workload, candidate, self._placement(gang))
                if evaluation.plan.layout == plan.layout:
                    return candidate
        return None

    @cached_property
    def _replicas(self) -> int:
        spec, plan = self.job.spec, self.job.running.plan
        return (
            replica_count(plan) if isinstance(spec, TrainingSpec) and spec.elastic and plan else 1
        )


def _better(first: Repair, other: Repair) -> Repair:
    return other if other.rate > first.rate * _WORTH_MOVING_MORE else first


def _numbers(share: Share) -> NDArray[np.int64]:
    return np.concatenate([np.arange(start, stop) for start, stop in share.runs])
