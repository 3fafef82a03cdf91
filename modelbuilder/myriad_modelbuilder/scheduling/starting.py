"""Turning "this job may have these chips" into a decision to start it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from myriad_kernel.chipset import ChipSet, union
from myriad_kernel.decisions import Start
from myriad_kernel.records import Gang
from myriad_kernel.uplinks import running_traffic
from myriad_modelbuilder.placement.placer import Option
from myriad_modelbuilder.placement.predicted import Choice, Chooser, Neighbours
from myriad_modelbuilder.planning import with_totals
from myriad_modelbuilder.scheduling.board import Board
from myriad_modelbuilder.scheduling.demand import length_s
from myriad_modelbuilder.scheduling.queue import Waiter
from myriad_modelbuilder.scheduling.solver import Solver

# Options that fit, each with the chips that it may use.
Rooms = Sequence[tuple[Option, ChipSet]]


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

    def start(self, board: Board, waiter: Waiter, rooms: Rooms, priority: int) -> Start:
        job, spec = waiter.job, waiter.job.spec
        if waiter.kind.demand.workload is None:
            placements = (board.placer.place(option, chips) for option, chips in rooms)
            gangs = min(placements, key=_domains) if len(rooms) > 1 else next(placements)
            return Start(job, gangs, length_s(spec, math.nan), priority)
        choice, pools = self._choose(board, waiter, rooms), board.state.inventory.pools
        if choice.solver_gain is not None:
            self.record.add(choice.solver_gain)
        return Start(
            job,
            choice.gangs,
            length_s(spec, choice.plan.step_s),
            priority,
            plan=with_totals(choice.plan, spec, pools),
            runner_up=choice.runner_up and with_totals(choice.runner_up, spec, pools),
            traffic=choice.traffic,
        )

    def _choose(self, board: Board, waiter: Waiter, rooms: Rooms) -> Choice:
        state, workload = board.state, waiter.kind.demand.workload

        def pose() -> Callable[[], Choice]:
            assert workload is not None
            traffic = running_traffic(state)
            chips = {number: state.chips_of[number].bit_count() for number in traffic}
            return Chooser(board.placer, workload, rooms, Neighbours(traffic, chips)).choose

        # An answer that was worked out before other jobs took the chips is asked for again.
        allowed = union(chips & board.placer.reach(option) for option, chips in rooms)
        while True:
            choice = self.solver.answer((waiter.job.number, waiter.kind.demand), pose)
            if not union(map(board.placer.chips_of, choice.gangs)) & ~allowed:
                return choice


def _domains(gangs: tuple[Gang, ...]) -> int:
    return sum(len(share.counts_by(share.domain_chips)) for gang in gangs for share in gang)
