import random

import numpy as np
import pytest

from myriad.errors import InvalidInput
from myriad.specs.scaling import Autoscale, LatencyTarget
from myriad.validation import validate
from myriad_modelbuilder.models.autoscaling.autoscaler import Autoscaler
from myriad_modelbuilder.models.autoscaling.observation import Observation
from myriad_modelbuilder.whatif.serving.replays import smallest_fixed_fleet
from myriad_modelbuilder.whatif.serving.request_traces import read_requests
from myriad_modelbuilder.whatif.serving.traffic import Requests
from tests.modelbuilder.whatif.serving.builders import TARGET, at_rates, autoscaled, design, fixed
from tests.published import published


def decisions(observations, **bounds):
    autoscaler = Autoscaler(Autoscale(**{"max_replicas": 8} | bounds), TARGET)
    return [autoscaler.decide(seen).replicas for seen in observations]


def held(outcome, from_s, to_s):
    return outcome.replicas_at(np.arange(from_s, to_s, 1.0))


@pytest.mark.parametrize("least", [0, 2])
def test_an_idle_job_falls_to_its_minimum_and_a_request_wakes_it(least):
    outcome = autoscaled(at_rates((20, 1), (200, 0), (20, 1)), 2, idle=60, min_replicas=least)
    assert held(outcome, 0, 75).min() >= 1
    assert set(held(outcome, 85, 220)) == {least}
    assert outcome.answered.all()
    assert outcome.ttft_s.max() == pytest.approx(0.3 if least else 11, abs=1)


def test_a_first_replica_is_not_stopped_for_idleness_before_it_is_ready():
    starting = [Observation(now_s, 0, 1, 0, 0) for now_s in range(20)]
    ready = [Observation(now_s, 1, 0, 0, 0) for now_s in range(20, 24)]
    assert decisions(starting + ready, idle=2) == [1] * 23 + [0]


def test_a_job_found_at_zero_stays_there_until_a_request_comes():
    seen = [Observation(0, 0, 0, 0, 0), Observation(1, 0, 0, 1, 0, arrived=1)]
    assert decisions(seen) == [0, 1]


def test_a_queue_behind_requests_that_never_end_gets_replicas():
    assert decisions(Observation(now_s, 1, 0, 8, 4) for now_s in range(5))[-1] == 3


@pytest.mark.parametrize("first", [1, 16])
def test_a_steady_load_settles_near_what_it_needs_from_either_side(first):
    traffic = at_rates((360, 15))
    outcome = autoscaled(traffic, first)
    # A replica serves about five such requests a second.
    assert held(outcome, 280, 360).mean() == pytest.approx(3.5, abs=1)
    assert outcome.on_target[traffic.arrival_s > 30].mean() > 0.99


def test_it_grows_for_slow_tokens_when_nothing_queues():
    traffic, target = at_rates((240, 8), tokens=(512, 200)), LatencyTarget(tpot=0.023)
    late = traffic.arrival_s > 120
    assert fixed(traffic, target=target).on_target[late].mean() < 0.2
    outcome = autoscaled(traffic, target=target)
    assert outcome.on_target[late].mean() > 0.9
    assert held(outcome, 120, 240).mean() < 6


def test_slow_starts_are_learned_and_met_with_a_reserve():
    traffic = at_rates(*[(20, 20), (130, 0.2)] * 4)
    warm, cold = (autoscaled(traffic, start_up_s=s) for s in (5, 60))
    assert held(warm, 440, 450).max() < held(cold, 440, 450).min()
    assert min(it.on_target[traffic.arrival_s > 300].mean() for it in (warm, cold)) > 0.95


def test_the_future_does_not_change_the_past():
    calm, stormy = (autoscaled(at_rates((60, 12), (30, rate))) for rate in (1, 40))
    assert held(calm, 0, 60).tolist() == held(stormy, 0, 60).tolist()
    assert held(calm, 60, 90).sum() < held(stormy, 60, 90).sum()


@pytest.mark.parametrize("seed", range(20))
def test_whatever_it_is_told_it_keeps_its_bounds_and_serves_those_who_wait(seed):
    draw, now_s, seen = random.Random(seed), 0.0, []

    def count():
        return draw.choice([0, 0, 1, 3, 10_000])

    for _ in range(200):
        now_s += draw.choice([0, 0.5, 1, 1, 1, 2000])
        first, finished = count(), count()
        counts = count(), first, finished, draw.randint(0, first), draw.randint(0, finished)
        fleet = draw.randint(0, 2), draw.randint(0, 2), count(), count()
        seen.append(Observation(now_s, *fleet, *counts, first * draw.choice([0, 0.1, 100])))
    for it, replicas in zip(seen, decisions(seen, min_replicas=seed % 2), strict=True):
        assert max(seed % 2, bool(it.queued)) <= replicas <= 8


def test_on_the_bursty_azure_trace_it_holds_the_target_with_fewer_chip_hours():
    trace = read_requests(published("traces/requests/azure_code.csv")).traffic
    traffic = Requests(*(column.repeat(2) for column in vars(trace).values()))
    outcome, baseline = autoscaled(traffic), smallest_fixed_fleet(design(), traffic, TARGET, 4)
    assert len(baseline.lifetimes) >= 4
    assert outcome.meets_target
    assert outcome.chip_hours < 0.7 * baseline.chip_hours


def test_the_specs_read_as_people_write_them():
    target = validate(LatencyTarget, {"TTFT": "500ms", "share": "99 %"})
    assert (target.ttft, target.tpot, target.share) == (0.5, None, 0.99)
    with pytest.raises(InvalidInput, match="min_replicas: is above max_replicas"):
        validate(Autoscale, {"min_replicas": 3, "max_replicas": 2})
    with pytest.raises(InvalidInput, match=r"share: should be at most 0\.999"):
        validate(LatencyTarget, {"share": 95})
