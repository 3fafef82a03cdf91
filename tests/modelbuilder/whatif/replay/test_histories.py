"""Seeded random histories. A failure prints the command that replays it."""

import os
import random
from contextlib import suppress

import pytest

from myriad import FaultSpec, InvalidInput
from myriad.specs.loading import load_cluster
from myriad_hwsim.faults import FaultKind
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.simulated.faults import injection
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from tests.builders import DAY, HOUR, Played, Restartable, cluster, gang, train

SEEDS = int(os.environ.get("MYRIAD_TEST_SEEDS", 15))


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


def random_fault(rng):
    kind = rng.choice(list(FaultKind))
    tray = f"{rng.choice('ab')}/tray-{rng.randrange(12)}"
    return {
        "at": rng.randrange(12 * HOUR),
        "kind": kind,
        "target": tray,
        "repair": rng.choice([0, 60, 7200]),
    }


@pytest.fixture(autouse=True)
def _say_how_to_replay(request):
    print(f"Replay with: .venv/bin/pytest '{request.node.nodeid}'")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_faults_repairs_and_restarts_keep_every_invariant_and_drain(seed, tmp_path):
    rng = random.Random(seed)
    scenario = random_scenario(rng)
    scenario["jobs"] += [
        train(f"t{n}", 32, at=n * HOUR, steps=20_000, elastic=bool(n), tenant=job["tenant"])
        for n, job in enumerate(scenario["jobs"][:2])
    ]
    inventory = ClusterState(load_cluster(scenario["cluster"])).inventory
    faults = []
    for fault in (random_fault(rng) for _ in range(40)):
        with suppress(InvalidInput):  # Not every system has every part.
            injection(inventory, FaultSpec(kind=fault["kind"], target=fault["target"]), 0)
            faults.append(fault)
    played = Restartable(tmp_path, **scenario, faults=faults)
    for at_s in sorted(rng.sample(range(14 * HOUR), 3)):
        played.go(until=at_s)
        played.restart()
    played.go()
    assert (played.state.jobs, played.state.leased) == ({}, 0)
    assert len(played.store.job_numbers(0, None, None, 999)) == len(scenario["jobs"])
    assert played.store.load()[0].jobs == {}
    played.store.close()


@pytest.mark.parametrize("seed", range(SEEDS))
def test_tenants_and_priorities_never_evict_each_other_in_a_circle(seed):
    rng = random.Random(seed)
    for _ in range(8):
        tenants = [{"name": name, "quota": rng.choice([0, 8, 12, 16])} for name in "xyz"]
        jobs = [
            gang(f"j{n}", rng.choice([1, 4, 8, 8, 16, 24, 32]), "2d", at=60 * rng.randrange(10))
            | {"tenant": rng.choice("xyz"), "priority": rng.randrange(3)}
            for n in range(12)
        ]
        played = Played(cluster(48, tenants=tenants), jobs, until=HOUR)
        settled = played.preempted()
        assert len(settled) <= 2 * len(jobs)
        played.go(until=DAY)
        assert played.preempted() == settled


# In 51 and 77 a tenant borrows in one pool and not in the other. In 135 it is at its limit.
@pytest.mark.parametrize("seed", sorted({*range(SEEDS), 51, 77, 135}))
def test_a_history_keeps_every_invariant_and_drains(seed):
    played = Played(**random_scenario(random.Random(seed)), until=6 * HOUR)
    for job in list(played.state.jobs.values()):
        why = played.why(job.spec.name)
        assert not job.is_waiting or why.refusal, f"{job.id} waits for no reason"
    played.go()
    assert not played.state.jobs
    assert not played.state.leased


@pytest.mark.parametrize("seed", range(8))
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
    assert played.scheduler.cache.queue.buckets


def test_the_same_scenario_gives_the_same_result():
    first, second = (run_replay(load_scenario(random_scenario(random.Random(3)))) for _ in range(2))
    assert first.jobs() == second.jobs()
    assert first.summary() == second.summary()
