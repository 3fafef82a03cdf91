"""Fair share while running: preempting tenants that have borrowed more than their part.

Two tenants are compared where their branches of the tree part, by borrowed chips ÷ weight. A job
takes chips only from a branch that is left with at least as much as its own will have. So every
move narrows a gap without reversing it, and no victim can take its chips back.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from myriad.units import counted, format_duration
from myriad_kernel.core.accounts import Account
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Preempt
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.placement.eviction import Eviction, Victim
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.borrowing import Borrowers
from myriad_modelbuilder.scheduler.queue.buckets import JobProfile, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims
from myriad_modelbuilder.scheduler.queue.preemption import as_victims, evict_for, preemptible_jobs
from myriad_modelbuilder.scheduler.solver import Solver

# So that weights such as 0.1 and 0.3 give whole chips where they should.
_ROUNDING = 1e-9


def rebalance_for(
    cache: SchedulerCache,
    solver: Solver,
    claims: Claims,
    pending: PendingJob,
    options: list[Option],
) -> Preempt | None:
    """The cache notes when to look again at jobs that have yet to run for long enough."""
    problems = []
    for rebalancing in (Rebalancing(cache, claims, pending, option) for option in options):
        if problem := rebalancing.problem():
            problems.append(problem)
        cache.note_rebalancing(rebalancing.next_exposed_s, claims.now_s)
    preempt = evict_for(cache, solver, pending.job, problems, question="rebalance")
    reason = (
        f"Preempted by {pending.job.id}, whose tenant had less than its share of borrowed chips."
    )
    return preempt and replace(preempt, reason=reason)


class Rebalancing:
    """For one option of a waiting job."""

    def __init__(
        self,
        cache: SchedulerCache,
        claims: Claims,
        pending: PendingJob,
        option: Option,
        profile: JobProfile | None = None,
    ) -> None:
        self._cache, self._claims, self._pending, self._option = cache, claims, pending, option
        self._profile = profile or pending.profile
        self._after_s = cache.state.spec.policy.rebalance_after

    def problem(self, *, waiting: bool = False) -> Eviction | None:
        """None if all that it may preempt would not start it: now, or else after `waiting`."""
        cache, state, now_s = self._cache, self._cache.state, self._claims.now_s
        jobs = [job for job in self._candidates if waiting or self._exposed_s(job) <= now_s]
        if not jobs:
            return None
        free = state.free(now_s) | cache.leaving()
        barred = self._claims.barred_from_evicting(self._pending, False) | cache.nominated()
        barred |= state.spares | state.out_of_service(now_s)
        if not self._could_fit(jobs, free, barred):
            return None
        victims = self._richest_first(jobs, as_victims(cache, jobs, now_s, self._borrowers))
        excess = self._borrowers.excess | self._spare
        return Eviction(cache.placer, self._option, free, victims, barred, excess)

    @property
    def next_exposed_s(self) -> float:
        """When one more of the jobs that it could take from has run for long enough."""
        times_s = map(self._exposed_s, self._candidates)
        return min((at_s for at_s in times_s if at_s > self._claims.now_s), default=math.inf)

    def explanation(self) -> str:
        """Why it preempts nobody, with a space in front. Empty if that is beside the point."""
        if not (self._applies and self._borrowers.accounts):
            return ""
        assert self._after_s is not None
        if not self._spare:
            after = self._cache.state.accounts[self._profile.tenant].after(
                self._option.amounts, True
            )
            return (
                f" Rebalancing does not help: tenant {self._profile.tenant} would borrow "
                f"{counted(after.borrowed, 'chip')}, which is more than its share."
            )
        if (problem := self.problem(waiting=True)) and problem.greedy():
            return (
                " Others borrow more than their share, and it will preempt their jobs once those "
                f"have run for {format_duration(self._after_s)}."
            )
        return (
            " Others borrow more than their share, but their jobs are too large, of a higher "
            "priority, or cannot be run again."
        )

    @cached_property
    def _applies(self) -> bool:
        account, amounts = self._cache.state.account_of(self._profile), self._option.amounts
        if self._after_s is None or account.covers(amounts):
            return False
        return account.allows(amounts, self._profile.preemptible)

    @cached_property
    def _borrowers(self) -> Borrowers:
        return Borrowers(self._cache.state, self._profile.tenant, self._option.pools)

    @cached_property
    def _spare(self) -> dict[str, int]:
        """The chips that each other branch can lose, by its account's key."""
        state, spare = self._cache.state, {}
        after = state.accounts[self._profile.tenant].after(self._option.amounts, True)
        ours = _path(after)
        for name, unshared in self._borrowers.accounts.items():
            theirs = unshared[-1]
            rival = ours[len(state.accounts[name].above) + 1 - len(unshared)]
            keeps = math.ceil(rival.borrowed_share * theirs.spec.weight - _ROUNDING)
            if (chips := min(theirs.borrowed - keeps, self._borrowers.excess[theirs.key])) > 0:
                spare[theirs.key] = chips
        return spare

    @cached_property
    def _candidates(self) -> list[JobRecord]:
        if not (self._applies and self._spare):
            return []
        return list(filter(self._may_lose, preemptible_jobs(self._cache.state)))

    def _may_lose(self, job: JobRecord) -> bool:
        """Fairness is no reason to end a job for good, or those that share a chip with it."""
        cache, borrowers = self._cache, self._borrowers
        if (accounts := borrowers.accounts.get(job.tenant)) is None:
            return False
        return (
            cache.state.chips_of[job.number].bit_count() <= self._spare.get(accounts[-1].key, 0)
            and cache.priority_of(job, self._claims.now_s) <= self._profile.priority
            and borrowers.borrows(job)
            and job.may_move
            and all(lease.chip_part == 1 for lease in job.open_leases)
        )

    def _exposed_s(self, job: JobRecord) -> float:
        return job.running.ready_s + (self._after_s or 0.0)

    def _could_fit(self, jobs: list[JobRecord], free: ChipSet, barred: ChipSet) -> bool:
        cache, option = self._cache, self._option
        usable = (free & ~barred & cache.placer.reach(option)).bit_count()
        if usable + sum(self._spare.values()) < sum(chips for _, chips in option.amounts):
            return False
        at_most = free | union(cache.state.chips_of[job.number] for job in jobs)
        return cache.placer.fits(option, at_most & ~barred)

    def _richest_first(self, jobs: list[JobRecord], victims: list[Victim]) -> list[Victim]:
        """Or a tenant that had little would lose chips, and at once take them from the richest."""
        accounts = self._borrowers.accounts
        shares = {
            name: tuple(-each.borrowed_share for each in reversed(accounts[name]))
            for name in {job.tenant for job in jobs}
        }
        ranks = {share: rank for rank, share in enumerate(sorted(set(shares.values())))}
        dearest = max(victim.cost / victim.chips.bit_count() for victim in victims)

        def priced() -> Iterator[Victim]:
            for job, victim in zip(jobs, victims, strict=True):
                extra = ranks[shares[job.tenant]] * dearest * victim.chips.bit_count()
                # The bound on an account's losses holds only if it covers a victim.
                bounded = victim.covered_by | {accounts[job.tenant][-1].key}
                yield replace(victim, cost=victim.cost + extra, covered_by=bounded)

        return list(priced())


def _path(account: Account) -> tuple[Account, ...]:
    return (*account.above[::-1], account)
