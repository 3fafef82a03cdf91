import random
from dataclasses import replace

import pytest

from benchmarks.fidelity import match_for
from myriad.errors import InvalidInput
from myriad.specs.loading import load_cluster
from myriad_modelbuilder.scheduler.queue import slurm_rules
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.match import match_of
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from myriad_modelbuilder.whatif.replay.slurm_history import Priorities
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario
from tests.builders import HOUR, cluster, train
from tests.invariants import check_invariants

TWO_POOLS = {
    "pools": [
        {"name": "old", "system": "dgx-a100-80g", "chips": 8},
        {"name": "new", "system": "dgx-h100", "chips": 8},
    ]
}


def job(name, chips, at_s=0, run_s=HOUR, limit_s=None, **fields):
    return TraceJob(name, at_s, run_s, chips, time_limit_s=limit_s or run_s, **fields)


def history(jobs, on=16, run_on=None, **changes):
    spec = load_cluster(cluster(on) if isinstance(on, int) else on)
    return replace(trace_scenario(jobs, spec, 0.0, run_on), **changes)


def rows(*arguments, **options):
    return {row["name"]: row for row in run_replay(history(*arguments, **options)).jobs()}


def starts_s(*arguments, **options):
    return {name: row["start_s"] for name, row in rows(*arguments, **options).items()}


def pools_of(scenario):
    return {arrival.spec.name: arrival.spec.pool for arrival in scenario.arrivals}


@pytest.mark.parametrize("name", ["mixed", "priorities", "default-timers", "timeouts", "example"])
def test_what_real_slurm_ran_is_replayed_closely(name):
    match = match_for(name)
    assert (match.queue, match.verdict) == ("slurm", "close")
    assert abs(match.mean_error) <= 0.15
    assert match.correlation >= 0.85


def test_a_history_shows_its_clean_up_and_backfill_delays():
    in_turn = [job(f"j{i}", 16, 0, 100, recorded_wait_s=107 * i) for i in range(8)]
    settings = history(in_turn).slurm.settings
    assert (settings.cleanup_s, settings.backfill_interval_s) == (7, 30)
    assert starts_s(in_turn)["j7"] == 7 * 107
    blocked = [job("a", 8, recorded_wait_s=0), job("b", 16, recorded_wait_s=HOUR)]
    passing = [job(f"j{i}", 1, 120 * i - 50, 5, recorded_wait_s=50) for i in range(1, 9)]
    assert history(blocked + passing).slurm.settings.backfill_interval_s == 120


def test_a_job_waits_for_its_own_partition_or_type_of_chip():
    jobs = [
        job("first", 8, partition="New"),
        job("typed", 8, partition="gpu", chip_type="nvidia_h100_80gb_hbm3"),
        job("hinted", 8, partition="gpu-h100"),
        job("other", 8, chip_type="a100"),
    ]
    for queue in ("slurm", "myriad"):
        found = starts_s(jobs, TWO_POOLS, queue=queue)
        assert found == {"first": 0, "typed": HOUR, "hinted": 2 * HOUR, "other": 0}


def test_no_job_goes_to_other_hardware_in_silence():
    jobs = [
        job("h", 8, chip_type="h100"),
        job("v", 8, chip_type="v100"),
        job("d", 1, partition="d"),
    ]
    scenario = history(jobs, TWO_POOLS)
    assert pools_of(scenario) == {"h": "new", "d": None}
    assert "Left out, as no pool has their chips: 1 job for v100" in scenario.caveats[0]
    assert "Run on any pool, as none matches: 1 job for d" in scenario.caveats[1]
    scenario = history(jobs, TWO_POOLS, {"V100": "old", "d": "old"})
    assert (pools_of(scenario), scenario.caveats) == ({"h": "new", "v": "old", "d": "old"}, ())
    assert "Run on any pool" in history(jobs[1:2]).caveats[0]
    for run_on, problem in (({"v10": "old"}, "no job has"), ({"v100": "odl"}, "unknown pool")):
        with pytest.raises(InvalidInput, match=problem):
            history(jobs, TWO_POOLS, run_on)


def test_jobs_go_by_priority_once_they_are_eligible():
    jobs = [
        job("running", 16, priority=1),
        job("low", 16, 1, priority=5),
        job("held", 16, 2, priority=99, held_s=1.5 * HOUR),
        job("high", 16, 3, priority=9),
    ]
    found = rows(jobs)
    assert [found[name]["start_s"] / HOUR for name in ("high", "held", "low")] == [1, 2, 3]
    assert (found["held"]["submit_s"], found["held"]["eligible_s"]) == (2, 2 + 1.5 * HOUR)


def test_what_a_job_gained_by_waiting_does_not_put_it_first():
    # First come, first served: each priority is 100 and a point for each second waited.
    jobs = [
        job(f"j{i}", 16, 10 * i, 100, recorded_wait_s=90 * i, priority=100 + 90 * i)
        for i in range(14)
    ]
    assert Priorities(jobs).gain_per_s == 1
    assert list(starts_s(jobs).values()) == [100 * i for i in range(14)]


def test_a_qos_that_was_preempted_gives_way_and_no_other_does():
    jobs = [
        job("spot", 8, qos="low", was_preempted=True),
        job("normal", 8, qos="normal", priority=1),
        job("urgent", 8, 60, qos="high", priority=9),
        job("next", 8, 120, qos="high", priority=9),
    ]
    found = rows(jobs)
    assert (found["urgent"]["start_s"], found["next"]["start_s"]) == (60, HOUR)
    assert [row["preemptions"] for row in found.values()] == [1, 0, 0, 0]
    assert {row["state"] for row in found.values()} == {"succeeded"}


@pytest.mark.parametrize("queue", ["slurm", "myriad"])
def test_seven_slices_share_a_chip(queue):
    jobs = [job("rest", 7), *(job(f"s{i}", 1, chip_share=0.142857) for i in range(8))]
    found = rows(jobs, 8, queue=queue)
    assert [found[f"s{i}"]["start_s"] for i in range(8)] == [0] * 7 + [HOUR]
    assert {row["end_s"] - row["start_s"] for row in found.values()} == {HOUR}


def test_backfill_keeps_whole_nodes_for_every_job_ahead():
    jobs = [job("a", 12, nodes=2), job("b", 16, 1), job("long", 1, 2, 2 * HOUR), job("c", 1, 3, 60)]
    found = starts_s(jobs)
    assert (found["c"], found["b"], found["long"]) == (30.5, HOUR, 2 * HOUR)
    assert starts_s(jobs, cluster(16, policy={"backfill": False}))["c"] == 2 * HOUR
    waiting = rows(jobs, until_s=600)["long"]
    assert "kept for job-2" in waiting["reason"]
    assert waiting["why"].estimated_start_s == 2 * HOUR


def test_a_job_keeps_its_chips_past_its_limit_for_as_long_as_it_did():
    found = rows([job("late", 16, 0, 85, 60), job("next", 16)])
    assert (found["late"]["state"], found["next"]["start_s"]) == ("failed", 85)


def test_a_job_at_its_tenants_limit_blocks_nobody():
    jobs = [job("a", 8, tenant="t"), job("b", 8, tenant="t"), job("c", 8, 1, 9 * HOUR)]
    limited = cluster(16, tenants=[{"name": "t", "limit": 8}])
    assert starts_s(jobs, limited) == {"a": 0, "b": HOUR, "c": 1}


def test_settings_that_slurm_lacks_bring_our_rules_and_say_so():
    scenario = history([job("a", 8)], cluster(16, tenants=[{"name": "t", "quota": 8}]))
    assert scenario.rules == "myriad"
    assert "Slurm's have no `quota`" in scenario.all_caveats[0]
    assert "ignore `quota`" in replace(scenario, queue="slurm").all_caveats[0]
    planned = load_scenario({"cluster": cluster(16), "jobs": [train("t", 8)]})
    with pytest.raises(InvalidInput, match="for gangs"):
        run_replay(replace(planned, queue="slurm"))


@pytest.mark.parametrize(
    ("chips", "factor", "verdict", "note"),
    [
        (16, 1, "close", ""),
        (16, 1.3, "rough", "Something held the jobs back"),
        (16, 3, "poor", "Something held the jobs back"),
        (8, 1, "poor", "16 chips in use at once, and the cluster has 8"),
        (24, 1, "poor", "At most 16 of the cluster's 24 chips"),
    ],
)
def test_the_verdict_follows_the_match(chips, factor, verdict, note):
    jobs = [job(f"j{i}", 8, recorded_wait_s=factor * HOUR * (i // 2)) for i in range(30)]
    match = match_of(run_replay(trace_scenario(jobs, load_cluster(cluster(chips)))).replay)
    assert match.verdict == verdict
    assert note in " ".join(match.notes)


def test_jobs_that_cannot_run_spoil_the_match():
    jobs = [job(f"j{i}", 16, recorded_wait_s=HOUR * i) for i in range(30)]
    match = match_of(run_replay(history(jobs, 8)).replay)
    assert (match.verdict, match.never_started, match.mean_error) == ("poor", 30, None)


def test_a_record_with_no_queue_tests_nothing():
    jobs = [job(f"j{i}", 1, i * HOUR, recorded_wait_s=i % 2) for i in range(30)]
    assert match_of(run_replay(history(jobs)).replay).verdict == "untested"
    assert match_of(run_replay(history([job("a", 1)])).replay) is None


@pytest.mark.parametrize("seed", range(6))
def test_every_job_runs_through_faults_holds_and_preemption(seed, monkeypatch):
    rng, sizes = random.Random(seed), [1, 2, 3, 8, 16, *[12] * (seed > 3)]
    monkeypatch.setattr(slurm_rules, "_TRIES_FOR_EACH_JOB", -(seed % 2) * 10**9)
    jobs = [
        job(
            *(f"j{i}", rng.choice(sizes), 60 * i, rng.uniform(1, HOUR), HOUR),
            tenant=rng.choice("tu"),
            qos=(qos := rng.choice(["low", "high"])),
            was_preempted=qos == "low",
            priority=rng.randrange(5),
            held_s=rng.choice([0, 0, 500]),
        )
        for i in range(60)
    ]
    spec = cluster(32, tenants=[{"name": "t", "limit": 16}])
    hold = {"targets": ["a/tray-1"], "mode": "maintenance", "starts_in": "1h", "duration": "1h"}
    holds = load_scenario({"cluster": spec, "holds": [hold]}).holds
    scenario = history(jobs, spec, holds=holds, failure_rate=2000, repair_s=600)
    # Slurm gives 12 chips as 6 and 6, which our own rule for trays forbids.
    result = run_replay(scenario, seed, *[check_invariants] * (12 not in sizes))
    assert all(row["end_s"] and row["start_s"] >= row["eligible_s"] for row in result.jobs())
