"""Forecasts for a replay, which has no other process and must give the same result each time."""

from dataclasses import astuple
from weakref import WeakKeyDictionary

from myriad_kernel.core.state import ClusterState
from myriad_modelbuilder.scheduler.forecast.simulation import Forecast, run_forward
from myriad_modelbuilder.scheduler.forecast.snapshot import ClusterSnapshot
from myriad_modelbuilder.scheduler.queue.cache import SchedulerCache

_MOST_STEPS = 4_000
# A replay's result explains many jobs at one moment.
_latest: WeakKeyDictionary[ClusterState, tuple[object, Forecast]] = WeakKeyDictionary()


def forecast_in_process(cache: SchedulerCache, now_s: float) -> Forecast:
    state = cache.state
    events = sum(job.events for job in state.jobs.values())
    hardware = (state.leased, state.health.unusable, state.host, *state.holds)
    moment = (now_s, astuple(state.counters), events, hardware)
    if state not in _latest or _latest[state][0] != moment:
        _latest[state] = moment, run_forward(ClusterSnapshot.of(cache, now_s), _MOST_STEPS)
    return _latest[state][1]
