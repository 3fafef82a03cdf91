"""Seeded random histories of tenants in a tree, with several users each."""

import random

import pytest

from tests.builders import HOUR, Played, Restartable, cluster, gang
from tests.modelbuilder.whatif.replay.test_histories import SEEDS, random_fault, random_scenario

TENANTS = ("lab", "wing", "x", "y", "z", "shop", "u", "v")


def random_tree(rng, unit, has_limits=True):
    """Six units of quota. A parent may keep some for its own jobs."""
    x, y, z, u = (unit * rng.randrange(2) for _ in range(4))
    tenants = [
        {"name": "lab", "quota": 4 * unit},
        {"name": "wing", "parent": "lab", "quota": x + y + unit * rng.randrange(2)},
        {"name": "x", "parent": "wing", "quota": x},
        {"name": "y", "parent": "wing", "quota": y},
        {"name": "z", "parent": "lab", "quota": z},
        {"name": "shop", "quota": 2 * unit},
        {"name": "u", "parent": "shop", "quota": u},
        {"name": "v", "parent": "shop", "quota": unit},
    ]
    for tenant in tenants if has_limits else ():
        tenant["limit"] = rng.choice([None, None, tenant["quota"] + unit])
        tenant["limit_per_user"] = rng.choice([None, None, None, unit, 2 * unit])
        tenant["max_time_limit"] = rng.choice([None, None, None, 3 * HOUR, 6 * HOUR])
    return tenants


def team_scenario(rng):
    scenario = random_scenario(rng)
    scenario["cluster"]["tenants"] = random_tree(rng, 32)
    for job in scenario["jobs"]:
        job |= {"tenant": rng.choice(TENANTS), "user": rng.choice(["ann", "bob", "cy"])}
    scenario["reservations"] = [
        {"tenant": rng.choice(TENANTS), "pool": pool, "chips": rng.choice([3, 8, 12])}
        | {"starts_in": rng.randrange(10 * HOUR), "duration": rng.randint(HOUR, 4 * HOUR)}
        for pool in "ab"
    ]
    for hold in scenario["holds"]:  # They leave room for those.
        hold["targets"] = [f"{rng.choice('ab')}/tray-{rng.randrange(3)}..{rng.randrange(3, 6)}"]
    scenario["faults"] = [random_fault(rng) | {"kind": "card", "repair": 7200} for _ in range(8)]
    return scenario


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_history_with_restarts_keeps_quotas_limits_and_reservations(seed, tmp_path):
    rng = random.Random(seed)
    played = Restartable(tmp_path, **team_scenario(rng))
    for at_s in sorted(rng.sample(range(12 * HOUR), 2)):
        played.go(until=at_s)
        for job in [job for job in played.state.jobs.values() if job.is_waiting][:8]:
            assert played.scheduler.refusal(played.state, job, played.now_s), job.id
        played.restart()
    played.go()
    assert (played.state.jobs, played.state.leased) == ({}, 0)
    played.store.close()


def random_jobs(rng, sizes, count):
    return [
        gang(f"j{n}", rng.choice(sizes), "2d", at=60 * rng.randrange(10))
        | {"tenant": rng.choice(TENANTS), "user": rng.choice("ab"), "priority": rng.randrange(3)}
        for n in range(count)
    ]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_siblings_and_strangers_never_evict_each_other_in_a_circle(seed):
    rng = random.Random(seed)
    for has_limits in (False, True, False):
        jobs = random_jobs(rng, [1, 4, 8, 8, 16, 24], 14)
        played = Played(cluster(48, tenants=random_tree(rng, 8, has_limits)), jobs, until=HOUR)
        settled = played.preempted()
        assert len(settled) <= 2 * len(jobs)
        played.go(until=2.5 * HOUR)  # Before any time limit, or the end of a lifted priority.
        assert played.preempted() == settled


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_tenant_and_group_that_asks_for_its_quota_has_it(seed):
    rng = random.Random(seed)
    tenants, jobs = random_tree(rng, 8, has_limits=False), random_jobs(rng, [8], 16)
    played = Played(cluster(48, tenants=tenants), jobs, until=HOUR)
    parents = {tenant["name"]: tenant.get("parent") for tenant in tenants}

    def is_below(name, top):
        return name == top or (name is not None and is_below(parents[name], top))

    for tenant in tenants:
        below = [job for job, _ in played.jobs if is_below(job.tenant, tenant["name"])]
        running = 8 * sum(job.state == "running" for job in below)
        assert running >= min(8 * len(below), tenant["quota"]), tenant["name"]
