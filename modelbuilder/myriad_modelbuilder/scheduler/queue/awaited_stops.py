"""Jobs that have been told to stop and still hold chips, and the jobs that wait for them."""

from dataclasses import dataclass

from myriad.resources import Cause, JobState
from myriad.units import counted
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import amounts_in
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Claims, Nomination
from myriad_modelbuilder.scheduler.queue.node_room import has_room, jobs_on_nodes, will_have_room

_MOST_NAMED = 5


@dataclass(frozen=True)
class Stop:
    job: JobRecord
    lease: Lease
    chips: ChipSet


@dataclass(frozen=True)
class AwaitedStops:
    """All that stands between a waiting job and its start."""

    stops: list[Stop]
    cause: Cause
    is_preemption: bool

    @property
    def jobs(self) -> list[JobRecord]:
        return list(dict.fromkeys(stop.job for stop in self.stops))

    def message(self, tenant: str) -> str:
        """For a job of this tenant. It has no time in it, since it is kept until the next cycle."""
        jobs = self.jobs
        chips = counted(sum(stop.chips.bit_count() for stop in self.stops), "chip")
        what = f"{jobs[0].id} ({chips})"
        if len(jobs) > 1:
            named = [job.id for job in jobs if job.tenant == tenant][:_MOST_NAMED]
            listed = f": {', '.join(named)}{' and others' * (len(named) < len(jobs))}"
            what = f"{len(jobs):,} jobs ({chips}{listed if named else ''})"
        count = len(jobs)
        if all(stop.lease.is_dropped for stop in self.stops):
            count = len(self.stops)
            what = f"{counted(count, 'replica')} of {what}"
        was, be = ("was", "is") if count == 1 else ("were", "are")
        how = f"{be} being stopped{' to make room' * self.is_preemption}"
        if all(job.state is JobState.CANCELLED for job in jobs):
            how = f"{was} cancelled and {be} being stopped"
        room = "the host room of " if self.cause is Cause.HOST else ""
        return f"it waits for {room}{what}, which {how}."


def stopping_leases(job: JobRecord) -> list[Lease]:
    """A real job is still running in the grace period that follows its time limit."""
    return [
        lease
        for lease in job.open_leases
        if job.is_leaving or lease.is_dropped or (lease.stop_by_s is not None and not job.is_halted)
    ]


def awaited_stops(
    cache: SchedulerCache, claims: Claims, pending: PendingJob, option: Option
) -> AwaitedStops | None:
    """None unless the job lacks something now that it will have once they have stopped."""
    if not (stops := _stops(cache)):
        return None
    nomination = _nomination_in_bucket(cache, pending)
    option = nomination.option if nomination else option
    for_chips = (
        [stop for stop in stops if stop.chips & nomination.chips]
        if nomination
        else _needed_for_chips(cache, claims, pending, option, stops)
    )
    for_limit = _needed_for_limit(cache, pending, option, stops)
    for_host = _needed_for_host(cache, pending, option, stops)
    if not nomination and None in (for_chips, for_limit, for_host):
        return None
    needed = {s.lease.epoch: s for each in (for_chips, for_limit, for_host) for s in each or ()}
    if not needed:
        return None
    cause = _cause(cache, pending, option, claims.now_s)
    return AwaitedStops([needed[epoch] for epoch in sorted(needed)], cause, nomination is not None)


def _cause(cache: SchedulerCache, pending: PendingJob, option: Option, now_s: float) -> Cause:
    state, profile = cache.state, pending.profile
    if refusal := state.account_of(profile).refusal(option.amounts, profile.preemptible):
        return refusal.cause
    has_chips = cache.placer.fits(option, state.free(now_s, profile.tenant) & ~state.spares)
    return Cause.HOST if has_chips and not has_room(cache, pending, option) else Cause.CAPACITY


def _stops(cache: SchedulerCache) -> list[Stop]:
    """Without asking each of thousands of running jobs."""
    state = cache.state
    leaving = (state.jobs.get(number) for number, (end_s, _) in cache.busy.items() if not end_s)
    return [
        Stop(job, lease, state.gang_chips(lease.shares))
        for job in dict.fromkeys([*filter(None, leaving), *jobs_on_nodes(cache)])
        for lease in stopping_leases(job)
    ]


def _nomination_in_bucket(cache: SchedulerCache, pending: PendingJob) -> Nomination | None:
    """The job's own, or else that of one like it, behind which it stands."""
    for number in (pending.job.number, *cache.nominations):
        other = cache.queue.find(number)
        if other and other.profile == pending.profile and number in cache.nominations:
            return cache.nominations[number]
    return None


# Each of these gives None if the stops would not be enough.


def _needed_for_chips(
    cache: SchedulerCache, claims: Claims, pending: PendingJob, option: Option, stops: list[Stop]
) -> list[Stop] | None:
    state, barred, tenant = cache.state, claims.barred(pending), pending.profile.tenant
    free = cache.free(claims.now_s, tenant) & ~barred
    if cache.placer.fits(option, free):
        return []
    barred |= state.out_of_service(claims.now_s, tenant) | state.spares | cache.nominated()
    free_then = free | union(stop.chips for stop in stops) & ~barred
    if not cache.placer.fits(option, free_then):
        return None
    taken = cache.placer.chips_for(option, free_then)
    return [stop for stop in stops if stop.chips & taken]


def _needed_for_limit(
    cache: SchedulerCache, pending: PendingJob, option: Option, stops: list[Stop]
) -> list[Stop] | None:
    account, preemptible = cache.state.account_of(pending.profile), pending.profile.preemptible
    if account.allows(option.amounts, preemptible):
        return []
    top, account_of = (account, *account.above)[-1], cache.state.account_of
    own = [stop for stop in stops if account_of(stop.job).is_in(top)]
    for stop in own:
        amounts, job = amounts_in([stop.lease.shares]), stop.job
        account = account.after(amounts, job.spec.preemptible, -1, by=account_of(job))
    return own if account.allows(option.amounts, preemptible) else None


def _needed_for_host(
    cache: SchedulerCache, pending: PendingJob, option: Option, stops: list[Stop]
) -> list[Stop] | None:
    if has_room(cache, pending, option):
        return []
    state, on_nodes = cache.state, [stop for stop in stops if stop.lease.nodes]
    if will_have_room(cache, pending, option):
        return on_nodes
    # The scheduler does not count on the room of a job that has only just reached its time limit.
    timed_out = [stop for stop in on_nodes if state.working_under(stop.lease.epoch)]
    free_then = sum((state.hosted[stop.lease.epoch] for stop in timed_out), state.host_free)
    return timed_out if timed_out and option.workers and free_then.holds(option.workers) else None
