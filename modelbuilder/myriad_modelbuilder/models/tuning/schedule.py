"""What each step trains on, and how fast. Both follow from the step, so a run resumes anywhere."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from myriad.specs.real_jobs import FinetuneSpec

_WARM_UP_SHARE = 0.1
_MOST_WARM_UP_STEPS = 100


class Schedule:
    """Steps count from 1. Epochs run into each other, so every batch is full."""

    def __init__(self, spec: FinetuneSpec, rows: int) -> None:
        assert spec.learning_rate
        self._peak_rate = spec.learning_rate
        self._seed = spec.seed
        self._rows = rows
        self.batch_rows = min(spec.global_batch, rows)
        self.steps = spec.steps or math.ceil((spec.epochs or 1) * rows / self.batch_rows)

    def rows_at(self, step: int) -> list[int]:
        draws = range((step - 1) * self.batch_rows, step * self.batch_rows)
        places = (divmod(draw, self._rows) for draw in draws)
        return [int(_shuffled(self._rows, self._seed, epoch)[place]) for epoch, place in places]

    def rows_used(self) -> list[int]:
        return list(_shuffled(self._rows, self._seed, 0)[: self.steps * self.batch_rows].tolist())

    def learning_rate_at(self, step: int) -> float:
        """A straight line up to the peak, and another that reaches zero after the last step."""
        warm_up = min(math.ceil(_WARM_UP_SHARE * self.steps), _MOST_WARM_UP_STEPS)
        falling = (self.steps + 1 - step) / (self.steps + 1 - warm_up)
        return self._peak_rate * min(step / warm_up, falling)


@lru_cache(maxsize=1)
def _shuffled(rows: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(rows)
