"""`myriad join`, on one machine."""

import json
import shutil
import signal
from pathlib import Path

import psutil
import pytest

from benchmarks.support.servers import MYRIAD
from myriad import Conflict
from myriad_kernel.drivers.node.files.disk import VERSIONS
from myriad_kernel.drivers.node.ray_cluster.addresses import network_id
from myriad_kernel.drivers.node.ray_cluster.embedded import end_head
from tests.databases import postgres
from tests.ops.nodes.cards import Cards
from tests.ops.nodes.machines import CLUSTER, JoinedMachine, Lab, all_gone
from tests.ops.server.commands import command, output, pulled, started
from tests.ops.server.test_standby import PATIENT, stand_by, started_pair
from tests.servers import asked, eventually, logged

PEERS = """
import os, socket, time
address, peer = (os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])), socket.socket()
if os.environ["RANK"] == "0":
    peer = socket.create_server(address).accept()[0]
else:
    while peer.connect_ex(address):
        time.sleep(0.1)
print("connected")
peer.recv(1)
raise SystemExit(1)
"""


def head_of(server):
    stored = json.loads((server.home.ray_folder / "head.json").read_text())
    daemon = psutil.Process(stored["head"]["pid"])
    return [daemon, *daemon.children(recursive=True)]


def test_a_machine_joins_and_comes_back_by_itself(tmp_path):
    with Lab(tmp_path) as lab:
        assert "/ray/" not in Path(f"/proc/{lab.server.process.pid}/maps").read_text()
        machine = lab.join("gpu01", "gpus", cards=4, by_home=True, CUDA_VISIBLE_DEVICES="3,1")
        assert logged(machine, "joined")[0]["chips"] == "2 × NVIDIA L40S"
        head = head_of(lab.server)
        sockets = asked([*head, *machine.processes()], "net_connections").values()
        assert {each.laddr.ip[-9:] for its in sockets for each in its} == {"127.0.0.1"}

        copy = tmp_path / "copy"
        copy.mkdir()
        shutil.copy(lab.server.home.ray_folder / "head.json", copy)
        end_head(copy)
        assert head[0].status() != psutil.STATUS_ZOMBIE

        # The head outlives its server, and the machine notices nothing.
        lab.server.process.kill()
        lab.stop_server()
        lab.start_server()
        assert head_of(lab.server)[0] == head[0]
        assert [each["node"] for each in logged(lab.server, "node_joined")] == ["gpu01"] * 2
        assert not logged(machine, "connection_lost")

        lab.stop_server()
        head[0].send_signal(signal.SIGKILL)
        all_gone(head)
        machine.cards.set(3, lost=1)
        lab.start_server()
        machine.wait_until_joined(times=2)
        eventually(lambda: lab.client.cluster().pools[1].chips_free == 1)

        # With neither a server nor a machine, nothing is left.
        left = [*head_of(lab.server), *machine.processes()]
        lab.stop_server()
        machine.process.kill()
        all_gone(left)


def test_a_machine_and_its_job_stay_through_a_takeover_and_join_finds_the_leader(tmp_path):
    with (
        started_pair(tmp_path, postgres().new_database(), cluster=CLUSTER) as pair,
        pair.client(**PATIENT) as client,
    ):
        arguments = "join", ",".join(pair.address.split(",")[::-1]), "--pool=cores", "--name=a"
        token = {"MYRIAD_TOKEN": pair.home.token_file.read_text()}
        machine = JoinedMachine(tmp_path / "a", (*MYRIAD, *arguments), token)
        try:
            machine.wait_until_joined()
            job, head = started(client, "true", pool="cores", chips=1), head_of(pair)
            stand_by(pair, 1)
            pair.servers[0].kill()
            eventually(lambda: pair.logged(1, "ready"))
            assert head_of(pair)[0] == head[0] and client.exec(job.id, "echo hi").stdout == b"hi\n"
            assert (client.job(job.id).attempts, output(client, job).count("up\n")) == (1, 1)

            # As if the leader's machine were lost, with the head on it.
            pair.servers[1].kill()
            head[0].kill()
            all_gone(head)
            pair.start(0)
            machine.wait_until_joined(times=2)
            eventually(lambda: output(client, job).count("up\n") == 2)
        finally:
            machine.stop()


SAVING = (
    "cat saved; trap 'echo told; until [ -e go ]; do sleep 0.05; done; rm go; "
    "echo step-$MYRIAD_RESTARTS > saved; exit 0' TERM"
)


def test_jobs_get_their_grace_when_join_is_stopped(tmp_path):
    def told_to_stop(times):
        machine.process.terminate()
        eventually(lambda: output(lab.client, job).count("told") == times)

    def let_go():
        (folder,) = machine.folder.glob("a/myriad-*/leases/*/job")
        (folder / "go").touch()
        assert machine.process.wait(180) == 0

    def rejoin(times_up):
        machine.start()
        eventually(lambda: output(lab.client, job).count("up\n") == times_up)

    with Lab(tmp_path) as lab:
        machine = lab.join("a", "gpus", cards=2)
        job = started(lab.client, SAVING, grace="10m")
        told_to_stop(1)
        machine.process.send_signal(signal.SIGHUP)
        machine.process.terminate()
        later = lab.client.submit(command("true"))
        let_go()
        stopped = lab.client.job(job.id)
        assert (stopped.state, stopped.restarts) == ("pending", 0)
        assert stopped.reason.startswith("Stopped because node a is leaving.")
        assert pulled(lab.client, job, tmp_path / "first") == {"saved": "step-0\n"}
        assert lab.client.cancel(later.id).attempts == 0

        # With no server, the machine stops the job itself, and its exit is no success.
        rejoin(times_up=2)
        assert "step-0" in output(lab.client, job)
        lab.stop_server()
        machine.process.terminate()
        eventually(lambda: logged(machine, "leaving_without_server"))
        let_go()
        lab.start_server()
        rejoin(times_up=3)
        eventually(lambda: "myriad-recovered" in output(lab.client, job))
        eventually(lambda: len(list(machine.folder.glob("a/myriad-*/leases/*"))) == 1)
        assert "step-1\n" in pulled(lab.client, job, tmp_path / "second").values()

        its_processes = machine.processes()
        told_to_stop(2)
        machine.process.send_signal(signal.SIGINT)
        assert machine.process.wait(180) == 0
        all_gone(its_processes)


def test_each_mistake_is_explained_and_leaving_fails_no_job(tmp_path):
    with Lab(tmp_path) as lab:
        first = lab.join("gpu01", "gpus", "--cpus=1", cards=2)
        user = lab.client.tokens.create("default", "user").token
        other_cards = Cards(tmp_path / "cards", 1, "NVIDIA RTX A2000")
        for name, pool, given, status, message in [
            ("gpu01", "cores", {}, 1, "A node named gpu01 has joined already"),
            ("b", "gpus", {"cards": first.cards}, 1, "Node gpu01 offers GPU-"),
            ("b", "core", {}, 2, "Did you mean 'cores'"),
            ("b", "gpus", {"cards": other_cards}, 2, "l40s, which has no NVIDIA RTX A2000"),
            ("b", "cores", {"MYRIAD_TOKEN": user}, 1, "admin"),
        ]:
            its_status, said = lab.join(name, pool, wait=False, **given).refusal()
            assert (its_status, message in said) == (status, True), said

        fields = {"versions": VERSIONS, "identity": "x", "network_id": network_id()}
        for wrong, message in [
            ({"versions": "Myriad 0.0.1"}, f"has Myriad 0.0.1, and the server has {VERSIONS}"),
            ({"network_id": "another machine's"}, "listens on loopback"),
        ]:
            with pytest.raises(Conflict, match=message):
                lab.client.nodes.join("cores", "b", **fields | wrong)
        assert len(logged(lab.server, "node_joined")) == 1

        job = lab.client.submit({"kind": "command", "command": "echo began; sleep 3600"})
        eventually(lambda: "began" in "".join(lab.client.logs(job.id)))
        # A node that joins clears up after old leases, and this one shares the job's computer.
        stale = tmp_path / f"machine-{len(lab.machines)}/b"
        stale /= f"{next((first.folder / 'gpu01').glob('myriad-*')).name}/leases/0"
        stale.mkdir(parents=True)
        second = lab.join("b", "gpus", cards=2)
        eventually(lambda: not stale.exists())
        eventually(lambda: "sleep" in asked(first.processes(), "name").values())

        # The rank that is left fails at once, before the loss of its peer's node is noticed.
        eventually(lambda: lab.client.cluster().chips_free == 3)
        pair = lab.client.submit(
            {"kind": "command", "chips": 3, "command": ["python", "-c", PEERS]}
        )
        eventually(lambda: "".join(lab.client.logs(pair.id)).count("connected") == 2)
        second.process.kill()
        eventually(lambda: lab.client.job(pair.id).state not in ("running", "recovering"))
        assert lab.client.job(pair.id).state == "pending"

        its_processes = first.processes()
        first.stop()
        all_gone(its_processes)
        eventually(lambda: lab.client.job(job.id).state not in ("running", "recovering"))
        assert (lab.client.job(job.id).state, first.process.returncode) == ("pending", 0)
    assert (lab.server.process.returncode, "SIGTERM" in lab.server.log.read_text()) == (0, False)
