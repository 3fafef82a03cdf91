"""Seeded random histories in which jobs change size."""

import random
from contextlib import suppress

import pytest

from myriad import FaultSpec, InvalidInput
from myriad.specs.loading import load_cluster
from myriad_kernel.core.state import ClusterState
from myriad_kernel.drivers.simulated.faults import injection
from tests.builders import HOUR, Restartable, train
from tests.modelbuilder.whatif.replay.test_histories import SEEDS, random_fault, random_scenario
from tests.modelbuilder.whatif.replay.test_team_histories import team_scenario


def random_ranged_job(rng, name, tenant):
    least = rng.choice([8, 16])
    return train(
        name,
        {"min": least, "max": least * rng.choice([2, 4])},
        "llama3.2-1b",
        at=rng.randrange(0, 12 * HOUR, 300),
        tenant=tenant,
        steps=rng.choice([20_000, 200_000, 600_000]),
        layout={"tp": 1, "pp": 1, "cp": 1, "sharding": "zero1"},
        priority=rng.choice([0, 0, 0, 1]),
        preemptible=rng.random() < 0.85,
        elastic=rng.random() < 0.2,
        deadline=rng.choice([None, None, "6h"]),
        time_limit=rng.choice([None, None, None, "8h"]),
    )


# In 6 a job waits under its tenant's limit past the start that was reserved for it.
@pytest.mark.parametrize("seed", sorted({*range(SEEDS // 4), 6}))
def test_resizes_faults_and_restarts_keep_every_invariant_and_drain(seed, tmp_path):
    rng = random.Random(seed)
    scenario = random_scenario(rng)
    others = scenario["jobs"][: rng.choice([8, 30])]
    ranged = [random_ranged_job(rng, f"t{n}", job["tenant"]) for n, job in enumerate(others[:8])]
    scenario["jobs"] = others + ranged
    inventory, faults = ClusterState(load_cluster(scenario["cluster"])).inventory, []
    for fault in (random_fault(rng) for _ in range(10)):
        with suppress(InvalidInput):  # Not every system has every part.
            injection(inventory, FaultSpec(kind=fault["kind"], target=fault["target"]), 0)
            faults.append(fault)
    played = Restartable(tmp_path, **scenario, faults=faults, prediction_errors=seed % 2 == 1)
    for at_s in sorted(rng.sample(range(14 * HOUR), 2)):
        played.go(until=at_s)
        played.restart()
    played.go()
    assert (played.state.jobs, played.state.leased) == ({}, 0)
    assert not played.scheduler.cache.sizing.running
    stored = map(played.store.job, range(1, len(scenario["jobs"]) + 1))
    assert any(job.resizes for job in stored)
    played.store.close()


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_so_do_resizes_among_teams_reservations_and_rebalancing(seed, tmp_path):
    rng = random.Random(seed)
    scenario = team_scenario(rng)
    scenario["cluster"]["policy"] = {"rebalance_after": rng.choice(["10m", "1h"])}
    others = scenario["jobs"][:20]
    scenario["jobs"] = others + [
        random_ranged_job(rng, f"t{n}", job["tenant"]) | {"user": job["user"], "time_limit": None}
        for n, job in enumerate(others[:8])
    ]
    played = Restartable(tmp_path, **scenario, prediction_errors=seed % 2 == 1)
    played.go(until=rng.randrange(14 * HOUR))
    for job in played.state.jobs.values():
        assert job.preemptions < 20, f"{job.id} is preempted over and over"
    played.restart()
    played.go()
    assert (played.state.jobs, played.state.leased) == ({}, 0)
    played.store.close()
