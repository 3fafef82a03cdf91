"""`myriad why`: a job's cause of waiting, the jobs in its way, and when it should start."""

import math
from collections.abc import Callable
from functools import partial
from itertools import takewhile

from myriad.resources import Cause, Explanation, Refusal
from myriad_kernel.chipset import ChipSet
from myriad_kernel.records import JobRecord
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.diagnosis import Case, closest_case
from myriad_modelbuilder.scheduling.forecast import UNKNOWN_S, Busy, allowed_from_s, first_opening
from myriad_modelbuilder.scheduling.preemption import eviction_problem
from myriad_modelbuilder.scheduling.queue import Waiter, every_waiter
from myriad_modelbuilder.scheduling.reserving import busy_for

# Forecasting costs a placement for each job ahead, and it runs while other calls wait.
_MOST_JOBS_FORECAST = 100
_MOST_BLOCKERS = 50


def explain(
    board: Board, job: JobRecord, now_s: float, may_see: Callable[[str], bool] = lambda _: True
) -> Explanation:
    known = Explanation(job_id=job.id, state=job.state, summary="", time_s=now_s)
    if (waiter := board.queue.find(job.number)) is None:
        summary = f"{job.id} is {job.state}. {job.reason}".strip()
        return known.model_copy(update={"summary": summary, "refusal": job.refusal})
    case = closest_case(board, waiter, now_s)
    order = every_waiter(board.queue, board.ageing(), partial(board.standing, now_s))
    pools = {pool for option in waiter.kind.demand.options for pool in option.pools}
    ahead = [
        other
        for other in takewhile(lambda other: other is not waiter, order)
        if any(pools.intersection(option.pools) for option in other.kind.demand.options)
    ]
    refusal = case.refusal and _with_priority(case, case.refusal)
    blockers = [blocker.id for blocker in _blockers(case, now_s) if may_see(blocker.tenant)]
    details = {
        "summary": str(refusal or "Nothing blocks it, and it is being placed."),
        "refusal": refusal,
        "blocking_jobs": tuple(blockers[:_MOST_BLOCKERS]),
        "jobs_ahead": len(ahead),
        "estimated_start_s": _start_s(board, ahead, waiter, now_s) if refusal else now_s,
    }
    return known.model_copy(update=details)


def _blockers(case: Case, now_s: float) -> list[JobRecord]:
    """The jobs that must end or start first."""
    board, state, waiter = case.board, case.board.state, case.waiter
    if case.refusal is None:
        return []
    if case.refusal.cause is Cause.RESERVATION and case.reservation:
        return [case.reservation.waiter.job]
    if not state.accounts[waiter.kind.tenant].allows(case.option.amounts, waiter.kind.preemptible):
        own = [job for job in state.holders(state.leased) if job.tenant == waiter.kind.tenant]
        return [job for job in own if case.refusal.cause is Cause.LIMIT or not job.spec.preemptible]
    busy = busy_for(board, waiter, case.option)
    opening = first_opening(board.placer, case.option, state, busy, now_s, waiter.expected_s)
    wanted = board.placer.reach(case.option)
    if opening:
        wanted = board.placer.chips_for(case.option, opening.free)
    unyielding = 0
    for _, chips in busy:
        unyielding |= chips
    return state.holders(wanted & unyielding) or state.holders(wanted)


def _with_priority(case: Case, refusal: Refusal) -> Refusal:
    """Adds the lowest priority that would start the job now, if there is one."""
    board, kind = case.board, case.waiter.kind
    state, account = board.state, board.state.accounts[kind.tenant]
    if refusal.cause is Cause.RESERVATION and case.reservation:
        steps = [board.ageing().level(case.reservation.waiter) + 1]
    else:
        running = {job.running.priority + 1 for job in state.holders(state.leased)}
        steps = sorted(priority for priority in running if priority > kind.priority)[:8]

    def starts(priority: int) -> bool:
        if refusal.cause is Cause.RESERVATION:
            same_tenant = case.reservation and case.reservation.waiter.kind.tenant == kind.tenant
            return bool(same_tenant)
        raised = kind._replace(priority=priority)
        problem = eviction_problem(state, board.placer, raised, case.option, 0, case.claims.now_s)
        return problem is not None and problem.greedy() is not None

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
    started: list[Busy] = []
    start_s = now_s
    for each in [*ahead, waiter]:
        slot = _slot(board, each, started, start_s, now_s)
        if slot is None or slot[0] >= UNKNOWN_S:
            if each is waiter:
                return None
            continue
        start_s, chips = slot
        started.append((start_s + each.expected_s, chips))
    return start_s


def _slot(
    board: Board, waiter: Waiter, started: list[Busy], not_before_s: float, now_s: float
) -> tuple[float, ChipSet] | None:
    state, kind, slots = board.state, waiter.kind, []
    for option in kind.demand.options:
        allowed_s = allowed_from_s(
            state, state.accounts[kind.tenant], option, kind.preemptible, now_s
        )
        busy = [*busy_for(board, waiter, option), *started]
        from_s = max(allowed_s, not_before_s)
        if from_s < math.inf and (
            opening := first_opening(board.placer, option, state, busy, from_s, waiter.expected_s)
        ):
            slots.append((opening.start_s, board.placer.chips_for(option, opening.free)))
    return min(slots, default=None)
