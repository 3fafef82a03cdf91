import pytest

from myriad import Cause, HoldSpec
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario
from tests.builders import HOUR, MINUTE, Played, cluster, gang


def staggered(**small):
    return [
        *(gang(f"old{n}", 8, f"{10 * n}m") for n in (1, 2, 3, 4)),
        gang("big", 32, at="1m"),
        *(gang(f"small{n}", 8, "25m", at=f"{2 + 3 * n}m", **small) for n in range(20)),
    ]


def started_before(played, time_s):
    return {
        job.spec.name: job.start_s
        for job, _ in played.jobs
        if job.spec.name.startswith("small") and job.start_s < time_s
    }


def test_one_job_backfills_and_the_gang_starts_on_time():
    played = Played(cluster(32), staggered())
    assert started_before(played, 40 * MINUTE) == {"small0": 10 * MINUTE}
    assert played["big"].start_s == 40 * MINUTE


def test_backfill_goes_by_the_time_limit_when_there_is_one():
    played = Played(cluster(32), staggered(time_limit="31m"))
    assert started_before(played, 40 * MINUTE) == {}


def test_backfill_can_be_switched_off():
    played = Played(cluster(32, policy={"backfill": False}), staggered())
    assert started_before(played, 40 * MINUTE) == {}
    assert played["big"].start_s == 40 * MINUTE


def test_a_short_job_passes_a_long_one_of_its_own_size():
    jobs = [gang("old", 8), gang("big", 16), gang("long", 8, "5h"), gang("short", 8, "1h")]
    played = Played(cluster(16), jobs)
    assert (played["short"].start_s, played["big"].start_s) == (0, HOUR)


@pytest.mark.parametrize("first", ["x", "y"])
def test_a_long_job_takes_chips_that_the_reserved_job_can_do_without(first):
    lengths = {"x": "1m", "y": "1m"} | {first: "1h"}
    jobs = [
        gang("x", 16, lengths["x"]),
        gang("y", 16, lengths["y"]),
        gang("big", 24, at="2m"),
        gang("long", 8, "9h", at="3m"),
        gang("too much", 8, "9h", at="4m"),
    ]
    played = Played(cluster(32), jobs)
    assert played["long"].start_s == 3 * MINUTE
    assert played["big"].start_s == HOUR < played["too much"].start_s


def test_each_pool_keeps_chips_for_its_own_first_job():
    pools = [{"name": name, "system": "dgx-h100", "chips": 16} for name in "ab"]
    jobs = [
        job
        for pool in "ab"
        for job in (
            gang(f"old {pool}", 8, pool=pool),
            gang(f"big {pool}", 16, pool=pool),
            gang(f"long {pool}", 8, "9h", pool=pool),
        )
    ]
    played = Played({"pools": pools}, jobs)
    assert played["big a"].start_s == played["big b"].start_s == HOUR


def test_no_chips_are_kept_for_a_job_that_waits_on_one_with_no_end():
    server = {"kind": "serve", "name": "s", "simulate": True, "model": "llama3-8b", "chips": 8}
    played = Played(cluster(16), [server, gang("big", 16), gang("small", 8, at="1m")], until=HOUR)
    assert played["small"].start_s == MINUTE
    assert played.why("big").estimated_start_s is None


def test_a_trace_hides_durations_from_backfill_and_still_starts_the_gang():
    def job(name, at_s, duration_s, chips):
        return TraceJob(name, at_s, duration_s, chips, None, None, None)

    jobs = [job("old", 0, 1000, 8), job("big", 1, 10, 16)]
    jobs += [job(f"tiny{n}", 2 + 5 * n, 20, 1) for n in range(500)]
    spec = load_scenario({"cluster": cluster(16)}).cluster
    starts = {j["name"]: j["start_s"] for j in run_replay(trace_scenario(jobs, spec)).jobs()}
    assert starts["big"] == 1000 < starts["tiny0"]


def test_a_job_past_its_time_limit_fails_and_one_that_just_makes_it_succeeds():
    jobs = [gang("over", 8, "2h", time_limit="1h"), gang("just", 8, "1h", time_limit="1h")]
    played = Played(cluster(16), jobs)
    assert (played["over"].state, played["over"].end_s) == ("failed", HOUR)
    assert "time limit" in played["over"].reason
    assert played["just"].state == "succeeded"


def test_jobs_keep_clear_of_a_maintenance_window():
    window = {"targets": ["a"], "mode": "maintenance", "starts_in": "1h", "duration": "1h"}
    jobs = [gang("long", 8, "90m"), gang("short", 8, "1h")]
    played = Played(cluster(8), jobs, until=0, holds=[window])
    assert played.why("long").estimated_start_s == 2 * HOUR
    played.go()
    assert (played["short"].start_s, played["long"].start_s) == (0, 2 * HOUR)


def test_a_window_is_named_as_the_cause():
    window = {"targets": ["a"], "mode": "maintenance", "starts_in": "1h", "duration": "1h"}
    why = Played(cluster(8), [gang("long", 8, "90m")], until=0, holds=[window]).why("long")
    assert why.refusal.cause is Cause.MAINTENANCE
    assert "time limit of at most 1h" in why.refusal.suggestion


@pytest.mark.parametrize(
    ("mode", "stopped"), [("cordon", []), ("drain", ["soft"]), ("maintenance", ["firm", "soft"])]
)
def test_each_hold_stops_what_it_should_and_starts_nothing(mode, stopped):
    jobs = [gang("soft", 4), gang("firm", 2, preemptible=False), gang("new", 2, at="20m")]
    played = Played(cluster(16), jobs, until=10 * MINUTE)
    played.kernel.add_hold(HoldSpec(targets=["a/tray-0"], mode=mode), played.now_s)
    played.go()
    assert played.preempted() == stopped
    assert list(played.domains("new")) == [("a", 1)]
    assert played["soft"].end_s == HOUR
