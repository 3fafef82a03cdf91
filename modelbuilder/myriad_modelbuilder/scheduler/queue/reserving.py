"""Making a blocked job's reservation."""

import math

from myriad_kernel.core.accounts import Account
from myriad_kernel.core.chipset import ChipSet
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.cache import Board
from myriad_modelbuilder.scheduler.queue.claims import Reservation
from myriad_modelbuilder.scheduler.queue.evicting import covered_jobs, evictable
from myriad_modelbuilder.scheduler.queue.lines import Waiter
from myriad_modelbuilder.scheduler.queue.openings import (
    UNKNOWN_S,
    Busy,
    Opening,
    allowed_from_s,
    first_opening,
)


def reserve_chips(
    board: Board, waiter: Waiter, options: list[Option], now_s: float
) -> Reservation | None:
    """Chips in the option that opens first. None if no option ever will."""
    earlier = board.reservations.get(waiter.job.number)
    awaited = earlier.chips if earlier else 0
    openings = [
        found
        for option in options
        if (found := best_opening(board, waiter, option, now_s, awaited))
    ]
    if not openings:
        return None
    opening, option = min(openings, key=lambda each: each[0].start_s)
    account = board.state.accounts[waiter.profile.tenant]
    rights = account.covers(option.amounts), Account(account.spec).covers(option.amounts)
    start_s = _deadline_s(board, waiter, opening.start_s, now_s)
    if not board.state.spec.policy.backfill:
        return Reservation(waiter, option, now_s, *rights, board.placer.reach(option))
    # While nothing is known, keep what has been gathered, so that the wait can only shrink.
    if earlier and earlier.option is option and not earlier.chips & ~opening.free:
        chips = earlier.chips
    else:
        chips = board.placer.chips_for(option, opening.free)
    is_gathering = chips not in (chips & held for _, held in board.busy.values())
    frees_quota = _frees_quota(board, waiter, now_s)
    return Reservation(
        waiter, option, start_s, *rights, chips, opening.free, is_gathering, frees_quota
    )


def best_opening(
    board: Board,
    waiter: Waiter,
    option: Option,
    now_s: float,
    awaited: ChipSet = 0,
) -> tuple[Opening, Option] | None:
    """The option's first opening, or that of its compact form if it follows soon enough."""
    busy = busy_for(board, waiter, option, now_s, awaited)

    def opening(form: Option) -> Opening | None:
        return first_opening(board.placer, form, board.state, busy, now_s, waiter.expected_s)

    if (first := opening(option)) is None:
        return None
    if board.patience and option.compact and (compact := opening(option.compact)):
        worth_s = board.patience * waiter.expected_s
        if compact.start_s <= first.start_s + worth_s and compact.start_s < UNKNOWN_S:
            return compact, option.compact
    return first, option


def reserve_allowance(board: Board, waiter: Waiter, now_s: float) -> Reservation | None:
    """For a job that its tenant's limit blocks: the room that the tenant's own jobs will leave."""
    state, profile = board.state, waiter.profile
    account = state.accounts[profile.tenant]
    times = {
        index: allowed_from_s(state, account, option, profile.preemptible, now_s)
        for index, option in enumerate(profile.demand.options)
    }
    first = min(times, key=times.__getitem__)
    if times[first] == math.inf:
        return None
    start_s = _deadline_s(board, waiter, times[first], now_s)
    return Reservation(
        waiter, profile.demand.options[first], start_s, entitled=False, could_be_entitled=False
    )


def busy_for(
    board: Board, waiter: Waiter, option: Option, now_s: float, awaited: ChipSet = 0
) -> list[Busy]:
    """The chips that the job must wait for, which leaves out those that it could take by force.

    Among jobs of unknown length, those already `awaited` come first, then the youngest, since a
    job that has run for long tends to run for longer still.
    """
    entries = board.busy
    if board.might_evict(waiter.profile):
        reclaims = board.state.accounts[waiter.profile.tenant].covers(option.amounts)
        jobs = evictable(board, waiter.profile, option, reclaims, now_s)
        covered = covered_jobs(board, {job.tenant for job in jobs} - {waiter.profile.tenant})
        yielding = {job.number for job in jobs} - covered
        entries = {number: busy for number, busy in entries.items() if number not in yielding}
    busy = list(reversed(entries.values()))
    if awaited:
        busy.sort(key=lambda entry: not entry[1] & awaited)
    return [*busy, *((UNKNOWN_S, promise.chips) for promise in board.promises.values())]


def _frees_quota(board: Board, waiter: Waiter, now_s: float) -> bool:
    """A job that filled its tenant's quota and failed to recover must not leave it unusable.

    That holds for one step of ageing, so that a stream of small jobs cannot starve it.
    """
    state, requeued_s = board.state, waiter.job.requeued_s
    quota = state.accounts[waiter.profile.tenant].spec.total_quota
    is_recent = requeued_s is not None and now_s < requeued_s + state.spec.policy.ageing
    return is_recent and 0 < quota <= waiter.profile.demand.chips


def _deadline_s(board: Board, waiter: Waiter, start_s: float, now_s: float) -> float:
    """Nothing can be promised to end before an unknown time, so that counts as now."""
    if start_s >= UNKNOWN_S:
        return now_s
    earlier = board.reservations.get(waiter.job.number)
    return min(start_s, earlier.start_s) if earlier else start_s
