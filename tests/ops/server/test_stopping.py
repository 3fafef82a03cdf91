"""How commands are stopped: grace periods, `requeue`, and the server's own end."""

import os
import resource
import signal
import time
from contextlib import suppress

import psutil
import pytest

from myriad import Conflict
from tests.builders import cluster
from tests.ops.server.commands import command, contents, output, pulled, run, started, write
from tests.servers import MIXED, TEMPORARY_MOUNTS, eventually, logged, start

STUBBORN = "trap 'echo told' TERM"


def saving_once(go):
    """On SIGTERM it writes a checkpoint, which takes until the file `go` exists."""
    wait = f"until [ -e {go} ]; do sleep 0.1; done"
    return f"trap 'echo saving; {wait}; echo whole >> ckpt; exit 0' TERM"


def press_ctrl_c(server):
    """A terminal signals all of the server's process group."""
    root = psutil.Process(server.process.pid)
    for process in (*root.children(recursive=True), root):
        with suppress(ProcessLookupError, psutil.Error):
            if os.getpgid(process.pid) == os.getpgid(root.pid):
                process.send_signal(signal.SIGINT)


def test_a_preempted_job_keeps_its_chips_until_its_checkpoint_is_written(admin, tmp_path):
    job = started(
        admin,
        saving_once(tmp_path / "go"),
        chips=8,
        pool="hopper",
        grace="5m",
        mounts=str(tmp_path),
    )
    urgent = admin.submit(
        {"kind": "gang", "chips": 64, "pool": "hopper", "duration": 1, "priority": 1}
    )
    eventually(lambda: "saving" in output(admin, job))
    until_s = admin.cluster().time_s + 4 * admin.cluster().speed
    eventually(lambda: admin.cluster().time_s > until_s)
    why = admin.why(urgent.id)
    (tmp_path / "go").touch()
    assert (why.state, why.blocking_jobs) == ("pending", (job.id,))
    assert job.id in why.summary and why.stop_by_s > why.time_s
    assert admin.wait(urgent.id).state == "succeeded"
    # Its exit status of 0 was no success.
    eventually(lambda: output(admin, job).count("up") == 2)
    admin.cancel(job.id)
    assert pulled(admin, job, tmp_path / "out") == {"ckpt": "whole\nwhole\n"}


def test_an_admins_requeue_lets_a_command_save_and_runs_it_again_in_its_folder(admin):
    job = started(admin, "cat ckpt; trap 'echo saved > ckpt; exit 1' TERM", retries=1)
    admin.requeue(job.id)
    eventually(lambda: "saved\nup\n" in output(admin, job))
    job = admin.job(job.id)
    assert (job.state, job.attempts, job.preemptions, job.restarts) == ("running", 2, 1, 0)
    admin.cancel(job.id)
    assert [event for event in admin.watch(job.id) if event.type == "retrying"] == []

    once = started(admin, "true", requeue=False)
    with pytest.raises(Conflict, match="never runs twice"):
        admin.requeue(once.id)
    assert admin.job(once.id).state == "running"
    admin.cancel(once.id)


def test_a_time_limit_gives_the_grace_period_too_and_it_is_billed(admin, tmp_path):
    line = "trap 'sleep 3; echo whole > ckpt' TERM; sleep 600 & wait"
    since_s = admin.cluster().time_s
    job = run(admin, line, time_limit=5, tenant="vision")
    assert (job.state, pulled(admin, job, tmp_path)) == ("failed", {"ckpt": "whole\n"})
    (usage,) = (each for each in admin.usage(since_s=since_s) if each.tenant == "vision")
    assert usage.chip_hours * 3600 >= 5 + 3


def test_a_job_cancelled_as_it_moves_is_not_over_until_its_checkpoint_is(admin, tmp_path):
    job = started(
        admin, saving_once(tmp_path / "go"), pool="kunlun", grace="5m", mounts=str(tmp_path)
    )
    admin.hardware.inject_fault({"target": admin.job(job.id).placement[0].tray})
    eventually(lambda: (now := admin.job(job.id)).restarts and now.state == "running")
    admin.cancel(job.id)
    admin.pull(job.id, out=tmp_path / "out", progress=lambda _: (tmp_path / "go").touch())
    assert contents(tmp_path / "out") == {"ckpt": "whole\n"}


def test_torchrun_is_told_to_wait_out_the_grace_period(admin):
    config = "from torch.distributed.launcher import LaunchConfig as C; print(C(1, 1, 1))"
    assert "shutdown_timeout=120" in output(admin, run(admin, ["python", "-c", config], grace="2m"))


def test_the_admin_caps_the_grace_period(admin):
    admin.apply_cluster(MIXED | {"allow_commands": ["default"], "policy": {"max_grace": 1}})
    job = started(admin, STUBBORN, grace="10d")
    admin.cancel(job.id)
    eventually(lambda: admin.cluster().chips_free == 192)
    assert output(admin, job).count("told") == 1
    assert "capped at 1s" in next(iter(admin.watch(job.id))).message


def test_without_requeue_a_preemption_or_a_fault_fails_the_job(admin):
    job = started(admin, "true", requeue=False, cpus=8)
    run(admin, "true", priority=1)
    job = admin.wait(job.id)
    assert (job.state, job.preemptions, output(admin, job)) == ("failed", 1, "up\n")
    assert job.reason.startswith("Preempted") and "`requeue: false`" in job.reason

    job = started(admin, "true", requeue=False, pool="kunlun")
    admin.hardware.inject_fault({"target": admin.job(job.id).placement[0].tray})
    job = admin.wait(job.id)
    assert (job.state, job.attempts, output(admin, job)) == ("failed", 1, "up\n")


def test_a_server_that_stops_gives_grace_and_says_what_it_interrupts(tmp_path):
    spec = cluster(16) | TEMPORARY_MOUNTS | {"allow_commands": ["default"]}
    with start(tmp_path, spec, cpus=3) as server, server.client() as client:
        again = started(
            client, saving_once(tmp_path / "go"), cpus=1, grace="5m", mounts=str(tmp_path)
        )
        once = started(client, "true", cpus=1, requeue=False)
        stubborn = started(client, STUBBORN, cpus=1, grace="10m")
        waiting = client.submit(command("echo ran", cpus=1, requeue=False))
        press_ctrl_c(server)
        (said,) = eventually(lambda: logged(server, "interrupting_jobs"))
        assert f"{again.id} starts again with the next server; {once.id} fails" in said["detail"]
        time.sleep(4)  # A command that had lost its worker would be killed by now.
        (tmp_path / "go").touch()
        eventually((server.home.jobs_folder / "work" / again.id / "ckpt").exists)
        assert server.process.poll() is None
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(180) == 0

    # As a backup may hold, of a job that is newer than its database.
    write(server.home.jobs_folder, {"work/job-5/theirs": "", "logs/job-5.log": "theirs"})
    with start(tmp_path, spec, cpus=3) as server, server.client() as client:
        once = client.wait(once.id)
        assert (once.state, output(client, once)) == ("failed", "up\n")
        assert "the server was restarted" in once.reason
        assert client.wait(waiting.id).state == "succeeded"
        eventually(lambda: output(client, stubborn).count("up") == 2)
        assert pulled(client, again, tmp_path / "out") == {"ckpt": "whole\n"}
        assert output(client, run(client, "ls")) == ""
        assert len(list(server.home.jobs_folder.glob("unclaimed/*/job-5*"))) == 2
        check_outcomes_are_held_until_stored(server, client, tmp_path / "shared")
        server.process.kill()


def check_outcomes_are_held_until_stored(server, client, folder):
    folder.mkdir()
    small = {"cpus": 0.3, "mounts": [{"path": str(folder), "writable": True}]}
    runs, go = folder / "runs", folder / "end"
    line = f"echo run >> {runs}; until [ -e {go} ]; do sleep 0.1; done; exit $STATUS"
    jobs = [client.submit(command(line, env={"STATUS": n}, **small)) for n in (0, 1)]
    jobs.append(client.submit(command(f"echo run >> {runs}; sleep 600", time_limit=15, **small)))
    eventually(lambda: runs.exists() and runs.read_text() == "run\n" * 3)
    deadline_s = client.job(jobs[2].id).start_s + 20 * client.cluster().speed
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    try:
        go.touch()
        eventually(lambda: client.cluster().time_s > deadline_s)
        assert [client.job(job.id).state for job in jobs] == ["running"] * 3
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    ended = [client.wait(job.id) for job in jobs]
    assert [(j.state, j.restarts) for j in ended] == [("succeeded", 0), *[("failed", 0)] * 2]
    assert runs.read_text() == "run\n" * 3
    assert all([e.type for e in client.watch(j.id)].count("ended") == 1 for j in jobs)
