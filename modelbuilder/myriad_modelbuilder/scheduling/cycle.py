"""One pass over the queue."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from myriad.resources import JobState
from myriad_kernel.chipset import ChipSet, union
from myriad_kernel.decisions import Decision, Preempt
from myriad_modelbuilder.placement.eviction import Victim, cheapest_eviction
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.claims import Promise
from myriad_modelbuilder.scheduling.preemption import eviction_problem
from myriad_modelbuilder.scheduling.queue import Line, Waiter, every_waiter, in_turn
from myriad_modelbuilder.scheduling.reserving import best_opening, reserve_chips, reserve_room
from myriad_modelbuilder.scheduling.starting import Rooms, Starter
from myriad_modelbuilder.scheduling.together import is_awkward, place_together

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
        self._unreserved_pools = set(self._state.inventory.pools)
        self._look_at_free_chips()

    def run(self) -> Iterator[Decision]:
        yield from self._clear_held_chips()
        yield from self._keep_promises()
        for line in in_turn(self._board.queue, self._ageing, self._standing, self._matters):
            yield from self._serve(line)
        self._board.reservations = {r.waiter.job.number: r for r in self._claims.reservations}

    def _serve(self, line: Line) -> Iterator[Decision]:
        """Start a line's oldest job; else evict for it; else reserve for it, and backfill."""
        head = line.head
        if line not in self._blocked and head.job.number not in self._board.promises:
            if rooms := self._rooms(head):
                yield from self._start(head, self._leaving_room_for_next(head, rooms))
                return
            self._blocked.add(line)
            if preempt := self._evict_for(head):
                yield preempt
                return
            self._reserve(head)
        if line.kind.demand.chips <= self._free_count:
            for window_s in self._claims.windows_s():
                waiter = line.oldest_within(window_s)
                if waiter is None or waiter.job.number in self._board.promises:
                    break
                if waiter is not head and (rooms := self._rooms(waiter)):
                    yield from self._start(waiter, rooms)
                    break

    def _matters(self, line: Line) -> bool:
        kind = line.kind
        if kind.demand.chips <= self._free_count or self._unreserved_pools:
            return True
        account = self._state.accounts[kind.tenant]
        return account.is_bounded(kind.preemptible) or self._board.might_evict(kind)

    # Before the queue

    def _clear_held_chips(self) -> Iterator[Decision]:
        for hold in self._state.holds.values():
            if hold.spec.mode != "cordon" and hold.start_s <= self._now_s:
                forced = hold.spec.mode == "maintenance"
                jobs = tuple(
                    job
                    for job in self._state.holders(self._state.hold_chips[hold.number])
                    if job.state is JobState.RUNNING and (forced or job.spec.preemptible)
                )
                if jobs:
                    yield Preempt(jobs, f"Stopped for {hold.id} ({hold.spec.mode}).", forced)

    def _keep_promises(self) -> Iterator[Decision]:
        board, state = self._board, self._state
        for number, promise in list(board.promises.items()):
            job, waiter = state.jobs.get(number), board.queue.find(number)
            lapsed = (
                job is None or job.state.ended or promise.chips & state.out_of_service(self._now_s)
            )
            if not lapsed and (waiter is None or promise.chips & state.leased):
                continue  # Trays have yet to confirm a stop.
            if not lapsed and waiter and promise.option in self._allowed(waiter):
                yield from self._start(waiter, [(promise.option, promise.chips)])
            board.promises.pop(number, None)
            self._look_at_free_chips()

    # Starting

    def _rooms(self, waiter: Waiter) -> Rooms:
        """Where the job can start now. It borrows only if it cannot start within its quota."""
        if waiter.kind.demand.chips > self._free_count:
            return []
        account = self._state.accounts[waiter.kind.tenant]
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
        account = self._state.accounts[waiter.kind.tenant]
        return [
            option
            for option in waiter.kind.demand.options
            if account.allows(option.amounts, waiter.kind.preemptible)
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
            if reservation.chips & self._placer.reach(option) and waiter.kind.demand.chips <= spare:
                rest = reservation.free_then & ~self._placer.chips_for(option, self._free)
                if self._placer.fits(reservation.option, rest):
                    reservation.chips = self._placer.chips_for(reservation.option, rest)

    def _leaving_room_for_next(self, head: Waiter, rooms: Rooms) -> Rooms:
        """Narrow the rooms if placing this job greedily would block the jobs behind it."""
        board = self._board
        if (
            self._claims.reservations
            or len(board.queue.lines) < 2
            or self._placer.policy != "predicted"
        ):
            return rooms
        if not any(is_awkward(kind.demand, self._placer) for kind in board.queue.lines):
            return rooms
        behind = (
            w for w in every_waiter(board.queue, self._ageing, self._standing) if w is not head
        )
        batch = [(head, [option for option, _ in rooms])]
        batch += [(w, self._allowed(w)) for w in islice(behind, _MOST_SOLVED_TOGETHER - 1)]
        return place_together(board, self._starter.solver, batch, rooms[0][1]) or rooms

    def _start(self, waiter: Waiter, rooms: Rooms) -> Iterator[Decision]:
        # A job that ageing has lifted keeps that level, or those it passed would evict it at once.
        start = self._starter.start(self._board, waiter, rooms, self._ageing.level(waiter))
        yield start
        self._board.queue.discard(waiter.job.number)
        self._board.note(waiter.job, self._now_s)
        self._look_at_free_chips()
        for reservation in self._claims.in_the_way(waiter):
            reservation.free_then &= ~self._state.chips_of[waiter.job.number]

    def _look_at_free_chips(self) -> None:
        self._free = self._state.free(self._now_s) & ~self._board.promised()
        self._free_count = self._free.bit_count()

    # When a job cannot start

    def _evict_for(self, waiter: Waiter) -> Preempt | None:
        board, state, kind = self._board, self._state, waiter.kind
        # One eviction at a time: until its job starts, the accounts do not show what it is owed.
        if board.promises or kind in board.cannot_evict or not board.might_evict(kind):
            return None
        problems = []
        for option in kind.demand.options:
            barred = self._claims.barred(waiter, state.accounts[kind.tenant].covers(option.amounts))
            if problem := eviction_problem(state, self._placer, kind, option, barred, self._now_s):
                problems.append(problem)

        def pose() -> Callable[[], tuple[int, list[Victim]] | None]:
            return partial(cheapest_eviction, problems)

        # The key holds all that the answer depends on, so a stale one is never collected.
        key = (kind, state.counters.epoch, *((p.free, p.barred, len(p.victims)) for p in problems))
        found = self._starter.solver.answer(key, pose) if problems else None
        if not found or not found[1]:
            board.cannot_evict.add(kind)
            return None
        problem, victims = problems[found[0]], found[1]
        freed = (problem.free | union(victim.chips for victim in victims)) & ~problem.barred
        chips = self._placer.chips_for(problem.option, freed)
        board.promises[waiter.job.number] = Promise(problem.option, chips)
        self._look_at_free_chips()
        jobs = tuple(state.jobs[victim.number] for victim in victims)
        return Preempt(jobs, f"Preempted by {waiter.job.id}.")

    def _reserve(self, waiter: Waiter) -> None:
        """Each pool keeps chips for its first blocked job, and each tenant room for its own."""
        tenant, allowed = waiter.kind.tenant, self._allowed(waiter)
        reservation = None
        if options := [o for o in allowed if self._unreserved_pools.issuperset(o.pools)]:
            reservation = reserve_chips(self._board, waiter, options, self._now_s)
        elif not allowed and all(r.waiter.kind.tenant != tenant for r in self._claims.reservations):
            reservation = reserve_room(self._board, waiter, self._now_s)
        if reservation:
            self._claims.reservations.append(reservation)
            self._unreserved_pools -= set(reservation.option.pools if reservation.chips else ())
