"""Start estimates, against the starts that really follow."""

import pickle
import random

import pytest

from myriad.specs.cluster import HoldSpec
from myriad_modelbuilder.scheduler.explanation import explain
from myriad_modelbuilder.scheduler.forecast.simulation import run_forward
from myriad_modelbuilder.scheduler.forecast.snapshot import ClusterSnapshot
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.engine import Replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario
from tests.builders import HOUR, MINUTE, Played, cluster, gang, train
from tests.modelbuilder.whatif.replay.test_histories import random_scenario


def estimates_and_events(played):
    """Each waiting job's estimate, and then all that happens."""
    waiting = [job for job in played.state.jobs.values() if job.is_waiting]
    estimates = {job.number: played.why(job.spec.name).estimated_start_s for job in waiting}
    events = []
    played.run(lambda _, writes: events.extend(writes.events))
    return estimates, events


def first_starts(events, numbers):
    starts = {event.job: event.time_s for event in reversed(events) if event.type == "started"}
    return {number: starts.get(number) for number in numbers}


def test_estimates_are_the_true_starts_in_random_histories():
    compared, met = 0, set()
    for seed in range(25):
        rng = random.Random(seed)
        scenario, now_s = random_scenario(rng), rng.randrange(2 * HOUR, 12 * HOUR)
        scenario["jobs"] = [job for job in scenario["jobs"] if job["at"] <= now_s]
        played = Played(**scenario, until=now_s)
        if seed % 2:  # Announced too late for the running jobs to keep clear of it.
            hold = HoldSpec(
                targets=["a/tray-0..3"], mode="maintenance", starts_in=600, duration=HOUR
            )
            played.kernel.add_hold(hold, now_s)
            played.go(until=now_s)
        waiting = (job for job in played.state.jobs.values() if job.is_waiting)
        met |= {played.why(job.spec.name).refusal.cause for job in waiting}
        estimates, events = estimates_and_events(played)
        assert estimates == pytest.approx(first_starts(events, estimates)), f"seed {seed}"
        compared += len(estimates)
        met |= {event.message.split()[0] for event in events if event.type == "preempted"}
    assert compared > 100
    assert met >= {"reservation", "quota", "limit", "maintenance", "Preempted", "Stopped"}


def test_a_job_that_will_be_backfilled_is_not_told_to_wait_for_those_ahead():
    jobs = [gang("long", 8, "11h"), gang("brief", 8, "10m"), gang("big", 16, "30m")]
    played = Played(cluster(16), [*jobs, gang("small", 8, "1h")], until=0)
    why = played.why("small")
    assert (why.jobs_ahead, why.estimated_start_s) == (1, 10 * MINUTE)
    assert "No job is submitted, changed or cancelled." in why.assumptions
    played.go()
    assert played["small"].start_s == 10 * MINUTE


def test_model_jobs_slowed_and_halted_ones_are_followed_too():
    jobs = [train(f"t{n}", 16, steps=4_000) for n in range(5)]
    faults = [
        {"at": "1m", "target": "a/tray-0", "kind": "slow_chip"},
        {"at": "8m", "target": "a/tray-2"},
    ]
    for now_s in (7 * MINUTE, 9 * MINUTE):
        so_far = faults[: 1 + (now_s > 8 * MINUTE)]
        played = Played(cluster(32), jobs, until=now_s, faults=so_far)
        estimates, events = estimates_and_events(played)
        assert len(estimates) >= 3
        assert estimates == pytest.approx(first_starts(events, estimates))


def test_a_forecast_changes_nothing():
    def everything():
        cache = played.scheduler.cache
        return pickle.dumps((played.state, cache))

    played = Played(**random_scenario(random.Random(1)), until=8 * HOUR)
    before = everything()
    assert any(
        run_forward(ClusterSnapshot.of(played.scheduler.cache, played.now_s)).starts_s.values()
    )
    assert everything() == before


@pytest.mark.parametrize("limit", [{"most_steps": 20}, {"most_cpu_s": 0}])
def test_work_is_bounded_and_jobs_beyond_it_are_told_so(limit):
    played = Played(cluster(8), [gang(f"j{n}", 8) for n in range(40)], until=0)
    cache = played.scheduler.cache
    forecast = run_forward(ClusterSnapshot.of(cache, 0), **limit)
    assert all(start_s in (None, (n - 1) * HOUR) for n, start_s in forecast.starts_s.items())
    why = explain(cache, played["j39"], 0, forecast=forecast)
    assert why.estimated_start_s is None
    assert "so far down the queue" in why.no_estimate_reason


def test_a_traces_durations_are_hidden_from_the_forecast_as_from_the_scheduler():
    jobs = [TraceJob(name, 0, 1000, 8, None, None, None) for name in ("first", "second")]
    replay = Replay(trace_scenario(jobs, load_scenario({"cluster": cluster(8)}).cluster))
    replay.run(until_s=1)
    why = explain(replay.scheduler.cache, replay.jobs[1][0], replay.now_s)
    assert why.estimated_start_s is None
    assert "no known end" in why.no_estimate_reason
