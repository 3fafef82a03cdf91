"""What the chips were doing at each moment of a replay."""

from array import array
from dataclasses import dataclass

import numpy as np

from myriad_kernel.core.chipset import ChipSet
from myriad_kernel.core.writes import Writes
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache
from myriad_modelbuilder.whatif.replay.engine import Replay

_STEPS = 200


@dataclass(frozen=True)
class Timeline:
    """Mean chips in each of a fixed number of equal steps, however long the replay."""

    step_s: float
    leased: list[float]
    # Free, and of use to a waiting job but for their shape.
    stranded: list[float]
    # Neither leased nor free: broken, held, or kept as spares.
    withheld: list[float]
    # Asked for by the jobs that wait.
    queued: list[float]


class Recorder:
    """An observer that notes each moment's chips. Its work does not grow with the queue."""

    def __init__(self) -> None:
        self._moments = array("d")

    def __call__(self, replay: Replay, writes: Writes) -> None:
        state, cache = replay.state, replay.scheduler.cache
        leased, free = state.leased.bit_count(), state.free(replay.now_s) & ~state.spares
        withheld = state.inventory.count - leased - free.bit_count()
        queued = sum(p.demand.chips * len(bucket.jobs) for p, bucket in cache.queue.buckets.items())
        stranded = _stranded(cache, free) if queued and free else 0
        self._moments.extend((replay.now_s, leased, stranded, withheld, queued))

    def timeline(self, end_s: float) -> Timeline:
        if not end_s:
            return Timeline(0.0, [], [], [], [])
        times_s, *series = np.frombuffer(self._moments).reshape(-1, 5).T
        times_s = np.append(times_s, end_s)
        edges_s, step_s = np.linspace(0, end_s, _STEPS + 1), end_s / _STEPS
        means = []
        for chips in series:
            chip_s = np.append(0.0, np.cumsum(chips * np.diff(times_s)))
            means.append((np.diff(np.interp(edges_s, times_s, chip_s)) / step_s).round(6).tolist())
        return Timeline(step_s, *means)


def _stranded(cache: SchedulerCache, free: ChipSet) -> int:
    """The free chips that waiting jobs would take, largest first, if shape did not matter."""
    state, buckets, most = cache.state, cache.queue.buckets, free.bit_count()
    small_enough = {profile.demand for profile in buckets if profile.demand.chips <= most}
    misfits = {d for d in small_enough if not any(cache.placer.fits(o, free) for o in d.options)}
    if not misfits:
        return 0
    left = {pool: (free & own).bit_count() for pool, own in state.inventory.chips_in.items()}
    for profile in sorted(
        (p for p in buckets if p.demand in misfits), key=lambda p: -p.demand.chips
    ):
        jobs = len(buckets[profile].jobs)
        for option in profile.demand.options:
            if state.account_of(profile).allows(option.amounts, profile.preemptible):
                taken = min(jobs, *(left[pool] // chips for pool, chips in option.amounts))
                jobs -= taken
                for pool, chips in option.amounts:
                    left[pool] -= taken * chips
    return most - sum(left.values())
