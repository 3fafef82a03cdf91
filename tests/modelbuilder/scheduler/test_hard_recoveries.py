import pytest

from tests.builders import HOUR, MINUTE, Played, cluster, gang, train


def fault(job, at=600, **fields):
    return {"at": at, "job": job, "repair": "6h", **fields}


def trays(job):
    return {tray for _, share in job.shares() for tray in share.counts_by(share.tray_chips)}


def test_a_fault_after_a_move_goes_back_no_further_than_the_move():
    job = gang("j", 8, "3h", checkpoint_interval="1h")
    played = Played(
        cluster(24), [job], faults=[fault("j", 2000, kind="slow_chip"), fault("j", 3000)]
    )
    assert 0 < played["j"].lost.by_cause_s["repeated_work"] < 400


def test_a_job_remembers_the_ailing_tray_that_it_left():
    played = Played(cluster(16), [gang("j", 8, "3h")], faults=[fault("j", kind="slow_chip")])
    assert [share.ranks for share in played["j"].failed_on] == [list(range(8))]


def test_a_requeued_job_leaves_its_tenants_quota_to_a_long_job():
    tenants = [{"name": "x", "quota": 16}, {"name": "y", "quota": 16}]
    jobs = [
        gang("big", 16, "10h", tenant="x", preemptible=False),
        gang("other", 16, "2h", tenant="y", preemptible=False),
        gang("small", 8, "4h", at=60, tenant="x", preemptible=False),
    ]
    played = Played(cluster(32, tenants=tenants), jobs, faults=[fault("big")])
    assert played["small"].start_s < 11 * MINUTE
    assert played["big"].state == "succeeded"


def test_an_older_job_that_nothing_can_mend_gives_way_to_a_younger():
    jobs, faults = (
        [gang("old", 24, "2h"), gang("young", 8, "2h")],
        [fault("old"), fault("young", 605)],
    )
    played = Played(cluster(32), jobs, until=11 * MINUTE, faults=faults)
    assert (played["old"].state, played["young"].state) == ("pending", "running")


def test_a_borrower_gives_way_to_an_owner():
    tenants = [{"name": "x"}, {"name": "y", "quota": 64}]
    jobs = [gang("borrower", 32, "2h", tenant="x"), gang("owner", 32, "2h", tenant="y")]
    faults = [fault("borrower"), fault("owner")]
    played = Played(cluster(64, tenants=tenants), jobs, until=HOUR, faults=faults)
    assert (played["owner"].state, played["owner"].attempts) == ("running", 1)


@pytest.mark.parametrize(("model", "chips"), [("llama3-8b", 64), ("llama3-70b", 256)])
def test_a_training_job_on_supernodes_replaces_only_the_trays_that_failed(model, chips):
    job = train("j", chips, model, steps=10**6, global_batch=chips, layout={"tp": 4})
    faults = [fault("j"), fault("j", 605)]
    played = Played(cluster(chips + 64, "kunlun-64"), [job], until=MINUTE, faults=faults)
    before = trays(played["j"])
    played.go(HOUR)
    assert len(before - trays(played["j"])) == 2


def test_a_time_limit_does_not_count_time_spent_halted():
    job = gang("j", 8, "55m", time_limit="1h")
    assert Played(cluster(8), [job], faults=[fault("j", repair="8m")])["j"].state == "succeeded"


def test_trays_lost_in_two_domains_are_replaced_by_preempting_in_both():
    jobs = [gang("big", 96, "10h", segment=48, priority=5)]
    jobs += [gang(name, 16, "20h", segment=16) for name in ("l1", "l2")]
    faults = [{"at": 600, "target": f"a/tray-{tray}"} for tray in (0, 16)]
    played = Played(cluster(128, "kunlun-64"), jobs, until=11 * MINUTE, faults=faults)
    assert (played["big"].state, played["big"].attempts) == ("running", 1)
    assert played.preempted() == ["l1", "l2"]


def test_why_gives_a_halted_jobs_deadline():
    played = Played(cluster(8), [gang("j", 8)], until=15 * MINUTE, faults=[fault("j")])
    assert "in 5m is queued again" in played.why("j").summary
