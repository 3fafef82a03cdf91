"""Which size each of a few jobs takes: a knapsack with one choice for each job, for CP-SAT."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from myriad_kernel.core.accounts import Amounts

_BUDGET_S = 0.05
_VALUE_SCALE = 100_000

# For each job, the index of its choice.
Picks = tuple[int, ...]


class Bound(NamedTuple):
    """On the chips that some of the jobs take together, in one pool or in all."""

    jobs: tuple[int, ...]
    chips: int
    pool: str | None = None


@dataclass(frozen=True)
class Shape:
    """All of a problem but its values, which drift with time."""

    numbers: tuple[int, ...]
    # For each job. The first choice leaves it as it is, running or waiting.
    choices: tuple[tuple[Amounts, ...], ...]
    at_most: tuple[Bound, ...]
    # These hold unless all other jobs stay as they are.
    at_least: tuple[Bound, ...]
    # The waiting jobs, of which none starts unless those before it do.
    queue: tuple[int, ...]
    first_must_start: bool

    def allows(self, picks: Picks) -> bool:
        def taken(bound: Bound) -> int:
            return sum(chips_in(self.choices[job][picks[job]], bound.pool) for job in bound.jobs)

        def others_stay(bound: Bound) -> bool:
            return not any(pick for job, pick in enumerate(picks) if job not in bound.jobs)

        starts = [bool(picks[job]) for job in self.queue]
        return (
            all(taken(bound) <= bound.chips for bound in self.at_most)
            and all(taken(bound) >= bound.chips or others_stay(bound) for bound in self.at_least)
            and starts == sorted(starts, reverse=True)
            and (not self.first_must_start or starts[0])
        )


@dataclass(frozen=True)
class Problem:
    shape: Shape
    values: Sequence[Sequence[float]]

    def evident(self) -> Picks | None:
        """Each job's own best, if there is room for all of those."""
        shape, picks = self.shape, []
        for job, values in enumerate(self.values):
            first = int(shape.first_must_start and job == shape.queue[0])
            picks.append(max(range(first, len(values)), key=values.__getitem__))
        return tuple(picks) if shape.allows(tuple(picks)) else None

    def solve(self) -> tuple[Shape, Picks | None]:
        """The shape comes back too, since the state may have moved on by then."""
        from ortools.sat.python import cp_model

        from myriad_modelbuilder.scheduler.cpsat import solve

        shape, model = self.shape, cp_model.CpModel()
        takes = [[model.new_bool_var("") for _ in choices] for choices in shape.choices]

        def taken(bound: Bound) -> Any:
            pairs = (zip(takes[job], shape.choices[job], strict=True) for job in bound.jobs)
            return sum(take * chips_in(it, bound.pool) for each in pairs for take, it in each)

        for each in takes:
            model.add_exactly_one(each)
        for bound in shape.at_most:
            model.add(taken(bound) <= bound.chips)
        for bound in shape.at_least:
            for other in (job for job in range(len(takes)) if job not in bound.jobs):
                model.add(taken(bound) >= bound.chips).only_enforce_if(~takes[other][0])
        for earlier, later in pairwise(shape.queue):
            model.add_implication(takes[earlier][0], takes[later][0])
        if shape.first_must_start:
            model.add(takes[shape.queue[0]][0] == 0)
        # On a tie, nothing changes.
        model.maximize(
            sum(
                take * (round(value * _VALUE_SCALE) - bool(index))
                for each, values in zip(takes, self.values, strict=True)
                for index, (take, value) in enumerate(zip(each, values, strict=True))
            )
        )
        if (solver := solve(model, _BUDGET_S)) is None:
            return shape, None
        return shape, tuple([solver.value(take) for take in each].index(1) for each in takes)


def chips_in(amounts: Amounts, pool: str | None = None) -> int:
    return sum(chips for name, chips in amounts if pool in (None, name))
