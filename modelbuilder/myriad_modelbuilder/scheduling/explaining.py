"""`myriad why`: a job's cause of waiting, the jobs in its way, and when it should start."""

import math
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import NamedTuple

from myriad.resources import Cause, Explanation, Refusal
from myriad.units import format_duration
from myriad_kernel.chipset import ChipSet, union
from myriad_kernel.records import JobRecord
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.diagnosis import Case, closest_case
from myriad_modelbuilder.scheduling.evicting import eviction_problems
from myriad_modelbuilder.scheduling.forecast import UNKNOWN_S, allowed_from_s, first_opening
from myriad_modelbuilder.scheduling.hosting import hosted_jobs
from myriad_modelbuilder.scheduling.queue import Waiter, every_waiter
from myriad_modelbuilder.scheduling.reserving import best_opening, busy_for

# Forecasting costs a placement for each job ahead, and it runs while other calls wait.
_MOST_JOBS_FORECAST = 100
_MOST_BLOCKERS = 50


def explain(
    board: Board, job: JobRecord, now_s: float, may_see: Callable[[str], bool] = lambda _: True
) -> Explanation:
    known = Explanation(job_id=job.id, state=job.state, summary="", time_s=now_s)
    if (job.is_waiting or job.lacks_replicas) and (held := board.state.held_back(job)):
        return known.model_copy(update={"summary": str(held), "refusal": held})
    if (waiter := board.queue.find(job.number)) is None:
        summary = f"{job.id} is {job.state}. {job.reason}".strip()
        if job.is_halted:
            left = format_duration(max(board.recovery_deadline_s(job) - now_s, 0.0))
            summary += f" It waits for trays to replace those, and in {left} is queued again."
        return known.model_copy(update={"summary": summary, "refusal": job.refusal})
    case = closest_case(board, waiter, now_s)
    order = every_waiter(board.queue, board.ageing(), partial(board.standing, now_s))
    pools = {pool for option in waiter.profile.demand.options for pool in option.pools}
    ahead = [
        other
        for other in takewhile(lambda other: other is not waiter, order)
        if any(pools.intersection(option.pools) for option in other.profile.demand.options)
    ]
    refusal = case.refusal and _with_priority(case, case.refusal)
    blockers = [blocker.id for blocker in _blockers(case, now_s) if may_see(blocker.tenant)]
    # Nobody knows when a real job will end.
    is_foreseeable = not (refusal and refusal.cause is Cause.HOST)
    start_s = _start_s(board, ahead, waiter, now_s) if refusal and is_foreseeable else None
    details = {
        "summary": str(refusal or "Nothing blocks it, and it is being placed."),
        "refusal": refusal,
        "blocking_jobs": tuple(blockers[:_MOST_BLOCKERS]),
        "jobs_ahead": len(ahead),
        "estimated_start_s": start_s if refusal else now_s,
    }
    return known.model_copy(update=details)


def _blockers(case: Case, now_s: float) -> list[JobRecord]:
    """The jobs that must end or start first."""
    board, state, waiter = case.board, case.board.state, case.waiter
    if case.refusal is None:
        return []
    if case.refusal.cause is Cause.HOST:
        could_fit = case.option.host and state.host_capacity.holds(case.option.host)
        return hosted_jobs(board) if could_fit else []
    if case.refusal.cause is Cause.RESERVATION and case.reservation:
        return [case.reservation.waiter.job]
    if not state.accounts[waiter.profile.tenant].allows(
        case.option.amounts, waiter.profile.preemptible
    ):
        own = [job for job in state.holders(state.leased) if job.tenant == waiter.profile.tenant]
        return [job for job in own if case.refusal.cause is Cause.LIMIT or not job.spec.preemptible]
    busy = busy_for(board, waiter, case.option, now_s)
    opening = first_opening(board.placer, case.option, state, busy, now_s, waiter.expected_s)
    wanted = board.placer.reach(case.option)
    if opening:
        wanted = board.placer.chips_for(case.option, opening.free)
    unyielding = union(chips for _, chips in busy)
    return state.holders(wanted & unyielding) or state.holders(wanted)


def _with_priority(case: Case, refusal: Refusal) -> Refusal:
    """Adds the lowest priority that would start the job now, if there is one."""
    board, profile, now_s = case.board, case.waiter.profile, case.claims.now_s
    state, account = board.state, board.state.accounts[profile.tenant]
    if refusal.cause is Cause.RESERVATION and case.reservation:
        steps = [board.ageing().level(case.reservation.waiter) + 1]
    else:
        running = {board.priority_of(job, now_s) + 1 for job in state.holders(state.leased)}
        steps = sorted(priority for priority in running if priority > profile.priority)[:8]

    def starts(priority: int) -> bool:
        if refusal.cause is Cause.RESERVATION:
            same_tenant = (
                case.reservation and case.reservation.waiter.profile.tenant == profile.tenant
            )
            return bool(same_tenant) and len(case.claims.reservations) == 1
        raised = profile._replace(priority=priority)
        barred = partial(case.claims.barred_from_evicting, case.waiter)
        return any(
            each.greedy() for each in eviction_problems(board, raised, case.option, barred, now_s)
        )

    priority = next((p for p in steps if account.priority(p) == p and starts(p)), None)
    if priority is None:
        return refusal
    opener = "Or" if refusal.suggestion else "To start it now,"
    suggestion = f"{refusal.suggestion} {opener} raise its priority to {priority}."
    return refusal.model_copy(update={"suggestion": suggestion.strip()})


def _start_s(board: Board, ahead: list[Waiter], waiter: Waiter, now_s: float) -> float | None:
    """Start the jobs ahead in order, each as soon as it fits. Backfill can only improve on this."""
    if len(ahead) > _MOST_JOBS_FORECAST:
        return None
    started: list[_Foreseen] = []
    for each in [*ahead, waiter]:
        foreseen = _foresee(board, each, started, now_s)
        if foreseen and foreseen.start_s < UNKNOWN_S:
            started.append(foreseen)
    return started[-1].start_s if started and started[-1].waiter is waiter else None


class _Foreseen(NamedTuple):
    start_s: float
    chips: ChipSet
    waiter: Waiter
    option: Option

    @property
    def end_s(self) -> float:
        return self.start_s + self.waiter.expected_s


def _foresee(
    board: Board, waiter: Waiter, started: list[_Foreseen], now_s: float
) -> _Foreseen | None:
    state, profile, found = board.state, waiter.profile, []
    own = [
        (each.end_s, each.option.amounts, each.waiter.profile.preemptible)
        for each in started
        if each.waiter.profile.tenant == profile.tenant
    ]
    for option in profile.demand.options:
        account = state.accounts[profile.tenant]
        allowed_s = allowed_from_s(state, account, option, profile.preemptible, now_s, own)
        reach = board.placer.reach(option)
        from_s = max([allowed_s, *(each.start_s for each in started if each.chips & reach)])
        if from_s == math.inf:
            continue
        # It may hold out for a compact form, as the cycle would have it do.
        taken = [(each.end_s, each.chips) for each in started]
        if best := best_opening(board, waiter, option, from_s, also_busy=taken):
            opening, form = best
            chips = board.placer.chips_for(form, opening.free)
            found.append(_Foreseen(opening.start_s, chips, waiter, form))
    return min(found, key=lambda each: each.start_s, default=None)
