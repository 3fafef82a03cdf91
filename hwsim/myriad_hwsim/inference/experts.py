"""How a batch of tokens falls on experts whose popularity follows a gamma distribution."""

import math
from statistics import NormalDist

from myriad_hwsim.models import Experts


def touched_share(experts: Experts, tokens: float, skew: float) -> float:
    """The share of experts that get any token, and whose weights must therefore be read."""
    missed_by_one = 1 - experts.active / experts.count
    if missed_by_one == 0:
        return 1.0
    later_visits = -math.log(missed_by_one) * max(0.0, tokens - 1)
    return 1 - missed_by_one * math.pow(1 + later_visits * skew**2, -1 / skew**2)


def busiest_over_mean(ep: int, variance: float) -> float:
    """The expected largest of `ep` loads, each with mean 1 and this variance."""
    deviations = NormalDist().inv_cdf((ep - 0.375) / (ep + 0.25))  # Blom's approximation
    return min(ep, 1 + deviations * math.sqrt(variance))


def read_imbalance(experts: Experts, ep: int, touched: float) -> float:
    """How many more experts than the mean the busiest group has to read."""
    return min(1 / touched, busiest_over_mean(ep, (1 - touched) / (touched * experts.count / ep)))


def token_imbalance(experts: Experts, ep: int, tokens: float, skew: float) -> float:
    """How many more tokens than the mean the busiest group gets, by chance and by popularity."""
    return busiest_over_mean(ep, ep / (tokens * experts.active) + skew**2 * ep / experts.count)
