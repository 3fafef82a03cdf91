"""Real jobs need the nodes' cores, memory and GPUs as well as chips."""

from collections.abc import Sequence
from dataclasses import replace

from myriad.resources import Cause, JobState, Refusal
from myriad.units import counted
from myriad_kernel.chipset import union
from myriad_kernel.decisions import Preempt
from myriad_kernel.host import Resources, Room, Slot, Workers
from myriad_kernel.records import Gang, JobRecord
from myriad_kernel.state import workers_on
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.placement.slots import choose_slots
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.claims import Promise
from myriad_modelbuilder.scheduling.evicting import covered_jobs, evictable
from myriad_modelbuilder.scheduling.queue import Waiter
from myriad_modelbuilder.scheduling.shortage import shortage


def hosted_jobs(board: Board) -> list[JobRecord]:
    return list(dict.fromkeys(map(board.state.holder_of.__getitem__, board.state.hosted)))


def has_room(board: Board, waiter: Waiter, option: Option) -> bool:
    """Whether the nodes can take the job's workers now, without delaying a job ahead of it."""
    return option.host is None or _room_for(board, waiter).holds(option.host)


def will_have_room(board: Board, waiter: Waiter, option: Option) -> bool:
    """The same, once the workers that have been told to stop are gone."""
    return option.host is None or (_room_for(board, waiter) + _leaving(board)).holds(option.host)


def slots_for(board: Board, waiter: Waiter, gangs: Sequence[Gang]) -> tuple[Slot, ...]:
    job = waiter.job
    if not job.is_real:
        return ()
    replicas = [node for lease in job.working_leases for node in lease.nodes]
    room, workers = _room_for(board, waiter), workers_on(job, gangs)
    return choose_slots(workers, room, apart_from=replicas if job.is_resizable else None)


def beyond_capacity(capacity: Room, options: Sequence[Option]) -> Refusal | None:
    """Why a job's workers would not fit even on idle nodes."""
    fewest = min((o.host for o in options if o.host), key=lambda each: each.count, default=None)
    if fewest is None or capacity.holds(fewest):
        return None
    return _too_little(fewest, capacity, is_all=True)


def keep_room(board: Board, waiter: Waiter) -> None:
    """Smaller jobs must not starve the first that waits, unless only a cancel could help it."""
    ending = (job for job in hosted_jobs(board) if job.is_leaving or not job.is_resizable)
    free_then = sum((_held_by(board, job) for job in ending), board.state.host_free)
    fitting = (o.host for o in waiter.profile.demand.options if o.host and free_then.holds(o.host))
    if board.host_kept is None and (needs := next(fitting, None)):
        board.host_kept = (waiter.job, Room.taken(needs.each, choose_slots(needs, free_then)))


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
            return Preempt(tuple(victims), f"Preempted by {waiter.job.id}, for room on a node.")
    return None


def host_refusal(board: Board, waiter: Waiter, option: Option) -> Refusal | None:
    if option.host is None or has_room(board, waiter, option):
        return None
    capacity = board.state.host_capacity
    if not capacity.holds(option.host):
        return _too_little(option.host, capacity, is_all=True)
    if board.host_kept and board.state.host_free.holds(option.host):
        message = f"the free room for workers is kept for {board.host_kept[0].id}, ahead of it."
        return Refusal(cause=Cause.HOST, message=message)
    room = _room_for(board, waiter).nodes
    free = Room({node: room[node] for node in capacity.nodes})
    return _too_little(option.host, free, is_all=False)


def _too_little(workers: Workers, room: Room, *, is_all: bool) -> Refusal:
    """It may be that the GPUs would do, if only their parts could be added up."""
    summed = Room({name: _as_one_gpu(left) for name, left in room.nodes.items()})
    needed, fitting = workers.each.milligpus, room.fitting(workers)
    if not needed or not summed.holds(Workers(_as_one_gpu(workers.each), workers.count)):
        return shortage(workers, room, is_all=is_all)
    in_all = sum(left.milligpus for left in summed.nodes.values())
    return Refusal(
        cause=Cause.HOST,
        message=(
            f"it needs {needed / 1000:g} GPU{'s' * (needed > 1000)} for each worker. The "
            f"{in_all / 1000:g} {'in all' if is_all else 'free'} are split among devices, and have "
            f"room for {fitting:,} of its {counted(workers.count, 'worker')}."
        ),
        needed=workers.count,
        available=fitting,
        suggestion="Lower its `gpus`" + ("." if is_all else ", or cancel another real job."),
    )


def _as_one_gpu(resources: Resources) -> Resources:
    in_all = sum(max(share, 0) for share in resources.milligpus_by_device)
    return replace(resources, milligpus_by_device=(in_all,))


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


def _room_for(board: Board, waiter: Waiter) -> Room:
    """What is free, less what has been promised to others or is kept for one."""
    room, promises = board.state.host_free, board.promises
    for number, promise in promises.items():
        if (workers := promise.option.host) and number != waiter.job.number:
            room -= Room.taken(workers.each, choose_slots(workers, room + _leaving(board)))
    if board.host_kept and waiter.job.number not in promises:
        job, kept = board.host_kept
        if job is not waiter.job and job.number not in promises:
            room -= kept
    return room


def _held_by(board: Board, job: JobRecord) -> Room:
    leases = job.working_leases if job.state is JobState.RUNNING else job.open_leases
    return sum((board.state.hosted[lease.epoch] for lease in leases), Room())


def _leaving(board: Board) -> Room:
    state = board.state
    stopping = (
        needs
        for epoch, needs in state.hosted.items()
        if not state.working_under(epoch) and not state.holder_of[epoch].is_halted
    )
    return sum(stopping, Room())
