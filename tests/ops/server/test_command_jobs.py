import os
import signal

import psutil
import pytest
import yaml

from myriad import PermissionDenied
from tests.manual import ROOT, examples
from tests.ops.server.commands import output
from tests.servers import eventually, gang, logged, myriad, write_yaml

ALL_REDUCE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor([10.0 ** dist.get_rank()])
dist.all_reduce(total)
print(f"sum {total.item():g} of {dist.get_world_size()}")
import time; time.sleep(600)
"""


def command(line, **fields):
    return {"kind": "command", "command": line, "pool": "hopper", **fields}


def processes_of(job):
    return [
        process
        for process in psutil.Process(1).children(recursive=True)
        if process.is_running() and _variable(process, "TEST_MARK") == job.spec.env["TEST_MARK"]
    ]


def _variable(process, name):
    try:
        return process.environ().get(name)
    except psutil.Error:
        return None


def worker_pids(server, job):
    return [line["pid"] for line in logged(server, "worker_up") if line["job"] == job.id]


def test_commands_are_off_until_an_admin_allows_them_for_a_tenant(server, client):
    with server.client(token=client.tokens.create("vision", "user").token) as user:
        with pytest.raises(PermissionDenied, match="myriad cluster allow-commands vision"):
            user.submit(command("true"))
        assert myriad(server.home.root, "cluster", "allow-commands", "vision").returncode == 0
        assert user.wait(user.submit(command("true")).id).state == "succeeded"
        with pytest.raises(PermissionDenied):
            client.submit(command("true"))


def test_torchrun_all_reduces_over_two_trays_and_a_cancel_leaves_no_process(admin, tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "train.py").write_text(ALL_REDUCE)
    spec = yaml.safe_load(examples("jobs.md", "yaml")[0])
    # Or torch would ask DNS for the ranks' names.
    env = {"TEST_MARK": str(tmp_path), "RES_OPTIONS": "attempts:0"}
    spec |= command(f"(setsid sleep 600 &); {spec['command']}", env=env)
    job = admin.submit(write_yaml(tmp_path / "job.yaml", spec))
    eventually(lambda: output(admin, job).count("sum 11 of 2") == 2)
    assert "[rank 1] sum 11 of 2" in output(admin, job)
    assert len(processes_of(job)) >= 6
    admin.cancel(job.id)
    eventually(lambda: admin.cluster().chips_free == 192)
    assert processes_of(job) == []


def test_a_failing_rank_fails_the_job_and_ends_the_others(server, admin, tmp_path):
    line = 'printf "no newline from $RANK"; [ $RANK = 0 ] && sleep 600; sleep 1; exit 3'
    job = admin.submit(command(line, chips=16, env={"TEST_MARK": str(tmp_path)}))
    followed = myriad(server.home.root, "logs", "-f", job.id)
    job = admin.job(job.id)
    assert (job.state, job.restarts) == ("failed", 0)
    assert job.reason.startswith("Rank 1 exited with status 3.")
    assert "[rank 1] no newline from 1\n" in followed.stdout
    assert processes_of(job) == []


def test_the_example_runs_on_each_tray(admin):
    job = admin.wait(admin.submit(ROOT / "examples/command.yaml").id)
    assert f"rank 1 of 2, on {job.placement[1].tray}" in output(admin, job)


def test_a_list_is_run_without_a_shell_and_a_missing_program_is_named(admin):
    job = admin.wait(admin.submit(command(["echo", "$HOME; é"])).id)
    assert output(admin, job) == "$HOME; é\n"
    assert "Cannot run 'nonesuch'" in admin.wait(admin.submit(command(["nonesuch"])).id).reason


def test_a_time_limit_is_in_real_seconds(admin):
    job = admin.wait(admin.submit(command("sleep 600", time_limit="2s")).id)
    assert (job.state, job.reason) == ("failed", "It reached its time limit of 2s.")
    assert job.end_s - job.start_s == pytest.approx(2 * admin.cluster().speed)


def test_a_killed_worker_leaves_no_orphan_and_three_running_fail_the_job(server, admin, tmp_path):
    line = "echo try $MYRIAD_RESTARTS; sleep 600"
    job = admin.submit(command(line, env={"TEST_MARK": str(tmp_path)}))
    for attempt in range(3):
        eventually(lambda: f"try {attempt}" in output(admin, job))  # noqa: B023
        assert len(processes_of(job)) <= 2
        os.kill(worker_pids(server, job)[-1], signal.SIGKILL)
    assert "3 times running" in admin.wait(job.id).reason
    assert processes_of(job) == []


def test_a_job_waits_for_the_hosts_cores_and_a_higher_priority_takes_them(admin):
    first = admin.submit(command("sleep 600", cpus=6))
    second = admin.submit(command("true", cpus=3))
    why = admin.why(second.id)
    assert (why.refusal.cause, why.blocking_jobs) == ("host", (first.id,))
    assert "need 3 cores, and the host has 2 free" in why.summary
    assert [(node.cpus, node.cpus_free) for node in admin.cluster().nodes] == [(8, 2)]
    assert admin.submit(gang()).state == "running"
    assert admin.submit(command("true", cpus=9)).state == "rejected"

    urgent = admin.wait(admin.submit(command("true", cpus=8, priority=1)).id)
    assert (urgent.state, admin.job(first.id).preemptions) == ("succeeded", 1)
