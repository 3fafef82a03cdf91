"""Jobs for a pool with a queue of its own. That queue says when; we say where, if we can."""

import math
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from myriad_hwsim.topology import Pool
from myriad_kernel.core.chipset import ChipSet, highest_of, union
from myriad_kernel.core.decisions import Ask, Grow, Start
from myriad_kernel.core.requests import Request
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.planning.workload import length_s
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.starter import Offers, Starter


def ask(
    cache: SchedulerCache,
    starter: Starter,
    pending: PendingJob,
    options: Sequence[Option],
    now_s: float,
) -> Ask | None:
    """For the best nodes that are idle, or else for any in the pool that is fastest for it.

    None while it needs cordoned nodes, since the queue would refuse it for good.
    """
    state, job = cache.state, pending.job
    held = {pool: state.held_nodes(pool, now_s) for pool in state.queueing_pools}
    usable = state.inventory.all & ~union(its for each in held.values() for its in each.values())
    options = [it for it in options if not held[it.pools[0]] or cache.placer.fits(it, usable)]
    if not options:
        return None
    if fitting := idle_offers(cache, options, idle_nodes(state, now_s)):
        start = starter.start(cache, pending, fitting, pending.profile.priority)
        (share,) = start.gangs[0] if isinstance(start, Start) else start.gang
        option = next(option for option, _ in fitting if option.pools == (share.pool,))
        wanted = share.nodes
    else:
        option, wanted = min(options, key=attrgetter("ideal_step_s")), ()
    ((name, want),) = option.wants
    request = Request(
        name, want.chips, *_shape(state.inventory.pools[name], want.chips), wanted, (*held[name],)
    )
    if option.compact and cache.patience:
        request.most_pods = option.compact.wants[0][1].most_pods
        request.patience_wall_s = cache.patience * (length_s(job.spec, option.ideal_step_s) or 0)
    return Ask(job, request)


def idle_nodes(state: ClusterState, now_s: float) -> ChipSet:
    """The chips in pools with a queue of their own that could be asked for by name."""
    pools = state.queueing_pools
    held = union(its for pool in pools for its in state.held_nodes(pool, now_s).values())
    inside = union(state.inventory.chips_in[pool] for pool in pools)
    return state.free(now_s) & inside & ~(held | _spoken_for(state))


def idle_offers(cache: SchedulerCache, options: Sequence[Option], idle: ChipSet) -> Offers:
    offers = ((option, _in_its_shape(cache.state, option, idle)) for option in options)
    return [(option, chips) for option, chips in offers if cache.placer.fits(option, chips)]


def start_granted(
    cache: SchedulerCache, starter: Starter, pending: PendingJob
) -> Start | Grow | None:
    """Its layout and rank order are chosen for the nodes that it got.

    None while the leases of its forerunners there have yet to close.
    """
    state, request = cache.state, pending.job.request
    assert request is not None
    if not (pending.job.is_waiting or pending.job.lacks_replicas):
        return None  # Its last replica is still stopping.
    chips = state.granted_chips(request)
    for option in pending.profile.demand.options:
        if option.pools == (request.pool,) and cache.placer.fits(option, chips):
            return starter.start(cache, pending, [(option, chips)], pending.profile.priority)
    return None


def _shape(pool: Pool, chips: int) -> tuple[int, int]:
    """The nodes, and the chips on each. A queue gives all of a job's nodes the same."""
    per_node = min(chips, pool.system.chips_per_tray)
    return math.ceil(chips / per_node), per_node


def _in_its_shape(state: ClusterState, option: Option, idle: ChipSet) -> ChipSet:
    ((name, want),) = option.wants
    if _shape(state.inventory.pools[name], want.chips)[0] == 1:
        return idle
    return idle & ~state.inventory.widened(state.inventory.chips_in[name] & ~idle, "tray")


def _spoken_for(state: ClusterState) -> ChipSet:
    """What earlier requests have asked for by name, or have been granted."""
    counts: Counter[tuple[str, str]] = Counter()
    for request in filter(None, (job.request for job in state.requests.values())):
        for node in request.granted or request.wanted:
            counts[request.pool, node] += request.chips_per_node
    idle, nodes = ~(state.leased | state.occupied), state.inventory.nodes
    return union(highest_of(nodes.get(node, 0) & idle, count) for node, count in counts.items())
