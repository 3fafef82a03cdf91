"""The part of a cycle that comes before the queue: getting jobs past their faults."""

from collections.abc import Iterable, Iterator

from myriad.resources import JobState
from myriad_hwsim.faults.closed_form import mttf_s
from myriad_kernel.chipset import ChipSet, union
from myriad_kernel.decisions import Decision, Preempt, Requeue, Shrink
from myriad_kernel.records import JobRecord
from myriad_modelbuilder.placement.eviction import Eviction
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.placement.room import Want
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.evicting import (
    covered_jobs,
    evict_for,
    evict_for_each,
    eviction_problem,
)
from myriad_modelbuilder.scheduling.solver import Solver
from myriad_modelbuilder.scheduling.treatment import Arrangement, Patient


class Recovery:
    def __init__(self, board: Board, solver: Solver, now_s: float) -> None:
        self._board = board
        self._state = board.state
        self._solver = solver
        self._now_s = now_s
        # More urgent jobs that nothing can mend, and that so give way to any that they could.
        self._stuck: list[JobRecord] = []

    def run(self) -> Iterator[Decision]:
        """Halted jobs go first: owners before borrowers, then by priority and age."""
        board, state = self._board, self._state
        ailing = state.health.ailing | state.health.unpowered
        jobs = {
            *map(state.jobs.__getitem__, board.hurt),
            *(state.holders(ailing) if ailing else ()),
        }
        halted = [job for job in jobs if job.is_halted]
        owned = covered_jobs(board, {job.tenant for job in halted}) if halted[1:] else set()
        in_order = sorted(
            jobs,
            key=lambda j: (not j.is_halted, j.number not in owned, -j.running.priority, j.number),
        )
        for index, job in enumerate(in_order):
            decision: Decision | None = None
            if job.is_halted:
                decision = self._revive(self._patient(job), in_order[index + 1 :])
            elif job.is_resizable:
                decision = self._leave_ailing_trays(job)
            elif job.state is JobState.RUNNING:
                decision = self._improve(self._patient(job))
            if decision:
                yield decision
                board.note(job, self._now_s)

    def _revive(self, patient: Patient, less_urgent: list[JobRecord]) -> Decision | None:
        job = patient.job
        if not self._state.spec.policy.warm_spares and patient.chips & self._state.health.down:
            return Requeue(job, "Queued again.")
        if replace := self._replace_what_failed(patient):
            return replace
        overdue = self._now_s >= self._board.recovery_deadline_s(job)
        if not overdue and self._awaits_stops(patient):
            return None
        return (
            self._take_from_halted(patient, [*reversed(less_urgent), *reversed(self._stuck)])
            or (None if overdue else self._evict_for(patient))
            or self._give_up_or_wait(patient, overdue)
        )

    def _replace_what_failed(self, patient: Patient) -> Decision | None:
        free = self._free(patient.job) if self._state.spec.policy.warm_spares else 0
        if not (best := patient.best(free)).rate:
            return None
        self._board.promises.pop(patient.job.number, None)
        return patient.decision(best)

    def _awaits_stops(self, patient: Patient) -> bool:
        """Whether chips whose trays have yet to confirm a stop would mend it."""
        leaving = self._leaving()
        return bool(leaving and patient.best(self._free(patient.job) | leaving).rate)

    def _take_from_halted(self, patient: Patient, others: list[JobRecord]) -> Decision | None:
        soon_free = self._free(patient.job) | self._leaving()
        for other in (other for other in others if other.is_halted):
            healthy = self._state.chips_of[other.number] & ~self._state.out_of_service(self._now_s)
            if patient.best(soon_free | healthy).rate:
                return Requeue(other, f"Gave way to {patient.job.id}, which lost trays too.")
        return None

    def _give_up_or_wait(self, patient: Patient, overdue: bool) -> Decision | None:
        if not overdue and not self._waiting_is_pointless(patient):
            self._stuck.append(patient.job)
            return None
        self._board.promises.pop(patient.job.number, None)
        why = "No trays came free in time" if overdue else "Waiting for trays would not help"
        return Requeue(patient.job, f"{why}, so it is queued again.")

    def _improve(self, patient: Patient) -> Decision | None:
        """Leave ailing trays, grow back, or bring displaced groups home, if that pays."""
        job, attempt, state = patient.job, patient.job.running, self._state
        if not state.spec.policy.warm_spares or not attempt.speed:
            return None
        free, troubled = self._free(job), patient.chips & state.health.unusable
        home = union(map(state.gang_chips, attempt.home))
        circumstances = (patient.chips, troubled, free if troubled else free & home)
        if patient.seen == circumstances:
            return None
        patient.seen = circumstances
        best = patient.best(free)
        eased = (best.chips & patient.ailing).bit_count() < (
            patient.chips & patient.ailing
        ).bit_count()
        return (
            patient.decision(best) if best.rate and (eased or self._pays(patient, best)) else None
        )

    def _leave_ailing_trays(self, job: JobRecord) -> Decision | None:
        """One replica at a time, and only while there are chips for it to come back on."""
        board, health = self._board, self._state.health
        leases = self._state.leases_on(job, health.ailing | health.unpowered)
        if not leases or job.lacks_replicas:
            return None
        options = board.demands.of_replica(job).options
        if any(board.placer.fits(option, board.free(self._now_s)) for option in options):
            return Shrink(job, (leases[0],), "Moving a replica off a failing tray.")
        return None

    def _pays(self, patient: Patient, best: Arrangement) -> bool:
        """The gain lasts until the job ends, or until the next fault restarts it anyway."""
        job, attempt = patient.job, patient.job.running
        gain = best.rate * attempt.displacement / attempt.active_share - 1
        next_fault_s = mttf_s(job.spec.chips, self._state.spec.policy.expected_failure_rate)
        return gain * min(attempt.pace.finish_s - self._now_s, next_fault_s) > patient.pause_s(best)

    def _evict_for(self, patient: Patient) -> Preempt | None:
        """Clear trays in the domains that lost them, or room elsewhere for whole groups."""
        board, inventory, job = self._board, self._state.inventory, patient.job
        down = patient.chips & self._state.health.down
        pools = [pool for pool in patient.option.pools if inventory.within(pool, down)]
        profile = board.profile_of(job)
        reclaims = all(self._state.accounts[job.tenant].excess(pool) <= 0 for pool in pools)

        def problem(wants: Iterable[tuple[str, Want]], within: ChipSet) -> Eviction | None:
            barred = inventory.all & ~within
            return eviction_problem(
                board, profile, Option(tuple(wants)), reclaims, barred, self._now_s
            )

        anywhere = problem(
            ((p, want) for p in pools if (want := patient.missing(p))), inventory.all
        )
        at_home = [
            problem([(pool, Want((down & domain).bit_count()))], domain)
            for pool in pools
            for domain in inventory.blocks(down & inventory.chips_in[pool], "domain")
            if (self._free(job) & domain).bit_count() < (down & domain).bit_count()
        ]
        if len(at_home) > 1 and all(at_home):
            return evict_for_each(board, self._solver, job, list(filter(None, at_home)))
        ways = [anywhere, *at_home] if len(at_home) == 1 else [anywhere]
        return evict_for(board, self._solver, job, list(filter(None, ways)))

    def _waiting_is_pointless(self, patient: Patient) -> bool:
        """It could start afresh at once, or others wait and no job will end in time to help."""
        board, job = self._board, patient.job
        own = patient.chips & ~self._state.out_of_service(self._now_s)
        usable = (self._free(job) | own) & ~self._state.spares
        if any(
            board.placer.fits(option, usable) for option in board.profile_of(job).demand.options
        ):
            return True
        deadline_s = board.recovery_deadline_s(job)
        ending = (end_s for number, (end_s, _) in board.busy.items() if number != job.number)
        return bool(board.queue.lines) and all(end_s > deadline_s for end_s in ending)

    def _patient(self, job: JobRecord) -> Patient:
        patients = self._board.patients
        if job.number not in patients:
            demand = self._board.profile_of(job).demand
            patients[job.number] = Patient(self._state, job, demand.option_of(job), demand.workload)
        return patients[job.number]

    def _free(self, job: JobRecord) -> ChipSet:
        """Spares included, and whatever is reserved: a recovery goes before any start."""
        others = (p.chips for number, p in self._board.promises.items() if number != job.number)
        return self._state.free(self._now_s) & ~union(others)

    def _leaving(self) -> ChipSet:
        return self._board.leaving() & ~self._state.out_of_service(self._now_s)
