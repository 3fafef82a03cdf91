"""`myriad defrag`: which running jobs to move, and moving them."""

from collections.abc import Callable
from dataclasses import dataclass

from myriad.resources import Cause, Defragmentation, JobState, Move
from myriad.units import counted
from myriad_kernel.core.chipset import blocks_touched
from myriad_kernel.core.decisions import Preempt
from myriad_kernel.core.records import JobRecord
from myriad_modelbuilder.scheduler.placement.defragmenter import Defragmenter, MovePlan
from myriad_modelbuilder.scheduler.placement.eviction import Eviction
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.claims import Nomination
from myriad_modelbuilder.scheduler.queue.diagnosis import WaitDiagnosis, diagnose
from myriad_modelbuilder.scheduler.queue.order import jobs_in_order
from myriad_modelbuilder.scheduler.queue.preemption import as_victims, lost_chip_s, preemptible_jobs
from myriad_modelbuilder.scheduler.scheduler import Scheduler


@dataclass(frozen=True)
class Proposal:
    """What to tell the admin, and what it takes to carry it out."""

    report: Defragmentation
    preempt: Preempt | None = None
    nominations: tuple[tuple[int, Nomination], ...] = ()


def plan_moves(scheduler: Scheduler, job: JobRecord | None, now_s: float) -> Proposal:
    """Make room for `job`, else for the first job that fragmentation blocks, else free domains."""
    cache, state = scheduler.cache, scheduler.cache.state
    wait = _fragmented_wait(cache, job, now_s)
    if job and wait is None:
        return _nothing(job, f"Fragmentation is not what keeps {job.id} from running.")
    job = wait.pending.job if wait else None
    movable = [each for each in preemptible_jobs(state) if each.may_move]
    homes = {each.number: cache.profile_of(each).demand.option_of(each) for each in movable}

    def build() -> Callable[[], MovePlan | None]:
        problem = Eviction(
            cache.placer,
            wait.option if wait else Option(()),
            state.free(now_s),
            as_victims(cache, movable, now_s),
            barred=state.out_of_service(now_s) | state.spares | cache.nominated(),
        )
        defragmenter = Defragmenter(problem, homes)
        return defragmenter.make_room if wait else defragmenter.free_domains

    # On a busy cluster the state moves on during the solve, so the answer is checked, not keyed.
    while True:
        way = scheduler.starter.solver.answer(("defragment", job), build)
        if way is None:
            goal = f"make room for {job.id}" if job else "free another whole domain"
            return _nothing(job, f"No moves of preemptible jobs were found that would {goal}.")
        if _still_possible(cache, way, now_s):
            break
    nominations = [(v.number, Nomination(homes[v.number], chips)) for v, chips in way.moves.items()]
    if wait:
        nominations.append((wait.pending.job.number, Nomination(wait.option, way.cleared)))
    moved = tuple(state.jobs[victim.number] for victim in way.moves)
    preempt = Preempt(moved, "Moved to gather free chips.")
    return Proposal(_report(cache, job, way, now_s), preempt, tuple(nominations))


def _fragmented_wait(
    cache: SchedulerCache, job: JobRecord | None, now_s: float
) -> WaitDiagnosis | None:
    if job:
        queued = [pending for pending in [cache.queue.find(job.number)] if pending]
    else:
        order = jobs_in_order(cache, cache.ageing(), now_s)
        queued = [
            pending for pending in order if pending is cache.queue.buckets[pending.profile].head
        ]
    waits = (diagnose(cache, pending, now_s) for pending in queued)
    return next((c for c in waits if c.refusal and c.refusal.cause is Cause.TOPOLOGY), None)


def _still_possible(cache: SchedulerCache, way: MovePlan, now_s: float) -> bool:
    state = cache.state
    vacated = 0
    for victim in way.moves:
        if state.chips_of.get(victim.number) != victim.chips:
            return False
        if state.jobs[victim.number].state is not JobState.RUNNING:
            return False
        vacated |= victim.chips
    usable = (state.free(now_s) | vacated) & ~cache.nominated()
    return not any(chips & ~usable for chips in (way.cleared, *way.moves.values()))


def _nothing(job: JobRecord | None, summary: str) -> Proposal:
    return Proposal(Defragmentation(job_id=job.id if job else "", summary=summary))


def _report(
    cache: SchedulerCache, job: JobRecord | None, way: MovePlan, now_s: float
) -> Defragmentation:
    state, inventory = cache.state, cache.state.inventory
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
