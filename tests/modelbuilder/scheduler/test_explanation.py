from myriad import Cause
from myriad_modelbuilder.scheduler.defragmentation import plan_moves
from tests.builders import HOUR, MINUTE, Played, cluster, gang


def three_ragged_nodes(**fields):
    """Nodes that hold 4+2+1, 4+2 and 4+2+1 chips from the second minute on."""
    sizes = {"a": (4, 2, 1), "b": (4, 2), "c": (4, 2, 1)}
    jobs = []
    for node, held in sizes.items():
        jobs += [gang(f"{node}{size}", size, "9h", **fields) for size in held]
        jobs.append(gang(f"filler {node}", 8 - sum(held), "1m"))
    return jobs


def apply(played, plan):
    played.kernel.commit(plan.preempt, played.now_s)
    played.scheduler.cache.nominations.update(plan.nominations)
    played.go(until=played.now_s)


def test_fragmentation_is_named_and_two_moves_mend_it():
    jobs = [*three_ragged_nodes(), gang("waits", 4, at="2m", segment=4)]
    played = Played(cluster(24), jobs, until=3 * MINUTE)
    refusal = played.why("waits").refusal
    assert (refusal.cause, refusal.needed, refusal.available) == (Cause.TOPOLOGY, 4, 4)
    assert "fragmentation" in refusal.message

    plan = plan_moves(played.scheduler, None, played.now_s)
    assert (plan.report.job_id, len(plan.report.moves)) == (played["waits"].id, 2)
    assert played.preempted() == []
    apply(played, plan)
    assert all(job.state == "running" for job in played.state.jobs.values())


def test_jobs_that_are_not_preemptible_are_never_moved():
    jobs = [*three_ragged_nodes(preemptible=False), gang("waits", 4, at="2m")]
    played = Played(cluster(24), jobs, until=3 * MINUTE)
    assert plan_moves(played.scheduler, None, played.now_s).preempt is None


def test_with_nobody_waiting_the_cheapest_moves_free_a_domain():
    jobs = [
        gang("dear", 16, "9h", checkpoint_interval="9h"),
        gang("filler", 16, "1m"),
        gang("cheap", 16, "9h", checkpoint_interval="7m"),
    ]
    played = Played(cluster(64, "kunlun-32"), jobs, until=HOUR)
    plan = plan_moves(played.scheduler, None, played.now_s)
    assert [move.job_id for move in plan.report.moves] == [played["cheap"].id]
    assert 0 < plan.report.lost_chip_s < 16 * 7 * MINUTE
    apply(played, plan)
    assert played.domains("cheap").keys() == played.domains("dear").keys()


def test_topology_is_blamed_and_not_quota():
    jobs = [gang(f"firm{n}", 24, segment=24, preemptible=False, tenant="t") for n in range(2)]
    jobs.append(gang("waits", 16, segment=16, tenant="t"))
    tenants = [{"name": "t", "quota": 64}]
    played = Played(cluster(64, "kunlun-32", tenants), jobs, until=1)
    why = played.why("waits")
    assert why.refusal.cause is Cause.TOPOLOGY
    assert "quota" not in why.summary
    assert "defrag" not in why.summary
    assert "use a segment of 8" in why.refusal.suggestion
    assert (len(why.blocking_jobs), why.estimated_start_s) == (1, HOUR)


def test_a_reservation_is_named_with_the_time_limit_that_would_pass_it():
    played = Played(cluster(16), [gang("old", 8), gang("big", 16), gang("long", 8, "5h")], until=0)
    why = played.why("long")
    assert why.refusal.cause is Cause.RESERVATION
    assert why.blocking_jobs == (played["big"].id,)
    assert "time limit of at most 1h" in why.refusal.suggestion
    assert (why.jobs_ahead, why.estimated_start_s) == (1, 2 * HOUR)


def test_a_limit_is_blamed_with_the_tenants_own_jobs():
    tenants = [{"name": "t", "limit": 8}]
    jobs = [gang("other", 8), gang("own", 8, tenant="t"), gang("waits", 4, tenant="t")]
    played = Played(cluster(32, tenants=tenants), jobs, until=0)
    why = played.why("waits")
    assert (why.refusal.cause, why.blocking_jobs) == (Cause.LIMIT, (played["own"].id,))
    assert why.estimated_start_s == HOUR


def test_the_suggested_changes_do_start_the_job():
    def play(**fields):
        jobs = [gang("old", 20, priority=2), gang("waits", at=1, **{"chips": 16} | fields)]
        return Played(cluster(32), jobs, until=1)

    suggestion = play().why("waits").refusal.suggestion
    assert "ask for 12 chips" in suggestion
    assert "raise its priority to 3" in suggestion
    assert play(chips=12)["waits"].start_s == play(priority=3)["waits"].start_s == 1


def test_a_cordon_is_blamed_for_the_chips_that_it_holds():
    played = Played(cluster(16), [gang("waits", 16)], until=1, holds=[{"targets": ["a/tray-1"]}])
    refusal = played.why("waits").refusal
    assert refusal.cause is Cause.MAINTENANCE
    assert "hold-1" in refusal.message


def test_a_job_across_pools_is_told_which_is_short_and_a_size_that_starts():
    def play(chips):
        pools = [{"name": name, "system": "dgx-h100", "chips": 64} for name in "ab"]
        jobs = [gang("waits", chips, pools=["a", "b"])]
        return Played({"pools": pools}, jobs, until=1, holds=[{"targets": ["a/tray-0..1"]}])

    refusal = play(128).why("waits").refusal
    assert "16 chips of pool a are out of service" in refusal.message
    assert "ask for 112 chips" in refusal.suggestion
    assert play(112)["waits"].start_s == 0
