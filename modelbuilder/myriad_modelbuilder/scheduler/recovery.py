"""The part of a cycle that comes before the queue: getting jobs past their faults."""

from collections.abc import Iterable, Iterator

from myriad.resources import JobState
from myriad_hwsim.faults.closed_form import mttf_s
from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Decision, Preempt, Requeue, Shrink
from myriad_kernel.core.records import JobRecord
from myriad_kernel.core.state import keeps_workers
from myriad_modelbuilder.scheduler.placement.eviction import Eviction
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.scheduler.queue.damaged_job import DamagedJob, Repair
from myriad_modelbuilder.scheduler.queue.guard import with_backoff
from myriad_modelbuilder.scheduler.queue.preemption import (
    covered_jobs,
    evict_for,
    evict_for_each,
    eviction_problem,
)
from myriad_modelbuilder.scheduler.solver import Solver


class Recovery:
    def __init__(self, cache: SchedulerCache, solver: Solver, now_s: float) -> None:
        self._cache = cache
        self._state = cache.state
        self._solver = solver
        self._now_s = now_s
        # More urgent jobs that nothing can repair, and that so give way to any that they could.
        self._stuck: list[JobRecord] = []

    def run(self) -> Iterator[Decision]:
        """Halted jobs go first: owners before borrowers, then by priority and age."""
        cache, state = self._cache, self._state
        ailing = state.health.ailing | state.health.unpowered
        jobs = {
            *map(state.jobs.__getitem__, cache.degraded),
            *(state.holders(ailing) if ailing else ()),
        }
        halted = [job for job in jobs if job.is_halted]
        owned = covered_jobs(cache, {job.tenant for job in halted}) if halted[1:] else set()
        in_order = sorted(
            jobs,
            key=lambda j: (not j.is_halted, j.number not in owned, -j.running.priority, j.number),
        )
        for index, job in enumerate(in_order):
            if not cache.backoff.is_paused(job):
                yield from with_backoff(
                    cache, job, self._handle(job, in_order[index + 1 :]), self._now_s
                )
            overdue = job.is_halted and self._now_s >= cache.recovery_deadline_s(job)
            if overdue and cache.backoff.is_paused(job):
                yield Requeue(job, "It could not be resumed in time, so it is queued again.")
                cache.update(job, self._now_s)

    def _handle(self, job: JobRecord, less_urgent: list[JobRecord]) -> Iterator[Decision]:
        decision: Decision | None = None
        if not job.is_resizable and any(lease.is_on_machines for lease in job.open_leases):
            # Its processes must start again anyway, and so may start anywhere.
            decision = Requeue(job, "Queued again.") if job.is_halted else None
        elif job.is_halted:
            decision = self._recover(self._damaged(job), less_urgent)
        elif job.is_resizable:
            decision = self._leave_ailing_trays(job)
        elif job.state is JobState.RUNNING and job.may_move:
            decision = self._improve(self._damaged(job))
        if decision:
            yield decision
            self._cache.update(job, self._now_s)

    def _recover(self, damaged: DamagedJob, less_urgent: list[JobRecord]) -> Decision | None:
        job = damaged.job
        if not self._state.spec.policy.warm_spares and damaged.chips & self._state.health.down:
            return Requeue(job, "Queued again.")
        if replace := self._replace_what_failed(damaged):
            return replace
        overdue = self._now_s >= self._cache.recovery_deadline_s(job)
        if not overdue and self._awaits_stops(damaged):
            return None
        return (
            self._take_from_halted(damaged, [*reversed(less_urgent), *reversed(self._stuck)])
            or (None if overdue else self._evict_for(damaged))
            or self._give_up_or_wait(damaged, overdue)
        )

    def _replace_what_failed(self, damaged: DamagedJob) -> Decision | None:
        free = self._free(damaged.job) if self._state.spec.policy.warm_spares else 0
        if not (best := damaged.best(free)).rate:
            return None
        self._cache.nominations.pop(damaged.job.number, None)
        replace = damaged.decision(best)
        if keeps_workers(damaged.job, replace.gangs):
            return replace
        return Requeue(damaged.job, "Queued again, since it would need more workers.")

    def _awaits_stops(self, damaged: DamagedJob) -> bool:
        """Whether chips whose trays have yet to confirm a stop would repair it."""
        leaving = self._leaving()
        return bool(leaving and damaged.best(self._free(damaged.job) | leaving).rate)

    def _take_from_halted(self, damaged: DamagedJob, others: list[JobRecord]) -> Decision | None:
        soon_free = self._free(damaged.job) | self._leaving()
        for other in (other for other in others if other.is_halted):
            healthy = self._state.chips_of[other.number] & ~self._state.out_of_service(self._now_s)
            if damaged.best(soon_free | healthy).rate:
                return Requeue(other, f"Gave way to {damaged.job.id}, which lost trays too.")
        return None

    def _give_up_or_wait(self, damaged: DamagedJob, overdue: bool) -> Decision | None:
        if not overdue and not self._waiting_is_pointless(damaged):
            self._stuck.append(damaged.job)
            return None
        self._cache.nominations.pop(damaged.job.number, None)
        why = "No trays came free in time" if overdue else "Waiting for trays would not help"
        return Requeue(damaged.job, f"{why}, so it is queued again.")

    def _improve(self, damaged: DamagedJob) -> Decision | None:
        """Leave ailing trays, grow back, or bring displaced groups home, if that pays."""
        job, attempt, state = damaged.job, damaged.job.running, self._state
        if not state.spec.policy.warm_spares or not attempt.speed:
            return None
        free, unusable = self._free(job), damaged.chips & state.health.unusable
        home = union(map(state.gang_chips, attempt.home))
        circumstances = (damaged.chips, unusable, free if unusable else free & home)
        if damaged.seen == circumstances:
            return None
        damaged.seen = circumstances
        best = damaged.best(free)
        before, after = ((it.chips & damaged.ailing).bit_count() for it in (damaged, best))
        if best.rate and (after < before or self._is_worth_its_pause(damaged, best)):
            replace = damaged.decision(best)
            return replace if keeps_workers(job, replace.gangs) else None
        return None

    def _leave_ailing_trays(self, job: JobRecord) -> Decision | None:
        """One replica at a time, and only while there are chips for it to come back on."""
        cache, health = self._cache, self._state.health
        leases = self._state.leases_on(job, health.ailing | health.unpowered)
        if not leases or job.lacks_replicas:
            return None
        options = cache.demands.of_replica(job).options
        if any(
            cache.placer.fits(option, cache.free(self._now_s, job.tenant)) for option in options
        ):
            return Shrink(job, (leases[0],), "Moving a replica off a failing tray.")
        return None

    def _is_worth_its_pause(self, damaged: DamagedJob, best: Repair) -> bool:
        """The gain lasts until the job ends, or until the next fault restarts it anyway."""
        job, attempt = damaged.job, damaged.job.running
        gain = best.rate * attempt.displacement / attempt.active_share - 1
        next_fault_s = mttf_s(job.chips, self._state.spec.policy.expected_failure_rate)
        return gain * min(attempt.pace.finish_s - self._now_s, next_fault_s) > damaged.pause_s(best)

    def _evict_for(self, damaged: DamagedJob) -> Preempt | None:
        """Clear trays in the domains that lost them, or room elsewhere for whole groups."""
        cache, inventory, job = self._cache, self._state.inventory, damaged.job
        down = damaged.chips & self._state.health.down
        pools = [pool for pool in damaged.option.pools if inventory.within(pool, down)]
        profile = cache.profile_of(job)
        reclaims = all(self._state.accounts[job.tenant].excess(pool) <= 0 for pool in pools)

        def problem(wants: Iterable[tuple[str, ChipRequest]], within: ChipSet) -> Eviction | None:
            barred = inventory.all & ~within
            return eviction_problem(
                cache, profile, Option(tuple(wants)), reclaims, barred, self._now_s
            )

        anywhere = problem(
            ((p, want) for p in pools if (want := damaged.missing(p))), inventory.all
        )
        at_home = [
            problem([(pool, ChipRequest((down & domain).bit_count()))], domain)
            for pool in pools
            for domain in inventory.blocks(down & inventory.chips_in[pool], "domain")
            if (self._free(job) & domain).bit_count() < (down & domain).bit_count()
        ]
        if len(at_home) > 1 and all(at_home):
            return evict_for_each(cache, self._solver, job, list(filter(None, at_home)))
        ways = [anywhere, *at_home] if len(at_home) == 1 else [anywhere]
        return evict_for(cache, self._solver, job, list(filter(None, ways)))

    def _waiting_is_pointless(self, damaged: DamagedJob) -> bool:
        """It could start afresh at once, or others wait and no job will end in time to help."""
        cache, job = self._cache, damaged.job
        own = damaged.chips & ~self._state.out_of_service(self._now_s, job.tenant)
        usable = (self._free(job) | own) & ~self._state.spares
        if any(
            cache.placer.fits(option, usable) for option in cache.profile_of(job).demand.options
        ):
            return True
        deadline_s = cache.recovery_deadline_s(job)
        ending = (end_s for number, (end_s, _) in cache.busy.items() if number != job.number)
        return bool(cache.queue.buckets) and all(end_s > deadline_s for end_s in ending)

    def _damaged(self, job: JobRecord) -> DamagedJob:
        damage = self._cache.damage
        if job.number not in damage:
            demand = self._cache.profile_of(job).demand
            damage[job.number] = DamagedJob(
                self._state, job, demand.option_of(job), demand.workload
            )
        return damage[job.number]

    def _free(self, job: JobRecord) -> ChipSet:
        """Spares included, and whatever is reserved: a recovery goes before any start."""
        others = (p.chips for number, p in self._cache.nominations.items() if number != job.number)
        state = self._state
        # A job that cannot be stopped must not move to chips that will be another tenant's.
        booked = (
            state.hold_chips[hold.number]
            for hold in (() if job.can_give_way else state.holds.values())
            if hold.booking and not state.is_booked_for(hold, job.tenant)
        )
        return state.free(self._now_s, job.tenant) & ~union(others) & ~union(booked)

    def _leaving(self) -> ChipSet:
        return self._cache.leaving() & ~self._state.out_of_service(self._now_s)
