"""`myriad why`: a job's cause of waiting, the jobs in its way, and when it should start."""

import functools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from myriad.resources import Cause, Explanation, JobState, Refusal
from myriad.units import counted, format_duration
from myriad_kernel.core.chipset import union
from myriad_kernel.core.leases import Lease
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.requests import Request
from myriad_modelbuilder.scheduler.forecast.simulation import (
    Forecast,
    forecast_in_process,
    wants_chips,
)
from myriad_modelbuilder.scheduler.queue.awaited_stops import stopping_leases
from myriad_modelbuilder.scheduler.queue.backfill import busy_for, first_opening
from myriad_modelbuilder.scheduler.queue.buckets import PendingJob
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.demand import Demand
from myriad_modelbuilder.scheduler.queue.diagnosis import WaitDiagnosis, diagnose, moment
from myriad_modelbuilder.scheduler.queue.node_room import jobs_on_nodes
from myriad_modelbuilder.scheduler.queue.order import jobs_in_order
from myriad_modelbuilder.scheduler.queue.rebalancing import Rebalancing
from myriad_modelbuilder.scheduler.queue.splits import other_splits
from myriad_modelbuilder.scheduler.sizing.report import sizing_of

_MOST_BLOCKERS = 50
# A colleague with so many jobs ahead is named.
_FLOOD_JOBS = 10
_SHORT_OF_CHIPS = (Cause.CAPACITY, Cause.QUOTA, Cause.TOPOLOGY)


def explain(
    cache: SchedulerCache,
    job: JobRecord,
    now_s: float,
    may_see: Callable[[str], bool] = lambda _: True,
    forecast: Forecast | None = None,
) -> Explanation:
    """Without a `forecast` it makes one, which a server must not wait for."""
    if (job.is_waiting or job.lacks_replicas) and (held := cache.held_back(job)):
        fields: dict[str, Any] = {"summary": str(held), "refusal": held}
        if job.is_blocked:
            fields |= _in_the_way(cache, cache.state.dependencies.awaited_by(job), may_see)
        if held.cause is Cause.BUDGET:
            reason = "It joins the queue when the budget renews, or is raised."
            fields |= {"estimated_start_s": None, "no_estimate_reason": reason}
        if job.request:
            fields |= _start_in_other_queue(cache, job.request, now_s)
    elif pending := cache.queue.find(job.number):
        fields = _of_waiting(
            diagnose(cache, pending, now_s), may_see, forecast.order if forecast else ()
        )
    else:
        fields = _of_unqueued(cache, job, now_s)
    if wants_chips(job) and "estimated_start_s" not in fields:
        fields |= _start(forecast or forecast_in_process(cache, now_s), job, now_s)
    speed = host.speed if (host := cache.state.host) and job.tasks.keeps_real_time else None
    if sizing := sizing_of(cache, job, now_s):
        fields["sizing"] = sizing
    return Explanation(job_id=job.id, state=job.state, time_s=now_s, clock_speed=speed, **fields)


def _of_unqueued(cache: SchedulerCache, job: JobRecord, now_s: float) -> dict[str, Any]:
    summary, stop_by_s = f"{job.id} is {job.state}. {job.reason}".strip(), None
    if job.is_halted:
        left = format_duration(max(cache.recovery_deadline_s(job) - now_s, 0.0))
        summary += f" It waits for trays to replace those, and in {left} is queued again."
    elif (job.is_leaving or not job.is_resizable) and (leases := stopping_leases(job)):
        stop_by_s = _stop_by_s(leases)
        summary += f" It is being stopped.{_deadline(cache, stop_by_s, now_s)}"
    elif job.state is JobState.RUNNING and job.running.split:
        summary += f" It has {job.running.split}"
    return {"summary": summary, "refusal": job.refusal, "stop_by_s": stop_by_s}


def _of_waiting(
    wait: WaitDiagnosis, may_see: Callable[[str], bool], order: Sequence[int]
) -> dict[str, Any]:
    cache, job, now_s = wait.cache, wait.pending.job, wait.claims.now_s
    sent_back = job.reason if job.state is JobState.PENDING else ""
    ahead = _jobs_ahead(cache, wait.pending, now_s, order)
    known = {"sent_back": sent_back, "jobs_ahead": len(ahead)}
    if (refusal := wait.refusal) is None:
        summary = f"{sent_back} Nothing blocks it, and it is being placed.".strip()
        return known | {"summary": summary, "estimated_start_s": now_s}
    stop_by_s = None
    if wait.stops:
        stop_by_s = _stop_by_s(stop.lease for stop in wait.stops.stops)
        message = refusal.message + _deadline(cache, stop_by_s, now_s)
        refusal = refusal.model_copy(update={"message": message})
    elif not wait.is_being_cleared:
        evening = Rebalancing(cache, wait.claims, wait.pending, wait.option).explanation()
        message = refusal.message + evening * (refusal.cause in _SHORT_OF_CHIPS)
        notes = (*_about_colleagues(wait, refusal, ahead), *_about_own_reservation(wait))
        message = " ".join([message, *notes])
        refusal = _with_priority(wait, refusal.model_copy(update={"message": message}))
        if splits := other_splits(wait.pending.profile.demand.options, wait.option):
            refusal = refusal.model_copy(update={"message": refusal.message + splits})
    known |= _in_the_way(cache, _blockers(wait, now_s), may_see)
    summary = f"{sent_back} {refusal}".strip()
    return known | {"summary": summary, "refusal": refusal, "stop_by_s": stop_by_s}


def _start(forecast: Forecast, job: JobRecord, now_s: float) -> dict[str, Any]:
    if (start_s := forecast.starts_s.get(job.number)) is not None:
        return {"estimated_start_s": max(start_s, now_s), "assumptions": forecast.assumptions}
    if job.number not in forecast.starts_s:
        return {"no_estimate_reason": "The forecast is not ready. Ask again shortly."}
    if not forecast.is_complete:
        return {"no_estimate_reason": "The forecast does not reach so far down the queue."}
    return {
        "no_estimate_reason": "It waits for a job, a hold or a fault that has no known end.",
        "assumptions": forecast.assumptions,
    }


def _start_in_other_queue(cache: SchedulerCache, request: Request, now_s: float) -> dict[str, Any]:
    """Only that queue knows what else waits there."""
    if request.start_unix_s is None or cache.state.host is None:
        return {"estimated_start_s": None, "no_estimate_reason": "Slurm has no estimate yet."}
    wait_s = max(request.start_unix_s - time.time(), 0.0) * cache.state.host.speed
    assumed = "Slurm's own estimate, in which every job runs to its time limit."
    return {"estimated_start_s": now_s + wait_s, "assumptions": (assumed,)}


def _stop_by_s(leases: Iterable[Lease]) -> float | None:
    return max((lease.stop_by_s for lease in leases if lease.stop_by_s is not None), default=None)


def _deadline(cache: SchedulerCache, stop_by_s: float | None, now_s: float) -> str:
    if stop_by_s is None or cache.state.host is None:
        return ""
    if stop_by_s <= now_s:
        return " The grace period is over."
    left = format_duration((stop_by_s - now_s) / cache.state.host.speed)
    return f" That takes at most {left} more, in real time."


def _jobs_ahead(
    cache: SchedulerCache, pending: PendingJob, now_s: float, order: Sequence[int]
) -> list[PendingJob]:
    """A forecast has the `order` of a queue that would take long to go through here."""
    ahead: Iterable[PendingJob]
    if pending.job.number in order:
        ahead = cache.queue.find_all(order[: order.index(pending.job.number)])
    else:
        ahead = takewhile(lambda it: it is not pending, jobs_in_order(cache, cache.ageing(), now_s))
    pools = {pool for option in pending.profile.demand.options for pool in option.pools}

    @functools.cache
    def competes(demand: Demand) -> bool:
        return any(pools.intersection(option.pools) for option in demand.options)

    return [other for other in ahead if competes(other.profile.demand)]


def _about_colleagues(
    wait: WaitDiagnosis, refusal: Refusal, ahead: list[PendingJob]
) -> Iterator[str]:
    """Where its priority and its age would lead its owner to expect more."""
    job, profile = wait.pending.job, wait.pending.profile
    later = sum(
        it.profile.tenant == profile.tenant
        and it.job.number > job.number
        and it.profile.owner != profile.owner
        for it in ahead
        if it.profile.priority == profile.priority
    )
    if later and refusal.cause is not Cause.LIMIT:
        yield (
            f"By fair share it is behind {counted(later, 'later job')} of colleagues, who have "
            f"lately held fewer chips than {profile.owner}."
        )
    owners = Counter(it.profile.owner for it in ahead if it.profile.tenant == profile.tenant)
    for owner, count in owners.most_common(1):
        if owner != profile.owner and count >= _FLOOD_JOBS:
            yield f"{count:,} of the jobs ahead of it belong to {owner}."
    if not profile.may_preempt_colleagues and wait.could_evict(profile.priority, as_lead=True):
        yield "Its priority would preempt colleagues' jobs only if the tenant's lead had set it."


def _about_own_reservation(wait: WaitDiagnosis) -> Iterator[str]:
    state, tenant = wait.cache.state, wait.pending.profile.tenant
    reach, coming = wait.cache.placer.reach(wait.option), wait.claims.holds
    own = [hold for hold, chips in coming if chips & reach and state.is_booked_for(hold, tenant)]
    if (first := min(own, key=lambda hold: hold.start_s, default=None)) and first.booking:
        chips, start = (
            counted(first.booking.chips, "chip"),
            moment(first.start_s, first.start_unix_s),
        )
        yield f"From {start}, {first.id} keeps {chips} for its tenant."


def _in_the_way(
    cache: SchedulerCache, blockers: list[JobRecord], may_see: Callable[[str], bool]
) -> dict[str, Any]:
    seen = [job.id for job in blockers if may_see(job.tenant)]
    hidden = [job for job in blockers if not may_see(job.tenant)]
    # One that is ahead in the queue counts what it asks for.
    chips = (
        cache.state.chips_of.get(job.number, 0).bit_count() or job.chips * job.spec.gangs
        for job in hidden
    )
    return {
        "blocking_jobs": tuple(seen[:_MOST_BLOCKERS]),
        "more_blocking_jobs": len(seen[_MOST_BLOCKERS:]),
        "other_tenants_jobs": len(hidden),
        "other_tenants_chips": sum(chips),
    }


def _blockers(wait: WaitDiagnosis, now_s: float) -> list[JobRecord]:
    """The jobs that must end or start first."""
    cache, state, pending = wait.cache, wait.cache.state, wait.pending
    if wait.stops:
        return wait.stops.jobs
    if wait.refusal is None or wait.is_being_cleared:
        return []
    if wait.refusal.cause is Cause.HOST:
        could_fit = wait.option.workers and state.host_capacity.holds(wait.option.workers)
        return jobs_on_nodes(cache) if could_fit else []
    if wait.refusal.cause is Cause.RESERVATION:
        return [wait.reservation.pending.job] if wait.reservation else []
    account = state.account_of(pending.profile)
    for over in account.overruns(wait.option.amounts, within_quota=False)[:1]:
        return [job for job in state.holders(state.leased) if over.counts(state.account_of(job))]
    if not account.allows(wait.option.amounts, pending.profile.preemptible):
        own = [job for job in state.holders(state.leased) if job.tenant == pending.profile.tenant]
        return [job for job in own if not job.spec.preemptible]
    busy = busy_for(cache, pending, wait.option, now_s)
    opening = first_opening(cache.placer, wait.option, state, busy, now_s, pending)
    wanted = cache.placer.reach(wait.option)
    if opening:
        wanted = cache.placer.chips_for(wait.option, opening.free)
    unyielding = union(chips for _, chips in busy)
    return state.holders(wanted & unyielding) or state.holders(wanted)


def _past_colleagues(wait: WaitDiagnosis, priority: int) -> WaitDiagnosis:
    """At this priority, chips that are kept for its tenant's lesser jobs are not in its way."""
    claims, level = wait.cache.claims(wait.claims.now_s), wait.cache.ageing().level
    for kept in (each for each in wait.claims.reservations if not each.is_personal):
        is_own = kept.pending.profile.tenant == wait.pending.profile.tenant
        if not is_own or level(kept.pending) >= priority:
            claims.add(kept)
    return replace(wait, claims=claims)


def _with_priority(wait: WaitDiagnosis, refusal: Refusal) -> Refusal:
    """Adds the lowest priority that would start the job now, if there is one."""
    cache, profile, now_s = wait.cache, wait.pending.profile, wait.claims.now_s
    state, account = cache.state, cache.state.accounts[profile.tenant]
    if refusal.cause is Cause.RESERVATION and wait.reservation:
        steps = [cache.ageing().level(wait.reservation.pending) + 1]
    else:
        running = {cache.priority_of(job, now_s) + 1 for job in state.holders(state.leased)}
        steps = sorted(priority for priority in running if priority > profile.priority)[:8]

    def starts(priority: int) -> bool:
        if refusal.cause is Cause.RESERVATION:
            same_tenant = (
                wait.reservation and wait.reservation.pending.profile.tenant == profile.tenant
            )
            return bool(same_tenant) and len(wait.claims.reservations) == 1
        return wait.could_evict(priority)

    def starts_by_lead(priority: int) -> bool:
        if refusal.cause not in _SHORT_OF_CHIPS:
            return False
        return _past_colleagues(wait, priority).could_evict(priority, as_lead=True)

    steps = [priority for priority in steps if account.priority(priority) == priority]
    if (priority := next(filter(starts, steps), None)) is not None:
        change = f"raise its priority to {priority}"
    elif (priority := next(filter(starts_by_lead, steps), None)) is not None:
        change = f"have a lead raise its priority to {priority}, which preempts colleagues' jobs"
    else:
        return refusal
    opener = "Or" if refusal.suggestion else "To start it now,"
    suggestion = f"{refusal.suggestion} {opener} {change}."
    return refusal.model_copy(update={"suggestion": suggestion.strip()})
