"""Dates for cluster time, and holds that keep theirs."""

import random
from dataclasses import replace
from itertools import pairwise

import pytest

from myriad import HoldSpec
from myriad.errors import InvalidInput
from myriad_kernel.core.clock import Stretch, Timeline
from tests.builders import DAY, HOUR, Hosted

START = 1.8e9


def resume(host, unix_s, speed=1.0):
    earlier = host.state.host.timeline.stretches if host.now_s else ()
    timeline = Timeline((*earlier, Stretch(host.now_s, unix_s, speed)))
    host.state.host = replace(host.state.host, speed=speed, timeline=timeline)
    host.schedule()


def book(host, **fields):
    spec = HoldSpec(targets=["a"], mode="maintenance", **fields)
    return host.kernel.add_hold(spec, host.now_s).number


@pytest.mark.parametrize("speed", [1.0, 60.0])
@pytest.mark.parametrize(
    "period", [{"at": START + DAY, "duration": "2h"}, {"starts_in": "10d", "duration": "20h"}]
)
def test_maintenance_keeps_its_dates_across_a_restart_at_any_speed(period, speed):
    resume(host := Hosted(), START, 10.0)
    job, number = host.submit("gang", chips=8), book(host, **period)
    host.now_s = HOUR
    resume(host, START + 20 * HOUR, speed)
    hold = host.kernel.writes.holds[number]
    assert (hold.start_unix_s, hold.end_unix_s) == (START + DAY, START + 26 * HOUR)
    for wall_s, state in ((4 * HOUR - 1, "running"), (4 * HOUR, "pending"), (6 * HOUR, "running")):
        host.now_s = HOUR + wall_s * speed
        host.settle()
        assert job.state == state


def test_a_window_goes_on_or_is_over_if_it_began_while_the_server_was_down():
    resume(host := Hosted(), START)
    _, begun = (book(host, at=START + HOUR, until=START + hours * HOUR) for hours in (2, 6))
    host.now_s = 60.0
    resume(host, START + 5 * HOUR)
    assert {n: (it.start_s, it.end_s) for n, it in host.state.holds.items()} == {
        begun: (60, 60 + HOUR)
    }


def test_a_window_in_the_past_is_refused_and_one_under_way_begins_now():
    resume(host := Hosted(), START)
    with pytest.raises(InvalidInput, match="It would end at 2027-01-1"):
        book(host, at=START - DAY, duration="1h")
    hold = host.state.holds[book(host, at=START - HOUR, duration="3h")]
    assert (hold.number, hold.start_unix_s, hold.end_unix_s) == (1, START, START + 2 * HOUR)
    with pytest.raises(InvalidInput, match="not both"):
        book(host, at=START, starts_in="1h")


@pytest.mark.parametrize("seed", range(5))
def test_each_moment_lies_between_the_dates_that_hold_its_own(seed):
    draw, stretches = random.Random(seed), [Stretch(0, START, 1)]
    for start_s in sorted(draw.uniform(0, DAY) for _ in range(8)):
        unix_s = stretches[-1].unix_s(start_s) + draw.uniform(-HOUR, 3 * HOUR)
        stretches.append(Stretch(start_s, unix_s, draw.choice([0.5, 1, 100])))
    timeline = Timeline(tuple(stretches))
    periods = list(pairwise(START + hours * HOUR for hours in range(-20, 100, 3)))
    for time_s in (draw.uniform(0, DAY) for _ in range(50)):
        found = [p for p in periods for first, last in timeline.spans(*p) if first <= time_s < last]
        assert found == [p for p in periods if p[0] <= timeline.unix_s(time_s) < p[1]] != []
