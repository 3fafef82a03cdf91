import random
from collections import Counter

import pytest

from myriad_ops.monitoring.jobs import JobMetrics
from tests.builders import DAY, HOUR, Played, cluster, gang, train

TENANTS = [{"name": "default", "quota": 32}, {"name": "vision", "quota": 32}]


def values(metrics, played):
    families = metrics.collect(played.state, played.now_s)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def follow(played, metrics, until_s):
    played.run(lambda _, writes: metrics.note(writes, played.now_s), until_s=until_s)


@pytest.mark.parametrize("seed", range(2))
def test_the_running_tally_agrees_with_a_recount_and_no_counter_falls(seed):
    rng = random.Random(seed)
    jobs = [
        rng.choice([gang, lambda *named, **rest: train(*named, steps=20_000, **rest)])(
            f"j{n}",
            rng.choice([8, 16, 32]),
            at=rng.randrange(1, 10 * HOUR),
            priority=rng.randrange(3),
            tenant=rng.choice(TENANTS)["name"],
        )
        for n in range(30)
    ]
    faults = [
        {"at": f"{n}h", "target": f"a/tray-{n}", "kind": kind, "repair": "30m"}
        for n, kind in enumerate(["card", "hang", "slow_chip", "disk"], 2)
    ]
    played = Played(cluster(64, tenants=TENANTS), jobs, until=0, faults=faults)
    metrics, before = JobMetrics(played.state, 0.0), {}
    for until_s in range(0, 12 * HOUR, 600):
        follow(played, metrics, until_s)
        now = values(metrics, played)
        assert all(now[key] >= was for key, was in before.items() if key[0].endswith("_total"))
        counts = Counter((job.tenant, job.state) for job in played.state.jobs.values())
        assert counts == {key[1:]: n for key, n in now.items() if key[0] == "myriad_jobs" and n}
        restarted = values(JobMetrics(played.state, played.now_s), played)
        waits = [key for key in now if key[0].endswith("wait_seconds")]
        assert [now[key] for key in waits] == pytest.approx([restarted[key] for key in waits])
        before = now

    follow(played, metrics, 100 * DAY)
    now, ended = values(metrics, played), [job for job, _ in played.jobs]
    lost_s = sum(job.spec.chips * sum(job.lost.by_cause_s.values()) for job in ended)
    assert now["myriad_cluster_lost_chip_seconds_total",] == pytest.approx(lost_s, rel=0.02)
    assert sum(n for key, n in now.items() if key[0] == "myriad_jobs_ended_total") == 30
    assert sum(n for key, n in now.items() if key[-1] == "preempted") == len(played.preempted())


def test_a_job_that_is_preempted_has_not_waited_while_it_ran():
    jobs = [gang("low", 8, "100h", at=1), gang("high", 8, "100h", at="10h", priority=1)]
    played = Played(cluster(8), [*jobs, gang("later", 8, at="12h")], until=0)
    metrics = JobMetrics(played.state, 0.0)
    follow(played, metrics, 12 * HOUR)
    assert values(metrics, played)["myriad_longest_wait_seconds", "default"] == 2 * HOUR
