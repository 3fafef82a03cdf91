"""A node's agent, and the supervisor under it, with real processes."""

import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from myriad_kernel.drivers.node.hardware.devices import Device, Machine
from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.node.sandbox import Sandbox
from myriad_kernel.drivers.node.supervision import processes, supervisor
from myriad_kernel.drivers.node.supervision.supervisor import Supervisor
from myriad_kernel.drivers.tasks.contract import WorkerLost
from tests.kernel.drivers.ranks import finished, local_node, running
from tests.servers import eventually

# The child has no mark, ignores SIGTERM, and is orphaned when its parent obeys it.
STUBBORN = """env -i sh -c 'trap "" TERM; echo up; exec sleep 600' & wait"""
each_way = pytest.mark.parametrize("sandbox", [Sandbox(), Sandbox(is_on=False)], ids=["in", "out"])


def any_alive(family):
    return any(map(processes._is_alive, family))


@each_way
def test_the_status_and_all_the_output_arrive(tmp_path, sandbox):
    ending, lines = finished(tmp_path, "seq 50000; echo last >&2; exit 3", sandbox=sandbox)
    assert (ending.status, len(lines), lines[-1]) == (3, 50001, "last")
    assert finished(tmp_path, "kill -9 0", sandbox=sandbox)[0].status == -signal.SIGKILL
    assert finished(tmp_path, "yes | head -1", sandbox=sandbox)[1] == ["y"]


@each_way
def test_a_daemon_gets_sigterm_and_its_grace_though_the_command_has_ended(tmp_path, sandbox):
    daemon = "trap 'sleep 0.2; echo saved; exit' TERM; echo up; while :; do sleep 9 & wait; done"

    async def main():
        async with running(
            tmp_path, f'env -i setsid sh -c "{daemon}" & exit 0', sandbox=sandbox
        ) as run:
            assert (await run.ending).status == 0
            await run.said("up")
            family = await run.family()
            await run.program.begin_to_stop(600.0)
            assert (run.lines, any_alive(family)) == (["up", "saved"], False)

    asyncio.run(main())


def test_a_second_stop_hastens_the_first(tmp_path):
    async def main():
        async with running(tmp_path, STUBBORN) as run:
            await run.said("up")
            family, stopping = await run.family(), run.program.begin_to_stop(600.0)
            assert (await run.ending).status == -signal.SIGTERM
            assert any_alive(family) and not stopping.done()
        assert not any_alive(family)

    asyncio.run(main())


@each_way
def test_a_killed_supervisor_is_a_lost_worker_and_leaves_nothing(tmp_path, sandbox):
    async def main():
        async with running(tmp_path, STUBBORN, sandbox=sandbox) as run:
            await run.said("up")
            family = await run.family()
            family[0].kill()
            with pytest.raises(WorkerLost):
                await run.ending
        assert not any_alive(family)

    asyncio.run(main())


@each_way
def test_a_supervisor_that_does_not_obey_is_killed(tmp_path, sandbox, monkeypatch):
    monkeypatch.setattr(supervisor, "_OVERDUE_WALL_S", 0.05)

    async def main():
        async with running(tmp_path, STUBBORN, sandbox=sandbox) as run:
            await run.said("up")
            family = await run.family()
            family[0].suspend()
        return family

    family = asyncio.run(main())
    eventually(lambda: not any_alive(family))


def test_the_next_server_adopts_a_command_and_a_new_agent_does_not_run_it_again(tmp_path):
    line = "echo ran >> runs; echo up; until [ -e go ]; do sleep 0.02; done; exit 4"

    async def main():
        node = local_node()
        async with running(tmp_path, line, node=node) as first:
            await first.said("up")
            assert await node.ask("ranks") == [(1, 0)]
            async with running(tmp_path, line, node=node, is_adopted=True) as second:
                (tmp_path / "go").touch()
                assert (await second.ending).status == 4
            assert await node.ask("ranks") == []
        async with running(tmp_path, line, is_adopted=True) as third:
            with pytest.raises(WorkerLost):
                await third.ending

    asyncio.run(main())
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_rank_gets_exactly_its_grant(tmp_path):
    cores = tuple(sorted(os.sched_getaffinity(0)))
    devices = tuple(Device(f"GPU-{name}") for name in "abcd")
    site = {"NCCL_DEBUG": "INFO", "NCCL_ALGO": "Ring"}
    machine = Machine("lab", devices, cores[-1:], 10**9, ("CUDA_VISIBLE_DEVICES",), site)
    allocation = Allocation(1, (), machine.grant([1, 3]), site)
    line = "echo $CUDA_VISIBLE_DEVICES $PET_NPROC_PER_NODE $NCCL_DEBUG $NCCL_ALGO; "
    line += "grep Cpus_allowed_list /proc/self/status"
    variables = {"CUDA_VISIBLE_DEVICES": "GPU-a", "NCCL_ALGO": "Tree"}
    _, (seen, allowed) = finished(tmp_path, line, allocation, variables=variables)
    assert (seen, allowed.split()[1]) == ("GPU-b,GPU-d 2 INFO Tree", str(cores[-1]))
    assert finished(tmp_path, "echo [$PET_NPROC_PER_NODE]")[1] == ["[]"]


MODELS_WORKER = """
import asyncio, os, sys
from myriad_kernel.drivers.node.hardware.devices import Device, Machine
from myriad_kernel.drivers.node.launch import Allocation
from myriad_kernel.drivers.tasks.actor import WorkerActor
async def main():
    report, actor, cards = os.fdopen(os.dup(1), "w"), WorkerActor(), (Device("a"), Device("b"))
    machine = Machine("lab", cards, (int(sys.argv[1]),), 2 * 10**6, ("CUDA_VISIBLE_DEVICES",))
    await actor.open({}, Allocation(1, (), grant := machine.grant([1]), {"NCCL_ALGO": "Ring"}))
    await actor.outgrow(grant.memory_bytes)
    variables = os.environ["CUDA_VISIBLE_DEVICES"], os.environ["NCCL_ALGO"]
    print(*variables, *os.sched_getaffinity(0), file=report, flush=True)
asyncio.run(main())
"""


def test_a_models_worker_gets_its_grant_too():
    core = str(max(os.sched_getaffinity(0)))
    seen = subprocess.check_output([sys.executable, "-c", MODELS_WORKER, core], text=True)
    assert seen.split() == ["b", "Ring", core]


def test_memory_is_capped_and_shared_pages_count_once(tmp_path):
    code = "import os, time; data = b'x' * 40_000_000; os.fork(); os.fork(); time.sleep({})"
    line = f'python -S -c "{code}"'
    assert finished(tmp_path, line.format(1.2), Allocation(memory_bytes=10**8))[0].status == 0
    ending, _ = finished(tmp_path, line.format(600), Allocation(memory_bytes=3 * 10**7))
    assert (ending.status, ending.outgrown_bytes) == (-signal.SIGKILL, 3 * 10**7)


OWNER = """
import asyncio, pathlib, sys
from myriad_kernel.drivers.node.sandbox import Contents, Sandbox, supervised
async def main():
    supervisor = await supervised(Sandbox(is_on=sys.argv[2] == "True"), Contents())
    await supervisor.start(["sh", "-c", sys.argv[1]], pathlib.Path("/"), {}, (0, 1, 2)).status
asyncio.run(main())
"""


@each_way
def test_nothing_outlives_an_owner_that_is_killed(sandbox):
    command = [sys.executable, "-c", OWNER, STUBBORN, str(sandbox.is_on)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        family = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    eventually(lambda: not any_alive(family))


def test_marked_processes_and_the_scratch_folder_go_with_a_supervisor(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    marked = os.environ | {"TEST_MARK": str(tmp_path)}
    with subprocess.Popen(["sh", "-c", STUBBORN], env=marked, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        family = psutil.Process(shell.pid).children(recursive=True)
        with Supervisor(mark=f"TEST_MARK={tmp_path}", scratch=scratch):
            assert shell.poll() is None
        assert (shell.wait() < 0, any_alive(family), scratch.exists()) == (True, False, False)


def test_the_leftovers_of_old_leases_are_killed_with_their_children():
    marked = os.environ | {processes.MARK_VARIABLE: f"test-{os.getpid()}/1/0"}
    with subprocess.Popen(["sh", "-c", STUBBORN], env=marked, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        family = psutil.Process(shell.pid).children(recursive=True)
        processes.kill_leftovers(f"test-{os.getpid()}", lambda epoch: epoch == 1)
        assert shell.poll() is None
        processes.kill_leftovers(f"test-{os.getpid()}", lambda epoch: False)
    assert not any_alive(family)
