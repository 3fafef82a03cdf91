"""The part of a cycle that comes before the queue: getting jobs past their faults."""

from collections.abc import Iterator

from myriad.resources import JobState
from myriad_hwsim.faults.closed_form import mttf_s
from myriad_kernel.chipset import ChipSet, blocks_touched, span, union
from myriad_kernel.decisions import Decision, Preempt, Requeue, Shrink
from myriad_kernel.records import JobRecord
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.placement.room import Want
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.evicting import evict_for, eviction_problem
from myriad_modelbuilder.scheduling.solver import Solver
from myriad_modelbuilder.scheduling.treatment import Arrangement, Patient


class Recovery:
    def __init__(self, board: Board, solver: Solver, now_s: float) -> None:
        self._board = board
        self._state = board.state
        self._solver = solver
        self._now_s = now_s

    def run(self) -> Iterator[Decision]:
        """Halted jobs go first, by priority and then age."""
        board, state = self._board, self._state
        ailing = state.health.ailing | state.health.unpowered
        jobs = {
            *map(state.jobs.__getitem__, board.hurt),
            *(state.holders(ailing) if ailing else ()),
        }
        in_order = sorted(jobs, key=lambda j: (not j.is_halted, -j.running.priority, j.number))
        for index, job in enumerate(in_order):
            if job.is_halted:
                decision = self._revive(self._patient(job), in_order[index + 1 :])
            elif job.is_resizable:
                decision = self._leave_ailing_trays(job)
            else:
                decision = (
                    self._improve(self._patient(job)) if job.state is JobState.RUNNING else None
                )
            if decision:
                yield decision
                board.note(job, self._now_s)

    def _revive(self, patient: Patient, less_urgent: list[JobRecord]) -> Decision | None:
        job, policy = patient.job, self._state.spec.policy
        if not policy.warm_spares and patient.chips & self._state.health.down:
            return Requeue(job, "Queued again.")
        if (best := patient.best(self._free(job) if policy.warm_spares else 0)).rate:
            self._board.promises.pop(job.number, None)
            return patient.decision(best)
        soon_free = self._free(job) | self._leaving()
        overdue = self._now_s >= self._board.recovery_deadline_s(job)
        if not overdue and soon_free != self._free(job) and patient.best(soon_free).rate:
            return None  # Trays have yet to confirm a stop.
        for other in reversed([other for other in less_urgent if other.is_halted]):
            healthy = self._state.chips_of[other.number] & ~self._state.out_of_service(self._now_s)
            if patient.best(soon_free | healthy).rate:
                return Requeue(other, f"Gave way to {job.id}, which lost trays too.")
        if not overdue and (preempt := self._evict_for(patient)):
            return preempt
        if overdue or self._waiting_is_pointless(patient):
            self._board.promises.pop(job.number, None)
            return Requeue(job, "No trays came free in time, so it is queued again.")
        return None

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
        """Clear trays in the domain that lost them, or room elsewhere for whole groups."""
        board, inventory = self._board, self._state.inventory
        down = patient.chips & self._state.health.down
        pools = [pool for pool in patient.option.pools if inventory.within(pool, down)]
        anywhere = Option(tuple((p, want) for p in pools if (want := patient.missing(p))))
        ways = [(anywhere, 0)]
        size = inventory.pools[pools[0]].system.chips_per_domain
        domains = list(blocks_touched(inventory.within(pools[0], down), size))
        if len(pools) == len(domains) == 1:
            there = inventory.across(pools[0], span(domains[0] * size, (domains[0] + 1) * size))
            ways.append((Option(((pools[0], Want(down.bit_count())),)), inventory.all & ~there))
        profile = board.profile_of(patient.job)
        account = self._state.accounts[profile.tenant]
        reclaims = all(account.excess(pool) <= 0 for pool in pools)
        problems = [
            eviction_problem(board, profile, option, reclaims, barred, self._now_s)
            for option, barred in ways
        ]
        return evict_for(board, self._solver, patient.job, list(filter(None, problems)))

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
