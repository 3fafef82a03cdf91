"""Outcomes are applied once, and replicas that cannot load are not tried for ever."""

import asyncio
import random
from unittest.mock import Mock

import pytest

from myriad.specs.cluster import HoldSpec
from myriad_kernel.core import task_messages as w
from myriad_kernel.core import tray_messages as m
from myriad_kernel.core.leases import Exit
from myriad_kernel.drivers.tasks import logs, worker
from myriad_kernel.drivers.tasks.contract import WorkerLost
from myriad_kernel.unstored_events import UnstoredEvents
from tests.builders import Hosted


def report(host, lease, kind, *fields):
    host.kernel.handle(kind(lease.epoch, *fields), host.now_s)
    host.settle()


@pytest.mark.parametrize("seed", range(20))
def test_replicas_that_never_load_fail_their_job_after_a_few_tries(seed):
    rng, host, tries = random.Random(seed), Hosted(), 0
    job = host.submit("serve", replicas=rng.randint(1, 4))
    while not job.state.ended:
        host.now_s += rng.choice([0.1, 3, 400])
        host.settle()
        if job.working_leases:
            tries += 1
            report(host, rng.choice(job.working_leases), w.Failed, "no weights.", seed % 2)
        assert tries <= 3 * job.spec.replicas
    assert (job.state, job.reason[:11]) == ("failed", "No weights.")
    assert sum(job.lost.by_cause_s.values()) == pytest.approx(job.lost.elapsed_s)


def test_beside_a_ready_replica_one_that_cannot_load_is_tried_ever_more_slowly():
    host = Hosted()
    job = host.submit("serve", replicas=2)
    report(host, job.working_leases[0], w.Ready, job.spec.serves)
    waits_s = []
    for _ in range(10):
        report(host, job.working_leases[1], w.Failed, "no weights.", False)
        assert "no weights" in host.why(job).summary
        since_s = host.now_s
        while job.lacks_replicas:
            host.now_s += 1
            host.settle()
        waits_s.append(host.now_s - since_s)
    assert waits_s == [2, 4, 8, 16, 32, 64, 128, 256, 300, 300]


def test_replicas_that_had_loaded_are_replaced_at_once_however_many_die():
    host = Hosted()
    job = host.submit("serve", replicas=4)
    for kind, *fields in [(w.Ready, job.spec.serves), (w.Failed, "died", True)]:
        for lease in job.working_leases:
            report(host, lease, kind, *fields)
    assert (job.state, len(job.working_leases)) == ("running", 4)


@pytest.mark.parametrize("requeue", [True, False])
def test_a_command_that_has_exited_is_not_undone_by_a_preemption(requeue):
    host = Hosted()
    job = host.submit(cpus=4, requeue=requeue)
    (lease,) = job.working_leases
    report(host, lease, w.Exited, Exit())
    urgent = host.submit(priority=1)
    for _ in range(2):
        report(host, lease, w.Finished, "")
    assert (job.state, job.attempts, job.preemptions, urgent.state) == (
        "succeeded",
        1,
        0,
        "running",
    )


def test_a_worker_that_never_starts_is_given_up(monkeypatch):
    monkeypatch.setattr(worker, "_START_WALL_S", 0.01)
    silent = Mock(retry=lambda *_: asyncio.Event().wait())
    with pytest.raises(WorkerLost, match="did not start within"):
        asyncio.run(worker.RayWorker(silent, Mock(), "", Mock()).open(Mock(), set(), print))


@pytest.mark.parametrize("seed", range(10))
def test_a_reader_of_a_log_misses_only_what_it_is_told_of(tmp_path, monkeypatch, seed):
    for name in ("_START_BYTES", "_SEGMENT_BYTES", "_CHUNK_BYTES"):
        monkeypatch.setattr(logs, name, 40)
    rng, kept, written, offset = random.Random(seed), logs.JobLogs(tmp_path), b"", 0
    for _ in range(60):
        lines = "\n".join("é" * rng.randrange(9) for _ in range(rng.choice([1, 20])))
        kept.append("job-1", lines)
        written += f"{lines}\n".encode()
        assert kept.size_bytes("job-1") <= 3 * (40 + 17)
        while rng.random() < 0.8 and (chunk := kept.read("job-1", offset)):
            is_gap = chunk.text == f"[{chunk.end_offset - offset} B of output is left out here.]\n"
            assert is_gap or chunk.text.encode() == written[offset : chunk.end_offset]
            offset = chunk.end_offset
    assert kept.read("job-1", len(written) - 1).text == "\n"


@pytest.mark.parametrize(("mode", "state"), [("drain", "running"), ("maintenance", "failed")])
def test_a_job_that_may_not_run_again_is_left_to_finish_by_a_drain(mode, state):
    host = Hosted()
    job = host.submit(requeue=False)
    host.kernel.add_hold(HoldSpec(targets=["a"], mode=mode), host.now_s)
    host.settle()
    assert job.state == state


def test_a_job_that_stops_first_cannot_take_back_the_limit_that_it_was_evicted_for():
    host = Hosted(tenants=[{"name": "t", "limit": 16}])
    quick, slow = (host.submit(tenant="t", chips=8) for _ in range(2))
    urgent = host.submit(tenant="t", chips=16, priority=1)
    for job in (quick, slow):
        (lease,) = job.open_leases
        host.kernel.handle(m.RunEnded(lease.epoch, 0.0, m.Outcome.STOPPED), 0.0)
        host.kernel.schedule(0.0)
    assert (urgent.state, quick.attempts) == ("running", 1)


def test_a_command_whose_server_dies_in_the_grace_period_of_its_time_limit_runs_no_more():
    host = Hosted()
    job = host.submit(time_limit=60)
    host.now_s += 61
    report(host, job.working_leases[0], w.Lost)
    assert (job.state, job.attempts, job.reason) == (
        "failed",
        1,
        "It reached its time limit of 1m.",
    )


def test_after_a_failed_commit_no_fault_overtakes_an_exit_and_no_ending_piles_up():
    host, unstored = Hosted(), UnstoredEvents()
    epoch = host.submit().working_leases[0].epoch
    exited, down = w.Exited(epoch, Exit()), m.TraysDown(0xFF, 0.0, "it went dark")
    ends = [m.RunEnded(epoch, at_s, m.Outcome.STOPPED) for at_s in (1.0, 2.0)]
    assert unstored.add(exited, host.state)
    unstored.undo()
    assert not any(unstored.add(event, host.state) for event in (down, *ends))
    assert unstored.take_undone() == [exited, down, *ends]
    unstored.undo()
    assert unstored.take_undone() == [exited, ends[0]]
    unstored.acknowledge()
    unstored.undo()
    assert unstored.take_undone() == []
