import random

import pytest
from scipy.stats import ttest_rel

from myriad_modelbuilder.whatif.compare.findings import figure, findings_of, run_trial


def find(comparison, seeds=5):
    variants = range(len(comparison.variants))
    trials = [
        [run_trial(comparison, variant, seed) for seed in range(seeds)] for variant in variants
    ]
    return findings_of(comparison, trials).variants


def verdicts(outcome):
    groups = (outcome.figures, outcome.mean_wait_s_by_size, outcome.mean_wait_s_by_tenant)
    return {each.difference.verdict for group in groups for each in group.values()}


@pytest.mark.parametrize(
    "draws", [{}, {"resample": "2h"}, {"jitter": 0, "failure_rate": 2000, "repair": "10m"}]
)
def test_a_planted_difference_is_found_and_none_between_twins(load, draws):
    baseline, twin, larger = find(load({}, {"pools": {"add_chips": 48}}, **draws))
    assert len(set(baseline.figures["mean_wait_s"].by_seed)) == 5
    assert verdicts(twin) == {"no difference found"}
    assert larger.figures["mean_wait_s"].difference.verdict == "lower"


def test_a_planted_difference_has_the_size_that_was_planted(load):
    jobs = [{"kind": "gang", "chips": 48, "duration": 1000}] * 2
    comparison = load({"jobs": {"speedup": 2}}, scenario={"jobs": jobs})
    gap = find(comparison, seeds=1)[1].figures["mean_wait_s"].difference
    assert not comparison.varied
    assert (gap.low, gap.mean, gap.high, gap.relative) == (-250, -250, -250, -0.5)


def test_a_model_is_timed_on_the_variants_hardware(load):
    job = {"kind": "train", "model": "llama3-8b", "chips": 8, "global_batch": 8, "seq_len": 512}
    scenario = {"jobs": [job | {"tokens": "1T"}]}
    variant = find(load({"pools": {"system": "dgx-b200"}}, scenario=scenario, until="1d"), 1)[1]
    assert variant.figures["work_done"].difference.verdict == "higher"
    assert not variant.caveats


def test_a_quota_moves_the_wait_from_one_tenant_to_the_other(load):
    waits = find(load({"tenants": {"name": "a", "quota": 48}}))[1].mean_wait_s_by_tenant
    assert [waits[tenant].difference.verdict for tenant in "ab"] == ["lower", "higher"]


def test_faults_show_as_lost_time(load):
    variant = find(load({"failure_rate": 2000}, jobs={"checkpoint_interval": "20m"}))[1]
    assert variant.figures["effective_training_time"].difference.verdict == "lower"
    assert variant.lost_chip_s["repeated_work"].difference.verdict == "higher"


def test_a_variant_that_turns_jobs_away_says_so(load):
    variant = find(load({"pools": {"chips": 16}}), seeds=2)[1]
    assert "could never run" in variant.caveats[0]
    assert variant.figures["unfinished_jobs"].difference.verdict == "higher"
    assert variant.mean_wait_s_by_size["9–32"].difference is None


def test_draws_depend_on_the_seed_alone_and_stay_within_the_jitter(load):
    comparison = load({"jobs": {"segment": 8}}, jitter="5m")
    baseline, variant = comparison.variants

    def times(variant, seed):
        return [arrival.at_s for arrival in comparison.scenario(variant, seed).arrivals]

    assert times(baseline, 1) == times(variant, 1) != times(variant, 2)
    assert all(at >= 0 and abs(at - 600 * i) <= 300 for i, at in enumerate(times(variant, 1)))


def test_resampling_moves_whole_blocks(load):
    comparison = load({}, resample="100m")
    arrivals = comparison.scenario(comparison.variants[0], 0).arrivals
    numbers = [int(arrival.spec.name[1:]) for arrival in arrivals]
    assert [arrival.at_s for arrival in arrivals] == [600 * i for i in range(80)]
    assert numbers == [first + i for first in numbers[::10] for i in range(10)] != list(range(80))


def test_prediction_errors_vary_by_seed_and_are_the_same_for_every_variant(load):
    job = {"kind": "train", "model": "llama3.2-1b", "chips": 8, "global_batch": 8, "seq_len": 512}
    scenario = {"jobs": [job | {"steps": 100}]}
    comparison = load({"policy": {"backfill": False}}, scenario=scenario, prediction_errors=True)
    assert comparison.varied == ["draws the jobs' true speeds"]
    ours, theirs = (
        [run_trial(comparison, variant, seed).summary["elapsed_s"] for seed in range(2)]
        for variant in range(2)
    )
    assert ours == theirs and ours[0] != ours[1]


def test_the_interval_is_that_of_a_paired_t_test():
    baseline, variant = [10, 52, 31, 80, 44], [12, 53, 35, 81, 47]
    gap = figure(variant, baseline).difference
    assert (gap.low, gap.high) == pytest.approx(ttest_rel(variant, baseline).confidence_interval())
    assert gap.verdict == "higher"


def test_noise_passes_for_a_difference_one_time_in_twenty():
    rng = random.Random(0)

    def noise():
        return [rng.gauss(100, 10) for _ in range(8)]

    found = [figure(noise(), noise()).difference.verdict for _ in range(2000)]
    assert found.count("no difference found") / 2000 == pytest.approx(0.95, abs=0.015)


def test_one_seed_or_the_rounding_of_floats_proves_nothing():
    assert figure([5.0], [1.0]).difference.verdict == "too few seeds"
    assert figure([0.1 + 0.2] * 4, [0.3] * 4).difference.verdict == "no difference found"
