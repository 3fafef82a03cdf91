import random
from functools import cache

import pytest

from myriad_hwsim.training import Exposed, StageTime, pipeline_step


def stage(seconds, chunks=1, sync_s=0.0):
    return StageTime(seconds, Exposed(), chunks, 0.0, sync_s, 0.0)


def played_out_s(times_s, count):
    """1F1B, pass by pass, with a backward pass twice as long as a forward one."""
    depth = len(times_s)

    def order(position):
        ahead = min(depth - position, count)
        passes = [("forward", n) for n in range(ahead)]
        for n in range(count):
            passes += [("backward", n), *([("forward", n + ahead)] if n + ahead < count else [])]
        return passes

    orders = [order(position) for position in range(depth)]

    @cache
    def end_s(position, kind, n):
        place = orders[position].index((kind, n))
        free_s = end_s(position, *orders[position][place - 1]) if place else 0
        sender = position + (-1 if kind == "forward" else 1)
        ready_s = end_s(sender, kind, n) if 0 <= sender < depth else 0
        return max(free_s, ready_s) + times_s[position] * (1 if kind == "forward" else 2) / 3

    return end_s(0, "backward", count - 1)


@pytest.mark.parametrize(("depth", "count"), [(1, 5), (4, 1), (4, 2), (4, 16), (8, 9)])
def test_equal_stages_match_the_schedule_played_out(depth, count):
    step = pipeline_step([stage(1.0)], count, [depth])
    assert step.step_s == pytest.approx(played_out_s([1.0] * depth, count))
    assert step.bubble_s == pytest.approx(depth - 1)


def test_unequal_stages_are_never_timed_faster_than_they_play_out():
    generator = random.Random(0)
    for _ in range(30):
        times_s = [generator.uniform(0.8, 1.2) for _ in range(4)]
        ratio = pipeline_step(list(map(stage, times_s)), 24).step_s / played_out_s(times_s, 24)
        assert 1 - 1e-9 <= ratio < 1.05


def test_one_stage_has_no_bubble_at_all():
    assert {pipeline_step([stage(0.1 * n)], 13).bubble_s for n in range(1, 50)} == {0}


def test_interleaving_divides_the_bubble_unless_the_pipeline_starves():
    assert pipeline_step([stage(1.0, chunks=4)], 16, [8]).bubble_s == pytest.approx(7 / 4)
    assert pipeline_step([stage(1.0, chunks=4)], 1, [8]).step_s == pytest.approx(8)


def test_the_slowest_gradient_sum_ends_the_step():
    step = pipeline_step([stage(1.0, sync_s=3.0), stage(2.0, sync_s=1.0)], 10)
    assert (step.compute_s, step.exposed.dp, step.bubble_s) == (20, 3, 1)
