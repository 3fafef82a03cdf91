"""An unexpected error costs a job a pause, and other jobs nothing."""

from dataclasses import replace

import pytest
from structlog.testing import capture_logs

from myriad.errors import Unavailable
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.host import Host
from myriad_kernel.core.views import job_view
from myriad_modelbuilder.scheduler.placement.chooser import PlacementChooser
from myriad_modelbuilder.scheduler.placement.eviction import Eviction
from myriad_modelbuilder.scheduler.queue import demand
from myriad_modelbuilder.scheduler.queue.damaged_job import DamagedJob
from myriad_modelbuilder.scheduler.queue.starter import Starter
from myriad_modelbuilder.scheduler.scheduler import Scheduler
from myriad_modelbuilder.scheduler.solver import Solver
from tests.builders import Hosted, Played, cluster, train

FAILED = "failed inside the server, whose log has the details. It is tried again."


@pytest.fixture
def host(logs):
    host = Hosted(64)
    host.expects_errors = True
    return host


@pytest.fixture
def logs():
    with capture_logs() as lines:
        yield lines


def broken(*_):
    raise RuntimeError("a bug")


def submit_training(host, chips=8, **fields):
    spec = train("t", chips, **fields)
    del spec["at"]
    return host.submit_spec(spec)


def wake(host):
    """Go to the scheduler's next wake, and return how long that took."""
    before_s, host.now_s = host.now_s, host.kernel.scheduler.wake_s(host.now_s)
    host.settle()
    return host.now_s - before_s


def reason(host, job):
    return job_view(job, 0, host.kernel.scheduler.refusal(host.state, job, host.now_s)).reason


def test_a_half_done_job_outlasts_errors_in_placement(host, logs, monkeypatch):
    job = submit_training(host, 64, steps=10**6, checkpoint_interval="1m")
    host.now_s = 3600
    urgent = host.submit(priority=1)
    host.settle()
    with monkeypatch.context() as patch:
        patch.setattr(PlacementChooser, "choose", broken)
        host.finish(urgent)
        assert (job.state, FAILED in reason(host, job)) == ("pending", True)
        behind = host.submit()
        assert (behind.state, len(logs)) == ("running", 1)
        host.finish(behind)
        assert [wake(host) for _ in range(8)] == [1, 2, 4, 8, 16, 32, 60, 60]
    assert [(line["job"], str(line["exc_info"])) for line in logs] == [(job.id, "a bug")] * 9
    assert sum(FAILED in event.message for event in host.kernel.writes.events) == 1
    wake(host)
    assert (job.state, job.reason, job.running.start_progress > 0) == ("running", "", True)


def test_pauses_are_in_real_seconds(host, monkeypatch):
    host.state.host = Host(host.state.host.capacity, speed=1000)
    monkeypatch.setattr(PlacementChooser, "choose", broken)
    submit_training(host)
    assert [wake(host), wake(host)] == [1000, 2000]


def test_a_decision_that_the_kernel_would_refuse_holds_up_no_job_of_its_bucket(host, monkeypatch):
    start = Starter.start

    def careless(self, cache, pending, *rest):
        decision = start(self, cache, pending, *rest)
        return replace(decision, slots=()) if pending.job.spec.name == "bad" else decision

    monkeypatch.setattr(Starter, "start", careless)
    full = host.submit(cpus=4)
    bad, good = host.submit(name="bad"), host.submit()
    host.finish(full)
    assert (bad.state, good.state, FAILED in bad.reason) == ("pending", "running", True)


def test_many_jobs_that_fail_alike_are_not_all_tried_at_once(host, logs, monkeypatch):
    full = host.submit(chips=64, cpus=0.1)
    jobs, other = [submit_training(host) for _ in range(20)], host.submit("gang", chips=8)
    with monkeypatch.context() as patch:
        patch.setattr(PlacementChooser, "choose", broken)
        host.finish(full)
    assert (other.state, len(logs)) == ("running", 2)
    wake(host)
    assert [job.state for job in jobs[:7]] == ["running"] * 7


def test_an_error_in_eviction_stops_nobody(host, monkeypatch):
    low = host.submit("gang", chips=56)
    with monkeypatch.context() as patch:
        patch.setattr(Eviction, "cheapest", broken)
        urgent, small = host.submit("gang", chips=16, priority=1), host.submit()
    assert (low.state, small.state, FAILED in urgent.reason) == ("running", "running", True)
    wake(host)
    assert urgent.state == "running"


def test_an_error_in_planning_after_a_restart_is_met_once_for_each_shape(host, logs, monkeypatch):
    full = host.submit(chips=64, cpus=0.1)
    jobs, other = [submit_training(host) for _ in range(3)], host.submit()
    host.kernel.scheduler = Scheduler(host.state)
    with monkeypatch.context() as patch:
        patch.setattr(demand, "shortlist", broken)
        host.finish(full)
    assert (other.state, len(logs)) == ("running", 1)
    assert all(FAILED in job.reason for job in jobs)
    wake(host)
    assert [job.state for job in jobs] == ["running"] * 3


@pytest.mark.parametrize("passes", [True, False])
def test_a_job_whose_recovery_fails_keeps_its_chips_until_the_deadline(host, monkeypatch, passes):
    job = host.submit("gang", chips=16)
    monkeypatch.setattr(DamagedJob, "best", broken)
    host.kernel.handle(m.TraysDown(0xFF, 0.0, "it went dark"), 0.0)
    assert host.submit().state == "running"
    assert (job.state, FAILED in job.reason) == ("recovering", True)
    if passes:
        monkeypatch.undo()
    while job.state != "running":
        wake(host)
    assert job.attempts == (1 if passes else 2)


def test_a_serving_job_says_why_its_replica_does_not_come(host, monkeypatch):
    job = host.submit("serve")
    with monkeypatch.context() as patch:
        patch.setattr(Starter, "start", broken)
        host.kernel.scale(job, 2, "", 0.0)
        host.settle()
    assert (job.state, FAILED in reason(host, job)) == ("running", True)
    wake(host)
    assert (len(job.working_leases), reason(host, job)) == (2, "")


def test_a_job_outlasts_a_solver_that_dies(host, logs):
    class FailsOnce(Solver):
        failures = 1

        def answer(self, key, pose):
            self.failures -= 1
            if not self.failures:
                raise Unavailable("The server's solver died.", "SOLVER_DIED")
            return super().answer(key, pose)

    solver = FailsOnce()
    host.kernel.scheduler = Scheduler(host.state, searcher=Solver(), solver=solver)
    job = submit_training(host)
    assert (job.state, FAILED in job.reason) == ("pending", True)
    assert isinstance(logs[0]["exc_info"], Unavailable)
    wake(host)
    assert job.state == "running"


def test_a_replay_raises_the_error_and_gives_no_figures(monkeypatch):
    monkeypatch.setattr(PlacementChooser, "choose", broken)
    with pytest.raises(RuntimeError, match="a bug"):
        Played(cluster(8), [train("t", 8)])
