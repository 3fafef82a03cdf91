import os
import subprocess
import sys

import psutil
import pytest

from myriad_kernel.drivers.node import processes
from myriad_kernel.drivers.node.processes import MARK_VARIABLE, OWNER_VARIABLE
from myriad_kernel.drivers.node.supervisor import Supervisor
from tests.servers import eventually

# The child has no mark, ignores SIGTERM, and is orphaned when its parent obeys it.
COMMAND = """env -i sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait"""
WORKER = """
import pathlib, sys
from myriad_kernel.drivers.tasks.program import Program
program = Program("127.0.0.1")
next(program.run(["sh", "-c", sys.argv[1]], pathlib.Path(), {}))
"""


def as_its_server(mark):
    told = processes.terminate_offspring(None, mark, [])
    processes.kill_offspring(None, mark, processes.terminate_offspring(None, mark, told))


def as_a_stray(mark):
    processes.kill_leftovers(mark.partition("/")[0], lambda epoch: False, 0.1)


@pytest.mark.parametrize("end", [as_its_server, as_a_stray])
def test_a_dead_workers_command_leaves_no_child_behind(end):
    mark = f"test-{os.getpid()}/1/0"
    environment = os.environ | {processes.MARK_VARIABLE: mark}
    with subprocess.Popen(["sh", "-c", COMMAND], env=environment, stdout=subprocess.PIPE) as shell:
        child = psutil.Process(int(shell.stdout.readline()))
        end(mark)
    eventually(lambda: not processes._is_alive(child), wall_s=20)


def test_a_child_without_a_mark_is_ended_though_its_parent_was_killed_first():
    environment = os.environ | {processes.MARK_VARIABLE: f"test-{os.getpid()}/2/0"}
    command = [sys.executable, "-c", WORKER, COMMAND]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as worker:
        child = psutil.Process(int(worker.stdout.readline()))
        child.parent().kill()
    eventually(lambda: not processes._is_alive(child), wall_s=60)


def test_one_supervisor_spares_another(monkeypatch):
    tag = f"test-{os.getpid()}/3/0"
    monkeypatch.setenv(OWNER_VARIABLE, tag)
    with Supervisor(MARK_VARIABLE, tag, 0.0):
        assert processes.marked(OWNER_VARIABLE, lambda found: found == tag) == []
