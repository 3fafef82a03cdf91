import pytest

from myriad_kernel.core.chipset import set_of
from myriad_modelbuilder.scheduler.placement.feasibility import ChipRequest
from myriad_modelbuilder.scheduler.placement.greedy import best_fit
from tests.builders import MINUTE, Played, cluster, gang, train
from tests.invariants import chips_in

MIXED = {
    "pools": [
        {"name": "kunlun", "system": "kunlun-64", "chips": 256},
        {"name": "hopper", "system": "dgx-h100", "chips": 128},
    ]
}


def test_three_racks_with_68_free_take_48_each():
    holds = [{"targets": [f"a/tray-{18 * rack}" for rack in range(3)]}]
    played = Played(cluster(216, "gb200-nvl72"), [gang("j", 144, segment=48)], holds=holds)
    assert list(played.domains("j").values()) == [48, 48, 48]


def test_cp_sat_places_waiting_jobs_that_greedy_cannot():
    holds = [{"targets": ["a/tray-0..1", "a/tray-8..10"]}]  # Leaves domains of 24 and 20.
    sizes = [12, 12, 20]
    jobs = [gang(f"j{n}", chips, segment=chips) for n, chips in enumerate(sizes)]
    played = Played(cluster(64, "kunlun-32"), jobs, holds=holds)
    assert [played[f"j{n}"].start_s for n in range(3)] == [0, 0, 0]

    pool, free = played.state.inventory.pools["a"], played.state.free(played.now_s)
    for chips in sizes[:2]:
        free ^= set_of(best_fit(pool, free, ChipRequest(chips, chips)))
    assert best_fit(pool, free, ChipRequest(20, 20)) is None


def test_500_small_jobs_start_together_and_fill_whole_domains():
    played = Played(cluster(1024, "kunlun-64"), [gang(f"j{n}", 1) for n in range(500)], until=0)
    assert played.state.leased == 2**500 - 1


def test_a_torus_job_takes_healthy_cubes_wherever_they_are():
    holds = [{"targets": ["a/tray-3", "a/tray-40"]}]  # One in each of cubes 0 and 2.
    played = Played(cluster(256, "tpu-v5p"), [train("t", 128, global_batch=128)], holds=holds)
    ((_, share),) = played["t"].shares()
    assert share.counts_by(64) == {1: 64, 3: 64}


def test_a_mesh_job_keeps_to_one_rack_rather_than_straddle_two():
    holds = [{"targets": ["a/tray-0..3"]}]
    played = Played(cluster(128, "atlas-950"), [train("t", 64)], holds=holds)
    ((_, share),) = played["t"].shares()
    assert sorted(chips_in(share)) == list(range(64, 128))


def test_a_model_job_takes_the_fastest_pool_that_is_free():
    played = Played(MIXED, [train("first", 128), train("second", 128)])
    first, second = played["first"].attempt, played["second"].attempt
    assert (first.plan.pools, second.plan.pools) == (("hopper",), ("kunlun",))
    assert first.plan.step_s <= first.runner_up.step_s < second.plan.step_s


def test_a_job_runs_across_vendors():
    job = Played(MIXED, [train("t", 96, pools=["kunlun", "hopper"], global_batch=256)])["t"]
    assert job.state == "succeeded"
    shares = {share.pool: share.count for _, share in job.shares()}
    assert shares["hopper"] > shares["kunlun"] == 96 - shares["hopper"], "it leans to the faster"


@pytest.mark.parametrize("pool", ["kunlun", "hopper"])
def test_replicas_stay_inside_a_domain_and_spread_over_cabinets(pool):
    server = {"kind": "serve", "simulate": True, "model": "llama3-70b", "chips": 4, "replicas": 4}
    job = Played(MIXED, [server | {"name": "s", "pool": pool}], until=MINUTE)["s"]
    shares = [share for _, share in job.shares()]
    assert [len(share.counts_by(share.domain_chips)) for share in shares] == [1] * 4
    assert len({cabinet for s in shares for cabinet in s.counts_by(s.cabinet_chips)}) == 4
    assert job.attempt.plan.tpot_ms > 0


def test_jobs_that_share_an_uplink_slow_each_other_until_one_ends():
    thin = cluster(96, chips_per_pod=32, oversubscription=64)
    layout = {"tp": 1, "pp": 1, "cp": 1, "sharding": "fsdp"}
    jobs = [
        train("long", 48, global_batch=48, steps=1000, layout=layout),
        train("short", 48, global_batch=48, steps=10, layout=layout, at=10),
    ]
    played = Played(thin, jobs, until=9)
    assert played["long"].attempt.slowdown == 1
    played.go(until=10)
    assert played["long"].attempt.slowdown > 1.1
    played.go()
    assert played["long"].attempt.slowdown == 1
    assert played["long"].end_s > 1000 * played["long"].attempt.plan.step_s + 1


@pytest.mark.parametrize(("steps", "waits"), [(100_000, True), (100, False)])
def test_a_long_job_waits_briefly_for_one_pod_and_a_short_one_does_not(steps, waits):
    holds = [{"targets": ["a/tray-0..1", "a/tray-4..5"], "duration": "5m"}]
    thin = cluster(64, chips_per_pod=32, oversubscription=4)
    played = Played(thin, [train("t", 32, steps=steps)], until=0, holds=holds)
    assert ("scattered" in played.why("t").summary) == waits
    played.go()
    assert (played["t"].start_s, played["t"].attempt.plan.pods) == ((300, 1) if waits else (0, 2))
