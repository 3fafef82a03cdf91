"""Turning "this job may have these chips" into a decision to start it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from myriad_kernel.core.chipset import ChipSet, union
from myriad_kernel.core.decisions import Grow, Start
from myriad_kernel.core.records import Gang, JobRecord
from myriad_kernel.core.uplinks import running_traffic
from myriad_modelbuilder.scheduler.placement.placer import Option
from myriad_modelbuilder.scheduler.placement.predicted import Choice, Chooser, Neighbours
from myriad_modelbuilder.scheduler.planning import with_totals
from myriad_modelbuilder.scheduler.queue.cache import Board
from myriad_modelbuilder.scheduler.queue.checkpoint_policy import safeguards_for, startup_s
from myriad_modelbuilder.scheduler.queue.demand import length_s
from myriad_modelbuilder.scheduler.queue.hosting import slots_for
from myriad_modelbuilder.scheduler.queue.lines import Waiter
from myriad_modelbuilder.scheduler.solver import Solver

# Options that fit, each with the chips that it may use.
Offers = Sequence[tuple[Option, ChipSet]]


@dataclass
class SolverRecord:
    """How CP-SAT has fared against its greedy hint."""

    solves: int = 0
    wins: int = 0
    total_gain: float = 0.0

    def add(self, gain: float) -> None:
        self.solves += 1
        self.wins += gain > 1e-6
        self.total_gain += gain


@dataclass
class Starter:
    solver: Solver
    record: SolverRecord = field(default_factory=SolverRecord)

    def start(self, board: Board, waiter: Waiter, offers: Offers, priority: int) -> Start | Grow:
        job, spec, policy = waiter.job, waiter.job.spec, board.state.spec.policy
        if job.lacks_replicas:
            gang = _replica(board, job, *offers[0])
            return Grow(job, gang, slots_for(board, waiter, (gang,)))
        if waiter.profile.demand.workload is None:
            placements = (board.placer.place(option, chips) for option, chips in offers)
            gangs = min(placements, key=_domains) if len(offers) > 1 else next(placements)
            whole_s, safeguards = length_s(spec, math.nan), safeguards_for(spec, None, policy)
            slots = slots_for(board, waiter, gangs)
            return Start(job, gangs, whole_s, priority, safeguards, slots=slots)
        choice, pools = self._choose(board, waiter, offers), board.state.inventory.pools
        if choice.solver_gain is not None:
            self.record.add(choice.solver_gain)
        return Start(
            job,
            choice.gangs,
            length_s(spec, choice.plan.step_s),
            priority,
            safeguards_for(spec, choice.plan, policy),
            startup_s(job),
            plan=with_totals(choice.plan, spec, pools),
            runner_up=choice.runner_up and with_totals(choice.runner_up, spec, pools),
            traffic=choice.traffic,
        )

    def _choose(self, board: Board, waiter: Waiter, offers: Offers) -> Choice:
        state, workload = board.state, waiter.profile.demand.workload

        def pose() -> Callable[[], Choice]:
            assert workload is not None
            traffic = running_traffic(state)
            chips = {number: state.chips_of[number].bit_count() for number in traffic}
            return Chooser(board.placer, workload, offers, Neighbours(traffic, chips)).choose

        # An answer that was worked out before other jobs took the chips is asked for again.
        allowed = union(chips & board.placer.reach(option) for option, chips in offers)
        while True:
            choice = self.solver.answer((waiter.job.number, waiter.profile.demand), pose)
            if not union(map(board.placer.chips_of, choice.gangs)) & ~allowed:
                return choice


def _replica(board: Board, job: JobRecord, option: Option, chips: ChipSet) -> Gang:
    """In a cabinet that holds none of the job's other replicas, where it can be."""
    taken = board.state.inventory.widened(board.state.chips_of.get(job.number, 0), "cabinet")
    apart = chips & ~taken
    return board.placer.place(option, apart if board.placer.fits(option, apart) else chips)[0]


def _domains(gangs: tuple[Gang, ...]) -> int:
    return sum(len(share.counts_by(share.domain_chips)) for gang in gangs for share in gang)
