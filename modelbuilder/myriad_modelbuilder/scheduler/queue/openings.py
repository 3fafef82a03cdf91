"""For reservations: when chips and quota will come free, as far as the scheduler may know."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from operator import itemgetter, or_

from myriad_kernel.core.accounts import Account
from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState, amounts_in
from myriad_modelbuilder.scheduler.placement.placer import Option, Placer

# The end of a job that will end, at a time that nobody knows. It sorts after every known end, and
# before the infinity of a job that never ends.
UNKNOWN_S = 1e30

# Chips, and the time until which they are taken.
Busy = tuple[float, ChipSet]


@dataclass(frozen=True, slots=True)
class Opening:
    """The first moment at which an option fits, and the chips that are free then."""

    start_s: float
    free: ChipSet


def expected_end_s(job: JobRecord) -> float:
    """For a job that holds chips. Its time limit counts if it has one, as it does for backfill."""
    if job.is_leaving:
        return 0.0
    if job.spec.time_limit:
        return job.deadline_s
    attempt = job.running
    is_unpredicted = attempt.planned_s is None and attempt.plan is None
    if job.duration_hidden or (is_unpredicted and not job.is_resizable):
        return UNKNOWN_S
    if attempt.speed:
        return attempt.pace.finish_s
    return attempt.pace.changed(attempt.pace.since_s, attempt.healthy_s).finish_s


def first_opening(
    placer: Placer,
    option: Option,
    state: ClusterState,
    busy: Iterable[Busy],
    not_before_s: float,
    run_s: float,
) -> Opening | None:
    """None if the option never fits. Among equal ends, chips come free in the order given."""
    busy = list(busy)
    healthy = state.inventory.all & ~(state.health.unusable | state.spares)
    ahead = {}
    for hold in state.holds.values():
        if hold.start_s <= not_before_s:
            busy.append((hold.end_s, state.hold_chips[hold.number]))
        else:
            ahead[hold.number] = hold
    while opening := _opening(placer, option, healthy, busy, not_before_s):
        end_s = opening.start_s + run_s
        met = [hold for hold in ahead.values() if hold.start_s < end_s < UNKNOWN_S]
        if not met:
            break
        # The run would meet these holds, so wait them out or find chips elsewhere.
        busy += [(ahead.pop(h.number).end_s, state.hold_chips[h.number]) for h in met]
    return opening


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


def allowed_from_s(
    state: ClusterState, account: Account, option: Option, preemptible: bool, now_s: float
) -> float:
    """When enough of the tenant's own jobs will have ended for it to take the option's chips."""
    later = account.after((), preemptible)
    if later.allows(option.amounts, preemptible):
        return now_s
    running = [
        (
            expected_end_s(job),
            amounts_in(each.shares for each in job.open_leases),
            job.spec.preemptible,
        )
        for job in state.holders(state.leased)
        if job.tenant == account.spec.name
    ]
    for end_s, amounts, is_preemptible in sorted(running):
        later.charge(amounts, is_preemptible, -1)
        if later.allows(option.amounts, preemptible):
            return max(end_s, now_s)
    return math.inf
