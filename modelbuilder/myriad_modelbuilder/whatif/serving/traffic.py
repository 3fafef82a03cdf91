"""Requests for a simulated fleet."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Requests:
    """One entry for each request, in order of arrival."""

    arrival_s: NDArray[np.float64]
    input_tokens: NDArray[np.int64]
    output_tokens: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.arrival_s)

    @property
    def span_s(self) -> float:
        return float(self.arrival_s[-1] - self.arrival_s[0])

    @classmethod
    def steady(
        cls, rate: float, requests: int, input_tokens: int, output_tokens: int, seed: int = 0
    ) -> Self:
        """Like requests that arrive independently of each other, at exactly `rate` overall."""
        arrival_s = np.sort(np.random.default_rng(seed).uniform(0, requests / rate, requests))
        return cls(arrival_s, np.full(requests, input_tokens), np.full(requests, output_tokens))
