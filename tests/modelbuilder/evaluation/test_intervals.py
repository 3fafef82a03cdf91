import numpy as np
import pytest

from myriad_modelbuilder.models.evaluation import intervals

DRAWS = 1000


def coverage(estimates, truth):
    return np.mean([each.low <= truth <= each.high for each in estimates])


@pytest.mark.parametrize(("chance", "rows"), [(0.5, 20), (0.97, 60), (0.2, 300)])
def test_an_accuracys_interval_holds_the_truth_19_times_in_20(chance, rows):
    draws = np.random.default_rng(0).random((DRAWS, rows)) < chance
    assert 0.93 < coverage((intervals.share(each.tolist()) for each in draws), chance) < 0.98


@pytest.mark.parametrize("rows", [30, 300])
def test_so_does_that_of_a_difference_and_pairing_narrows_it(rows):
    hardness = np.random.default_rng(0).random((DRAWS, rows))
    better, worse = (hardness < 0.7).astype(float), (hardness < 0.6).astype(float)
    gains = list(map(intervals.share_gained, better, worse))
    assert coverage(gains, 0.1) > 0.93
    alone = map(intervals.share, better)
    assert sum(it.high - it.low for it in gains) < sum(it.high - it.low for it in alone)


def test_so_does_that_of_a_loss_whose_tokens_move_together():
    chance = np.random.default_rng(0)
    tokens = chance.integers(1, 50, (DRAWS, 80))
    totals = tokens * chance.gamma(4, 0.5, tokens.shape)
    assert 0.92 < coverage(map(intervals.ratio, totals, tokens), 2.0) < 0.97


def test_the_edges():
    assert intervals.share([1.0] * 10) == pytest.approx((1, 0.722, 1), abs=1e-3)
    assert intervals.share([0.0]).low == 0
    assert intervals.ratio([3.0], [2]) == (1.5, None, None)
