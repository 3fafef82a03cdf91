"""What a job is told while others are being stopped, or stand in its way unseen."""

from concurrent.futures import Future

import pytest

from myriad import Cause
from myriad_kernel.core import task_messages as w
from myriad_kernel.core.decisions import NotReady
from myriad_modelbuilder.scheduler.explanation import explain
from myriad_modelbuilder.scheduler.solver import Solver
from tests.builders import Hosted, Played, cluster, gang


def reason(host, job):
    return str(host.kernel.scheduler.refusal(host.state, job, host.now_s))


def cancel(host, job):
    host.kernel.cancel(job, "test", host.now_s)
    host.kernel.schedule(host.now_s)


def test_a_preemption_names_what_is_being_stopped_and_until_when():
    host = Hosted(chips=16)
    victim = host.submit(chips=8, grace="2m")
    urgent = host.submit(chips=16, priority=1)
    host.now_s = 20.0
    stopping = f"it waits for {victim.id} (8 chips), which is being stopped to make room."
    assert reason(host, urgent) == f"capacity: {stopping}"
    why = host.why(urgent)
    assert why.refusal.message == f"{stopping} That takes at most 1m 40s more, in real time."
    assert (why.refusal.suggestion, why.blocking_jobs) == ("", (victim.id,))
    assert why.stop_by_s == why.estimated_start_s == 120

    assert f"Preempted by {urgent.id}. It is being stopped." in host.why(victim).summary
    host.settle()
    assert host.why(victim).sent_back == f"Preempted by {urgent.id}."


def test_a_job_like_the_preempting_one_does_not_give_it_a_wrong_reason():
    host = Hosted(chips=16)
    host.submit(chips=8)
    first, second = (host.submit(chips=16, priority=1) for _ in range(2))
    assert "being stopped" in reason(host, second)
    assert "being stopped" in reason(host, first)


def test_no_smaller_size_is_advised_while_victims_are_chosen_or_others_stop():
    class Slow(Solver):
        def answer(self, key, pose):
            raise NotReady(Future())

    host = Hosted(chips=24)
    host.submit(chips=8), host.submit(chips=8, priority=1, cpus=0.5)
    host.kernel.scheduler.starter.solver = Slow()
    with pytest.raises(NotReady):
        host.submit(chips=16, priority=2, cpus=0.1)
    why = host.why(host.state.jobs[3])
    assert why.summary == "capacity: it may preempt jobs to make room, and they are being chosen."

    host.kernel.scheduler.starter.solver = Solver()
    later = host.submit(chips=8, priority=2, cpus=0.1)
    assert host.why(later).summary.endswith("make room, once others have stopped.")


@pytest.mark.parametrize(
    ("needs", "tenants", "cause", "awaited"),
    [
        ({"chips": 32, "cpus": 0.1}, [], Cause.CAPACITY, "job-1 (32 chips)"),
        ({"cpus": 3}, [], Cause.HOST, "the host room of job-1 (1 chip)"),
        ({"chips": 8}, [{"name": "default", "limit": 8}], Cause.LIMIT, "job-1 (8 chips)"),
    ],
)
def test_the_next_job_waits_out_a_cancelled_ones_grace(needs, tenants, cause, awaited):
    host = Hosted(tenants=tenants)
    holder, waiting = host.submit(grace="5m", **needs), host.submit(**needs)
    assert "no known end" in host.why(waiting).no_estimate_reason
    cancel(host, holder)
    assert f"waits for {awaited}, which was cancelled and is being stopped" in reason(host, waiting)
    why = host.why(waiting)
    assert (why.refusal.cause, why.blocking_jobs) == (cause, (holder.id,))
    assert why.stop_by_s == why.estimated_start_s == 300


def test_a_stop_that_would_not_be_enough_is_not_blamed():
    host = Hosted(chips=16)
    holder, _ = host.submit(chips=8), host.submit(chips=8)
    waiting = host.submit(chips=16)
    cancel(host, holder)
    assert "needs 16 chips" in reason(host, waiting)
    assert host.why(waiting).stop_by_s is None


def test_a_preemption_for_host_room_counts_its_victims_and_takes_the_longest_grace():
    host = Hosted()
    host.submit(cpus=2, grace="1m"), host.submit(cpus=2, grace="3m")
    why = host.why(host.submit(cpus=4, priority=1))
    assert "the host room of 2 jobs (2 chips: job-1, job-2), which are being" in why.summary
    assert why.stop_by_s == why.estimated_start_s == 180


def test_a_time_limit_is_followed_by_the_grace_period():
    host = Hosted()
    holder, waiting = host.submit(cpus=3, time_limit="1h", grace="1m"), host.submit(cpus=3)
    assert host.why(waiting).estimated_start_s == 3660
    host.now_s = 3600.0
    host.kernel.handle(w.Stopping(holder.open_leases[0].epoch), host.now_s)
    why = host.why(waiting)
    assert f"{holder.id} (1 chip), which is being stopped" in why.summary
    assert why.stop_by_s == why.estimated_start_s == 3660


@pytest.mark.parametrize(
    ("own", "others", "ending"),
    [
        (1, 0, "job-1"),
        (2, 0, "job-1, job-2"),
        (0, 1, "1 job of another tenant (1 chip)"),
        (2, 3, "job-1, job-2 and 3 jobs of other tenants (3 chips)"),
        (52, 1, "job-50, 2 more and 1 job of another tenant (1 chip)"),
    ],
)
def test_every_job_in_the_way_is_listed_or_counted(own, others, ending):
    jobs = [gang(f"j{n}", 1, tenant="x" if n < own else "y") for n in range(own + others)]
    tenants = [{"name": "x"}, {"name": "y"}]
    played = Played(cluster(64, tenants=tenants), [*jobs, gang("waits", 64, tenant="x")], until=0)
    why = explain(played.scheduler.cache, played["waits"], 0, lambda tenant: tenant == "x")
    assert why.in_the_way.endswith(ending)
    assert len(why.blocking_jobs) + why.more_blocking_jobs == own
