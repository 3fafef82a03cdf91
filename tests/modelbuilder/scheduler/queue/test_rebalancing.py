import random
from collections import Counter

import pytest

from tests.builders import DAY, HOUR, MINUTE, Played, cluster, gang

ON = {"rebalance_after": "10m"}


def jobs_of(tenant, count, chips=8, at=0, duration="30d", **fields):
    return [
        gang(f"{tenant}{n}", chips, duration, at=at, tenant=tenant, **fields) for n in range(count)
    ]


def held(played):
    return {name: n for name, it in played.state.accounts.items() if (n := it.leased.total())}


def play(tenants, jobs, until=DAY, chips=64, policy=ON):
    tenants = [{"name": name} | fields for name, fields in tenants.items()]
    return Played(cluster(chips, tenants=tenants, policy=policy), jobs, until=until)


@pytest.mark.parametrize(
    ("policy", "x", "y", "chips"),
    [
        (None, {"quota": 16}, {"quota": 16}, {"x": 48, "y": 16}),
        (ON, {"quota": 16}, {"quota": 16}, {"x": 32, "y": 32}),
        (ON, {"quota": 32}, {}, {"x": 48, "y": 16}),
        (ON, {"weight": 0.1}, {"weight": 0.3}, {"x": 16, "y": 48}),
        (ON, {}, {"limit": 24}, {"x": 40, "y": 24}),
    ],
)
def test_a_latecomer_reaches_its_share_with_no_more_preemptions_than_it_takes(policy, x, y, chips):
    played = play({"x": x, "y": y}, jobs_of("x", 12) + jobs_of("y", 12, at=HOUR), policy=policy)
    assert held(played) == chips
    assert len(played.preempted()) == chips["y"] // 8


def test_chips_come_from_the_richest_and_groups_count_as_one():
    tenants = {"lab": {}, "p": {"parent": "lab"}, "q": {"parent": "lab"}, "solo": {}}
    jobs = jobs_of("p", 8) + jobs_of("q", 2, at=HOUR) + jobs_of("solo", 8, at=2 * HOUR)
    played = play(tenants, jobs, until=1.5 * HOUR)
    assert held(played) == {"p": 48, "q": 16}
    played.go(until=DAY)
    assert held(played) == {"p": 16, "q": 16, "solo": 32}
    assert {name[0] for name in played.preempted()} == {"p"}


def test_what_a_group_lends_within_its_quota_is_shared_only_among_its_own():
    tenants = {"lab": {"quota": 64}, "p": {"parent": "lab"}, "q": {"parent": "lab"}, "solo": {}}
    played = play(tenants, jobs_of("p", 8) + jobs_of("solo", 8, at=HOUR) + jobs_of("q", 8, at=HOUR))
    assert held(played) == {"p": 32, "q": 32}


def test_why_and_the_victims_event_explain_it_and_the_forecast_knows_of_it():
    played = play(
        {"x": {}, "y": {}}, jobs_of("x", 8) + jobs_of("y", 5, at=MINUTE), until=2 * MINUTE
    )
    why = played.why("y0")
    assert "it will preempt their jobs once those have run for 10m." in why.summary
    assert (why.estimated_start_s, played.preempted()) == (10 * MINUTE, [])
    played.go(until=HOUR)
    assert played["y0"].start_s == 10 * MINUTE
    assert (
        "tenant y would borrow 40 chips, which is more than its share." in played.why("y4").summary
    )
    victim = played[played.preempted()[0]]
    assert victim.reason.endswith("whose tenant had less than its share of borrowed chips.")


@pytest.mark.parametrize("theirs", [jobs_of("x", 8, priority=1), jobs_of("x", 1, chips=64)])
def test_a_higher_priority_stays_and_so_does_a_job_whose_loss_would_reverse_the_gap(theirs):
    played = play({"x": {}, "y": {}}, theirs + jobs_of("y", 1, at=MINUTE), until=HOUR)
    assert held(played) == {"x": 64}
    assert "their jobs are too large, of a higher priority" in played.why("y0").summary


def test_once_shares_are_even_jobs_that_end_cause_no_more_preemptions():
    rng = random.Random(0)
    jobs = jobs_of("x", 8, duration="2d")
    for tenant in "xy":
        for n in range(60):
            jobs += [gang(f"{tenant}-{n}", 8, rng.randint(HOUR, 3 * HOUR), DAY, tenant=tenant)]
    played = play({"x": {}, "y": {}}, jobs, until=2 * DAY + 2 * HOUR)
    assert len(played.preempted()) == 4


@pytest.mark.parametrize("seed", range(10))
def test_random_trees_come_to_rest_with_nobody_left_short(seed):
    rng = random.Random(seed)
    tenants = {name: {"quota": rng.choice([0, 8]), "weight": rng.choice([1, 2])} for name in "wxyz"}
    if seed % 2:
        tenants["lab"] = {"quota": rng.choice([16, 32])}
        tenants["y"]["parent"] = tenants["z"]["parent"] = "lab"
    jobs = [
        gang(f"j{n}", rng.choice([1, 4, 8, 8, 16, 24]), "30d", at=20 * MINUTE * rng.randrange(9))
        | {"tenant": rng.choice("wxyz"), "priority": rng.choice([0, 0, seed % 3])}
        for n in range(24)
    ]
    played = play(tenants, jobs, until=DAY, chips=96)
    settled = played.preempted()
    assert max(Counter(settled).values(), default=0) <= 4
    played.go(until=5 * DAY)
    assert played.preempted() == settled
    for job in played.state.jobs.values():
        refusal = played.scheduler.refusal(played.state, job, played.now_s)
        assert not job.is_waiting or "will preempt" not in refusal.message
