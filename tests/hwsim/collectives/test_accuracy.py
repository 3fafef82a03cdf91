from pathlib import Path

import pytest

from myriad_hwsim.calibration import collectives
from myriad_hwsim.calibration.scoring import across_sources
from myriad_hwsim.collectives.constants import fitted_constants

RUNS = collectives.read_measurements(Path(__file__).parents[3] / "measurements/collectives.csv")


def test_sources_left_out_of_the_fit_are_predicted_within_the_targets():
    scores = collectives.scores(collectives.held_out_errors(RUNS))
    for score, (measure, *_, target) in zip(scores, collectives.MEASURES, strict=True):
        assert score <= target, measure


def test_the_committed_constants_are_what_the_fit_gives():
    predictor = collectives.Predictor(RUNS)
    refitted = predictor.times_s(collectives.fit(RUNS))
    assert predictor.times_s(fitted_constants()) == pytest.approx(refitted, rel=0.02)


def test_a_long_source_counts_no_more_than_a_short_one():
    assert across_sources([("long", 0.1)] * 9 + [("short", 0.3)]) == pytest.approx(0.2)
