"""One pass over the queue."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Decision, Preempt, Shrink
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.cache import Board
from myriad_modelbuilder.scheduler.queue.claims import Promise
from myriad_modelbuilder.scheduler.queue.entitlement import Entitlement, Holding, holdings, parts_of
from myriad_modelbuilder.scheduler.queue.evicting import evict_for, eviction_problems
from myriad_modelbuilder.scheduler.queue.guarding import guarded
from myriad_modelbuilder.scheduler.queue.host_eviction import HostEviction, starts_a_circle, stop
from myriad_modelbuilder.scheduler.queue.hosting import (
    has_room,
    keep_guarantee,
    keep_room,
    may_take_room,
    will_have_room,
)
from myriad_modelbuilder.scheduler.queue.lines import Line, Waiter, every_waiter, in_turn
from myriad_modelbuilder.scheduler.queue.reserving import (
    best_opening,
    reserve_allowance,
    reserve_chips,
)
from myriad_modelbuilder.scheduler.queue.starting import Offers, Starter
from myriad_modelbuilder.scheduler.queue.together import is_awkward, place_together
from myriad_modelbuilder.scheduler.recovery import Recovery

_MOST_SOLVED_TOGETHER = 8


class Cycle:
    """Each decision that it yields is committed before it goes on."""

    def __init__(self, board: Board, starter: Starter, now_s: float) -> None:
        self._board = board
        self._starter = starter
        self._now_s = now_s
        self._state = board.state
        self._placer = board.placer
        self._ageing = board.ageing()
        self._standing = partial(board.standing, now_s)
        self._claims = board.claims(now_s)
        self._blocked: set[Line] = set()
        # Worked out when first needed, and true until the next decision.
        self._holdings: dict[Holding, Entitlement] | None = None
        self._unreserved_pools = set(self._state.inventory.pools)
        self._look_at_free_chips()

    def run(self) -> Iterator[Decision]:
        for decision in self._decide():
            yield decision
            self._holdings = None

    def _decide(self) -> Iterator[Decision]:
        self._board.host_kept, self._board.guarantee_kept = None, {}
        yield from self._clear_held_chips()
        if self._board.troubled or self._state.health.unusable:
            yield from Recovery(self._board, self._starter.solver, self._now_s).run()
            self._look_at_free_chips()
        yield from self._keep_promises()
        for line in in_turn(self._board.queue, self._ageing, self._standing, self._matters):
            job = line.head.job
            yield from guarded(self._board, job, self._serve(line), self._now_s)
            if self._board.backoff.is_paused(job):
                self._blocked.discard(line)
                self._look_at_free_chips()
        self._board.reservations = {r.waiter.job.number: r for r in self._claims.reservations}

    def _serve(self, line: Line) -> Iterator[Decision]:
        """Start a line's oldest job; else evict for it; else reserve for it, and backfill."""
        head = line.head
        if not head.is_current:
            self._board.queue.discard(head.job.number)
            return
        with_room = [o for o in line.profile.demand.options if has_room(self._board, head, o)]
        if not with_room:
            yield from self._wait_for_host(head)
            return
        if line not in self._blocked and head.job.number not in self._board.promises:
            if offers := self._offers(head):
                yield from self._start(head, self._leaving_room_for_next(head, offers))
                return
            self._blocked.add(line)
            if preempt := self._evict_for(head, with_room):
                yield preempt
                return
            self._reserve(head)
        if line.profile.demand.chips <= self._free_count:
            for window_s in self._claims.windows_s():
                waiter = line.oldest_within(window_s)
                if waiter is None or waiter.job.number in self._board.promises:
                    break
                if waiter is not head and waiter.is_current:
                    job, epoch = waiter.job, self._state.counters.epoch
                    yield from guarded(self._board, job, self._backfill(waiter), self._now_s)
                    if self._state.counters.epoch > epoch or self._board.backoff.is_paused(job):
                        break

    def _backfill(self, waiter: Waiter) -> Iterator[Decision]:
        if offers := self._offers(waiter):
            yield from self._start(waiter, offers)

    def _matters(self, line: Line) -> bool:
        profile = line.profile
        if self._board.backoff.is_line_paused(profile):
            return False
        if profile.demand.chips <= self._free_count or self._unreserved_pools:
            return True
        account = self._state.accounts[profile.tenant]
        return account.is_bounded(profile.preemptible) or self._board.might_evict(profile)

    # Before the queue

    def _clear_held_chips(self) -> Iterator[Decision]:
        for hold in self._state.holds.values():
            if hold.spec.mode != "cordon" and hold.start_s <= self._now_s:
                forced = hold.spec.mode == "maintenance"
                jobs = tuple(
                    job
                    for job in self._state.holders(self._state.hold_chips[hold.number])
                    if not job.is_leaving and (forced or (job.spec.preemptible and job.may_rerun))
                )
                reason, whole = f"Stopped for {hold.id} ({hold.spec.mode}).", []
                for job in jobs:
                    leases = self._state.leases_on(job, self._state.hold_chips[hold.number])
                    if not job.is_resizable or len(leases) == len(job.working_leases) > 0:
                        whole.append(job)
                    elif leases:
                        yield Shrink(job, tuple(leases), reason)
                if whole:
                    yield Preempt(tuple(whole), reason, forced)

    def _keep_promises(self) -> Iterator[Decision]:
        board = self._board
        for number, promise in list(board.promises.items()):
            job = self._state.jobs.get(number)
            if job is None or job.state.ended:
                del board.promises[number]
            else:
                yield from guarded(board, job, self._keep_promise(job, promise), self._now_s)
            self._look_at_free_chips()

    def _keep_promise(self, job: JobRecord, promise: Promise) -> Iterator[Decision]:
        board, waiter = self._board, self._board.queue.find(job.number)
        waiter = waiter if waiter and waiter.is_current else None
        if not promise.chips & self._state.out_of_service(self._now_s):
            stopping = (job.is_halted or job.is_leaving) and not waiter
            if stopping or (waiter and self._is_clearing(waiter, promise)):
                return  # Trays have yet to confirm a stop.
            if waiter and promise.option in self._allowed(waiter):
                # Its tenant's other jobs have had their chance. If they could now evict it, an
                # owner and two borrowers would go on evicting each other in a circle.
                own = (p.priority for p in board.queue.lines if p.tenant == job.tenant)
                yield from self._start(waiter, [(promise.option, promise.chips)], max(own))
        board.promises.pop(job.number, None)

    def _is_clearing(self, waiter: Waiter, promise: Promise) -> bool:
        asked = (self._board, waiter, promise.option)
        return bool(promise.chips & self._state.leased) or will_have_room(*asked) > has_room(*asked)

    # Starting

    def _offers(self, waiter: Waiter) -> Offers:
        """Where the job can start now. It borrows only if it cannot start within its quota."""
        if waiter.profile.demand.chips > self._free_count:
            return []
        account = self._state.accounts[waiter.profile.tenant]
        owned: list[tuple[Option, ChipSet]] = []
        borrowed: list[tuple[Option, ChipSet]] = []
        for option in self._allowed(waiter):
            if self._placer.fits(option, self._free):
                entitled = account.covers(option.amounts)
                form = self._form(waiter, option)
                if chips := self._usable(waiter, form, entitled):
                    (owned if entitled else borrowed).append((form, chips))
        return owned or borrowed

    def _form(self, waiter: Waiter, option: Option) -> Option:
        """Scattered chips slow a job and its neighbours for its whole run, so it may hold out."""
        if not (self._board.patience and option.compact):
            return option
        if not self._unreserved_pools.issuperset(option.pools):
            return option.compact  # It is going out of turn, so it loses nothing by waiting.
        found = best_opening(self._board, waiter, option, self._now_s)
        return found[1] if found else option

    def _allowed(self, waiter: Waiter) -> list[Option]:
        return [each for each in self._permitted(waiter) if has_room(self._board, waiter, each)]

    def _permitted(self, waiter: Waiter) -> list[Option]:
        account = self._state.accounts[waiter.profile.tenant]
        promised = self._board.account_after_promises(waiter)
        return [
            option
            for option in waiter.profile.demand.options
            if promised.allows(option.amounts, waiter.profile.preemptible)
            and not self._claims.crowded_out(waiter, option, account)
        ]

    def _usable(self, waiter: Waiter, option: Option, entitled: bool) -> ChipSet:
        """Free chips that hold the option without delaying anyone ahead, or none."""
        chips = self._free & ~self._claims.barred(waiter)
        if self._placer.fits(option, chips):
            return chips
        if not self._placer.fits(option, self._free):
            return 0
        self._shift_reservation(waiter, option)
        chips = self._free & ~self._claims.barred(waiter)
        if entitled and not self._placer.fits(option, chips):
            chips = self._free & ~self._claims.barred(waiter, by_right=True)
        return chips if self._placer.fits(option, chips) else 0

    def _shift_reservation(self, waiter: Waiter, option: Option) -> None:
        """A reserved job can often take other chips at the same moment, and leave these."""
        for reservation in self._claims.in_the_way(waiter):
            spare = reservation.free_then.bit_count() - reservation.chips.bit_count()
            if (
                reservation.chips & self._placer.reach(option)
                and waiter.profile.demand.chips <= spare
            ):
                rest = reservation.free_then & ~self._placer.chips_for(option, self._free)
                if self._placer.fits(reservation.option, rest):
                    reservation.chips = self._placer.chips_for(reservation.option, rest)

    def _leaving_room_for_next(self, head: Waiter, offers: Offers) -> Offers:
        """Narrow the offers if placing this job greedily would block the jobs behind it."""
        board = self._board
        if (
            self._claims.reservations
            or len(board.queue.lines) < 2
            or self._placer.policy != "predicted"
            # The error may have been another job's, in this very problem.
            or board.backoff.has_failed(head.job)
        ):
            return offers
        if not any(is_awkward(profile.demand, self._placer) for profile in board.queue.lines):
            return offers
        behind = (
            w for w in every_waiter(board.queue, self._ageing, self._standing) if w is not head
        )
        batch = [(head, [option for option, _ in offers])]
        batch += [(w, self._allowed(w)) for w in islice(behind, _MOST_SOLVED_TOGETHER - 1)]
        return place_together(board, self._starter.solver, batch, offers[0][1]) or offers

    def _start(
        self, waiter: Waiter, offers: Offers, level: int | None = None
    ) -> Iterator[Decision]:
        # A job that ageing has lifted keeps that level a while, or those it passed would evict it.
        job, aged = waiter.job, self._ageing.level(waiter)
        level = aged if level is None else max(level, aged)
        while offers:
            yield self._starter.start(self._board, waiter, offers, level)
            self._board.note(job, self._now_s)
            self._board.promises.pop(job.number, None)
            self._look_at_free_chips()
            for reservation in self._claims.in_the_way(waiter):
                reservation.free_then &= ~self._state.chips_of.get(job.number, 0)
            offers = self._offers(waiter) if job.lacks_replicas else []
        if not job.lacks_replicas:
            self._board.queue.discard(job.number)

    def _look_at_free_chips(self) -> None:
        self._free = self._board.free(self._now_s)
        self._free_count = self._free.bit_count()

    def _held(self) -> dict[Holding, Entitlement]:
        if self._holdings is None:
            self._holdings = holdings(self._state)
        return self._holdings

    # When a job cannot start

    def _wait_for_host(self, waiter: Waiter) -> Iterator[Decision]:
        board, permitted = self._board, self._permitted(waiter)
        options = [option for option in permitted if may_take_room(board, waiter, option)]
        if decisions := self._evict_from_host(waiter, options):
            yield from decisions
            self._look_at_free_chips()
        elif options:
            keep_room(board, waiter)
        elif permitted:
            keep_guarantee(board, waiter)

    def _evict_from_host(self, waiter: Waiter, options: list[Option]) -> list[Decision]:
        """Only if that starts the job, which may need chips from others as well."""
        board, state, job = self._board, self._state, waiter.job
        if board.promises or any(will_have_room(board, waiter, option) for option in options):
            return []
        held, short_of_chips = self._held(), []
        for option in options:
            victims = HostEviction(board, waiter, option, self._now_s, held).victims()
            if victims and not starts_a_circle(board, waiter, option, victims, held):
                reclaims = state.accounts[job.tenant].covers(option.amounts)
                chips = self._free | board.leaving() | union(each.chips for each in victims)
                chips &= ~(state.spares | state.out_of_service(self._now_s))
                chips &= ~self._claims.barred_from_evicting(waiter, reclaims)
                if self._placer.fits(option, chips):
                    promise = Promise(option, self._placer.chips_for(option, chips))
                    board.promises[job.number] = promise
                    return [*stop(victims, job)]
                short_of_chips.append(option)
        if not short_of_chips or not (preempt := self._evict_for(waiter, short_of_chips)):
            return []
        option = board.promises[job.number].option
        held = holdings(state, preempt.jobs)
        victims = HostEviction(board, waiter, option, self._now_s, held, preempt.jobs).victims()
        if victims is not None:
            return [preempt, *stop(victims, job)]
        del board.promises[job.number]
        board.cannot_evict.add(waiter.profile)
        self._look_at_free_chips()
        return []

    def _evict_for(self, waiter: Waiter, options: list[Option]) -> Preempt | None:
        board, profile = self._board, waiter.profile
        if board.promises or profile in board.cannot_evict or not board.might_evict(profile):
            return None
        barred = partial(self._claims.barred_from_evicting, waiter)
        problems = [
            problem
            for option in options
            for problem in eviction_problems(board, profile, option, barred, self._now_s)
        ]
        preempt = evict_for(board, self._starter.solver, waiter.job, problems)
        if preempt and any(job.is_real for job in preempt.jobs):
            victims = [each for job in preempt.jobs for each in parts_of(self._state, job)]
            option = board.promises[waiter.job.number].option
            if starts_a_circle(board, waiter, option, victims, self._held()):
                del board.promises[waiter.job.number]
                preempt = None
        if preempt is None:
            board.cannot_evict.add(profile)
        self._look_at_free_chips()
        return preempt

    def _reserve(self, waiter: Waiter) -> None:
        """Each pool keeps chips for its first blocked job, and each tenant room for its own."""
        tenant, allowed = waiter.profile.tenant, self._allowed(waiter)
        reservation = None
        if options := [o for o in allowed if self._unreserved_pools.issuperset(o.pools)]:
            reservation = reserve_chips(self._board, waiter, options, self._now_s)
        elif not allowed and all(
            r.waiter.profile.tenant != tenant for r in self._claims.reservations
        ):
            reservation = reserve_allowance(self._board, waiter, self._now_s)
        if reservation:
            self._claims.reservations.append(reservation)
            self._unreserved_pools -= set(reservation.option.pools if reservation.chips else ())
