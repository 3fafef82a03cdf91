import os
import subprocess

import psutil
import pytest

from myriad_kernel.nodes import processes
from tests.servers import eventually

# The child has no mark, ignores SIGTERM, and is orphaned when its parent obeys it.
COMMAND = """env -i sh -c 'trap "" TERM; echo $$; exec sleep 600' & wait"""


def as_its_watchman(mark):
    processes.terminate_offspring(None, mark)
    processes.kill_offspring(None, mark)


def as_a_stray(mark):
    processes.kill_strays(mark.partition("/")[0], lambda epoch: False)


@pytest.mark.parametrize("end", [as_its_watchman, as_a_stray])
def test_a_dead_workers_command_leaves_no_child_behind(end, monkeypatch):
    monkeypatch.setattr(processes, "_TERMINATE_WALL_S", 0.1)
    mark = f"test-{os.getpid()}/1/0"
    environment = os.environ | {processes.MARK_VARIABLE: mark}
    with subprocess.Popen(["sh", "-c", COMMAND], env=environment, stdout=subprocess.PIPE) as shell:
        child = psutil.Process(int(shell.stdout.readline()))
        end(mark)
    eventually(lambda: not processes._is_alive(child), wall_s=20)
