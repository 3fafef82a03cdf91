"""Batch scripts run by their launcher, on trays that are folders of this machine."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from myriad.specs.loading import load_job
from tests.sdk.test_sbatch import OWN_SLURM
from tests.servers import eventually


def start(folder, script, tray_chips, server=None, arguments=(), **variables):
    path = folder / "job.sbatch"
    path.write_text(script if script[:2] == "#!" else f"#!/bin/bash\n{script}")
    spec, ranks = load_job(path, server, arguments), []
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for rank, chips in enumerate(tray_chips):
        (home := folder / f"tray-{rank}").mkdir()
        env = (
            spec.env
            | variables
            | {
                "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
                "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": str(port),
                "RANK": str(rank),
                "NNODES": str(len(tray_chips)),
                "NODE_RANK": str(rank),
                "HOME": str(home),
                "MYRIAD_JOB_ID": "job-12",
                "MYRIAD_TRAY_CHIPS": str(chips),
                "CUDA_VISIBLE_DEVICES": ",".join(f"{rank}{chip}" for chip in range(chips)),
            }
        )
        pipes = {"stdout": subprocess.PIPE, "stdin": subprocess.DEVNULL, "text": True}
        ranks.append(subprocess.Popen(spec.command, cwd=home, env=env, **pipes))
    return ranks


def run(folder, script, tray_chips, **variables):
    first, *others = start(folder, script, tray_chips, **variables)
    output = first.communicate()[0]
    assert [(each.communicate()[0], each.returncode) for each in others] == [("", 0)] * len(others)
    return output.splitlines(), first.returncode


def test_the_script_runs_once_and_srun_runs_on_every_node(tmp_path):
    script = """#SBATCH -N2 --ntasks-per-node=2 --gpus-per-task=1 --array=3-9:3
echo $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_COUNT $SLURM_TASKS_PER_NODE ${RANK-unset}
scontrol show hostnames "$SLURM_JOB_NODELIST"
export OUT=$PWD/out
srun sh -c 'echo $SLURM_PROCID $SLURM_NODEID $SLURM_LOCALID $CUDA_VISIBLE_DEVICES \
    ${OUT#$HOME} ${PWD##*/}' | sort
echo input | srun -l --ntasks-per-node=1 cat | sort
srun sh -c 'exit $SLURM_PROCID'"""
    assert run(tmp_path, script, [2, 2], SLURM_ARRAY_TASK_ID="6") == (
        [
            *("11 3 2(x2) unset", "127.0.0.1", "127.0.0.1"),
            *("0 0 0 00 /out tray-0", "1 0 1 01 /out tray-0"),
            *("2 1 0 10 /out tray-1", "3 1 1 11 /out tray-1"),
            *("0: input", "1: input"),
        ],
        3,
    )


def test_on_slurm_a_script_has_its_home_its_modules_and_its_arguments(tmp_path, monkeypatch):
    (home := tmp_path / "ada").mkdir()
    (home / ".bash_profile").write_text("PATH=/usr/bin:/bin")
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("BASH_FUNC_module%%", '() { export LOADED="$LOADED$2"; }')
    script = """#!/bin/bash -l
#SBATCH -N2 --gres=gpu:1 --chdir=.
module load a
show() { module load b; echo $LOADED ${HOME##*/} ${PWD##*/} "$1"; }
export -f show
srun bash -c 'show "$0"' "$2"
"""
    printed = run(tmp_path, script, [1, 1], server=OWN_SLURM, arguments=["--name", "x y"])
    assert printed == (["ab ada ada x y"] * 2, 0)


def test_a_tray_that_holds_two_nodes_chips_is_two_nodes(tmp_path):
    script = """#SBATCH --nodes=2 --gres=gpu:2
echo $CUDA_VISIBLE_DEVICES
srun sh -c 'echo $SLURM_NODEID/$SLURM_NNODES $CUDA_VISIBLE_DEVICES' | sort
srun -N3 true || echo refused
srun -K sh -c '[ $SLURM_PROCID = 0 ] && exit 1; sleep 600' || echo killed
srun no-such-program"""
    expected = ["00,01", "0/2 00,01", "1/2 02,03", "refused", "killed"]
    assert run(tmp_path, script, [4]) == (expected, 127)


def test_steps_side_by_side_never_share_a_gpu(tmp_path):
    script = """#SBATCH --gpus=2 -n2
for step in 1 2 3; do
  srun -n1 --gpus=1 sh -c 'mkdir busy$CUDA_VISIBLE_DEVICES && touch seen$CUDA_VISIBLE_DEVICES &&
    until [ -e seen00 -a -e seen01 ]; do sleep 0.02; done && rmdir busy$CUDA_VISIBLE_DEVICES &&
    echo alone' &
done
wait"""
    assert run(tmp_path, script, [2]) == (["alone"] * 3, 0)


def test_tasks_get_their_grace_period_though_the_script_dies_at_once(tmp_path):
    task = 'save() { trap "" TERM; sleep 1; echo saved; exit; }; trap save TERM; : > up; '
    task += "while :; do sleep 0.1; done"
    ranks = start(tmp_path, f"#SBATCH -N2\nsrun sh -c '{task}'\necho never", [1, 1])
    eventually(lambda: len(list(tmp_path.glob("*/up"))) == 2)
    launchers = [psutil.Process(rank.pid) for rank in ranks]
    children = [child for each in launchers for child in each.children(recursive=True)]
    for process in (*launchers, *children):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGTERM)
    assert [rank.communicate()[0] for rank in ranks] == ["saved\nsaved\n", ""]
