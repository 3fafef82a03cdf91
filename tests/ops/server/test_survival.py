import os
import re
import resource
import shlex
import signal
import threading
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from myriad import Client, MyriadError, Unavailable
from myriad_kernel.drivers.node.ray_cluster.external import JOINED_FILE
from tests.builders import cluster
from tests.manual import examples
from tests.ops.server.test_network import is_loopback
from tests.servers import asked, eventually, gang, logged, myriad, start


def descendants(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def all_gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return eventually(lambda: not any(map(alive, processes)))


@pytest.fixture(scope="module")
def mistreated(tmp_path_factory):
    """Two trays, each with an actor of its own."""
    with start(tmp_path_factory.mktemp("mistreated"), cluster(16), 1000, actors=2) as server:
        yield server


@pytest.fixture
def admin(mistreated):
    with mistreated.client(retry_s=0) as client:
        yield client
        for job in client.jobs(state="running"):
            client.cancel(job.id)
        eventually(lambda: client.cluster().chips_free == 16)


def freeze_actor(server, tray):
    *_, pid = (line["pid"] for line in logged(server, "tray_actor_up") if line["trays"] == tray)
    actor = psutil.Process(pid)
    actor.suspend()
    eventually(lambda: actor.status() == psutil.STATUS_STOPPED)
    return actor


def let_pass(client, span_s):
    until_s = client.cluster().time_s + span_s
    eventually(lambda: client.cluster().time_s > until_s)


def test_the_server_and_ray_listen_on_loopback_alone(mistreated, admin):
    processes = psutil.Process(mistreated.process.pid), *descendants(mistreated)
    sockets = [each for its in asked(processes, "net_connections").values() for each in its]
    assert sum(each.status == psutil.CONN_LISTEN for each in sockets) >= 4
    assert [each for each in sockets if not is_loopback(each.laddr.ip)] == []


def test_progress_comes_from_the_trays_and_a_dead_one_is_replaced(mistreated, admin):
    duration_s, stride_s = 10**8, 60
    job = admin.submit(gang(8, duration_s, checkpoint_interval=stride_s))
    eventually(lambda: admin.job(job.id).progress * duration_s > 5 * stride_s)
    tray = job.placement[0].tray

    actor = freeze_actor(mistreated, tray)
    ran_s = admin.cluster().time_s - job.start_s
    let_pass(admin, 1500)
    frozen = admin.job(job.id)
    assert (frozen.progress * duration_s <= ran_s, frozen.state) == (True, "running")

    actor.kill()
    eventually(lambda: admin.job(job.id).placement[0].tray != tray)
    again = admin.job(job.id)
    assert again.restarts == 1
    assert (frozen.progress - again.progress) * duration_s <= stride_s
    eventually(lambda: admin.cluster().chips_free == 8)


def test_an_alarm_that_no_actor_reported_is_logged_once(mistreated, admin):
    def alarms():
        return [each for each in admin.hardware.events("a/tray-1") if "card-2" in each.origin]

    actor = freeze_actor(mistreated, "a/tray-1")
    admin.hardware.inject_fault({"target": "a/tray-1/card-2", "xid": 79})
    let_pass(admin, 1000)
    assert alarms() == []
    actor.kill()
    first = eventually(alarms)
    assert admin.hardware.diagnose("a/tray-1")[0].part == "a/tray-1/card-2"

    admin.apply_cluster(cluster(16) | {"allow_commands": ["default"]})  # The trays start afresh.
    assert alarms() == first
    admin.hardware.repair("a/tray-1")


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_gives_a_clear_error_and_loses_nothing(mistreated, admin):
    before, pid = admin.submit(gang(duration="1000d")), mistreated.process.pid
    soft, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, hard))
    try:
        for change in (lambda: admin.submit(gang()), lambda: admin.cancel(before.id)):
            with pytest.raises(Unavailable, match="disk") as refused:
                change()
            assert refused.value.reason == "STORAGE_FAILED"
        assert [job.id for job in admin.jobs() if not job.state.ended] == [before.id]
        assert admin.cluster().chips_free == 8
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft, hard))
    assert admin.wait(admin.submit(gang(duration="1s")).id).state == "succeeded"


def test_a_killed_solver_is_replaced(mistreated, admin):
    train = {"kind": "train", "model": "llama3-8b", "global_batch": 8, "seq_len": 512, "steps": 1}
    root = psutil.Process(mistreated.process.pid)
    solvers = [
        p for p, words in asked(root.children(), "cmdline").items() if words == root.cmdline()
    ]
    assert len(solvers) == 2
    for solver in solvers:
        solver.kill()
    all_gone(solvers)
    assert admin.wait(admin.submit(train | {"chips": 16}).id).state == "succeeded"


def test_kill_9_under_load_loses_nothing_and_ctrl_c_leaves_nothing(tmp_path, monkeypatch):
    acknowledged = []

    def submit_until_killed(client):
        with suppress(MyriadError):
            while len(acknowledged) < 2000:
                acknowledged.append(client.submit(gang(3)).id)

    monkeypatch.setenv("PROVIDER_KEY", "hunter2")
    spec = cluster(64) | {"allow_commands": ["default"]}
    with start(tmp_path, spec, actors=1) as server, server.client(retry_s=0) as client:
        client.hardware.inject_fault({"target": "a/tray-0"})
        eventually(lambda: client.cluster().chips_free == 56)
        command = client.submit({"kind": "command", "command": "env; echo said; env -i sleep 600"})
        eventually(lambda: "said" in "".join(client.logs(command.id)))
        assert not re.search("hunter2|^RAY_|MYRIAD_HOME", "".join(client.logs(command.id)), re.M)

        watched = client.submit(gang())
        monkeypatch.setenv("MYRIAD_HOME", str(server.home.root))
        watcher = Client(retry_s=180)
        events = watcher.watch(watched.id)
        seen = [next(events) for _ in range(3)]
        load = threading.Thread(target=submit_until_killed, args=[client])
        load.start()
        eventually(lambda: len(acknowledged) > 30)
        children = descendants(server)
        server.process.kill()
        load.join()
        all_gone(children)

    (server.home.ray_folder / JOINED_FILE).write_text("127.0.0.1:9\n")
    with watcher, start(tmp_path, cluster(128), actors=1) as server, server.client() as client:
        assert logged(server, "cluster_file_ignored")
        assert "myriad leave-ray 127.0.0.1:9" in logged(server, "work_left_on_ray")[0]["detail"]
        assert set(acknowledged) <= {job.id for job in client.jobs()}
        on_tray = Counter()
        for job in client.jobs(state="running"):
            on_tray.update({share.tray: share.chips for share in job.placement})
        assert (max(on_tray.values()) <= 8, on_tray["a/tray-0"]) == (True, 0)
        assert client.hardware.diagnose("a/tray-0")[0].part == "a/tray-0/card-0"
        eventually(lambda: "".join(client.logs(command.id)).count("said") == 2)
        assert "MYRIAD_RESTARTS=1" in "".join(client.logs(command.id))

        client.cancel(watched.id)
        seen += events  # The watch carries on, on the new server's port.
        stored = [event.sequence for event in seen if event.type != "progress"]
        assert (stored, seen[-1].state) == ([1, 2, 3], "cancelled")
        press_ctrl_c(server)


def press_ctrl_c(server):
    children, scratch = descendants(server), (server.home.ray_folder / "scratch").readlink()
    group = os.getpgid(server.process.pid)
    for process in [psutil.Process(server.process.pid), *children]:
        with suppress(ProcessLookupError, psutil.NoSuchProcess):
            if os.getpgid(process.pid) == group:
                process.send_signal(signal.SIGINT)
    assert server.process.wait(180) == 0
    all_gone(children)
    assert "Traceback" not in server.log.read_text()
    assert not (scratch.exists() or server.home.address_file.exists())


def test_a_second_server_on_the_same_home_or_port_is_refused(server, client, tmp_path):
    second = myriad(server.home.root, "up", "--port=0", "--http-port=0")
    assert second.returncode == 1
    assert f"already running in {server.home.root}" in second.stderr
    port = client.cluster().address.rpartition(":")[2]
    same_port = myriad(tmp_path, "up", f"--port={port}", "--http-port=0")
    assert same_port.returncode == 1
    assert "Choose another with --port" in same_port.stderr


def test_the_manual_follows_a_fault(server, client):
    job = client.submit(gang(32, pool="kunlun"))
    inject, *questions = examples("faults.md", "sh")[0].replace("job-1", job.id).splitlines()

    def run(line):
        done = myriad(server.home.root, *shlex.split(line, comments=True)[1:])
        assert done.returncode == 0, done.stderr
        return done.stdout

    run(inject.replace("kunlun/tray-3", job.placement[3].tray))
    eventually(lambda: client.job(job.id).placement != job.placement)
    shown, diagnosis = map(run, questions)
    assert "detection" in shown
    assert f"{job.placement[3].tray}/card-2" in diagnosis
