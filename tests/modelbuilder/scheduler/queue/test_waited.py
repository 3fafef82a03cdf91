"""A job's time in the queue, against what its events say."""

import random

import pytest
from pydantic import TypeAdapter

from myriad import JobState
from myriad_kernel.core.records import JobRecord
from tests.builders import HOUR, MINUTE, Played, cluster, gang
from tests.invariants import check_invariants


def pending_s(events, now_s):
    ends_s = [*(event.time_s for event in events[1:]), now_s]
    spans = zip(events, ends_s, strict=True)
    return sum(end_s - event.time_s for event, end_s in spans if event.state is JobState.PENDING)


@pytest.mark.parametrize("seed", range(5))
def test_every_stay_in_the_queue_counts_and_nothing_else(seed):
    rng, events = random.Random(seed), []
    jobs = [
        gang(f"j{n}", rng.choice([8, 16, 32]), "2h", at=1 + rng.randrange(6 * HOUR))
        | {"priority": rng.randrange(3)}
        for n in range(16)
    ]
    faults = [
        {"at": hour * HOUR, "target": f"a/tray-{rng.randrange(4)}", "repair": "40m"}
        for hour in range(1, 12)
    ]
    played = Played(cluster(32), jobs, until=0, faults=faults)
    for until_s in range(HOUR, 14 * HOUR, 50 * MINUTE):
        played.run(
            check_invariants, lambda _, writes: events.extend(writes.events), until_s=until_s
        )
        for job, _ in played.jobs:
            own = [event for event in events if event.job == job.number]
            assert job.waited_s(until_s) == pytest.approx(pending_s(own, until_s), abs=1e-3)
        if requeued := [job for job in played.state.jobs.values() if job.requeued_s]:
            played.kernel.cancel(requeued[0], "test", until_s)
    assert played.preempted() and any(job.waited_after_faults_s for job, _ in played.jobs)


def test_a_record_of_the_first_release_counts_its_waits_after_preemptions():
    played = Played(cluster(8), [gang("low", 8, "2h"), gang("high", 8, at="1h", priority=1)])
    stored = TypeAdapter(JobRecord).dump_json(played["low"], exclude={"waited_after_faults_s"})
    assert TypeAdapter(JobRecord).validate_json(stored).waited_s(played.now_s) == HOUR
