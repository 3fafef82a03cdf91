"""Effective training time under Poisson failures, with a spare always free."""

import math

CHIPS_PER_NODE = 8
DAY_S = 86400.0

RATES = {"rsc-2": 2.34, "llama3": 3.79, "infinitehbd": 4.20, "rsc-1": 6.50}
"""Published failures per 1,000 eight-chip node-days."""


def mttf_s(chips: int, rate: float) -> float:
    """The mean time between failures, at `rate` per 1,000 eight-chip node-days."""
    return 1000 * CHIPS_PER_NODE * DAY_S / (chips * rate) if chips * rate else math.inf


def best_interval_s(stall_s: float, mttf_s: float) -> float:
    """The checkpoint interval that balances stalls against repeated work."""
    return math.sqrt(2 * stall_s * mttf_s) if stall_s else 0.0


def effective_time(mttf_s: float, down_s: float, interval_s: float, stall_s: float) -> float:
    """The share of time not lost, where `down_s` is detection, rescheduling and start-up.

    It is a first-order form, good while a failure costs far less than `mttf_s`.
    """
    running = max(1 - (down_s + interval_s / 2) / mttf_s, 0.0)
    return running * interval_s / (interval_s + stall_s) if stall_s else running
