"""Jobs with a range of sizes, in replays."""

import pytest

from myriad import InvalidInput
from myriad.specs.loading import load_cluster, load_job
from myriad_kernel.core.decisions import BadDecision, Resize
from myriad_kernel.core.inventory import build_pools
from myriad_kernel.core.views import job_view
from myriad_modelbuilder.scheduler.queue.size_ladder import size_ladder
from tests.builders import DAY, HOUR, MINUTE, Played, Restartable, cluster, gang, train


def ranged(name, least=8, most=64, steps=200_000, **fields):
    """By default a day and a half on 64 chips."""
    return train(name, {"min": least, "max": most}, global_batch=128, steps=steps, **fields)


def verdicts(sizing):
    return {choice.chips: choice.verdict for choice in sizing.choices}


def test_alone_it_takes_its_fastest_size_and_says_so():
    played = Played(cluster(128), [ranged("t")], until=HOUR)
    view = job_view(played["t"], played.now_s, None)
    assert view.chips == view.plan.chips == sum(share.chips for share in view.placement) == 64
    assert view.sizing.summary.startswith("Of 8 to 64 chips, it takes 64 of a. No other size")
    assert set(verdicts(view.sizing).values()) == {"chosen", "slower"}


def test_jobs_that_wait_together_share_the_chips_and_the_short_one_gets_more():
    played = Played(cluster(64), [ranged("a"), ranged("b")], until=1)
    assert (played["a"].chips, played["b"].chips) == (32, 32)
    assert verdicts(played["a"].running.sizing)[64] == "shared"
    played = Played(cluster(64), [ranged("long"), ranged("short", steps=2000)], until=1)
    assert (played["long"].chips, played["short"].chips) == (16, 48)


def test_it_leaves_room_for_a_fixed_job_behind_it_unless_the_policy_is_greedy():
    jobs = [ranged("t"), gang("g", 32)]
    played = Played(cluster(64), jobs, until=1)
    assert (played["t"].chips, played["g"].state, played["t"].resizes) == (32, "running", 0)
    played = Played(cluster(64, policy={"sizing": "greedy"}), jobs, until=5 * HOUR)
    assert (played["t"].chips, played["g"].state) == (64, "pending")
    assert verdicts(played.why("t").sizing)[64] == "chosen"


def test_the_faster_pool_goes_to_the_job_that_needs_it_sooner():
    pools = [("old", "dgx-a100-80g"), ("new", "dgx-h100")]
    spec = {"pools": [{"name": name, "system": system, "chips": 32} for name, system in pools]}
    played = Played(spec, [ranged("long", 32), ranged("short", 32, steps=2000)], until=1)
    assert [played[name].running.plan.pools for name in ("long", "short")] == [("old",), ("new",)]


def test_it_makes_room_for_a_fixed_job_that_would_otherwise_get_the_slower_pool():
    pools = [("old", "dgx-a100-80g"), ("new", "dgx-h100")]
    spec = {"pools": [{"name": name, "system": system, "chips": 32} for name, system in pools]}
    played = Played(spec, [ranged("t", 16, 32), train("short", 16, at=60, steps=2000)], until=61)
    assert (played["t"].resizes, played["short"].running.plan.pools) == (1, ("new",))


def test_it_shrinks_for_a_fixed_job_and_grows_back_after_a_checkpoint():
    played = Played(cluster(64), [ranged("t"), gang("g", 32, "2h", at=65 * MINUTE)], until=2 * HOUR)
    job = played["t"]
    assert (job.chips, job.resizes, job.preemptions) == (32, 1, 0)
    assert played["g"].start_s == 65 * MINUTE
    assert verdicts(played.why("t").sizing)[64] == "capacity"
    played.go(until=3 * HOUR + 6 * MINUTE)
    assert (job.chips, verdicts(played.why("t").sizing)[64]) == (32, "restart")
    repeated_s = job.lost.by_cause_s["repeated_work"]
    played.go()
    assert (job.chips, job.resizes, job.state) == (64, 2, "succeeded")
    assert job.lost.by_cause_s["repeated_work"] - repeated_s < 5
    assert "fewer_replicas" not in job.lost.by_cause_s


def test_no_resize_is_made_that_does_not_pay():
    nearly_done = Played(cluster(64), [gang("g", 32, "35m"), ranged("t", steps=2000)])
    assert (nearly_done["t"].chips, nearly_done["t"].resizes) == (32, 0)
    jobs = [gang("soon", 32, "62m"), ranged("t", most=32), gang("g", 16, "5h", at=HOUR + 60)]
    played = Played(cluster(64), jobs, until=2 * HOUR)
    assert (played["t"].resizes, played["g"].start_s) == (0, 62 * MINUTE)


def test_a_stream_of_jobs_does_not_make_it_thrash_and_none_of_them_starves():
    stream = [gang(f"g{n}", 32, "5m", at=(n + 1) * 40 * MINUTE) for n in range(36)]
    played = Played(cluster(64), [ranged("t"), *stream], until=DAY + 2 * HOUR)
    assert played["t"].lost.by_cause_s["restart"] < 0.12 * played.now_s
    assert max(played[job["name"]].waited_s(0) for job in stream) < 1.5 * HOUR


def test_a_job_that_needs_the_whole_cluster_is_not_put_off_by_growth():
    jobs = [
        gang("g", 32, "1h"),
        gang("h", 16, "3h"),
        ranged("t", steps=6000),
        gang("all", 64, at=1),
    ]
    played = Played(cluster(64), jobs, until=2)
    promised_s = played.why("all").estimated_start_s
    played.go()
    assert played["all"].start_s == pytest.approx(promised_s)


@pytest.mark.parametrize("fields", [{"preemptible": False}, {"priority": 1}, {"time_limit": "40h"}])
def test_some_jobs_are_never_made_smaller(fields):
    played = Played(cluster(64), [ranged("t", **fields), gang("g", 32, at=60)], until=5 * HOUR)
    assert (played["t"].chips, played["t"].resizes, played["g"].state) == (64, 0, "pending")


def test_a_resize_does_not_renew_the_time_limit():
    played = Played(cluster(64), [gang("g", 32), ranged("t", time_limit="5h")])
    assert (played["t"].resizes, played["t"].state) == (1, "failed")
    assert played["t"].end_s == pytest.approx(5 * HOUR)


def test_it_waits_rather_than_start_too_small_for_its_tenants_longest_time_limit():
    spec = cluster(64, tenants=[{"name": "x", "max_time_limit": "30h"}])
    played = Played(spec, [gang("g", 32, "29h", tenant="x"), ranged("t", tenant="x", at=1)])
    assert (played["t"].state, played["t"].start_s) == ("succeeded", 29 * HOUR)


def test_a_deadline_wins_chips_from_a_job_that_has_none():
    hours = Played(cluster(48), [ranged("t", 48, 48)])["t"].end_s / HOUR
    jobs = [ranged("other"), ranged("due", deadline=f"{hours * 1.1}h")]
    played = Played(cluster(64), jobs, until=1)
    assert (played["other"].chips, played["due"].chips) == (16, 48)
    on_time = {it.chips: it.meets_deadline for it in played.why("due").sizing.choices}
    assert (on_time[32], on_time[48]) == (False, True)
    assert "before its deadline" in played["due"].running.sizing.summary
    with pytest.raises(InvalidInput, match="a replay has no dates"):
        Played(cluster(64), [ranged("t", deadline="2031-01-01")])


def test_limits_hold_and_a_tenants_own_job_makes_room_under_them():
    tenants = [{"name": "x", "limit": 32}]
    jobs = [ranged("t", tenant="x"), gang("g", 16, tenant="x", at=60)]
    played = Played(cluster(64, tenants=tenants), jobs, until=1)
    assert (played["t"].chips, verdicts(played.why("t").sizing)[64]) == (32, "limit")
    played.go(until=120)
    assert (played["t"].chips, played["g"].state) == (16, "running")


def test_tenants_share_by_quota_and_none_loses_what_is_its_own():
    tenants = [{"name": "x", "quota": 32}, {"name": "y", "quota": 8}]
    jobs = [ranged("y", tenant="y"), ranged("x", tenant="x", at=60)]
    jobs.append(ranged("urgent", tenant="y", steps=100, at=120, deadline="1m"))
    played = Played(cluster(64, tenants=tenants), jobs, until=61)
    assert (played["x"].chips, played["y"].chips) == (32, 32)
    played.go(until=121)
    assert (played["x"].resizes, played["y"].resizes, played["urgent"].state) == (0, 2, "running")


def test_it_reclaims_its_quota_and_not_only_its_fewest_chips():
    tenants = [{"name": "x", "quota": 32}, {"name": "y"}]
    borrowers = [gang(f"g{n}", 8, "9d", tenant="y") for n in range(7)]
    jobs = [*borrowers, ranged("t", tenant="x", at=60)]
    played = Played(cluster(64, tenants=tenants), jobs, until=HOUR)
    assert (played["t"].chips, len(played.preempted())) == (32, 3)


def test_it_grows_onto_chips_that_are_reserved_for_its_tenant_and_no_other_does():
    spec = cluster(64, tenants=[{"name": "x"}, {"name": "y"}])
    booked = {"tenant": "x", "pool": "a", "chips": 32, "starts_in": 0, "duration": "9d"}
    others = Played(spec, [ranged("t", tenant="y")], until=3 * HOUR, reservations=[booked])
    assert (others["t"].chips, others["t"].resizes) == (32, 0)
    jobs = [gang("g", 32, tenant="x"), ranged("t", tenant="x")]
    own = Played(spec, jobs, until=3 * HOUR, reservations=[booked])
    assert (own["t"].chips, own["t"].resizes) == (64, 1)


@pytest.mark.parametrize("elastic", [False, True])
def test_after_a_fault_it_goes_on_smaller_and_the_loss_is_counted(elastic):
    fault = {"at": HOUR, "kind": "card", "target": "a/tray-0", "repair": "10h"}
    jobs = [ranged("t", 32, elastic=elastic, layout={"tp": 2})]
    played = Played(cluster(64), jobs, until=5 * HOUR, faults=[fault])
    job = played["t"]
    assert (job.state, job.chips) == ("running", 64 if elastic else 56)
    played.go()
    lost = job.lost.by_cause_s
    assert (job.chips, job.running.size_share, lost.get("waiting", 0)) == (64, pytest.approx(1), 0)
    assert lost["fewer_replicas"] > HOUR
    assert job.lost.elapsed_s - sum(lost.values()) == pytest.approx(job.running.planned_s, rel=1e-3)


def test_a_large_job_that_loses_a_tray_gives_up_only_a_few_replicas():
    fault = {"at": 60, "kind": "card", "target": "a/tray-0"}
    job = train("t", {"min": 896, "max": 1024}, global_batch=8192, steps=10**6)
    job["layout"] = {"tp": 4, "pp": 1, "cp": 1}
    played = Played(cluster(1024), [job], until=HOUR, faults=[fault])
    plan = played["t"].running.plan
    assert 896 < plan.chips < 1024
    # The fullest replica sets the pace, so a batch that fills them all takes no longer.
    at_once = plan.layout.dp * plan.layout.micro_batch
    assert 8192 % at_once
    job |= {"chips": plan.chips, "global_batch": -(-8192 // at_once) * at_once}
    job["layout"] = plan.layout.model_dump(exclude_none=True)
    full = Played(cluster(1024), [job], until=1)["t"].running.plan
    assert plan.step_s == pytest.approx(full.step_s, rel=1e-3)


def test_of_more_running_jobs_than_are_looked_at_each_gets_its_turn_to_grow():
    small = {"model": "llama3.2-1b", "layout": {"tp": 1, "pp": 1, "cp": 1}, "steps": 10**6}
    jobs = [gang("g", 64), *(ranged(f"t{n}", 1, 2, **small) for n in range(64))]
    played = Played(cluster(128), jobs, until=6 * HOUR)
    assert {job.chips for job, _ in played.jobs[1:]} == {2}


def test_the_forecast_and_a_restarted_server_resize_as_the_first_would(tmp_path):
    jobs = [ranged("t"), gang("g", 32, at=55 * MINUTE)]
    played = Restartable(tmp_path, cluster=cluster(64), jobs=jobs)
    played.go(until=56 * MINUTE)
    foreseen_s = played.why("g").estimated_start_s
    assert HOUR < foreseen_s < HOUR + MINUTE
    played.restart()
    played.go(until=HOUR + MINUTE)
    shrunk, started = played.state.jobs.values()
    assert (started.start_s, shrunk.chips) == (pytest.approx(foreseen_s), 32)
    played.store.close()


def test_sizes_that_cannot_hold_the_model_or_keep_the_batch_are_left_out():
    jobs = [ranged("big", 1, 64, model="llama3-70b"), ranged("never", 1, 2, model="llama3-70b")]
    jobs.append(ranged("odd", 3, 3, layout={"tp": 1, "pp": 1, "cp": 1}, model="llama3.2-1b"))
    played = Played(cluster(64), jobs, until=1)
    assert min(verdicts(played["big"].running.sizing)) >= 16
    assert played["never"].refusal.cause == "memory"
    assert "divides the batch of 128" in played["odd"].refusal.message


def test_the_kernel_resizes_only_jobs_with_a_range():
    played = Played(cluster(64), [train("t", 8)], until=1)
    with pytest.raises(BadDecision, match="it keeps its size"):
        played.kernel.commit(Resize(played["t"], ""), 1)


@pytest.mark.parametrize(
    ("fields", "sizes"),
    [
        ({"chips": {"min": 64, "max": 512}}, [64, 96, 128, 192, 256, 384, 512]),
        ({"chips": {"min": 1, "max": 4}}, [1, 2, 3, 4]),
        ({"chips": {"min": 48, "max": 200}, "segment": 48}, [48, 96, 144, 192]),
        (
            {"chips": {"min": 2, "max": 40}, "layout": {"tp": 2, "pp": 1, "cp": 1}},
            [2, 4, 8, 16, 32],
        ),
        ({"chips": {"min": 9999, "max": 99_999}}, [9999]),
    ],
)
def test_a_few_round_sizes_are_planned(fields, sizes):
    pools = [tuple(build_pools(load_cluster(cluster(4096))).values())]
    job = {name: value for name, value in train("t", 1).items() if name != "at"}
    assert size_ladder(load_job(job | fields), pools) == sizes
    widest = size_ladder(load_job(job | {"chips": {"min": 1, "max": 2**31 - 1}}), pools)
    assert (widest[0], widest[-1], len(widest)) == (1, 4096, 8)


def test_a_priority_takes_chips_from_its_users_own_job_and_not_from_a_colleagues():
    def sizes(user, priority):
        jobs = [ranged("a", user="ann"), ranged("b", at=HOUR, user=user, priority=priority)]
        played = Played(cluster(64), jobs, until=2 * HOUR)
        return played["a"].chips, played["b"].chips, played["a"].state

    assert sizes("bob", 1000) == sizes("bob", 0) != sizes("ann", 1000)


def test_it_does_not_grow_onto_chips_that_a_reservation_is_about_to_take():
    spec = cluster(64, tenants=[{"name": "x"}, {"name": "y"}])
    booked = {"tenant": "x", "pool": "a", "chips": 32, "starts_in": "70m", "duration": "2h"}
    jobs = [gang("g", 32, "59m", tenant="x"), ranged("t", tenant="y")]
    played = Played(spec, jobs, until=3 * HOUR, reservations=[booked])
    job = played["t"]
    assert (job.chips, job.resizes, job.preemptions) == (32, 0, 0)
    played.go(until=5 * HOUR)
    assert (job.chips, job.resizes) == (64, 1)
