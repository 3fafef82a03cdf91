import itertools
import random

import pytest

from myriad import Cause
from tests.builders import DAY, HOUR, MINUTE, Played, cluster, gang


def test_only_the_domain_that_can_be_cleared_is_evicted():
    tenants = [{"name": "owner", "quota": 48}, {"name": "borrower", "quota": 16}]
    jobs = [
        gang("firm", 16, "9h", tenant="owner", preemptible=False),
        gang("half", 16, "9h", at=1, tenant="borrower"),
        *(gang(f"whole{n}", 8, "9h", at=2, tenant="borrower") for n in range(4)),
        gang("claim", 32, at="1m", tenant="owner", segment=32),
    ]
    played = Played(cluster(64, "kunlun-32", tenants), jobs)
    assert played.preempted() == [f"whole{n}" for n in range(4)]
    assert played["claim"].start_s == MINUTE


def test_nobody_is_evicted_for_a_job_that_still_would_not_start():
    jobs = [
        *(gang(f"firm{n}", 8, preemptible=False) for n in range(2)),
        *(gang(f"soft{n}", 8, "9h") for n in range(2)),
        gang("urgent", 24, at="1m", priority=9),
    ]
    played = Played(cluster(32), jobs, until=2 * MINUTE)
    why = played.why("urgent")
    assert played.preempted() == []
    assert "not preemptible hold 16" in why.refusal.message
    assert set(why.blocking_jobs) <= {played["firm0"].id, played["firm1"].id}
    assert why.blocking_jobs
    assert why.estimated_start_s == HOUR
    played.go()
    assert played["urgent"].start_s == HOUR
    assert len(played.preempted()) == 1


def test_reclaim_from_two_borrowers_does_not_ping_pong():
    tenants = [{"name": name, "quota": quota} for name, quota in (("x", 8), ("y", 8), ("z", 32))]
    jobs = [gang(f"{t}{n}", 8, "3d", tenant=t) for n in range(4) for t in "xy"]
    jobs.append(gang("claim", 16, "2d", at="1h", tenant="z"))
    played = Played(cluster(48, tenants=tenants), jobs, until=HOUR)
    assert (played["claim"].start_s, len(played.preempted())) == (HOUR, 2)
    played.go(until=HOUR + DAY)
    assert len(played.preempted()) == 2


def test_work_within_another_tenants_quota_is_safe_from_any_priority():
    tenants = [{"name": "x", "quota": 8}, {"name": "y", "quota": 8}]
    jobs = [gang("owned", 8, tenant="x"), gang("urgent", 16, at=1, tenant="y", priority=99)]
    assert Played(cluster(16, tenants=tenants), jobs).preempted() == []


def test_an_owner_reclaims_from_a_higher_priority_that_straddles_its_quota():
    tenants = [{"name": "x", "quota": 8}, {"name": "y", "quota": 8}]
    jobs = [gang("borrows", 16, tenant="x", priority=99), gang("claim", 8, at=1, tenant="y")]
    played = Played(cluster(16, tenants=tenants), jobs)
    assert (played.preempted(), played["claim"].start_s) == (["borrows"], 1)


def test_a_job_at_its_tenants_limit_evicts_the_tenants_own_lower_priority():
    tenants = [{"name": "x", "quota": 8, "limit": 8}]
    jobs = [gang("low", 8, tenant="x"), gang("high", 8, at=1, tenant="x", priority=1)]
    assert Played(cluster(32, tenants=tenants), jobs)["high"].start_s == 1


def test_a_cap_on_priority_takes_the_right_to_preempt():
    tenants = [{"name": "x", "quota": 8, "max_priority": 0}]
    jobs = [gang("low", 8, tenant="x"), gang("high", 8, at=1, tenant="x", priority=5)]
    assert Played(cluster(8, tenants=tenants), jobs).preempted() == []


@pytest.mark.parametrize(("interval", "end_minutes"), [(None, 70), ("20m", 75), ("25m", 70)])
def test_a_victim_resumes_from_its_checkpoint(interval, end_minutes):
    jobs = [
        gang("victim", 8, checkpoint_interval=interval),
        gang("urgent", 8, "10m", at="25m", priority=1),
    ]
    assert Played(cluster(8), jobs)["victim"].end_s == pytest.approx(end_minutes * MINUTE, abs=5)


def test_a_victim_keeps_its_age():
    jobs = [gang("victim", 8), gang("later", 8, at=1), gang("urgent", 8, at="30m", priority=1)]
    played = Played(cluster(8), jobs)
    assert played["victim"].end_s == 2 * HOUR == played["later"].start_s


def test_where_no_work_is_lost_the_lowest_priority_goes():
    jobs = [gang("mid", 8, priority=5), gang("low", 8), gang("top", 8, at=1, priority=9)]
    assert Played(cluster(16), jobs).preempted() == ["low"]


@pytest.mark.parametrize("seed", range(15))
def test_the_victims_are_the_cheapest_set_that_exhaustive_search_finds(seed):
    rng = random.Random(seed)
    jobs = [
        gang(f"j{n}", rng.choice([2, 4, 8, 12]), "9h", checkpoint_interval=rng.randint(600, 4000))
        for n in range(9)
    ]
    wanted = rng.choice([8, 16, 24])
    jobs.append(gang("urgent", wanted, at="1h", priority=1, segment=wanted))
    played = Played(cluster(64, "kunlun-32"), jobs, until=HOUR - 1)
    state = played.state
    running = {
        job: (chips, chips.bit_count() * job.unsaved_s(HOUR))
        for job, chips in ((state.jobs[n], chips) for n, chips in state.chips_of.items())
    }

    def clears(victims):
        taken = sum(chips for job, (chips, _) in running.items() if job not in victims)
        trays = [sum(not taken >> (32 * d + 4 * t) & 15 for t in range(8)) for d in range(2)]
        return 4 * max(trays) >= wanted

    subsets = (s for k in range(len(running) + 1) for s in itertools.combinations(running, k))
    least = min(sum(running[job][1] for job in subset) for subset in subsets if clears(subset))
    played.go(until=HOUR)
    assert played["urgent"].start_s == HOUR
    assert sum(lost for job, (_, lost) in running.items() if job.preemptions) == pytest.approx(
        least
    )


def test_a_borrower_is_told_that_quota_is_why_it_cannot_reclaim():
    tenants = [{"name": "x", "quota": 0}, {"name": "y", "quota": 8}]
    jobs = [gang("borrows", 16, tenant="x"), gang("wants", 16, at=1, tenant="y")]
    why = Played(cluster(16, tenants=tenants), jobs, until=2).why("wants")
    assert why.refusal.cause is Cause.QUOTA
    assert "raise the quota by 8" in why.refusal.suggestion


def test_a_borrower_cannot_evict_a_large_covered_job_for_the_sake_of_one_borrowed_chip():
    tenants = [{"name": "x", "quota": 16}, {"name": "y"}]
    jobs = [
        gang("covered", 16, tenant="x"),
        gang("borrowed", 1, tenant="x"),
        gang("urgent", 16, at=1, tenant="y", priority=1),
    ]
    assert Played(cluster(24, tenants=tenants), jobs).preempted() == []


def test_a_job_reclaims_when_evicting_its_tenants_lesser_job_brings_it_within_quota():
    tenants = [{"name": "x", "quota": 16}, {"name": "y"}]
    jobs = [
        gang("lesser", 8, "9h", tenant="x"),
        gang("borrows", 24, "9h", tenant="y", priority=9),
        gang("greater", 16, at=1, tenant="x", priority=5),
    ]
    assert Played(cluster(32, tenants=tenants), jobs)["greater"].start_s == 1


def test_a_tenants_own_large_borrower_does_not_hold_up_its_reclaim():
    tenants = [{"name": "x", "quota": 16}, {"name": "y"}]
    jobs = [
        *(gang(f"y{n}", 8, "20h", tenant="y") for n in range(4)),
        gang("large", 32, at=1, tenant="x"),
        gang("owned", 8, "30h", at=2, tenant="x"),
    ]
    assert Played(cluster(32, tenants=tenants), jobs)["owned"].start_s == 2


def test_a_limit_in_one_pool_evicts_only_there():
    pools = [{"name": name, "system": "dgx-h100", "chips": 32} for name in "ab"]
    spec = {"pools": pools, "tenants": [{"name": "x", "limit": {"a": 16}}]}
    jobs = [
        gang("in a", 16, "9h", tenant="x", pool="a", checkpoint_interval="9h"),
        gang("in b", 16, "9h", tenant="x", pool="b"),
        gang("urgent", 16, at="1h", tenant="x", pool="a", priority=1),
    ]
    assert Played(spec, jobs).preempted() == ["in a"]


def test_an_owner_and_two_borrowers_do_not_evict_each_other_in_a_circle():
    tenants = [{"name": "x", "quota": 8}, {"name": "y", "quota": 8}]
    jobs = [
        gang("owner", 8, tenant="y"),
        gang("borrower", 16, at=60, tenant="y", priority=1),
        gang("rival", 16, at=120, tenant="x", priority=2),
    ]
    played = Played(cluster(16, tenants=tenants), jobs)
    assert len(played.preempted()) <= 3
    assert {job.state for job, _ in played.jobs} == {"succeeded"}
