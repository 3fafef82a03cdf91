"""Who may be evicted for whom, and what each eviction would cost."""

from myriad.resources import JobState
from myriad_kernel.accounts import Account
from myriad_kernel.chipset import ChipSet, union
from myriad_kernel.records import JobRecord
from myriad_kernel.state import ClusterState
from myriad_modelbuilder.placement.eviction import Eviction, Victim
from myriad_modelbuilder.placement.placer import Option, Placer
from myriad_modelbuilder.scheduling.queue import Kind

# Where equal work is lost, prefer lower priorities, then fewer chips, then fewer jobs.
_CHIP_COST = 0.01
_JOB_COST = 0.001


def evictable(state: ClusterState, kind: Kind, option: Option) -> list[JobRecord]:
    """A job may evict its own tenant's lower priorities, and other tenants' borrowing.

    Borrowers yield to any job that is within its own quota, and otherwise to higher priorities.
    Work that is within another tenant's quota is never touched.
    """
    reclaims = state.accounts[kind.tenant].covers(option.amounts)
    lent = excesses(state, kind.tenant, option)
    return [
        job
        for job in preemptible_jobs(state)
        if (job.tenant == kind.tenant and job.running.priority < kind.priority)
        or (job.tenant in lent and (reclaims or job.running.priority < kind.priority))
    ]


def preemptible_jobs(state: ClusterState) -> list[JobRecord]:
    jobs = map(state.jobs.__getitem__, state.chips_of)
    return [job for job in jobs if job.spec.preemptible and job.state is JobState.RUNNING]


def excesses(state: ClusterState, tenant: str, option: Option) -> dict[str, int]:
    """The chips that each other tenant has borrowed, where the option would run."""
    excess = {
        name: max(map(account.excess, option.pools))
        for name, account in state.accounts.items()
        if name != tenant
    }
    return {name: chips for name, chips in excess.items() if chips > 0}


def as_victims(state: ClusterState, jobs: list[JobRecord], now_s: float) -> list[Victim]:
    ranks = {p: rank for rank, p in enumerate(sorted({job.running.priority for job in jobs}))}
    victims = []
    for job in jobs:
        chips = state.chips_of[job.number]
        per_chip = job.unsaved_s(now_s) + _CHIP_COST * (1 + ranks[job.running.priority])
        victims.append(
            Victim(job.number, job.tenant, chips, chips.bit_count() * per_chip + _JOB_COST)
        )
    return victims


def eviction_problem(
    state: ClusterState,
    placer: Placer,
    kind: Kind,
    option: Option,
    barred: ChipSet,
    now_s: float,
) -> Eviction | None:
    """None when evicting everyone that the job may evict would still not start it."""
    account, reach = state.accounts[kind.tenant], placer.reach(option)
    deficit = account.shortfall(option.amounts)
    jobs = [
        job
        for job in evictable(state, kind, option)
        if state.chips_of[job.number] & reach or (deficit and job.tenant == kind.tenant)
    ]
    if not jobs or not _firm_room(account, kind, option):
        return None
    barred |= state.out_of_service(now_s)
    leaving = (n for n in state.chips_of if state.jobs[n].state is not JobState.RUNNING)
    free = state.free(now_s) | union(map(state.chips_of.__getitem__, leaving))
    if not placer.fits(
        option, (free | union(state.chips_of[job.number] for job in jobs)) & ~barred
    ):
        return None
    victims = as_victims(state, jobs, now_s)
    lent = excesses(state, kind.tenant, option)
    return Eviction(placer, option, free, victims, barred, lent, deficit)


def _firm_room(account: Account, kind: Kind, option: Option) -> bool:
    """Evictions free no room among the tenant's jobs that are not preemptible."""
    return Account(account.spec, account.firm, account.firm).allows(
        option.amounts, kind.preemptible
    )
