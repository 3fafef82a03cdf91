"""The best way to carry one job on with the chips that are to be had."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from myriad.resources import Plan
from myriad.specs.jobs import TrainingSpec
from myriad_kernel.chipset import ChipSet, blocks_touched, set_of, union
from myriad_kernel.decisions import Replace
from myriad_kernel.records import Gang, JobRecord, Share
from myriad_kernel.state import ClusterState
from myriad_modelbuilder.placement.mending import Mender
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.placement.room import Want
from myriad_modelbuilder.planning import Candidate, Workload, evaluate
from myriad_modelbuilder.scheduling.safeguards import replica_count, restart_s

# Groups that were moved aside go home only for a step time that is better by more than this.
_WORTH_GOING_HOME = 1.0005


@dataclass(frozen=True)
class Arrangement:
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


@dataclass(frozen=True)
class Patient:
    """A job that holds chips, some of which have failed, are ailing or are not its planned ones."""

    state: ClusterState
    job: JobRecord
    option: Option
    workload: Workload | None

    @property
    def chips(self) -> ChipSet:
        return self.state.chips_of[self.job.number]

    @property
    def ailing(self) -> ChipSet:
        health = self.state.health
        return health.unpowered | (health.ailing if self.state.spec.policy.early_drain else 0)

    def best(self, free: ChipSet) -> Arrangement:
        attempt = self.job.running
        mended = self._mended(tuple(lease.shares for lease in attempt.leases), free)
        if attempt.home and mended.displacement > _WORTH_GOING_HOME:
            from_home = self._mended(attempt.home, free)
            is_whole = not from_home.chips & ~(self.chips | free)
            if is_whole and from_home.rate > mended.rate * _WORTH_GOING_HOME:
                return from_home
        return mended

    def decision(self, arrangement: Arrangement) -> Replace:
        names, added = self.state.inventory.tray_names, arrangement.chips & ~self.chips
        reason = "Restarted in place."
        if added:
            left = self.chips & ~arrangement.chips
            reason = f"Moved from {_few(names(left))} to {_few(names(added))}."
        if arrangement.active_share < 1:
            reason = f"Carrying on with {arrangement.active_share:.1%} of its replicas."
        return Replace(
            self.job,
            arrangement.gangs,
            self.pause_s(arrangement),
            reason,
            arrangement.displacement,
            arrangement.idle,
            arrangement.active_share,
        )

    def pause_s(self, arrangement: Arrangement) -> float:
        """How long the change stops the job, or for an elastic job the work that it costs."""
        attempt, added = self.job.running, arrangement.chips & ~self.chips
        full_s = restart_s(self.job, moves=bool(added))
        if self._replicas == 1 or attempt.plan is None:
            return full_s
        # The others lose a step to regroup, and work on while the replicas concerned restart.
        moved = self._idle_ranks(arrangement.gangs[0][0], added).mean()
        rejoining = max(moved, arrangement.active_share - attempt.active_share, 1 / self._replicas)
        return min(attempt.plan.step_s + float(rejoining) * full_s, full_s)

    def groups(self, pool: str) -> list[int]:
        """The runs of ranks that may move to another domain, the one that costs no speed first."""
        tray = self.state.inventory.pools[pool].system.chips_per_tray
        unit = math.lcm(self.job.spec.segment or 1, tray)
        sizes = [unit]
        if (plan := self.job.running.plan) and self._candidate:
            index = self.option.pools.index(pool)
            layout = plan.shares[index].layout or plan.layout
            sizes += [self._candidate.grains[index], layout.tp or 1]
        return sorted({math.lcm(size, unit) for size in sizes}, reverse=True)

    def missing(self, pool: str) -> Want | None:
        """The least that would have to come free, anywhere in the pool, to replace what is down."""
        size, down = (
            self.groups(pool)[-1],
            self.state.inventory.within(pool, self.state.health.down),
        )
        hit = [
            len(group)
            for _, share in self.job.shares()
            if share.pool == pool
            for ranks in [share.ranks]
            for group in (ranks[first : first + size] for first in range(0, len(ranks), size))
            if set_of(group) & down
        ]
        return Want(size * len(hit), size) if len(hit) > 1 else Want(*hit, *hit) if hit else None

    def _mended(self, gangs: tuple[Gang, ...], free: ChipSet) -> Arrangement:
        state, inventory = self.state, self.state.inventory
        wanted, usable = union(map(state.gang_chips, gangs)), self.chips | free
        lost = wanted & (state.health.down | ~usable)
        unfit = state.health.unusable | lost
        menders = {
            name: Mender(
                inventory.pools[name],
                inventory.within(name, usable & ~wanted),
                inventory.within(name, unfit),
            )
            for name in self.option.pools
        }
        ranks = [[share.ranks for share in gang] for gang in gangs]
        for bad in (lost, wanted & self.ailing & ~lost):
            for gang, gang_ranks in zip(gangs, ranks, strict=True):
                for share, its in zip(gang, gang_ranks, strict=True):
                    if here := inventory.within(share.pool, bad) & share.chips:
                        menders[share.pool].mend(its, here, self.groups(share.pool))
        pools = [inventory.pools[name] for name in self.option.pools]
        mended = tuple(tuple(map(Share.of, pools, gang_ranks)) for gang_ranks in ranks)
        return self._arrangement(mended)

    def _arrangement(self, gangs: tuple[Gang, ...]) -> Arrangement:
        chips = union(map(self.state.gang_chips, gangs))
        if not (down := chips & self.state.health.down):
            return Arrangement(gangs, chips, self._displacement(gangs), (), 1.0)
        share = gangs[0][0]
        if self._replicas == 1 or (out := self._idle_ranks(share, down)).all():
            return Arrangement(gangs, chips, 1.0, (), 0.0)
        idle = Share.of(self.state.inventory.pools[share.pool], np.array(share.ranks)[out].tolist())
        return Arrangement(gangs, chips, self._displacement(gangs), (idle,), 1 - float(out.mean()))

    def _idle_ranks(self, share: Share, chips: ChipSet) -> NDArray[np.bool_]:
        """For each rank, whether its replica has any of `chips`. Ranks go by tp, cp, dp, pp."""
        assert self.job.running.plan is not None
        stage = share.count // (self.job.running.plan.layout.pp or 1)
        replica = np.arange(share.count) % stage * self._replicas // stage
        inside = self.state.inventory.within(share.pool, chips)
        return np.isin(replica, replica[np.isin(share.ranks, list(blocks_touched(inside, 1)))])

    def _displacement(self, gangs: tuple[Gang, ...]) -> float:
        attempt = self.job.running
        if gangs == tuple(lease.shares for lease in attempt.leases):
            return attempt.displacement
        if not (attempt.plan and self._candidate):
            return 1.0
        slowest_s = max(self._plan(self._candidate, gang).step_s for gang in gangs)
        return max(slowest_s / attempt.plan.step_s, 1.0)

    def _plan(self, candidate: Candidate, gang: Gang) -> Plan:
        assert self.workload is not None
        placement = [(self.state.inventory.pools[s.pool], np.array(s.ranks)) for s in gang]
        return evaluate(self.workload, candidate, placement).plan

    @cached_property
    def _candidate(self) -> Candidate | None:
        """The one that the job's plan came from. Only the plan is stored."""
        plan, gang = self.job.running.plan, self.job.running.leases[0].shares
        candidates = self.option.candidates if plan else ()
        return next(
            (c for c in candidates if plan and self._plan(c, gang).layout == plan.layout), None
        )

    @cached_property
    def _replicas(self) -> int:
        spec, plan = self.job.spec, self.job.running.plan
        return (
            replica_count(plan) if isinstance(spec, TrainingSpec) and spec.elastic and plan else 1
        )


def _few(names: tuple[str, ...]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")
