"""What a cycle does for a job that cannot start: it evicts others, or else keeps room for it."""

from collections.abc import Iterator
from functools import partial

from myriad_kernel.core.chipset import union
from myriad_kernel.core.decisions import Decision, Preempt
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.backfill import reserve_chips, reserve_under_limit
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims, Nomination
from myriad_modelbuilder.scheduler.queue.entitlement import (
    Allocation,
    Entitlement,
    allocations,
    allocations_of,
)
from myriad_modelbuilder.scheduler.queue.free_chips import FreeChips
from myriad_modelbuilder.scheduler.queue.node_preemption import (
    NodeEviction,
    causes_eviction_loop,
    stop,
)
from myriad_modelbuilder.scheduler.queue.node_room import (
    keep_guarantee,
    keep_room,
    may_take_room,
    will_have_room,
)
from myriad_modelbuilder.scheduler.queue.preemption import evict_for, eviction_problems
from myriad_modelbuilder.scheduler.queue.queue_pass import QueuePass
from myriad_modelbuilder.scheduler.queue.rebalancing import rebalance_for
from myriad_modelbuilder.scheduler.solver import Solver


class RoomMaker:
    def __init__(
        self,
        cache: SchedulerCache,
        solver: Solver,
        claims: Claims,
        free: FreeChips,
        queue_pass: QueuePass,
    ) -> None:
        self._cache, self._solver, self._claims = cache, solver, claims
        self._free, self._pass, self._now_s = free, queue_pass, claims.now_s
        self._state, self._placer = cache.state, cache.placer
        # Worked out when first needed, and true until the next decision.
        self._allocations: dict[Allocation, Entitlement] | None = None

    def note_decision(self) -> None:
        self._allocations = None

    def wait_for_host(self, pending: PendingJob) -> Iterator[Decision]:
        cache, queues = self._cache, self._state.queueing_pools
        permitted = [
            option for option in self._free.permitted(pending) if option.pools[0] not in queues
        ]
        options = [option for option in permitted if may_take_room(cache, pending, option)]
        if decisions := self._evict_from_host(pending, options):
            yield from decisions
            self._free.refresh()
        elif options:
            keep_room(cache, pending)
        elif permitted:
            keep_guarantee(cache, pending)

    def evict_for(self, pending: PendingJob, options: list[Option]) -> Preempt | None:
        cache, profile = self._cache, pending.profile
        if cache.nominations or profile in cache.cannot_evict or not cache.might_evict(profile):
            return None
        self._pass.note_search()
        barred = partial(self._claims.barred_from_evicting, pending)
        problems = [
            problem
            for option in options
            for problem in eviction_problems(cache, profile, option, barred, self._now_s)
        ]
        preempt = evict_for(cache, self._solver, pending.job, problems)
        if preempt is None and self._state.spec.policy.rebalance_after:
            preempt = rebalance_for(cache, self._solver, self._claims, pending, options)
        if preempt and self._state.hosted:
            victims = [each for job in preempt.jobs for each in allocations_of(self._state, job)]
            option = cache.nominations[pending.job.number].option
            if causes_eviction_loop(cache, pending, option, victims, self._held()):
                del cache.nominations[pending.job.number]
                preempt = None
        if preempt is None:
            cache.cannot_evict.add(profile)
        self._free.refresh()
        return preempt

    def reserve(self, pending: PendingJob) -> None:
        """Each pool keeps chips for its first blocked job, and each limit room for its own."""
        tenant, allowed = pending.profile.tenant, self._free.allowed(pending)
        reservation = None
        if options := [o for o in allowed if self._free.unreserved_pools.issuperset(o.pools)]:
            self._pass.note_search()
            reservation = reserve_chips(self._cache, pending, options, self._now_s)
        elif not allowed and not self._claims.personal_ahead(pending):
            account, every = self._state.account_of(pending.profile), pending.profile.demand.options
            is_personal = all(account.is_over_user_limit(option.amounts) for option in every)
            others = (r.pending.profile.tenant != tenant for r in self._claims.reservations)
            if is_personal or all(others):
                if not is_personal:
                    self._pass.note_search()
                reservation = reserve_under_limit(self._cache, pending, self._now_s, is_personal)
        if reservation:
            self._claims.add(reservation)
            self._free.unreserved_pools -= set(
                reservation.option.pools if reservation.chips else ()
            )

    def _evict_from_host(self, pending: PendingJob, options: list[Option]) -> list[Decision]:
        """Only if that starts the job, which may need chips from others as well."""
        cache, state, job = self._cache, self._state, pending.job
        if cache.nominations or any(will_have_room(cache, pending, option) for option in options):
            return []
        self._pass.note_search()
        held, short_of_chips = self._held(), []
        for option in options:
            victims = NodeEviction(cache, pending, option, self._now_s, held).victims()
            if victims and not causes_eviction_loop(cache, pending, option, victims, held):
                reclaims = state.accounts[job.tenant].covers(option.amounts)
                chips = (
                    self._free.free_to(pending)
                    | cache.leaving()
                    | union(each.chips for each in victims)
                )
                chips &= ~(state.spares | state.out_of_service(self._now_s, job.tenant))
                chips &= ~self._claims.barred_from_evicting(pending, reclaims)
                if self._placer.fits(option, chips):
                    nomination = Nomination(option, self._placer.chips_for(option, chips))
                    cache.nominations[job.number] = nomination
                    return [*stop(victims, job)]
                short_of_chips.append(option)
        if not short_of_chips or not (preempt := self.evict_for(pending, short_of_chips)):
            return []
        option = cache.nominations[job.number].option
        held = allocations(state, preempt.jobs)
        victims = NodeEviction(cache, pending, option, self._now_s, held, preempt.jobs).victims()
        if victims is not None:
            return [preempt, *stop(victims, job)]
        del cache.nominations[job.number]
        cache.cannot_evict.add(pending.profile)
        self._free.refresh()
        return []

    def _held(self) -> dict[Allocation, Entitlement]:
        if self._allocations is None:
            self._allocations = allocations(self._state)
        return self._allocations
