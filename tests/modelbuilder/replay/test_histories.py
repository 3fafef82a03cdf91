"""Seeded random histories. To repeat one: pytest tests/modelbuilder/replay -k 'seed12_'."""

import random

import pytest

from myriad_modelbuilder.replay.results import run_replay
from myriad_modelbuilder.replay.scenario import load_scenario
from tests.builders import DAY, HOUR, Played, cluster, gang


def random_cluster(rng):
    systems = rng.sample(["dgx-h100", "kunlun-32", "gb200-nvl72", "tpu-v6e"], 2)
    pools = [{"name": n, "system": s, "chips": 96} for n, s in zip("ab", systems, strict=True)]
    tenants = [
        {"name": "x", "quota": 64, "limit": rng.choice([None, 64, 96])},
        {"name": "y", "quota": {"a": 32, "b": 16}, "limit": rng.choice([None, {"a": 48}])},
        {"name": "z", "max_priority": 1},
    ]
    return {"pools": pools, "tenants": rng.choice([tenants, tenants, []])}


def random_job(rng, name, tenants):
    chips = rng.choice([1, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96])
    duration = rng.randint(60, 4 * HOUR)
    return gang(
        name,
        chips,
        duration,
        at=rng.randrange(0, 12 * HOUR, 300),
        tenant=rng.choice(tenants),
        priority=rng.choice([0, 0, 0, 1, 5]),
        preemptible=rng.random() < 0.85,
        segment=rng.choice([None, None, *(s for s in (2, 4, 6, 8, 16, 24) if chips % s == 0)]),
        time_limit=rng.choice([None, None, None, 2 * duration, duration // 2]),
        checkpoint_interval=rng.choice([None, 600]),
        **rng.choice([{}, {}, {"pool": "a"}, {"pool": "b"}, {"pools": ["a", "b"]}]),
    )


def random_scenario(rng):
    spec = random_cluster(rng)
    tenants = [tenant["name"] for tenant in spec["tenants"]] or ["default"]
    holds = [
        {
            "targets": [f"{rng.choice('ab')}/tray-{rng.randrange(6)}..{rng.randrange(6, 12)}"],
            "mode": rng.choice(["cordon", "drain", "maintenance"]),
            "starts_in": rng.randrange(12 * HOUR),
            "duration": rng.randint(60, 3 * HOUR),
        }
        for _ in range(rng.randrange(3))
    ]
    jobs = [random_job(rng, f"j{n}", tenants) for n in range(70)]
    return {"cluster": spec, "jobs": jobs, "holds": holds}


@pytest.mark.parametrize("seed", range(30), ids=lambda seed: f"seed{seed}_")
def test_a_history_keeps_every_invariant_and_drains(seed):
    played = Played(**random_scenario(random.Random(seed)), until=6 * HOUR)
    for job in list(played.state.jobs.values()):
        why = played.why(job.spec.name)
        assert not job.is_waiting or why.refusal, f"{job.id} waits for no reason"
    played.go()
    assert not played.state.jobs
    assert not played.state.leased


@pytest.mark.parametrize("seed", range(8), ids=lambda seed: f"seed{seed}_")
def test_no_job_starves_while_others_keep_the_cluster_full(seed):
    rng = random.Random(seed)
    tenants = [{"name": "x"}, {"name": "y"}]
    stream = [
        gang(f"s{n}", rng.choice([1, 4, 8]), rng.randint(1800, 7200), at=400 * n, tenant="x")
        | {"priority": rng.choice([0, seed % 2])}
        for n in range(650)
    ]
    big = gang("big", 32, at=HOUR, tenant=rng.choice("xy"))
    played = Played(cluster(32, tenants=tenants), [*stream, big], until=2 * DAY)
    assert played["big"].state == "succeeded"
    assert played.scheduler.board.queue.lines


def test_the_same_scenario_gives_the_same_result():
    first, second = (run_replay(load_scenario(random_scenario(random.Random(3)))) for _ in range(2))
    assert first.jobs() == second.jobs()
    assert first.summary() == second.summary()
