"""One pass over the queue."""

from collections.abc import Generator, Iterator
from functools import partial
from itertools import islice

from myriad_kernel.core.decisions import Ask, Decision, Preempt, Shrink
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.booked_chips import is_due, is_near
from myriad_modelbuilder.scheduler.queue.buckets import Bucket, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Nomination
from myriad_modelbuilder.scheduler.queue.free_chips import FreeChips
from myriad_modelbuilder.scheduler.queue.guard import with_backoff
from myriad_modelbuilder.scheduler.queue.node_room import has_room, will_have_room
from myriad_modelbuilder.scheduler.queue.order import jobs_in_order
from myriad_modelbuilder.scheduler.queue.queue_pass import QueuePass
from myriad_modelbuilder.scheduler.queue.requesting import ask, start_granted
from myriad_modelbuilder.scheduler.queue.room_maker import RoomMaker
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
        self._free = FreeChips(cache, self._claims)
        self._room = RoomMaker(cache, starter.solver, self._claims, self._free, self._pass)

    def run(self) -> Iterator[Decision]:
        for decision in self._decide():
            yield decision
            self._room.note_decision()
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
            self._free.refresh()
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
                self._free.refresh()
        self._keep_reservations()
        if self._cache.sizing.running and not self.is_unfinished:
            yield from self._sizer.rebalance()

    def _keep_reservations(self) -> None:
        """A cycle that stops early breaks no promise to a job that it did not reach."""
        cache, kept = self._cache, self._claims.by_job()
        for number, earlier in cache.reservations.items() if self.is_unfinished else ():
            is_open = not earlier.chips or self._free.unreserved_pools.issuperset(
                earlier.option.pools
            )
            if is_open and cache.queue.find(number):
                kept.setdefault(number, earlier)
        cache.reservations = kept

    def _serve(self, bucket: Bucket) -> Iterator[Decision]:
        """Start a bucket's oldest job; else evict for it; else reserve for it, and backfill."""
        head = bucket.head
        if not head.is_current:
            self._cache.queue.discard(head.job.number)
            return
        if self._state.shared and (offers := self._free.shared_offers(head)):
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
            yield from self._room.wait_for_host(head)
            return
        if bucket not in self._blocked and head.job.number not in self._cache.nominations:
            has_choice = head.profile.demand.sizes or self._cache.sizing.running
            if has_choice and (yield from self._size(head)):
                return
            if offers := self._free.offers(head):
                yield from self._start(head, self._leaving_room_for_next(head, offers))
                return
            self._blocked.add(bucket)
            if self._claims.personal_ahead(head):  # It takes no room kept for its user's first job.
                with_room = [it for it in with_room if not self._claims.crowded_out(head, it)]
            if preempt := self._room.evict_for(head, with_room):
                yield preempt
                return
            self._room.reserve(head)
        if bucket.profile.demand.chips <= self._free.count:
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
        sized, resizes = self._sizer.for_start(head, self._free.offers, may_resize=True)
        if resizes:
            yield from resizes
            self._free.refresh()
            return True
        larger = self._sizer.to_reclaim(head, sized)
        if larger and (preempt := self._room.evict_for(larger, self._free.allowed(larger))):
            yield preempt
            return True
        if sized:
            yield from self._start(sized, self._free.offers(sized))
        return bool(sized)

    def _backfill(self, pending: PendingJob) -> Iterator[Decision]:
        if sized := self._sizer.at_best_size(pending, self._free.offers):
            yield from self._start(sized, self._free.offers(sized))

    def _matters(self, bucket: Bucket) -> bool:
        profile = bucket.profile
        if self._cache.backoff.is_bucket_paused(profile):
            return False
        if (
            profile.demand.chips <= self._free.count
            or self._free.unreserved_pools
            or self._state.shared
        ):
            return True
        account = self._state.accounts[profile.tenant]
        return account.is_bounded(profile.preemptible) or self._cache.might_evict(profile)

    # Before the queue

    def _clear_held_chips(self) -> Iterator[Decision]:
        for hold in self._state.holds.values():
            if hold.spec.mode != "cordon" and is_near(self._state, hold, self._now_s):
                forced = hold.spec.mode == "maintenance"
                jobs = tuple(
                    job
                    for job in self._state.holders(self._state.hold_chips[hold.number])
                    if not job.is_leaving
                    and (forced or job.can_give_way)
                    and is_due(self._state, job, hold, self._now_s)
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
            self._free.refresh()

    def _resolve(self, job: JobRecord, nomination: Nomination) -> Iterator[Decision]:
        cache, pending = self._cache, self._cache.queue.find(job.number)
        pending = pending if pending and pending.is_current else None
        if not nomination.chips & self._state.out_of_service(self._now_s, job.tenant):
            stopping = (job.is_halted or job.is_leaving) and not pending
            if stopping or (pending and self._is_clearing(pending, nomination)):
                return  # Trays have yet to confirm a stop.
            offers = partial(self._free.nominated_offers, nomination)
            if pending and (sized := self._sizer.at_best_size(pending, offers)):
                # Its tenant's other jobs have had their chance. If they could now evict it, an
                # owner and two borrowers would go on evicting each other in a circle.
                level = None if nomination.by_resizing else cache.highest_waiting(job.tenant)
                yield from self._start(sized, offers(sized), level)
        cache.nominations.pop(job.number, None)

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

    def _ask(self, pending: PendingJob) -> Ask | None:
        """Another queue takes its place in ours, unless the job can start here at once."""
        queues = self._state.queueing_pools
        options = [option for option in self._free.permitted(pending) if option.pools[0] in queues]
        if (
            not options
            or pending.job.number in self._cache.nominations
            or self._free.offers(pending)
        ):
            return None
        if pending.profile.demand.sizes:
            asking = (self._cache, self._starter.solver, self._ageing, pending, self._now_s)
            pending = size_to_request(*asking, self._free.permitted)
            options = [
                option for option in self._free.permitted(pending) if option.pools[0] in queues
            ]
        return ask(self._cache, self._starter, pending, options, self._now_s)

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
        behind = (p for p in jobs_in_order(cache, self._ageing, self._now_s) if p is not head)
        batch = [(head, [option for option, _ in offers])]
        batch += [(p, self._free.allowed(p)) for p in islice(behind, _MOST_SOLVED_TOGETHER - 1)]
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
            self._free.refresh()
            for reservation in self._claims.in_the_way(pending):
                reservation.free_then &= ~self._state.chips_of.get(job.number, 0)
            if not job.lacks_replicas:
                break
            offers = self._free.shared_offers(pending) or self._free.offers(pending)
        if not job.lacks_replicas:
            self._cache.queue.discard(job.number)
