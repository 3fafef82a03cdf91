"""The size to ask for in a pool with a queue of its own, where a job keeps what it gets."""

import math
from collections.abc import Callable
from itertools import islice

from myriad_modelbuilder.scheduler.queue.buckets import Ageing, PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.queue.order import jobs_in_order
from myriad_modelbuilder.scheduler.queue.requesting import idle_nodes, idle_offers
from myriad_modelbuilder.scheduler.sizing.entrants import MOST_WAITING
from myriad_modelbuilder.scheduler.sizing.objective import CHIP_PRICE, Entrant, problem_of
from myriad_modelbuilder.scheduler.sizing.outlook import Outlook, amounts_of
from myriad_modelbuilder.scheduler.sizing.sizer import solved
from myriad_modelbuilder.scheduler.solver import Solver

# Assumed: the wait for a whole pool that is busy. For a part of it, the wait is in proportion.
_WHOLE_POOL_WAIT_WALL_S = 12 * 3600.0


def size_to_request(
    cache: SchedulerCache,
    solver: Solver,
    ageing: Ageing,
    head: PendingJob,
    now_s: float,
    is_permitted: Callable[[PendingJob], object] = bool,
) -> PendingJob:
    """The one that ends it soonest, with its wait. It shares idle nodes with the jobs behind it."""
    if not head.profile.demand.sizes:
        return head
    state, idle = cache.state, idle_nodes(cache.state, now_s)
    outlook = Outlook(state, head.job, head.profile, now_s)
    free = {pool: state.inventory.within(pool, idle).bit_count() for pool in state.queueing_pools}

    def wait_s(size: Demand) -> float:
        ((pool, chips),) = amounts_of(size)
        share = max(chips - free[pool], 1) / state.inventory.pools[pool].installed.bit_count()
        return share * _WHOLE_POOL_WAIT_WALL_S * state.speed_for(head.job)

    def idle_sizes(its: Outlook) -> list[Demand]:
        there = (size for size in its.sizes if size.options[0].pools[0] in free)
        return [size for size in there if idle_offers(cache, size.options, idle)]

    def cost(size: Demand) -> tuple[bool, float]:
        end_s = outlook.left_s(size) + (0.0 if size in ready else wait_s(size))
        priced = math.log(end_s + 1e-6) + CHIP_PRICE * math.log(size.chips)
        return outlook.meets_deadline(end_s) is False, priced

    sizes = [size for size in outlook.sizes if size.options[0].pools[0] in free]
    if not (sizes := [size for size in sizes if is_permitted(outlook.pending(size))]):
        return head
    ready = [size for size in idle_sizes(outlook) if size in sizes]
    if (best := min(sizes, key=cost)) not in ready:
        return outlook.pending(best)
    entrants = [Entrant(outlook, ready)]
    for pending in islice(jobs_in_order(cache, ageing, now_s), MOST_WAITING):
        other = Outlook(state, pending.job, pending.profile, now_s)
        is_peer = pending.job is not head.job and pending.profile.priority >= head.profile.priority
        if is_peer and pending.job.is_waiting and (its := idle_sizes(other)):
            entrants.append(Entrant(other, its, outlook.left_s(best)))
    problem = problem_of(state, entrants, dict(sorted(free.items())), must_start=True)
    picks = solved(solver, ("size", head.job.number, "request"), problem)
    return outlook.pending(ready[picks[0] - 1] if picks else best)
