"""Divides work among parts that wait for each other, with CP-SAT."""

from collections.abc import Sequence
from typing import NamedTuple

_TICKS = 1_000_000  # in the longest time of any portion
_BUDGET_S = 1.0


class Portion(NamedTuple):
    """One way for a part to take between `least` and `most` units of the work."""

    least: int
    most: int
    pace_s: float  # the step takes the largest of these,
    tail_s: float = 0.0  # then the largest of these,
    own_s: float = 0.0  # and the sum of these


def divide(
    work: int, parts: Sequence[Sequence[Portion]], hint: Sequence[int] | None = None
) -> list[int] | None:
    """The index of one portion for each part, so that they do all the work in the least time."""
    if not all(parts):
        return None
    from ortools.sat.python import cp_model

    from myriad_modelbuilder.scheduler.cpsat import solve

    model = cp_model.CpModel()
    taken = [[model.new_bool_var("") for _ in portions] for portions in parts]
    tick_s = max(max(portion[2:]) for portions in parts for portion in portions) / _TICKS

    pairs = [pair for part in zip(taken, parts, strict=True) for pair in zip(*part, strict=True)]

    def largest(field: str) -> cp_model.IntVar:
        # Limited to the times that occur. Over a plain range, the solver gains one tick at a time.
        ticks = [round(getattr(portion, field) / tick_s) for _, portion in pairs]
        bound = model.new_int_var_from_domain(cp_model.Domain.from_values(ticks), field)
        for (flag, _), least in zip(pairs, ticks, strict=True):
            model.add(bound >= least).only_enforce_if(flag)
        return bound

    for flags in taken:
        model.add_exactly_one(flags)
    model.add(sum(portion.least * flag for flag, portion in pairs) <= work)
    model.add(sum(portion.most * flag for flag, portion in pairs) >= work)
    own = sum(round(portion.own_s / tick_s) * flag for flag, portion in pairs)
    model.minimize(largest("pace_s") + largest("tail_s") + own)
    for flags, hinted in zip(taken, hint or (), strict=False):
        for index, flag in enumerate(flags):
            model.add_hint(flag, index == hinted)

    if (solver := solve(model, _BUDGET_S)) is None:
        return None if hint is None else list(hint)
    return [[solver.value(flag) for flag in flags].index(1) for flags in taken]
