import random

import pytest

from myriad import Cause, InvalidInput
from myriad_hwsim.faults import closed_form, timings
from myriad_kernel.core.lost_time import lost_time
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from tests.builders import DAY, HOUR, MINUTE, Played, cluster, gang, train

LONG = {"steps": 10**7, "global_batch": 256, "seq_len": 8192}
FAULT_S, DETECTED_S = 10 * MINUTE, 10 * MINUTE + 10


def hit(job, at=FAULT_S, **fields):
    return {"at": at, "job": job, "repair": "6h", **fields}


def trays(job):
    return {tray for _, share in job.shares() for tray in share.counts_by(share.tray_chips)}


def test_two_trays_lost_seconds_apart_are_replaced_and_the_rest_stay():
    faults = [hit("big"), hit("big", FAULT_S + 3)]
    played = Played(cluster(288), [train("big", 256, **LONG)], until=1, faults=faults)
    before = trays(played["big"])
    played.go(until=HOUR)
    job = played["big"]
    assert (job.state, job.attempts) == ("running", 1)
    assert before - trays(job) == {0, 1}
    assert len(trays(job) - before) == 2


def test_the_kernel_learns_of_a_fault_only_when_it_is_detected():
    played = Played(cluster(24), [gang("j", 16)], until=DETECTED_S - 1, faults=[hit("j")])
    assert (played["j"].restarts, played.state.health.down) == (0, 0)
    played.go()
    assert (played["j"].restarts, played["j"].end_s) == (1, HOUR + 10)
    assert played["j"].lost.by_cause_s == {"detection": 10}


def test_a_segment_moves_whole_when_its_domain_has_no_spare():
    played = Played(cluster(96, "kunlun-32"), [gang("j", 64, segment=32)], faults=[hit("j")])
    assert played.domains("j") == {("a", 1): 32, ("a", 2): 32}
    assert played["j"].end_s == HOUR + 10


def test_a_lower_priority_in_the_failed_trays_domain_is_preempted_for_it():
    jobs = [gang("j", 24, segment=24, priority=1), gang("near", 8, "9h"), gang("far", 32, "9h")]
    played = Played(cluster(64, "kunlun-32"), jobs, until=DETECTED_S, faults=[hit("j")])
    assert (played["j"].state, played.preempted()) == ("running", ["near"])


def test_with_no_spare_a_job_is_queued_again_at_the_deadline_and_its_quota_is_free():
    tenants = [{"name": "t", "quota": 32, "limit": 32}]
    jobs = [gang("j", 32, segment=32, tenant="t")]
    played = Played(cluster(32, "kunlun-32", tenants), jobs, 19 * MINUTE, faults=[hit("j")])
    assert played["j"].is_halted
    played.go(until=20 * MINUTE)
    assert (played["j"].state, played.state.accounts["t"].leased.total()) == ("pending", 0)
    assert played.why("j").refusal.cause is Cause.FAULT
    played.go()
    assert played["j"].end_s == pytest.approx(7 * HOUR, abs=15)


def test_it_does_not_sit_out_the_deadline_while_others_could_use_its_chips():
    tenants = [{"name": "t", "quota": 32, "limit": 32}]
    jobs = [gang("j", 32, tenant="t"), gang("next", 16, tenant="t")]
    assert (
        Played(cluster(32, tenants=tenants), jobs, faults=[hit("j")])["next"].start_s == DETECTED_S
    )


def test_it_waits_for_a_tray_that_is_about_to_come_free():
    played = Played(cluster(32), [gang("j", 24), gang("brief", 8, "15m")], faults=[hit("j")])
    assert (played["j"].attempts, played["j"].end_s) == (1, HOUR + 5 * MINUTE)


def test_of_two_gangs_that_each_lose_a_tray_the_lesser_gives_way():
    jobs = [gang("lesser", 16), gang("greater", 16, priority=1, preemptible=False)]
    played = Played(cluster(32), jobs, DETECTED_S, faults=[hit("lesser"), hit("greater")])
    assert (played["greater"].state, played["greater"].attempts) == ("running", 1)
    assert played["lesser"].is_waiting


def test_spares_are_kept_from_the_queue_and_given_to_a_recovery():
    jobs = [gang("j", 24), gang("waits", 8), gang("never", 32)]
    played = Played(cluster(32, spares=8), jobs, DETECTED_S, faults=[hit("j")])
    assert [played[name].state for name in ("j", "waits", "never")] == [
        "running",
        "pending",
        "rejected",
    ]
    assert 3 in trays(played["j"])


def test_a_torus_job_swaps_a_whole_cube():
    played = Played(cluster(192, "tpu-v5p"), [gang("j", 128)], faults=[hit("j")])
    ((_, share),) = played["j"].shares()
    assert share.counts_by(64) == {2: 64, 1: 64}


def run_through(kind, policy=None, until=HOUR, job=None, chips=128, **fault):
    spec = cluster(chips, "kunlun-64", policy=policy)
    jobs = [train("t", 64, **LONG | (job or {}))]
    played = Played(spec, jobs, until=until, faults=[hit("t", kind=kind, **fault)])
    return played["t"], lost_time(played["t"], played.now_s).by_cause_s, played


def test_a_hang_is_found_from_the_predicted_step_time():
    job, lost, _ = run_through("hang")
    assert lost["detection"] == pytest.approx(
        max(2 * job.attempt.plan.step_s, 40) + timings.PROBE_S
    )
    assert 0 not in trays(job)
    assert run_through("hang", {"step_watchdog": False})[1]["detection"] == 600 + timings.PROBE_S


def test_a_straggler_is_found_and_left_with_no_work_lost():
    job, lost, _ = run_through("slow_chip", speed=0.5)
    assert (0 in trays(job), job.restarts, job.attempt.speed) == (False, 0, 1)
    assert "repeated_work" not in lost
    assert lost["slowed"] > 30


def test_a_software_crash_restarts_in_place():
    job, lost, _ = run_through("software")
    assert (trays(job), job.restarts) == (set(range(16)), 1)
    assert lost["restart"] == timings.restart_in_place_s(64)


def test_a_tray_whose_errors_rise_is_left_before_it_fails():
    assert run_through("card", xid=48, warning="30m")[0].restarts == 0
    assert run_through("card", {"early_drain": False}, xid=48, warning="30m")[0].restarts == 1


def test_a_tray_that_keeps_failing_is_kept_out():
    faults = [{"at": f"{n}h", "target": "a/tray-0", "repair": "10m"} for n in (1, 2, 3)]
    played = Played(cluster(16), [gang("late", 16, at="4h")], faults=faults)
    assert played["late"].start_s == pytest.approx(3 * HOUR + DAY, abs=MINUTE)


def test_an_elastic_job_carries_on_with_fewer_replicas_and_grows_back():
    elastic = {"elastic": True, "layout": {"tp": 4, "pp": 2, "cp": 1}}
    job, lost, played = run_through("card", job=elastic, chips=64)
    assert (job.state, job.attempt.active_share) == ("running", 7 / 8)
    assert lost["fewer_replicas"] == pytest.approx(50 * MINUTE / 8, rel=0.05)
    played.go(until=7 * HOUR)
    assert (job.attempts, job.attempt.active_share) == (1, 1)


def test_a_displaced_group_goes_home_after_the_repair():
    job, _, played = run_through(
        "card", job={"layout": {"tp": 8, "cp": 8}, "seq_len": 32768}, chips=72
    )
    assert job.attempt.displacement > 1.01
    played.go(until=7 * HOUR)
    assert (job.attempt.displacement, trays(job)) == (1, set(range(16)))


def test_lost_supplies_lower_what_the_scheduler_admits():
    def lose(count):
        parts = (f"a/cabinet-0/shelf-{n % 2}/supply-{n // 2}" for n in range(count))
        faults = [{"kind": "supply", "target": part} for part in parts]
        return Played(cluster(64, "kunlun-64"), [gang("j", 64, at="1m")], HOUR, faults=faults)

    assert lose(4)["j"].start_s == MINUTE
    refusal = lose(12).why("j").refusal
    assert refusal.cause is Cause.POWER
    assert 0 < refusal.available < 64


def test_a_failed_pump_slows_the_cabinets_job_and_a_leak_empties_it():
    job, lost, _ = run_through("pump", chips=64)
    assert (job.state, job.restarts) == ("running", 0)
    assert job.attempt.speed < 0.95
    assert lost["slowed"] > MINUTE
    assert trays(run_through("leak")[0]) == set(range(16, 32))


@pytest.mark.parametrize("elastic", [False, True])
def test_every_second_is_either_work_or_lost(elastic):
    jobs = [train("t", 64, **LONG, elastic=elastic)]
    played = Played(cluster(80, "kunlun-64"), jobs, until=5 * DAY, failure_rate=1000, repair="3h")
    job = played["t"]
    lost = lost_time(job, played.now_s)
    worked_s = job.progress_at(played.now_s) * job.attempt.planned_s
    assert job.restarts > 20
    assert worked_s + sum(lost.by_cause_s.values()) == pytest.approx(5 * DAY, rel=2e-3)


def test_simple_policies_agree_with_the_closed_form():
    """Hourly blocking checkpoints and a requeue for every fault, ten hours apart on average."""
    rng, days = random.Random(0), 100
    faults = [hit("t", rng.uniform(0, days * DAY), repair="1h") for _ in range(days * 24 // 10)]
    simple = cluster(256, policy={"warm_spares": False, "tiered_checkpoints": False})
    jobs = [train("t", 64, **LONG, checkpoint_interval="1h")]
    scenario = {"cluster": simple, "jobs": jobs, "faults": faults, "until": days * DAY}
    simulated = run_replay(load_scenario(scenario)).summary()["effective_training_time"]
    down_s, stall_s = 10 + timings.requeue_s(64), timings.checkpoint_stall_s("blocking")
    expected = closed_form.effective_time(10 * HOUR, down_s, HOUR, stall_s)
    assert simulated == pytest.approx(expected, abs=0.005)


def test_a_fault_for_an_unknown_job_is_bad_input():
    with pytest.raises(InvalidInput, match="Did you mean 'big'"):
        Played(cluster(8), [gang("big", 8)], faults=[hit("bigg")])
