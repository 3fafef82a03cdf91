"""Sweeps, pipelines, `myriad run` and batch scripts, as a user types them."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from myriad.errors import DeadlineExceeded, NotFound
from myriad_ops.cli.jobs.many import print_side_by_side, ranked
from tests.ops.server.commands import command, output
from tests.servers import eventually, gang, myriad, write_yaml


def test_a_sweep_is_submitted_compared_and_followed_by_another_job(server, admin, tmp_path, capsys):
    (tmp_path / "try.sh").write_text(
        "[ -e tried -a $MYRIAD_RESTARTS = 1 ] || { touch tried; [ $LR = 0.1 ] || exit 3; }"
    )
    spec = command("sh try.sh", files=["try.sh"], sweep={"LR": ["0.2", "0.1"]}, retries=1)
    file = write_yaml(tmp_path / "sweep.yaml", spec)
    done = myriad(server.home.root, "submit", file, "--wait", "--json")
    first, second = jobs = json.loads(done.stdout)
    assert [(job["state"], job["retried"]) for job in jobs] == [("succeeded", 1), ("succeeded", 0)]
    measured = zip(admin.jobs(first["sweep"]), ({"acc": 0.5}, {"acc": 0.75}), strict=True)
    print_side_by_side(
        ranked([job.model_copy(update={"metrics": m}) for job, m in measured], "-acc")
    )
    assert [line.split() for line in capsys.readouterr().out.splitlines()[2:]] == [
        [second["id"], "succeeded", "0.1", "0.75"],
        [first["id"], "succeeded", "0.2", "0.5"],
    ]
    pulled = myriad(server.home.root, "pull", first["sweep"], "tried", f"--out={tmp_path}/all")
    assert sorted(tmp_path.glob("all/*/*")) == sorted(
        tmp_path / f"all/{it['id']}/tried" for it in jobs
    )
    lacking = myriad(server.home.root, "pull", first["sweep"], "none", f"--out={tmp_path}/all")
    assert (pulled.returncode, lacking.returncode) == (0, 1) and "pull 2 jobs" in lacking.stderr
    with pytest.raises(NotFound, match=f"myriad jobs {first['sweep']}"):
        admin.job(first["sweep"])
    options = "--after", first["sweep"], "--resume-from", second["id"], "-e", "A=b"
    ran = myriad(server.home.root, "run", *options, "sh", "-c", "ls t*; echo $A; exit 7")
    assert (ran.returncode, ran.stdout) == (7, "tried\ntry.sh\nb\n")
    assert myriad(server.home.root, "delete", f"{first['id']}..{second['id']}").returncode == 2
    deleted = json.loads(myriad(server.home.root, "delete", first["sweep"], "--json").stdout)
    assert [it["job_id"] for it in deleted if it["freed_bytes"]] == [first["id"], second["id"]]


def test_cancel_takes_a_range_and_a_dry_run_ends_nothing(server, admin):
    first, second, last = (admin.submit(gang()) for _ in range(3))
    ids = f"{first.id}..{second.id}"
    assert "Would cancel 2 jobs" in myriad(server.home.root, "cancel", ids, "--dry-run").stdout
    assert len(admin.cancel_many(ids).jobs) == 2
    assert [job.state for job in admin.jobs(ids, last.id)] == ["cancelled", "cancelled", "running"]
    assert myriad(server.home.root, "cancel").returncode == 2
    assert [job.id for job in admin.wait_all(ids)] == [first.id, second.id]
    with pytest.raises(DeadlineExceeded, match=last.id):
        admin.wait_all(ids, last.id, timeout_s=0.01)


def test_at_a_terminal_a_second_ctrl_c_cancels_a_run(server, admin):
    line = "trap 'echo saved; exit' TERM; echo up; while :; do sleep 600 & wait; done"
    # No load on the machine may make the second press come too late.
    program = "from myriad_ops.cli.jobs import attached as a; a._SECOND_PRESS_S = 1e6; "
    # Not in `preexec_fn`, which would fork this process with its gRPC threads.
    program += "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); "
    program += "from myriad_ops.cli import main; main()"
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", program, "run", "--", line],
        env=os.environ | {"MYRIAD_HOME": str(server.home.root)},
        stdin=terminal,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        job_id = run.stderr.readline().split()[0]
        assert run.stdout.readline() == "up\n", run.stderr.read()
        run.send_signal(signal.SIGINT)
        assert "Press Ctrl-C again" in run.stderr.readline()
        assert admin.job(job_id).state == "running"
        run.send_signal(signal.SIGINT)
        assert (run.stdout.read(), run.wait()) == ("saved\n", 130)
    assert admin.job(job_id).state == "cancelled"
    os.close(keyboard)
    os.close(terminal)


def test_a_batch_script_runs_across_trays(admin, tmp_path):
    (tmp_path / "task.sh").write_text("echo task $SLURM_PROCID of $SLURM_NTASKS on $MYRIAD_TRAY")
    (script := tmp_path / "job.sbatch").write_text(
        "#!/bin/bash\n#SBATCH -p hopper -N2 --gres=gpu:8\necho once\nsrun sh task.sh | sort\n"
    )
    job = admin.wait(admin.submit(script).id)
    eventually(lambda: output(admin, job).count("\n") >= 3)
    tasks = [f"task {rank} of 2 on {share.tray}" for rank, share in enumerate(job.placement)]
    assert output(admin, job).splitlines() == [f"[rank 0] {line}" for line in ("once", *tasks)]
    assert job.state == "succeeded"
