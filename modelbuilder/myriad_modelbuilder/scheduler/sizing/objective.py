"""What each size of each job is worth, and the bounds that hold them together.

The sum of weighted logarithms of speed is the aim. It shares chips in proportion to the weights
where jobs scale alike, and otherwise gives them to the job, and the job the pool, that gains most.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from myriad_kernel.core.accounts import Amounts
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.sizing.outlook import Outlook, amounts_of
from myriad_modelbuilder.scheduler.sizing.problem import Bound, Problem, Shape, chips_in

# Twice the chips must make a job at least 2 to this power, or 11%, faster.
CHIP_PRICE = 0.15
# Among a tenant's jobs, weights fall with this power of the time to go, since finishing the short
# ones first lowers the mean time to completion. Each higher priority multiplies them.
_SHORT_FIRST, _PRIORITY_FACTOR = 0.5, 4
# A wait is weighed against no more of a job's length than this, and counts as at most the second.
_LONGEST_STRETCH_S, LONGEST_WAIT_S = 3600.0, 7 * 86400.0
# As a share of its tenant's weight, which so bounds what a deadline takes from other tenants.
_DEADLINE_WORTH = 2.0


@dataclass(frozen=True)
class Entrant:
    """A job in a problem, with the sizes that it may take."""

    outlook: Outlook
    sizes: Sequence[Demand]
    # For a waiting job: how long it would wait if nothing were done for it.
    wait_s: float = 0.0

    @property
    def held(self) -> Amounts:
        return self.outlook.held if self.outlook.is_running else ()


class _Gain(NamedTuple):
    start: float
    speed: float
    deadline: int


def net_gain(outlook: Outlook, size: Demand) -> float:
    """To a running job, less the price of the further chips."""
    return outlook.gain(size) - CHIP_PRICE * math.log(size.chips / chips_in(outlook.held))


def deadline_gain(outlook: Outlook, size: Demand) -> int:
    """For a running job: 1 if the size would put it on time, and -1 if it would make it late."""
    if outlook.deadline_s is None:
        return 0
    is_on_time = bool(outlook.meets_deadline(outlook.left_s(None)))
    return bool(outlook.meets_deadline(outlook.left_s(size))) - is_on_time


def problem_of(
    state: ClusterState, entrants: Sequence[Entrant], room: Mapping[str, int], must_start: bool
) -> Problem:
    """The waiting jobs come first, in their order. `room` has the chips for all in each pool."""
    everyone = tuple(range(len(entrants)))
    # Jobs may stay on spares and on failing trays, which they could not take.
    pools = (
        Bound(everyone, max(chips, sum(chips_in(it.held, pool) for it in entrants)), pool)
        for pool, chips in room.items()
    )
    own: dict[str, list[int]] = defaultdict(list)
    for index, entrant in enumerate(entrants):
        own[entrant.outlook.job.tenant].append(index)
    shape = Shape(
        numbers=tuple(it.outlook.job.number for it in entrants),
        choices=tuple((it.held, *map(amounts_of, it.sizes)) for it in entrants),
        at_most=(*pools, *_limits(state, entrants)),
        at_least=tuple(_guarantees(state, entrants, own)),
        queue=tuple(job for job in everyone if not entrants[job].outlook.is_running),
        first_must_start=must_start,
    )
    values: list[list[float]] = [[] for _ in entrants]
    for tenant, share in _tenant_weights(state, entrants, own).items():
        weights = _job_weights([entrants[job] for job in own[tenant]])
        for job, weight in zip(own[tenant], weights, strict=True):
            # A job with no range keeps its pool for good, so its speed counts however long it is.
            of_speed = weight if entrants[job].outlook.job.spec.has_range else max(weights)
            values[job] = [
                share * (weight * it.start + of_speed * it.speed + _DEADLINE_WORTH * it.deadline)
                for it in _gains(entrants[job])
            ]
    return Problem(shape, values)


def _gains(entrant: Entrant) -> Iterator[_Gain]:
    """For each choice. The first is to stay as it is."""
    outlook = entrant.outlook
    yield _Gain(0.0, 0.0, 0)
    if outlook.is_running:
        for size in entrant.sizes:
            yield _Gain(0.0, net_gain(outlook, size), deadline_gain(outlook, size))
        return
    smallest = min(outlook.sizes, key=lambda size: (size.chips, _length_s(outlook, size)))
    stretch_s = min(_length_s(outlook, smallest), _LONGEST_STRETCH_S)
    for_starting = math.log(1 + min(entrant.wait_s, LONGEST_WAIT_S) / stretch_s)
    can_wait = bool(outlook.meets_deadline(entrant.wait_s + _length_s(outlook, smallest)))
    for size in entrant.sizes:
        left_s = _length_s(outlook, size)
        speed = math.log(_length_s(outlook, smallest) / left_s)
        price = CHIP_PRICE * math.log(size.chips / smallest.chips)
        yield _Gain(for_starting, speed - price, bool(outlook.meets_deadline(left_s)) - can_wait)


def _length_s(outlook: Outlook, size: Demand | None) -> float:
    left_s = outlook.left_s(size)
    return _LONGEST_STRETCH_S if left_s == math.inf else max(left_s, 1e-6)


def _job_weights(entrants: Sequence[Entrant]) -> list[float]:
    """Of one tenant's jobs. They add up to 1. A user's priority does not shrink colleagues'."""
    weights = []
    for outlook in (it.outlook for it in entrants):
        shortest_s = min(_length_s(outlook, size) for size in outlook.sizes)
        rivals = (it.outlook for it in entrants if outlook.profile.may_preempt_own(it.outlook.job))
        priorities = {it.profile.priority for it in rivals}
        rank = sum(priority < outlook.profile.priority for priority in priorities)
        weights.append(_PRIORITY_FACTOR**rank / shortest_s**_SHORT_FIRST)
    return [weight / sum(weights) for weight in weights]


def _tenant_weights(
    state: ClusterState, entrants: Sequence[Entrant], own: Mapping[str, list[int]]
) -> dict[str, float]:
    """Each is due its quota and, by its weight, a part of the rest. Its other jobs use that up."""
    accounts = {tenant: state.accounts[tenant] for tenant in own}
    rest = max(state.inventory.count - sum(it.spec.total_quota for it in accounts.values()), 0)
    weight = sum(it.spec.weight for it in accounts.values())
    due = {}
    for tenant, account in accounts.items():
        whole = account.spec.total_quota + rest * account.spec.weight / weight
        elsewhere = account.leased.total() - sum(
            chips_in(entrants[job].held) for job in own[tenant]
        )
        due[tenant] = max(whole - elsewhere, whole / 10, 1.0)
    return {tenant: chips / sum(due.values()) for tenant, chips in due.items()}


def _limits(state: ClusterState, entrants: Sequence[Entrant]) -> Iterator[Bound]:
    """Asking for more than there is shows every limit that a tenant or a user is under."""
    accounts = [state.account_of(it.outlook.job) for it in entrants]
    everything = tuple((pool, 2**31) for pool in state.inventory.pools)
    limits = {
        (over.account.key, over.pool, over.user): over
        for account in accounts
        if account.is_bounded(preemptible=True)
        for over in account.overruns(everything, within_quota=False)
    }
    for over in limits.values():
        jobs = tuple(job for job, account in enumerate(accounts) if over.counts(account))
        held = sum(chips_in(entrants[job].held, over.pool) for job in jobs)
        yield Bound(jobs, held + max(over.bound - over.held, 0), over.pool)


def _guarantees(
    state: ClusterState, entrants: Sequence[Entrant], own: Mapping[str, list[int]]
) -> Iterator[Bound]:
    """A tenant gives up to others only what it has borrowed."""
    for tenant, jobs in own.items() if len(own) > 1 else ():
        held = sum(chips_in(entrants[job].held) for job in jobs)
        if (kept := held - state.accounts[tenant].borrowed) > 0:
            yield Bound(tuple(jobs), kept)
