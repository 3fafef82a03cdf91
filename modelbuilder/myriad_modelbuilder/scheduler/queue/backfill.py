"""Backfill: when chips and quota will come free for a blocked job, and its reservation of them."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter, or_

from myriad_kernel.core.accounts import Account
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.holds import HoldRecord
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState, amounts_in
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer
from myriad_modelbuilder.scheduler.queue.borrowing import Borrowers
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import (
    UNKNOWN_S,
    Busy,
    SchedulerCache,
    expected_end_s,
)
from myriad_modelbuilder.scheduler.queue.claims import Reservation
from myriad_modelbuilder.scheduler.queue.preemption import evictable


@dataclass(frozen=True, slots=True)
class Opening:
    """The first moment at which an option fits, and the chips that are free then."""

    start_s: float
    free: ChipSet


def reserve_chips(
    cache: SchedulerCache, pending: PendingJob, options: list[Option], now_s: float
) -> Reservation | None:
    """Chips in the option that opens first. None if no option ever will."""
    earlier = cache.reservations.get(pending.job.number)
    awaited = earlier.chips if earlier else 0
    openings = [
        found
        for option in options
        if (found := best_opening(cache, pending, option, now_s, awaited))
    ]
    if not openings:
        return None
    opening, option = min(openings, key=lambda each: each[0].start_s)
    account = cache.state.accounts[pending.profile.tenant]
    rights = account.covers(option.amounts), Account(account.spec).covers(option.amounts)
    start_s = _deadline_s(cache, pending, opening.start_s, now_s)
    if not cache.state.spec.policy.backfill:
        return Reservation(pending, option, now_s, *rights, cache.placer.reach(option))
    # While nothing is known, keep what has been gathered, so that the wait can only shrink.
    if earlier and earlier.option is option and not earlier.chips & ~opening.free:
        chips = earlier.chips
    else:
        chips = cache.placer.chips_for(option, opening.free)
    is_gathering = chips not in (chips & held for _, held in cache.busy.values())
    frees_quota = _frees_quota(cache, pending, now_s)
    return Reservation(
        pending, option, start_s, *rights, chips, opening.free, is_gathering, frees_quota
    )


def best_opening(
    cache: SchedulerCache,
    pending: PendingJob,
    option: Option,
    now_s: float,
    awaited: ChipSet = 0,
) -> tuple[Opening, Option] | None:
    """The option's first opening, or that of its compact form if it follows soon enough."""
    busy = busy_for(cache, pending, option, now_s, awaited)

    def opening(form: Option) -> Opening | None:
        return first_opening(cache.placer, form, cache.state, busy, now_s, pending)

    if (first := opening(option)) is None:
        return None
    if cache.patience and option.compact and (compact := opening(option.compact)):
        worth_s = cache.patience * pending.expected_s
        if compact.start_s <= first.start_s + worth_s and compact.start_s < UNKNOWN_S:
            return compact, option.compact
    return first, option


def reserve_under_limit(
    cache: SchedulerCache, pending: PendingJob, now_s: float, is_personal: bool
) -> Reservation | None:
    """For a job that a limit blocks, its user's or a tenant's: the room that others will leave."""
    state, profile = cache.state, pending.profile
    account = state.account_of(profile)
    if is_personal:
        rivals = list(state.holders_by_owner.get(profile.owner, {}).values())
    else:
        top = (account, *account.above)[-1]
        rivals = [j for j in state.holders(state.leased) if state.accounts[j.tenant].is_in(top)]
    times = {
        index: _allowed_from_s(state, account, option, profile.preemptible, rivals, now_s)
        for index, option in enumerate(profile.demand.options)
    }
    first = min(times, key=times.__getitem__)
    if times[first] == math.inf:
        return None
    start_s = _deadline_s(cache, pending, times[first], now_s)
    return Reservation(
        pending,
        profile.demand.options[first],
        start_s,
        entitled=False,
        could_be_entitled=False,
        is_personal=is_personal,
    )


def busy_for(
    cache: SchedulerCache, pending: PendingJob, option: Option, now_s: float, awaited: ChipSet = 0
) -> list[Busy]:
    """The chips that the job must wait for, which leaves out those that it could take by force.

    Among jobs of unknown length, those already `awaited` come first, then the youngest, since a
    job that has run for long tends to run for longer still.
    """
    entries = cache.busy
    if cache.might_evict(pending.profile):
        reclaims = cache.state.accounts[pending.profile.tenant].covers(option.amounts)
        borrowers = Borrowers(cache.state, pending.profile.tenant, option.pools)
        jobs = evictable(cache, pending.profile, option, borrowers, reclaims, now_s)
        yielding = {job.number for job in jobs if not borrowers.covering(job)}
        entries = {number: busy for number, busy in entries.items() if number not in yielding}
    busy = list(reversed(entries.values()))
    if awaited:
        busy.sort(key=lambda entry: not entry[1] & awaited)
    return [*busy, *((UNKNOWN_S, nomination.chips) for nomination in cache.nominations.values())]


def _frees_quota(cache: SchedulerCache, pending: PendingJob, now_s: float) -> bool:
    """A job that filled its tenant's quota and failed to recover must not leave it unusable.

    That holds for one step of ageing, so that a stream of small jobs cannot starve it.
    """
    state, requeued_s = cache.state, pending.job.requeued_s
    quota = state.accounts[pending.profile.tenant].spec.total_quota
    is_recent = requeued_s is not None and now_s < requeued_s + state.spec.policy.ageing
    return is_recent and 0 < quota <= pending.profile.demand.chips


def _deadline_s(cache: SchedulerCache, pending: PendingJob, start_s: float, now_s: float) -> float:
    """Nothing is sure to end before an unknown time, so that counts as now."""
    if start_s >= UNKNOWN_S:
        return now_s
    earlier = cache.reservations.get(pending.job.number)
    return min(start_s, earlier.start_s) if earlier else start_s


def first_opening(
    placer: Placer,
    option: Option,
    state: ClusterState,
    busy: Iterable[Busy],
    not_before_s: float,
    pending: PendingJob,
) -> Opening | None:
    """None if the option never fits. Among equal ends, chips come free in the order given."""
    busy = list(busy)
    healthy = state.inventory.all & ~(state.health.unusable | state.spares)
    ahead = {}
    for hold in state.holds.values():
        if state.is_booked_for(hold, pending.profile.tenant):
            continue
        if hold.start_s <= not_before_s:
            busy.append((hold.end_s, state.hold_chips[hold.number]))
        elif hold.booking and pending.expected_s == math.inf and not pending.job.can_give_way:
            # It cannot have these before the reservation is over, so none wait idle for it.
            healthy &= ~state.hold_chips[hold.number]
        else:
            ahead[hold.number] = hold
    while opening := _opening(placer, option, healthy, busy, not_before_s):
        met = [hold for hold in ahead.values() if _meets(state, pending, opening.start_s, hold)]
        if not met:
            break
        # The run would meet these holds, so wait them out or find chips elsewhere.
        busy += [(ahead.pop(h.number).end_s, state.hold_chips[h.number]) for h in met]
    return opening


def _meets(state: ClusterState, pending: PendingJob, start_s: float, hold: HoldRecord) -> bool:
    gone_by_s = hold.start_s - (state.grace_s(pending.job) if hold.begins_empty else 0.0)
    if hold.booking and pending.job.can_give_way:  # It may borrow the chips until then.
        return gone_by_s <= start_s < min(hold.end_s, UNKNOWN_S)
    is_too_late = gone_by_s <= start_s < hold.start_s
    return is_too_late or gone_by_s < start_s + pending.expected_s < UNKNOWN_S


def _opening(
    placer: Placer, option: Option, healthy: ChipSet, busy: list[Busy], not_before_s: float
) -> Opening | None:
    busy = sorted(busy, key=itemgetter(0))
    # still_taken[k]: the chips that are taken once the first k entries have ended.
    still_taken = [*accumulate(map(itemgetter(1), reversed(busy)), or_, initial=0)][::-1]
    ended = bisect_left(still_taken, True, key=lambda taken: placer.fits(option, healthy & ~taken))
    start_s = max(busy[ended - 1][0], not_before_s) if 0 < ended <= len(busy) else not_before_s
    if ended > len(busy) or start_s == math.inf:
        return None
    while ended < len(busy) and busy[ended][0] <= start_s < UNKNOWN_S:
        ended += 1
    return Opening(start_s, healthy & ~still_taken[ended])


def _allowed_from_s(
    state: ClusterState,
    account: Account,
    option: Option,
    preemptible: bool,
    rivals: list[JobRecord],
    now_s: float,
) -> float:
    """When enough of these jobs will have ended for the account to take the option's chips."""
    later = account.after((), preemptible)
    if later.allows(option.amounts, preemptible):
        return now_s
    for job in sorted(rivals, key=expected_end_s):
        amounts = amounts_in(each.shares for each in job.open_leases)
        later.charge(amounts, job.spec.preemptible, -1, by=state.account_of(job))
        if later.allows(option.amounts, preemptible):
            return max(expected_end_s(job), now_s)
    return math.inf
