"""From stages, equal or not, to the time of a whole step under a 1F1B schedule."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from myriad_hwsim.training.stage import Exposed, StageTime


class StepTime(NamedTuple):
    """A step as its slowest stage spends it."""

    compute_s: float
    exposed: Exposed
    bubble_s: float

    @property
    def communication_s(self) -> float:
        return sum(self.exposed)

    @property
    def step_s(self) -> float:
        return self.compute_s + self.communication_s + self.bubble_s


def pipeline_step(
    stages: Sequence[StageTime], micro_batches: int, repeats: Sequence[int] | None = None
) -> StepTime:
    """The step of a pipeline that has `repeats[i]` stages like `stages[i]`, or one of each.

    The slowest stage works through every micro-batch, and idles while one chunk crosses each of
    the others on the way in and out. With too few micro-batches to fill the pipeline, the path
    of a single one through every stage is longer still. Then all stages sum their gradients
    and update their weights, side by side.
    """
    times_s = [stage.micro_batch_s for stage in stages]
    slowest_s = max(times_s)
    slowest = stages[times_s.index(slowest_s)]
    fill_s = -(slowest_s / slowest.chunks + slowest.fill_send_s)
    crossing_s = 0.0
    for stage, time_s, count in zip(stages, times_s, repeats or [1] * len(stages), strict=True):
        fill_s += count * (time_s / stage.chunks + stage.fill_send_s)
        crossing_s += count * time_s
    starved_s = crossing_s - slowest_s - (micro_batches - 1) * slowest_s * (1 - 1 / slowest.chunks)
    last = max(stages, key=lambda stage: stage.gradient_sync_s + stage.optimizer_s)
    tp, cp, ep, pp, dp = (micro_batches * seconds for seconds in slowest.exposed)
    return StepTime(
        compute_s=micro_batches * slowest.compute_s + last.optimizer_s,
        exposed=Exposed(tp, cp, ep, pp, dp + last.gradient_sync_s),
        bubble_s=max(0.0, fill_s, starved_s),
    )


def straggler_factor(chips: int, jitter: float) -> float:
    """How much longer the slowest of `chips` computes than a typical one.

    Slow chips have a long tail, so the worst of many grows as a power of their number.
    """
    return 1 + jitter * math.pow(chips, 1 / 3)
