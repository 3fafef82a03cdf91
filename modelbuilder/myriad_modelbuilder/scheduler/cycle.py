"""One pass over the queue."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice

from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Ask, Decision, Preempt, Shrink
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.backfill import (
    best_opening,
    reserve_chips,
    reserve_under_limit,
)
from myriad_modelbuilder.scheduler.queue.buckets import Bucket, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache, with_backoff
from myriad_modelbuilder.scheduler.queue.claims import Nomination
from myriad_modelbuilder.scheduler.queue.entitlement import (
    Allocation,
    Entitlement,
    allocations,
    allocations_of,
)
from myriad_modelbuilder.scheduler.queue.node_preemption import (
    NodeEviction,
    causes_eviction_loop,
    stop,
)
from myriad_modelbuilder.scheduler.queue.node_room import (
    has_room,
    keep_guarantee,
    keep_room,
    may_take_room,
    will_have_room,
)
from myriad_modelbuilder.scheduler.queue.preemption import evict_for, eviction_problems
from myriad_modelbuilder.scheduler.queue.queue_pass import QueuePass
from myriad_modelbuilder.scheduler.queue.real_pools import shareable
from myriad_modelbuilder.scheduler.queue.rebalancing import rebalance_for
from myriad_modelbuilder.scheduler.queue.requesting import ask, start_granted
from myriad_modelbuilder.scheduler.queue.slurm_passes import SlurmPasses
from myriad_modelbuilder.scheduler.queue.starter import Offers, Starter, packs_badly, place_together
from myriad_modelbuilder.scheduler.recovery import Recovery
from myriad_modelbuilder.scheduler.sizing.report import explained
from myriad_modelbuilder.scheduler.sizing.requests import size_to_request
from myriad_modelbuilder.scheduler.sizing.sizer import Sizer

_MOST_SOLVED_TOGETHER = 8


class Cycle:
    """Each decision that it yields is committed before it goes on."""

    def __init__(self, cache: SchedulerCache, starter: Starter, now_s: float) -> None:
        self._cache = cache
        self._starter = starter
        self._now_s = now_s
        self._state = cache.state
        self._placer = cache.placer
        self._ageing = cache.ageing()
        self._claims = cache.claims(now_s)
        self._pass = QueuePass(cache, self._ageing, self._claims)
        self._sizer = Sizer(cache, starter.solver, self._ageing, self._claims)
        self._blocked: set[Bucket] = set()
        # Worked out when first needed, and true until the next decision.
        self._allocations: dict[Allocation, Entitlement] | None = None
        self._unreserved_pools = set(self._state.inventory.pools)
        self._look_at_free_chips()

    def run(self) -> Iterator[Decision]:
        for decision in self._decide():
            yield decision
            self._allocations = None
            self._pass.note_decision()

    @property
    def is_unfinished(self) -> bool:
        """Whether it left a part of the queue to the next cycle."""
        return self._pass.is_unfinished

    def _decide(self) -> Iterator[Decision]:
        self._cache.host_kept, self._cache.guarantee_kept = None, {}
        yield from self._clear_held_chips()
        if self._cache.degraded or self._state.health.unusable:
            yield from Recovery(self._cache, self._starter.solver, self._now_s).run()
            self._look_at_free_chips()
        yield from self._resolve_nominations()
        if self._cache.slurm:
            yield from SlurmPasses(self._cache, self._cache.slurm, self._now_s).run()
            return
        for job in list(self._state.requests.values()):
            if job.request and job.request.granted and not self._cache.backoff.is_paused(job):
                yield from with_backoff(self._cache, job, self._start_granted(job), self._now_s)
        for bucket in self._pass.buckets(self._matters):
            job = bucket.head.job
            yield from with_backoff(self._cache, job, self._serve(bucket), self._now_s)
            if self._cache.backoff.is_paused(job):
                self._blocked.discard(bucket)
                self._look_at_free_chips()
        self._keep_reservations()
        if self._cache.sizing.running and not self.is_unfinished:
            yield from self._sizer.rebalance()

    def _keep_reservations(self) -> None:
        """A cycle that stops early breaks no promise to a job that it did not reach."""
        cache, kept = self._cache, self._claims.by_job()
        for number, earlier in cache.reservations.items() if self.is_unfinished else ():
            is_open = not earlier.chips or self._unreserved_pools.issuperset(earlier.option.pools)
            if is_open and cache.queue.find(number):
                kept.setdefault(number, earlier)
        cache.reservations = kept

    def _serve(self, bucket: Bucket) -> Iterator[Decision]:
        """Start a bucket's oldest job; else evict for it; else reserve for it, and backfill."""
        head = bucket.head
        if not head.is_current:
            self._cache.queue.discard(head.job.number)
            return
        if self._state.shared and (offers := self._shared_offers(head)):
            yield from self._start(head, offers)
            return
        queues = self._state.queueing_pools
        if queues and (asking := self._ask(head)):
            yield asking
            self._cache.queue.discard(head.job.number)
            return
        options = (o for o in bucket.profile.demand.options if o.pools[0] not in queues)
        with_room = [option for option in options if has_room(self._cache, head, option)]
        if not with_room:
            yield from self._wait_for_host(head)
            return
        if bucket not in self._blocked and head.job.number not in self._cache.nominations:
            has_choice = head.profile.demand.sizes or self._cache.sizing.running
            if has_choice and (yield from self._size(head)):
                return
            if offers := self._offers(head):
                yield from self._start(head, self._leaving_room_for_next(head, offers))
                return
            self._blocked.add(bucket)
            if self._claims.personal_ahead(head):  # It takes no room kept for its user's first job.
                with_room = [it for it in with_room if not self._claims.crowded_out(head, it)]
            if preempt := self._evict_for(head, with_room):
                yield preempt
                return
            self._reserve(head)
        if bucket.profile.demand.chips <= self._free_count:
            for window_s in self._claims.windows_s(head):
                pending = bucket.oldest_within(window_s)
                if pending is None or pending.job.number in self._cache.nominations:
                    break
                if pending is not head and pending.is_current:
                    job, epoch = pending.job, self._state.counters.epoch
                    yield from with_backoff(self._cache, job, self._backfill(pending), self._now_s)
                    if self._state.counters.epoch > epoch or self._cache.backoff.is_paused(job):
                        break

    def _size(self, head: PendingJob) -> Generator[Decision, None, bool]:
        """Whether the job starts at one of its sizes, or resizing or reclaiming makes room."""
        sized, resizes = self._sizer.for_start(head, self._offers, may_resize=True)
        if resizes:
            yield from resizes
            self._look_at_free_chips()
            return True
        larger = self._sizer.to_reclaim(head, sized)
        if larger and (preempt := self._evict_for(larger, self._allowed(larger))):
            yield preempt
            return True
        if sized:
            yield from self._start(sized, self._offers(sized))
        return bool(sized)

    def _backfill(self, pending: PendingJob) -> Iterator[Decision]:
        if sized := self._sizer.at_best_size(pending, self._offers):
            yield from self._start(sized, self._offers(sized))

    def _matters(self, bucket: Bucket) -> bool:
        profile = bucket.profile
        if self._cache.backoff.is_bucket_paused(profile):
            return False
        if profile.demand.chips <= self._free_count or self._unreserved_pools or self._state.shared:
            return True
        account = self._state.accounts[profile.tenant]
        return account.is_bounded(profile.preemptible) or self._cache.might_evict(profile)

    # Before the queue

    def _clear_held_chips(self) -> Iterator[Decision]:
        for hold in self._state.holds.values():
            if hold.spec.mode != "cordon" and hold.start_s <= self._now_s:
                forced = hold.spec.mode == "maintenance"
                jobs = tuple(
                    job
                    for job in self._state.holders(self._state.hold_chips[hold.number])
                    if not job.is_leaving
                    and (forced or job.can_give_way)
                    and not self._state.is_booked_for(hold, job.tenant)
                )
                reason, whole = f"Stopped for {hold.label}.", []
                for job in jobs:
                    leases = self._state.leases_on(job, self._state.hold_chips[hold.number])
                    if not job.is_resizable or len(leases) == len(job.working_leases) > 0:
                        whole.append(job)
                    elif leases:
                        yield Shrink(job, tuple(leases), reason)
                if whole:
                    yield Preempt(tuple(whole), reason, forced)

    def _resolve_nominations(self) -> Iterator[Decision]:
        cache = self._cache
        for number, nomination in list(cache.nominations.items()):
            job = self._state.jobs.get(number)
            if job is None or job.state.ended:
                del cache.nominations[number]
            else:
                yield from with_backoff(cache, job, self._resolve(job, nomination), self._now_s)
            self._look_at_free_chips()

    def _resolve(self, job: JobRecord, nomination: Nomination) -> Iterator[Decision]:
        cache, pending = self._cache, self._cache.queue.find(job.number)
        pending = pending if pending and pending.is_current else None
        if not nomination.chips & self._state.out_of_service(self._now_s, job.tenant):
            stopping = (job.is_halted or job.is_leaving) and not pending
            if stopping or (pending and self._is_clearing(pending, nomination)):
                return  # Trays have yet to confirm a stop.
            offers = partial(self._nominated_offers, nomination)
            if pending and (sized := self._sizer.at_best_size(pending, offers)):
                # Its tenant's other jobs have had their chance. If they could now evict it, an
                # owner and two borrowers would go on evicting each other in a circle.
                level = None if nomination.by_resizing else cache.highest_waiting(job.tenant)
                yield from self._start(sized, offers(sized), level)
        cache.nominations.pop(job.number, None)

    def _nominated_offers(self, nomination: Nomination, pending: PendingJob) -> Offers:
        """A job with a range may also take what an eviction has freed beyond its nomination."""
        allowed = self._allowed(pending)
        # It may have been planned again since, with new predictions.
        if same := [it for it in allowed if it.wants == nomination.option.wants]:
            return [(same[0], nomination.chips)]
        if nomination.by_resizing or not pending.job.spec.has_range:
            return []
        barred = union(each.chips for each in self._cache.reservations.values())
        chips = nomination.chips | self._free_to(pending) & ~(barred | self._claims.barred(pending))
        faster = (it for it in allowed if it.ideal_step_s < nomination.option.ideal_step_s)
        return [(option, chips) for option in faster if self._placer.fits(option, chips)]

    def _start_granted(self, job: JobRecord) -> Iterator[Decision]:
        if start := start_granted(self._cache, self._starter, self._cache.pending_job(job)):
            yield explained(self._cache, start, self._now_s)
            self._cache.update(job, self._now_s)

    def _is_clearing(self, pending: PendingJob, nomination: Nomination) -> bool:
        asked = (self._cache, pending, nomination.option)
        if nomination.chips & self._state.leased or will_have_room(*asked) > has_room(*asked):
            return True
        # Jobs that were evicted only for room under a limit may hold none of its chips.
        account, amounts = self._state.account_of(pending.profile), nomination.option.amounts
        return not account.allows(amounts, pending.profile.preemptible) and bool(
            self._cache.leaving()
        )

    # Starting

    def _offers(self, pending: PendingJob) -> Offers:
        """Where the job can start now. It borrows only if it cannot start within its quota."""
        if pending.profile.demand.chips > self._free_count:
            return []
        account = self._state.accounts[pending.profile.tenant]
        owned: list[tuple[Option, ChipSet]] = []
        borrowed: list[tuple[Option, ChipSet]] = []
        for option in self._allowed(pending):
            if self._placer.fits(option, self._free_to(pending)):
                entitled = account.covers(option.amounts)
                form = self._form(pending, option)
                if chips := self._usable(pending, form, entitled):
                    (owned if entitled else borrowed).append((form, chips))
        return owned or borrowed

    def _shared_offers(self, pending: PendingJob) -> Offers:
        """Chips that its tenant already holds cost it no quota, but may be promised to others."""
        if pending.job.number in self._cache.nominations:
            return []
        barred = self._claims.barred(pending) | self._cache.nominated()
        barred |= self._state.out_of_service(self._now_s, pending.profile.tenant)
        options = pending.profile.demand.options
        offers = ((o, shareable(self._state, pending.job, o) & ~barred) for o in options)
        return [(option, chips) for option, chips in offers if self._placer.fits(option, chips)]

    def _form(self, pending: PendingJob, option: Option) -> Option:
        """Scattered chips slow a job and its neighbours for its whole run, so it may hold out."""
        if not (self._cache.patience and option.compact):
            return option
        if not self._unreserved_pools.issuperset(option.pools):
            return option.compact  # It is going out of turn, so it loses nothing by waiting.
        found = best_opening(self._cache, pending, option, self._now_s)
        return found[1] if found else option

    def _ask(self, pending: PendingJob) -> Ask | None:
        """Another queue takes its place in ours, unless the job can start here at once."""
        queues = self._state.queueing_pools
        options = [option for option in self._permitted(pending) if option.pools[0] in queues]
        if not options or pending.job.number in self._cache.nominations or self._offers(pending):
            return None
        if pending.profile.demand.sizes:
            asking = (self._cache, self._starter.solver, self._ageing, pending, self._now_s)
            pending = size_to_request(*asking, self._permitted)
            options = [option for option in self._permitted(pending) if option.pools[0] in queues]
        return ask(self._cache, self._starter, pending, options, self._now_s)

    def _allowed(self, pending: PendingJob) -> list[Option]:
        own = (o for o in self._permitted(pending) if o.pools[0] not in self._state.queueing_pools)
        return [each for each in own if has_room(self._cache, pending, each)]

    def _permitted(self, pending: PendingJob) -> list[Option]:
        nominated = self._cache.account_after_nominations(pending)
        # Others have been evicted for it, and would be again if they came back.
        is_nominated = pending.job.number in self._cache.nominations
        return [
            option
            for option in pending.profile.demand.options
            if nominated.allows(option.amounts, pending.profile.preemptible)
            and (is_nominated or not self._claims.crowded_out(pending, option))
        ]

    def _usable(self, pending: PendingJob, option: Option, entitled: bool) -> ChipSet:
        """Free chips that hold the option without delaying anyone ahead, or none."""
        free = self._free_to(pending)
        chips = free & ~self._claims.barred(pending)
        if self._placer.fits(option, chips):
            return self._preferred(pending, option, chips)
        if not self._placer.fits(option, free):
            return 0
        self._shift_reservation(pending, option)
        chips = free & ~self._claims.barred(pending)
        if entitled and not self._placer.fits(option, chips):
            chips = free & ~self._claims.barred(pending, by_right=True)
        return chips if self._placer.fits(option, chips) else 0

    def _preferred(self, pending: PendingJob, option: Option, chips: ChipSet) -> ChipSet:
        """Those kept for its tenant, which nobody else can use; else those that it can keep."""
        if not (self._booked or self._claims.holds):
            return chips
        fewer = chips & self._booked, chips & ~self._claims.only_lent(pending)
        return next((it for it in fewer if it and self._placer.fits(option, it)), chips)

    def _shift_reservation(self, pending: PendingJob, option: Option) -> None:
        """A reserved job can often take other chips at the same moment, and leave these."""
        for reservation in self._claims.in_the_way(pending):
            spare = reservation.free_then.bit_count() - reservation.chips.bit_count()
            if (
                reservation.chips & self._placer.reach(option)
                and pending.profile.demand.chips <= spare
            ):
                rest = reservation.free_then & ~self._placer.chips_for(
                    option, self._free_to(pending)
                )
                if self._placer.fits(reservation.option, rest):
                    reservation.chips = self._placer.chips_for(reservation.option, rest)

    def _leaving_room_for_next(self, head: PendingJob, offers: Offers) -> Offers:
        """Narrow the offers if placing this job greedily would block the jobs behind it."""
        cache = self._cache
        if (
            self._claims.reservations
            or len(cache.queue.buckets) < 2
            or self._placer.policy != "predicted"
            # The error may have been another job's, in this very problem.
            or cache.backoff.has_failed(head.job)
        ):
            return offers
        demands = (profile.demand for profile in cache.queue.buckets)
        if not (cache.index or any(packs_badly(demand, self._placer) for demand in demands)):
            return offers
        behind = (p for p in cache.jobs_in_order(self._ageing, self._now_s) if p is not head)
        batch = [(head, [option for option, _ in offers])]
        batch += [(p, self._allowed(p)) for p in islice(behind, _MOST_SOLVED_TOGETHER - 1)]
        return place_together(cache, self._starter.solver, batch, offers[0][1]) or offers

    def _start(
        self, pending: PendingJob, offers: Offers, level: int | None = None
    ) -> Iterator[Decision]:
        # A job that ageing has lifted keeps that level a while, or those it passed would evict it.
        job, aged = pending.job, self._ageing.level(pending)
        level = aged if level is None else max(level, aged)
        while offers:
            start = self._starter.start(self._cache, pending, offers, level)
            yield explained(self._cache, start, self._now_s)
            self._cache.update(job, self._now_s)
            self._cache.nominations.pop(job.number, None)
            self._look_at_free_chips()
            for reservation in self._claims.in_the_way(pending):
                reservation.free_then &= ~self._state.chips_of.get(job.number, 0)
            if not job.lacks_replicas:
                break
            offers = self._shared_offers(pending) or self._offers(pending)
        if not job.lacks_replicas:
            self._cache.queue.discard(job.number)

    def _look_at_free_chips(self) -> None:
        self._free = self._cache.free(self._now_s)
        self._booked = self._state.idle_reserved(self._now_s) if self._claims.bookings else 0
        self._booked &= self._booked and ~(self._state.spares | self._cache.nominated())
        self._free_count = (self._free | self._booked).bit_count()

    def _free_to(self, pending: PendingJob) -> ChipSet:
        if not self._booked:
            return self._free
        return self._free | self._booked & self._claims.booked_for(pending.profile.tenant)

    def _held(self) -> dict[Allocation, Entitlement]:
        if self._allocations is None:
            self._allocations = allocations(self._state)
        return self._allocations

    # When a job cannot start

    def _wait_for_host(self, pending: PendingJob) -> Iterator[Decision]:
        cache, queues = self._cache, self._state.queueing_pools
        permitted = [option for option in self._permitted(pending) if option.pools[0] not in queues]
        options = [option for option in permitted if may_take_room(cache, pending, option)]
        if decisions := self._evict_from_host(pending, options):
            yield from decisions
            self._look_at_free_chips()
        elif options:
            keep_room(cache, pending)
        elif permitted:
            keep_guarantee(cache, pending)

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
                    self._free_to(pending) | cache.leaving() | union(each.chips for each in victims)
                )
                chips &= ~(state.spares | state.out_of_service(self._now_s, job.tenant))
                chips &= ~self._claims.barred_from_evicting(pending, reclaims)
                if self._placer.fits(option, chips):
                    nomination = Nomination(option, self._placer.chips_for(option, chips))
                    cache.nominations[job.number] = nomination
                    return [*stop(victims, job)]
                short_of_chips.append(option)
        if not short_of_chips or not (preempt := self._evict_for(pending, short_of_chips)):
            return []
        option = cache.nominations[job.number].option
        held = allocations(state, preempt.jobs)
        victims = NodeEviction(cache, pending, option, self._now_s, held, preempt.jobs).victims()
        if victims is not None:
            return [preempt, *stop(victims, job)]
        del cache.nominations[job.number]
        cache.cannot_evict.add(pending.profile)
        self._look_at_free_chips()
        return []

    def _evict_for(self, pending: PendingJob, options: list[Option]) -> Preempt | None:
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
        preempt = evict_for(cache, self._starter.solver, pending.job, problems)
        if preempt is None and self._state.spec.policy.rebalance_after:
            preempt = rebalance_for(cache, self._starter.solver, self._claims, pending, options)
        if preempt and self._state.hosted:
            victims = [each for job in preempt.jobs for each in allocations_of(self._state, job)]
            option = cache.nominations[pending.job.number].option
            if causes_eviction_loop(cache, pending, option, victims, self._held()):
                del cache.nominations[pending.job.number]
                preempt = None
        if preempt is None:
            cache.cannot_evict.add(profile)
        self._look_at_free_chips()
        return preempt

    def _reserve(self, pending: PendingJob) -> None:
        """Each pool keeps chips for its first blocked job, and each limit room for its own."""
        tenant, allowed = pending.profile.tenant, self._allowed(pending)
        reservation = None
        if options := [o for o in allowed if self._unreserved_pools.issuperset(o.pools)]:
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
            self._unreserved_pools -= set(reservation.option.pools if reservation.chips else ())
