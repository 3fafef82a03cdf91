"""The few sizes of a job's range that are planned. Each costs a search for layouts."""

import math
from collections.abc import Sequence

from myriad.specs.any_job import JobSpec
from myriad.specs.jobs import TrainingSpec
from myriad.specs.real_jobs import RealJobSpec
from myriad_hwsim.topology import Pool
from myriad_hwsim.training import Layout
from myriad_modelbuilder.scheduler.planning import Candidate
from myriad_modelbuilder.scheduler.planning.space import divisors

_MOST_STEPS = 8
_MOST_POOL_SIZES = 2
# A job this large loses trays often, so it also gets sizes just below its largest.
_OFTEN_STRUCK_CHIPS = 1024
_MOST_JUST_BELOW = 4
_MOST_DIGITS = 6


def size_ladder(spec: JobSpec, choices: Sequence[tuple[Pool, ...]]) -> list[int]:
    """Ascending: its ends, round sizes between them, and the sizes of pools that end it sooner."""
    installed = {sum(pool.installed.bit_count() for pool in pools) for pools in choices}
    tray = max(pool.system.chips_per_tray for pools in choices for pool in pools)
    pins = (
        (spec.layout.tp, spec.layout.cp, spec.layout.pp) if isinstance(spec, TrainingSpec) else ()
    )
    replica = math.prod(filter(None, pins))
    unit = math.lcm(spec.segment or 1, replica)
    least, most = -(-spec.chips // unit), min(spec.most_chips, max(installed)) // unit
    if most < least:
        return [spec.chips]  # Planning it says what is wrong.
    if pins and all(pins):  # Only dp can change, and it must divide the batch.
        sizes = (replica * dp for dp in divisors(getattr(spec, "global_batch", 1)))
        fitting = [n for n in sizes if n % unit == 0 and least <= n // unit <= most]
        return _thinned(fitting) or [spec.chips]
    for digits in range(_MOST_DIGITS, 0, -1):
        between = (n for n in _round_numbers(most, digits) if n > least)
        steps = sorted(
            {least, most, *(n for n in between if n * unit < tray or not n * unit % tray)}
        )
        if len(steps) <= _MOST_STEPS:
            break
    more = sorted(chips // unit for chips in installed)[-_MOST_POOL_SIZES - 1 : -1]
    return sorted({n * unit for n in (*_thinned(steps), *more) if least <= n <= most})


def with_fewer_replicas(spec: JobSpec, candidates: Sequence[Candidate]) -> list[int]:
    """For a large simulated job: its best layouts, less the replicas that faults may take.

    The rest share the batch unevenly, as an elastic job's do. A real program is not asked to.
    """
    if not isinstance(spec, TrainingSpec) or isinstance(spec, RealJobSpec):
        return []
    steps_s: dict[int, float] = {}
    for candidate in candidates:
        layout, chips = candidate.design, candidate.shares[0][1]
        if isinstance(layout, Layout) and chips >= _OFTEN_STRUCK_CHIPS:
            each = spec.global_batch // layout.dp
            for more in range(each + 1, each + 4):
                size = chips // layout.dp * -(-spec.global_batch // more)
                if spec.chips <= size < chips and size % (spec.segment or 1) == 0:
                    step_s = candidate.step_s * more / each
                    steps_s[size] = min(step_s, steps_s.get(size, math.inf))
    return sorted(steps_s, key=steps_s.__getitem__)[:_MOST_JUST_BELOW]


def _round_numbers(most: int, digits: int) -> set[int]:
    """Those up to `most` that have no more than this many significant binary digits."""
    numbers = (n << shift for n in range(1, 1 << digits) for shift in range(most.bit_length()))
    return {n for n in numbers if n <= most}


def _thinned(sizes: list[int]) -> list[int]:
    if len(sizes) <= _MOST_STEPS:
        return sizes
    return [sizes[round(n * (len(sizes) - 1) / (_MOST_STEPS - 1))] for n in range(_MOST_STEPS)]
