"""Groups of chips, cut at the edges of the scale-up domains."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Crews:
    """A crew is the two or more members of one group that share a domain.

    The crews of all groups lie end to end in flat arrays, so that a fabric can study thousands of
    them with a few `reduceat` calls.
    """

    chips: Ints
    """Pool chip numbers, ascending within each crew."""
    starts: Ints
    """Where each crew begins in `chips`."""
    sizes: Ints
    job_chips: Ints
    """Every chip that the job holds, ascending."""
    overlap: int
    """The most groups to which one chip sends at once."""

    def job_chips_in(self, domain: int, chips_per_domain: int) -> Ints:
        first = domain * chips_per_domain
        low, high = np.searchsorted(self.job_chips, (first, first + chips_per_domain))
        return self.job_chips[low:high]

    def members_in(self, domain: int, chips_per_domain: int) -> list[list[int]]:
        """The crews of one domain, as domain-local chips."""
        here = self.chips[self.starts] // chips_per_domain == domain
        return [
            (self.chips[start : start + size] % chips_per_domain).tolist()
            for start, size in zip(self.starts[here], self.sizes[here], strict=True)
        ]


def run_starts(values: Ints, row_length: int | None = None) -> Ints:
    """Where each run of equal values begins. A new row always begins a run."""
    is_start = np.empty(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    is_start[:: row_length or len(values)] = True
    return is_start.nonzero()[0]


def run_sizes(starts: Ints, total: int) -> Ints:
    sizes = np.empty_like(starts)
    np.subtract(starts[1:], starts[:-1], out=sizes[:-1])
    sizes[-1] = total - starts[-1]
    return sizes
