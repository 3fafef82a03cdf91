"""Real jobs need the host's cores, memory and GPUs as well as chips."""

from myriad.resources import Cause, JobState, Refusal
from myriad_kernel.chipset import union
from myriad_kernel.decisions import Preempt
from myriad_kernel.host import Resources
from myriad_kernel.records import JobRecord
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.claims import Promise
from myriad_modelbuilder.scheduling.evicting import covered_jobs, evictable
from myriad_modelbuilder.scheduling.queue import Waiter
from myriad_modelbuilder.scheduling.shortage import shortage


def hosted_jobs(board: Board) -> list[JobRecord]:
    return list(dict.fromkeys(map(board.state.holder_of.__getitem__, board.state.hosted)))


def has_room(board: Board, waiter: Waiter, option: Option) -> bool:
    """Whether the host can take the job's workers now, without delaying a job ahead of it."""
    return option.host is None or _room_for(board, waiter).holds(option.host)


def will_have_room(board: Board, waiter: Waiter, option: Option) -> bool:
    """The same, once the workers that have been told to stop are gone."""
    return option.host is None or (_room_for(board, waiter) + _leaving(board)).holds(option.host)


def keep_room(board: Board, waiter: Waiter) -> None:
    """Smaller jobs must not starve the first that waits, unless only a cancel could help it."""
    ending = (job for job in hosted_jobs(board) if job.is_leaving or not job.is_resizable)
    free_then = sum((_held_by(board, job) for job in ending), board.state.host_free)
    fitting = (o.host for o in waiter.profile.demand.options if o.host and free_then.holds(o.host))
    if board.host_kept is None and (needs := next(fitting, None)):
        board.host_kept = (waiter.job, needs)


def evict_from_host(
    board: Board, waiter: Waiter, options: list[Option], now_s: float
) -> Preempt | None:
    """By the rules for chips: the least important jobs go, and only if that starts this one."""
    state = board.state
    if board.promises or any(will_have_room(board, waiter, option) for option in options):
        return None
    for option in options:
        victims = _victims(board, waiter, option, now_s)
        chips = board.free(now_s) | union(state.chips_of[job.number] for job in victims)
        chips &= ~(state.spares | state.out_of_service(now_s))
        if victims and board.placer.fits(option, chips):
            promise = Promise(option, board.placer.chips_for(option, chips))
            board.promises[waiter.job.number] = promise
            return Preempt(tuple(victims), f"Preempted by {waiter.job.id}, for room on the host.")
    return None


def host_refusal(board: Board, waiter: Waiter, option: Option) -> Refusal | None:
    if option.host is None or has_room(board, waiter, option):
        return None
    if board.host_kept and board.state.host_free.holds(option.host):
        message = f"the host's free room is kept for {board.host_kept[0].id}, which is ahead of it."
        return Refusal(cause=Cause.HOST, message=message)
    short = shortage(option.host, _room_for(board, waiter))
    return Refusal(
        cause=Cause.HOST,
        message=f"its workers need {short.needed_text}, and the host has {short.left_text} free.",
        needed=short.needed,
        available=short.left,
        suggestion=f"Cancel another real job, or submit this one with a lower `{short.field}`.",
    )


def _victims(board: Board, waiter: Waiter, option: Option, now_s: float) -> list[JobRecord]:
    """None unless they would make room, and none that could be spared."""
    assert option.host is not None
    profile, room = waiter.profile, _room_for(board, waiter) + _leaving(board)
    reclaims = board.state.accounts[profile.tenant].covers(option.amounts)
    jobs = [job for job in evictable(board, profile, option, reclaims, now_s) if job.is_real]
    covered = covered_jobs(board, {job.tenant for job in jobs} - {profile.tenant})
    victims = [job for job in jobs if job.number not in covered]
    room = sum((_held_by(board, job) for job in victims), room)
    if not room.holds(option.host):
        return []
    for job in sorted(victims, key=lambda j: (-board.priority_of(j, now_s), -j.unsaved_s(now_s))):
        if (without := room - _held_by(board, job)).holds(option.host):
            room = without
            victims.remove(job)
    return victims


def _room_for(board: Board, waiter: Waiter) -> Resources:
    claims = {number: promise.option.host for number, promise in board.promises.items()}
    if board.host_kept and waiter.job.number not in claims:
        claims[board.host_kept[0].number] = board.host_kept[1]
    others = (needs for number, needs in claims.items() if needs and number != waiter.job.number)
    return board.state.host_free - sum(others, Resources())


def _held_by(board: Board, job: JobRecord) -> Resources:
    leases = job.working_leases if job.state is JobState.RUNNING else job.open_leases
    return sum((board.state.hosted[lease.epoch] for lease in leases), Resources())


def _leaving(board: Board) -> Resources:
    state = board.state
    stopping = (
        needs
        for epoch, needs in state.hosted.items()
        if not state.working_under(epoch) and not state.holder_of[epoch].is_halted
    )
    return sum(stopping, Resources())
