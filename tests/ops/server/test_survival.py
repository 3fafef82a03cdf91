import os
import resource
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from myriad import Client, MyriadError, Unavailable
from tests.builders import cluster
from tests.servers import eventually, gang, logged, myriad, start


def descendants(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def all_gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return eventually(lambda: not any(map(alive, processes)))


def test_progress_comes_from_the_trays_and_a_dead_one_is_replaced(tmp_path):
    with start(tmp_path, cluster(16), speed=1000) as server, server.client() as client:
        job = client.submit(gang(8, "5h", checkpoint_interval="1m"))
        eventually(lambda: client.job(job.id).progress > 0.02)
        tray = job.placement[0].tray
        (pid,) = (line["pid"] for line in logged(server, "tray_actor_up") if line["trays"] == tray)

        os.kill(pid, signal.SIGSTOP)
        frozen_at_s = client.cluster().time_s
        eventually(lambda: client.cluster().time_s > frozen_at_s + 500)
        frozen = client.job(job.id).progress
        eventually(lambda: client.cluster().time_s > frozen_at_s + 2000)
        assert (client.job(job.id).progress, client.job(job.id).state) == (frozen, "running")

        os.kill(pid, signal.SIGKILL)
        eventually(lambda: client.job(job.id).placement[0].tray != tray)
        again = client.job(job.id)
        assert (again.restarts, again.placement[0].tray != tray) == (1, True)
        assert again.progress > frozen - 0.01
        eventually(lambda: client.cluster().chips_free == 8)


def test_a_job_is_not_restarted_when_its_trays_answer_nothing_for_90_s(tmp_path):
    with start(tmp_path, cluster(16), speed=1) as server, server.client() as client:
        job = client.submit(gang(16, "91s"))
        eventually(lambda: client.job(job.id).progress > 0)
        actor = psutil.Process(logged(server, "tray_actor_up")[0]["pid"])
        actor.suspend()
        time.sleep(90)
        actor.resume()
        job = client.wait(job.id)
        assert (job.state, job.restarts) == ("succeeded", 0)
        assert job.end_s - job.start_s == pytest.approx(91)


def test_a_fault_outlives_a_restart_of_the_server(tmp_path):
    with start(tmp_path, cluster(16)) as server, server.client() as client:
        client.inject_fault({"target": "a/tray-0"})
        eventually(lambda: client.cluster().chips_free == 8)
    with start(tmp_path, cluster(16)) as server, server.client() as client:
        assert client.submit(gang()).placement[0].tray == "a/tray-1"
        assert client.diagnose("a/tray-0")[0].part == "a/tray-0/card-0"
        client.repair("a/tray-0/card-0")
        eventually(lambda: client.cluster().chips_free == 8)


def test_kill_9_under_load_loses_no_acknowledged_job(tmp_path, monkeypatch):
    acknowledged = []

    def submit_until_killed(client):
        with suppress(MyriadError):
            while len(acknowledged) < 2000:
                acknowledged.append(client.submit(gang(3)).id)

    with start(tmp_path, cluster(64)) as server, server.client(retry_s=0) as client:
        long = client.submit(gang(8, "20m"))
        monkeypatch.setenv("MYRIAD_HOME", str(server.home.root))
        with Client() as watcher:
            events = watcher.watch(long.id)
            seen = [next(events) for _ in range(3)]
            load = threading.Thread(target=submit_until_killed, args=[client])
            load.start()
            eventually(lambda: len(acknowledged) > 30)
            children = descendants(server)
            server.process.kill()
            load.join()
            all_gone(children)

            with start(tmp_path, cluster(128), speed=500) as again, again.client() as client:
                assert logged(again, "cluster_file_ignored")
                assert set(acknowledged) <= {job.id for job in client.jobs()}
                on_tray = Counter()
                for job in client.jobs(state="running"):
                    on_tray.update({share.tray: share.chips for share in job.placement})
                assert max(on_tray.values()) <= 8
                seen += events  # The watch carries on, on the new server's port.
                stored = [event.sequence for event in seen if event.type != "progress"]
                assert (stored, seen[-1].state) == ([1, 2, 3], "succeeded")


def test_ctrl_c_leaves_nothing_behind(tmp_path):
    with start(tmp_path) as server, server.client() as client:
        client.submit(gang())
        children, scratch = descendants(server), (server.home.ray_folder / "scratch").readlink()
        for process in [psutil.Process(server.process.pid), *children]:  # As a terminal does.
            if os.getpgid(process.pid) == os.getpgid(server.process.pid):
                process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
        all_gone(children)
        assert "Traceback" not in server.log.read_text()
        assert not scratch.exists()
        assert myriad(server.home.root, "status").returncode == 1


def test_a_second_server_on_the_same_home_or_port_is_refused(server, client, tmp_path):
    second = myriad(server.home.root, "up", "--port=0", "--http-port=0")
    assert second.returncode == 1
    assert f"already running in {server.home.root}" in second.stderr
    port = client.cluster().address.rpartition(":")[2]
    same_port = myriad(tmp_path, "up", f"--port={port}", "--http-port=0")
    assert same_port.returncode == 1
    assert "Choose another with --port" in same_port.stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(tmp_path):
    with start(tmp_path, cluster(16)) as server, server.client(retry_s=0) as client:
        before = client.submit(gang())
        soft, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, hard))
        for change in (lambda: client.submit(gang()), lambda: client.cancel(before.id)):
            with pytest.raises(Unavailable, match="disk") as refused:
                change()
            assert refused.value.reason == "STORAGE_FAILED"
        assert [(job.id, job.state) for job in client.jobs()] == [(before.id, "running")]
        assert client.cluster().chips_free == 8

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (soft, hard))
        assert client.wait(client.submit(gang(duration="1s")).id).state == "succeeded"


def test_a_killed_solver_is_replaced(tmp_path):
    train = {"kind": "train", "model": "llama3-8b", "global_batch": 8, "seq_len": 512, "steps": 1}
    with start(tmp_path, cluster(16)) as server, server.client() as client:
        solvers = [p for p in descendants(server) if "spawn_main" in " ".join(p.cmdline())]
        assert len(solvers) == 2
        for solver in solvers:
            solver.kill()
        all_gone(solvers)
        assert client.wait(client.submit(train | {"chips": 16}).id).state == "succeeded"
