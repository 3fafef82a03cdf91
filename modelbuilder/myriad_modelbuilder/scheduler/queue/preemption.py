"""Who may be evicted for whom, what each eviction would cost, and asking for the cheapest."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

from myriad.resources import JobState
from myriad_kernel.core.accounts import Account, Overrun
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Preempt
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.placement.eviction import Eviction, Victim, cheapest_eviction
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.borrowing import Borrowers, coverage
from myriad_modelbuilder.scheduler.queue.buckets import JobProfile
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.checkpoint_policy import startup_s
from myriad_modelbuilder.scheduler.queue.claims import Nomination
from myriad_modelbuilder.scheduler.solver import Solver

# Where equal work is lost, prefer lower priorities, then fewer chips, then fewer jobs.
_CHIP_COST = 0.01
_JOB_COST = 0.001


def evictable(
    cache: SchedulerCache,
    profile: JobProfile,
    option: Option,
    borrowers: Borrowers,
    reclaims: bool,
    now_s: float,
) -> list[JobRecord]:
    """A job may evict its own user's lower priorities, and other tenants' borrowing.

    Borrowers yield to any job that `reclaims` its own quota, and to one within the quota of a group
    that they are not in. Otherwise they yield to higher priorities.
    """
    state = cache.state
    lender = state.accounts[profile.tenant].lender(option.amounts)

    def yields(job: JobRecord) -> bool:
        if not (profile.may_preempt_own(job) or borrowers.borrows(job)):
            return False
        if job.tenant != profile.tenant and (
            reclaims or (lender and not state.accounts[job.tenant].is_in(lender))
        ):
            return True
        return cache.priority_of(job, now_s) < profile.priority

    return list(filter(yields, preemptible_jobs(state)))


def covered_jobs(cache: SchedulerCache, tenants: Collection[str]) -> set[int]:
    """The jobs that their own tenant's quota covers."""
    jobs = cache.state.jobs
    return {n for n, keys in coverage(cache.state, tenants).items() if jobs[n].tenant in keys}


def preemptible_jobs(state: ClusterState) -> list[JobRecord]:
    jobs = map(state.jobs.__getitem__, state.chips_of)
    return [job for job in jobs if job.spec.preemptible and job.state is JobState.RUNNING]


def _own_chips(state: ClusterState, job: JobRecord) -> ChipSet:
    return state.chips_of[job.number] & ~state.shared.led_by_others(job)


def lost_chip_s(job: JobRecord, now_s: float) -> float:
    """What stopping a running job costs: its unsaved work, and starting it again."""
    return job.chips * job.spec.gangs * (job.unsaved_s(now_s) + startup_s(job))


def as_victims(
    cache: SchedulerCache, jobs: list[JobRecord], now_s: float, borrowers: Borrowers | None = None
) -> list[Victim]:
    priorities = {job.number: cache.priority_of(job, now_s) for job in jobs}
    ranks = {priority: rank for rank, priority in enumerate(sorted(set(priorities.values())))}
    victims = []
    for job in jobs:
        chips = _own_chips(cache.state, job)
        tie_break = chips.bit_count() * _CHIP_COST * (1 + ranks[priorities[job.number]]) + _JOB_COST
        cost = lost_chip_s(job, now_s) + tie_break
        debts = (
            (borrowers.keys_of(job), borrowers.covering(job))
            if borrowers
            else ((), frozenset[str]())
        )
        victims.append(Victim(job.number, chips, cost, *debts))
    return victims


def eviction_problems(
    cache: SchedulerCache,
    profile: JobProfile,
    option: Option,
    barred: Callable[[bool], ChipSet],
    now_s: float,
) -> Iterator[Eviction]:
    """The ways in which evictions might start a waiting job.

    It reclaims if it is within its quota, or would be without some of its tenant's lesser jobs.
    `barred` gives the chips that it must leave alone, when it reclaims and when it does not.
    """
    state, account = cache.state, cache.state.account_of(profile)
    # Evictions free no room among the jobs that are not preemptible.
    if not account.firm_only().allows(option.amounts, profile.preemptible):
        return
    could_reclaim = Account(account.spec).covers(option.amounts)
    ways = [True] if account.covers(option.amounts) else [False, True][: 1 + could_reclaim]
    for reclaims in ways:
        overruns = account.overruns(option.amounts, within_quota=reclaims)
        off_limits = barred(reclaims) | state.spares
        if problem := eviction_problem(
            cache, profile, option, reclaims, off_limits, now_s, overruns
        ):
            yield problem


def eviction_problem(
    cache: SchedulerCache,
    profile: JobProfile,
    option: Option,
    reclaims: bool,
    barred: ChipSet,
    now_s: float,
    overruns: Sequence[Overrun] = (),
) -> Eviction | None:
    """None when evicting everyone that the job may evict would still not start it."""
    state, placer, inventory = cache.state, cache.placer, cache.state.inventory
    borrowers = Borrowers(state, profile.tenant, option.pools)
    jobs = evictable(cache, profile, option, borrowers, reclaims, now_s)
    deficits = []
    for over in overruns:
        held = union(state.chips_of[it.number] for it in jobs if over.counts(state.account_of(it)))
        deficits.append((held & inventory.chips_in.get(over.pool or "", held), over.chips))
    useful = placer.reach(option) | union(scope for scope, _ in deficits)
    jobs = [job for job in jobs if _own_chips(state, job) & useful]
    if not jobs or any(scope.bit_count() < count for scope, count in deficits):
        return None
    barred |= state.out_of_service(now_s, profile.tenant)
    free = state.free(now_s, profile.tenant) | cache.leaving()
    at_most = free | union(_own_chips(state, job) for job in jobs)
    if not placer.fits(option, at_most & ~barred):
        return None
    victims = as_victims(cache, jobs, now_s, borrowers)
    return Eviction(placer, option, free, victims, barred, borrowers.excess, deficits)


def evict_for(
    cache: SchedulerCache,
    solver: Solver,
    job: JobRecord,
    problems: Sequence[Eviction],
    question: str = "evict",
) -> Preempt | None:
    """Solve the cheapest of the problems, and nominate the chips that it clears for the job."""
    # One eviction at a time: until its job starts, the accounts do not show what it is owed.
    if cache.nominations or not problems:
        return None
    while found := solver.answer(
        (question, job.number), lambda: partial(cheapest_eviction, problems)
    ):
        # The state may have moved on during the solve. If the victims no longer do, ask again.
        numbers = {victim.number for victim in found}
        for problem in problems:
            victims = [victim for victim in problem.victims if victim.number in numbers]
            if victims and problem.works(victims):
                return _nominate(cache, job, [problem], victims)
    return None


def evict_for_each(
    cache: SchedulerCache, solver: Solver, job: JobRecord, problems: Sequence[Eviction]
) -> Preempt | None:
    """The same for problems that must all be solved, each in a domain of its own."""
    while not cache.nominations:
        found = solver.answer(
            ("evict each", job.number), lambda: partial(_cheapest_of_each, problems)
        )
        if not found:
            return None
        victims = _numbered(problems, found)
        if all(problem.works(victims) for problem in problems):
            return _nominate(cache, job, problems, victims)
    return None


def _nominate(
    cache: SchedulerCache, job: JobRecord, problems: Sequence[Eviction], victims: list[Victim]
) -> Preempt:
    freed = problems[0].free | union(victim.chips for victim in victims)
    chips = union(cache.placer.chips_for(p.option, freed & ~p.barred) for p in problems)
    cache.nominations[job.number] = Nomination(problems[0].option, chips)
    jobs = [cache.state.jobs[victim.number] for victim in victims]
    jobs += cache.state.shared.working_on(union(victim.chips for victim in victims))
    return Preempt(tuple(dict.fromkeys(jobs)), f"Preempted by {job.id}.")


def _cheapest_of_each(problems: Sequence[Eviction]) -> set[int]:
    """Together, the victims must still take no tenant below its quota."""
    numbers = {victim.number for problem in problems for victim in problem.cheapest() or ()}
    victims = _numbered(problems, numbers)
    return numbers if all(problem.works(victims) for problem in problems) else set()


def _numbered(problems: Sequence[Eviction], numbers: set[int]) -> list[Victim]:
    each = (victim for problem in problems for victim in problem.victims)
    return list({victim.number: victim for victim in each if victim.number in numbers}.values())
