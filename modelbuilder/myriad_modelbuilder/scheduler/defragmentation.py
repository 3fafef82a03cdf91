"""`myriad defrag`: which running jobs to move, and moving them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from myriad.resources import Cause, Defragmentation, JobState, Move
from myriad.units import counted
from myriad_kernel.core.chipset import blocks_touched
from myriad_kernel.core.decisions import Preempt
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.placement.eviction import Eviction
from myriad_modelbuilder.scheduler.placement.moves import Defragmenter, Rearrangement
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.cache import Board
from myriad_modelbuilder.scheduler.queue.claims import Promise
from myriad_modelbuilder.scheduler.queue.diagnosis import Case, closest_case
from myriad_modelbuilder.scheduler.queue.evicting import as_victims, lost_chip_s, preemptible_jobs
from myriad_modelbuilder.scheduler.queue.lines import every_waiter
from myriad_modelbuilder.scheduler.scheduler import Scheduler


@dataclass(frozen=True)
class Defragmenting:
    """What to tell the admin, and what it takes to carry it out."""

    report: Defragmentation
    preempt: Preempt | None = None
    promises: tuple[tuple[int, Promise], ...] = ()


def plan_moves(scheduler: Scheduler, job: JobRecord | None, now_s: float) -> Defragmenting:
    """Make room for `job`, else for the first job that fragmentation blocks, else free domains."""
    board, state = scheduler.board, scheduler.board.state
    case = _fragmented_case(board, job, now_s)
    if job and case is None:
        return _nothing(job, f"Fragmentation is not what keeps {job.id} from running.")
    job = case.waiter.job if case else None
    movable = [each for each in preemptible_jobs(state) if each.may_move]
    homes = {each.number: board.profile_of(each).demand.option_of(each) for each in movable}

    def pose() -> Callable[[], Rearrangement | None]:
        problem = Eviction(
            board.placer,
            case.option if case else Option(()),
            state.free(now_s),
            as_victims(board, movable, now_s),
            barred=state.out_of_service(now_s) | state.spares | board.promised(),
        )
        defragmenter = Defragmenter(problem, homes)
        return defragmenter.make_room if case else defragmenter.free_domains

    # On a busy cluster the state moves on during the solve, so the answer is checked, not keyed.
    while True:
        way = scheduler.starter.solver.answer(("defragment", job), pose)
        if way is None:
            goal = f"make room for {job.id}" if job else "free another whole domain"
            return _nothing(job, f"No moves of preemptible jobs were found that would {goal}.")
        if _still_possible(board, way, now_s):
            break
    promises = [(v.number, Promise(homes[v.number], chips)) for v, chips in way.moves.items()]
    if case:
        promises.append((case.waiter.job.number, Promise(case.option, way.cleared)))
    moved = tuple(state.jobs[victim.number] for victim in way.moves)
    preempt = Preempt(moved, "Moved to gather free chips.")
    return Defragmenting(_report(board, job, way, now_s), preempt, tuple(promises))


def _fragmented_case(board: Board, job: JobRecord | None, now_s: float) -> Case | None:
    if job:
        waiters = [waiter for waiter in [board.queue.find(job.number)] if waiter]
    else:
        order = every_waiter(board.queue, board.ageing(), partial(board.standing, now_s))
        waiters = [waiter for waiter in order if waiter is board.queue.lines[waiter.profile].head]
    cases = (closest_case(board, waiter, now_s) for waiter in waiters)
    return next((c for c in cases if c.refusal and c.refusal.cause is Cause.TOPOLOGY), None)


def _still_possible(board: Board, way: Rearrangement, now_s: float) -> bool:
    state = board.state
    vacated = 0
    for victim in way.moves:
        if state.chips_of.get(victim.number) != victim.chips:
            return False
        if state.jobs[victim.number].state is not JobState.RUNNING:
            return False
        vacated |= victim.chips
    usable = (state.free(now_s) | vacated) & ~board.promised()
    return not any(chips & ~usable for chips in (way.cleared, *way.moves.values()))


def _nothing(job: JobRecord | None, summary: str) -> Defragmenting:
    return Defragmenting(Defragmentation(job_id=job.id if job else "", summary=summary))


def _report(
    board: Board, job: JobRecord | None, way: Rearrangement, now_s: float
) -> Defragmentation:
    state, inventory = board.state, board.state.inventory
    moves = tuple(
        Move(
            job_id=state.jobs[victim.number].id,
            chips=chips.bit_count(),
            from_trays=inventory.tray_names(victim.chips),
            to_trays=inventory.tray_names(chips),
            lost_chip_s=lost_chip_s(state.jobs[victim.number], now_s),
        )
        for victim, chips in way.moves.items()
    )
    domains = sum(
        len(list(blocks_touched(inventory.within(name, way.cleared), pool.system.chips_per_domain)))
        for name, pool in inventory.pools.items()
    )
    gain = f"start {job.id}" if job else f"free {counted(domains, 'whole domain')}"
    return Defragmentation(
        job_id=job.id if job else "",
        summary=f"{counted(len(moves), 'move')} to {gain}.",
        moves=moves,
        lost_chip_s=sum(move.lost_chip_s for move in moves),
    )
