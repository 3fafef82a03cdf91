import random
from statistics import fmean

import pytest

from myriad.specs.loading import load_cluster
from myriad_modelbuilder.whatif.importers.traces import TraceJob
from myriad_modelbuilder.whatif.replay.metrics import measured_replay
from myriad_modelbuilder.whatif.replay.results import run_replay
from myriad_modelbuilder.whatif.replay.scenario import load_scenario
from myriad_modelbuilder.whatif.replay.trace_scenario import trace_scenario


def cluster(chips=16, system="dgx-h100", **fields):
    return {"pools": [{"name": "a", "system": system, "chips": chips}], **fields}


def gang(chips, duration=100, at=0, **fields):
    return {"kind": "gang", "chips": chips, "duration": duration, "at": at, **fields}


def measure(jobs, on=None, **fields):
    return measured_replay(load_scenario({"cluster": on or cluster(), "jobs": jobs, **fields}))[1]


def test_chips_are_stranded_while_a_job_that_they_would_hold_waits_for_a_tray():
    metrics = measure([gang(5), gang(5), gang(6, at=20)])
    assert metrics.fragmentation == pytest.approx(6 * 80 / (16 * 200))
    assert metrics.timeline.stranded == [0] * 20 + [6] * 80 + [0] * 100
    assert metrics.timeline.queued == metrics.timeline.stranded


def test_a_segment_strands_chips_that_the_same_job_would_otherwise_take():
    def fragmentation(**segment):
        jobs = [gang(48, segment=48), gang(48, segment=48), gang(32, at=20, **segment)]
        return measure(jobs, cluster(128, "kunlun-64")).fragmentation

    assert fragmentation() == 0
    assert fragmentation(segment=32) == pytest.approx(32 * 80 / (128 * 200))


def test_nothing_is_stranded_without_a_job_that_only_shape_holds_back():
    assert measure([gang(5), gang(5)]).fragmentation == 0
    assert measure([gang(5), gang(5), gang(8, at=20)]).fragmentation == 0
    limited = cluster(tenants=[{"name": "default", "limit": 12}])
    assert measure([gang(5), gang(5), gang(6, at=20)], limited).fragmentation == 0


def test_held_chips_are_withheld():
    hold = {"targets": ["a/tray-1"], "duration": 50}
    assert measure([gang(8)], holds=[hold]).timeline.withheld == [8] * 100 + [0] * 100


def test_waits_go_by_size_and_tenant_and_count_jobs_that_never_start():
    jobs = [gang(16), gang(1, at=40, tenant="t"), gang(8, at=80, tenant="t"), gang(64)]
    metrics = measure(jobs, cluster(tenants=[{"name": "t"}]))
    by_size = {size: (w.jobs, w.started, w.mean_s) for size, w in metrics.waits_by_size.items()}
    assert list(by_size.items()) == [
        ("1", (1, 1, 60)),
        ("2–8", (1, 1, 20)),
        ("9–32", (1, 1, 0)),
        ("33–128", (1, 0, None)),
    ]
    assert metrics.waits_by_tenant["t"].mean_s == 40
    assert metrics.mean_turnaround_s == pytest.approx((100 + 160 + 120) / 3)
    assert metrics.against_record is None


def test_only_jobs_with_both_waits_are_set_against_the_record():
    jobs = [
        TraceJob("first", 0, 100, 16, recorded_wait_s=10),
        TraceJob("second", 0, 100, 16, recorded_wait_s=500),
        TraceJob("unrecorded", 0, 100, 16),
        TraceJob("too large", 0, 100, 64, recorded_wait_s=9000),
    ]
    record = measured_replay(trace_scenario(jobs, load_cluster(cluster())))[1].against_record
    assert (record.overall.recorded.mean_s, record.overall.replayed.mean_s) == (255, 50)
    assert record.recorded_percentiles_s[::50] == [10, 255, 500]


def test_an_empty_replay_has_metrics():
    metrics = measure([])
    assert (metrics.fragmentation, metrics.waits.mean_s, metrics.timeline.leased) == (0, None, [])


@pytest.mark.parametrize("seed", range(5))
def test_the_timeline_agrees_with_the_summary_and_changes_nothing(seed):
    rng = random.Random(seed)
    jobs = [
        gang(rng.choice([1, 3, 5, 8, 12, 24]), rng.uniform(1, 900), rng.uniform(0, 3000))
        for _ in range(60)
    ]
    scenario = load_scenario({"cluster": cluster(32), "jobs": jobs})
    result, metrics = measured_replay(scenario)
    summary, timeline = result.summary(), metrics.timeline
    assert summary == run_replay(scenario).summary()
    assert fmean(timeline.leased) / 32 == pytest.approx(summary["utilization"])
    assert metrics.waits.mean_s == pytest.approx(summary["mean_wait_s"])
    waited = sum(job["chips"] * (job["start_s"] - job["submit_s"]) for job in result.jobs())
    assert sum(timeline.queued) * timeline.step_s == pytest.approx(waited)
    steps = zip(timeline.leased, timeline.stranded, timeline.queued, strict=True)
    assert all(stranded <= min(32 - leased, queued) + 1e-5 for leased, stranded, queued in steps)
