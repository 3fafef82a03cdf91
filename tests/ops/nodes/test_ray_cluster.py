"""One cluster of a head and two nodes, on which servers come and go."""

import ipaddress
import json
import os
import re
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import grpc
import psutil
import pytest

from benchmarks.support.ray_cluster import RayCluster
from myriad import InvalidInput, Unavailable
from myriad_kernel.drivers.node.ray_cluster.external import JOINED_FILE, joined_ray
from tests.builders import cluster
from tests.ops.nodes.gpus import check_gpus_are_granted
from tests.ops.nodes.machines import JoinedMachine
from tests.ops.server.commands import command, output, pulled
from tests.real_models import tiny_chat_model
from tests.servers import UNSANDBOXED, Server, eventually, gang, logged, myriad, write_yaml

DATA = Path(__file__).parents[3] / "examples/support/train.jsonl"
STEPS = 200
# Each rank says where it is, and meets the other at the address that it was given.
MEET = """
import os, socket, time
print("in", os.getcwd(), "on", os.environ["GLOO_SOCKET_IFNAME"])
master = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
if os.environ["RANK"] == "0":
    print(socket.create_server(master).accept()[0].recv(100).decode())
else:
    while (peer := socket.socket()).connect_ex(master):
        time.sleep(0.1)
    peer.sendall(b"hello from 1")
"""


@pytest.fixture(scope="module")
def ray(tmp_path_factory):
    with closing(RayCluster(tmp_path_factory.mktemp("ray"))) as started:
        yield started


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return str(tiny_chat_model(tmp_path_factory.mktemp("tiny")))


@pytest.fixture
def up(ray, tmp_path, monkeypatch):
    """Starts a server, again and again on one home. Nothing of it is left afterwards."""
    for name, value in ray.environment.items():
        monkeypatch.setenv(name, value)
    while len(ray.nodes) < 2:
        ray.add_node()
    file = write_yaml(tmp_path / "cluster.yaml", cluster(32) | UNSANDBOXED)
    options = f"--ray-address={ray.address}", f"--cluster={file}", "--tray-actors=2"
    homes = set()

    def start(*more, home="home"):
        homes.add(tmp_path / home)
        server = stack.enter_context(Server(tmp_path / home, *options, *more))
        client = stack.enter_context(server.client())
        eventually(
            lambda: set(ray.nodes) <= {line["node"] for line in logged(server, "node_joined")}
        )
        return server, client

    with ExitStack() as stack:
        yield start
    for home in homes:
        assert '"level": "error"' not in (home / "server.log").read_text()
        if (home / "ray" / JOINED_FILE).exists():
            left = myriad(home, "leave-ray", ray.address)
            assert left.returncode == 0, left.stderr
        assert not (home / "ray" / JOINED_FILE).exists()
    eventually(lambda: ray.actors() == [])
    assert [path for node in ray.nodes.values() for path in node.folder.iterdir()] == []


def tuning(model, **fields):
    spec = {"kind": "finetune", "model": model, "data": str(DATA), "global_batch": 1}
    return spec | {"steps": STEPS, "checkpoint_steps": 10} | fields


def workers(server, job, event="worker_up"):
    return [line for line in logged(server, event) if line["job"] == job.id]


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def test_work_outlives_kill_9_of_the_server_and_then_the_loss_of_a_node(ray, up, tiny, tmp_path):
    """One story, since each model's worker takes long to start."""
    server, client = up("--speed=100")
    assert {line["node"] for line in logged(server, "tray_actor_up")} == set(ray.nodes)
    simulated = client.submit(gang(24, "1000d", checkpoint_interval="1m"))
    # The fine-tune leaves room on its node for the daemon alone.
    tuned = client.submit(tuning(tiny, cpus=1.7))
    daemon = client.submit(command("setsid sleep 600 & echo pid $!; wait", cpus=0.3))
    serving = client.submit({"kind": "serve", "model": tiny, "name": "tiny"})
    wait = f"echo waiting; until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo $$; exit 3"
    failing = client.submit(command(wait))

    eventually(lambda: client.job(tuned.id).progress > 0)
    (tuner,) = workers(server, tuned)
    (program,) = psutil.Process(tuner["pid"]).children()
    program.suspend()  # Or it might finish too soon.
    reply = client.chat("tiny", "Hello", temperature=0, max_tokens=4).text
    daemons_pid = int(eventually(lambda: re.search(r"pid (\d+)", output(client, daemon)))[1])
    eventually(lambda: "waiting" in output(client, failing))
    progress = client.job(simulated.id).progress

    # The next server adopts all that runs, and collects what has happened meanwhile.
    server.process.kill()
    server.process.wait()
    (tmp_path / "go").touch()
    server, client = up("--speed=100")
    failing = client.wait(failing.id)
    assert (failing.restarts, "exited with status 3" in failing.reason) == (0, True)
    assert re.fullmatch(r"waiting\n\d+\n", output(client, failing))
    assert client.chat("tiny", "Hello", temperature=0, max_tokens=4).text == reply
    program.resume()
    checkpoint = server.home.jobs_folder / "work" / tuned.id / "checkpoint.safetensors"
    eventually(lambda: workers(server, tuned, "worker_adopted") and checkpoint.exists())
    program.suspend()
    for job in (serving, tuned, failing):
        (started,), (adopted,) = workers(server, job), workers(server, job, "worker_adopted")
        assert started["pid"] == adopted["pid"]
    trays = [logged(server, f"tray_actor_{how}") for how in ("up", "adopted")]
    assert {line["pid"] for line in trays[0]} == {line["pid"] for line in trays[1]}
    eventually(lambda: client.job(simulated.id).progress > progress)
    assert [client.job(job.id).restarts for job in (simulated, tuned)] == [0, 0]

    # The node is lost while its machine lives on.
    assert workers(server, daemon)[0]["node"] == tuner["node"]
    ray.kill_node(tuner["node"])
    eventually(lambda: not (is_alive(daemons_pid) or is_alive(program.pid)))
    client.cancel(daemon.id)
    eventually(lambda: (job := client.job(simulated.id)).restarts and job.state == "running")
    eventually(lambda: client.job(serving.id).ready_replicas)

    # A node that joins takes its share of the trays, which costs their jobs nothing.
    (tmp_path / "node").touch()
    joined = ray.add_node(folder=tmp_path / "node")
    assert "MYRIAD_NODE_FOLDER" in eventually(lambda: logged(server, "node_refused"))[0]["detail"]
    joined.folder.unlink()
    eventually(lambda: logged(server, "tray_actor_up")[-1]["node"] == joined.name)
    tuned = client.wait(tuned.id)
    assert (tuned.state, tuned.restarts, client.job(simulated.id).restarts) == ("succeeded", 1, 1)
    assert int(re.search(r"Resuming after step (\d+)", output(client, tuned))[1]) >= 10
    assert [figures.step for figures in client.metrics(tuned.id)] == list(range(STEPS + 1))
    # That is the new node, unless the replica's tray was lost too and left room on the old one.
    last = ray.nodes[workers(server, tuned)[-1]["node"]]
    cached = {f"sha256:{path.name}" for path in last.folder.glob("*/cache/*")}
    assert {file.digest for file in client.models.get(tuned.spec.model).files} < cached

    client.update(serving.id, serves={"model": serving.spec.model, "adapters": {"a": tuned.output}})
    assert client.chat("a", "Hello", max_tokens=4).usage.output_tokens
    sent = [(line["node"], line["digest"]) for line in logged(server, "file_sent")]
    assert len(sent) == len(set(sent)) > 0


def test_commands_span_nodes_keep_their_folder_and_leave_no_stale_process(ray, up, tmp_path):
    server, client = up()
    assert "which comes closest, has 2." in client.submit(command("true", cpus=3)).reason

    (tmp_path / "meet.py").write_text(MEET)
    spec = command(
        "python meet.py; echo $RANK | tee log > shard-$RANK", chips=16, cpus=2, files=["meet.py"]
    )
    met = client.wait(client.submit(write_yaml(tmp_path / "job.yaml", spec)).id)
    assert "[rank 0] hello from 1" in output(client, met)
    assert all(f"in {node.folder}/" in output(client, met) for node in ray.nodes.values())

    written = {"shard-0": "0\n", "shard-1": "1\n", "log": "0\n", "log.rank-1": "1\n"}
    assert pulled(client, met, tmp_path / "out") == written | {"meet.py": MEET}

    # What it writes as it is stopped is there for its next attempt.
    line = "cat a/note; mkdir -p a; trap 'echo kept $MYRIAD_RESTARTS > a/note; exit' TERM; "
    line += "echo pid $$; while :; do sleep 600 & wait; done"
    job = client.submit(command(line, chips=16, cpus=2))

    def shells():
        return [int(pid) for pid in re.findall(r"pid (\d+)", output(client, job))]

    eventually(lambda: len(shells()) == 2)
    client.wait(client.submit(command("true", priority=1)).id)
    eventually(lambda: len(shells()) == 4)
    assert output(client, job).count("] kept 0") == 2

    # One rank dies while no server runs, so the other is of no use either.
    stale, ranks = shells()[2:], workers(server, job)[2:]
    second_shell = int(re.findall(r"rank 1] pid (\d+)", output(client, job))[-1])
    server.stop()
    assert all(map(is_alive, stale))
    next(p for p in psutil.Process(second_shell).parents() if "Agent" in p.name()).kill()
    eventually(lambda: not is_alive(second_shell))
    server, client = up()
    assert not any(map(is_alive, stale))
    eventually(lambda: len(shells()) == 6)
    assert (client.job(job.id).restarts, output(client, job).count("] kept 1")) == (1, 2)
    eventually(lambda: not any(is_alive(rank["pid"]) for rank in ranks))

    # Another home on the same cluster has the same epochs, and touches none of this.
    other, others_client = up("--tray-actors=1", home="other")
    assert others_client.wait(others_client.submit(command("true")).id).state == "succeeded"
    assert myriad(other.home.root, "leave-ray", ray.address).returncode == 1
    other.stop()
    assert json.loads(myriad(other.home.root, "leave-ray", ray.address, "--json").stdout)["actors"]
    last = shells()[4:]
    assert (client.job(job.id).restarts, all(map(is_alive, last))) == (1, True)

    server.stop()
    assert myriad(server.home.root, "leave-ray", ray.address).returncode == 0
    assert not any(map(is_alive, last))


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_joining_touches_loopback_alone_and_starts_no_ray(ray, tmp_path):
    home, trace = tmp_path / "home", tmp_path / "calls"
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg,execve"
    strace = ["strace", "-f", "-qq", "--seccomp-bpf", "-s0", "-e", calls, "-o", trace]
    up = ["up", "--port=0", "--http-port=0", "--tray-actors=1", f"--ray-address={ray.address}"]
    environment = os.environ | ray.environment | {"MYRIAD_HOME": str(home)}
    with subprocess.Popen(
        [*strace, sys.executable, "-m", "myriad_ops", *up], env=environment
    ) as run:
        eventually(lambda: (home / "address").exists() or run.poll() is not None)
        psutil.Process(run.pid).children()[0].terminate()
    assert run.returncode == 0
    assert myriad(home, "leave-ray", ray.address, **ray.environment).returncode == 0
    text = trace.read_text()
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', text)
    assert addresses
    assert {each for each in addresses if not ipaddress.ip_address(each).is_loopback} == set()
    assert not re.search(r"htons\(53\)|execve\(.*(raylet|gcs_server)", text)


def test_a_wrong_token_is_named(ray):
    joining = f"from {joined_ray.__module__} import *; joined_ray({ray.address!r}, '').__enter__()"
    for wrong in ({"RAY_AUTH_TOKEN": "another"}, {"RAY_AUTH_MODE": "disabled"}):
        environment = os.environ | ray.environment | wrong
        done = subprocess.run([sys.executable, "-c", joining], env=environment, capture_output=True)
        assert re.search(rb"Unavailable: .* Set RAY_AUTH_MODE and RAY_AUTH_TOKEN", done.stderr)


def test_an_address_that_is_not_rays_is_refused_with_the_cause():
    def refusal(address, kind=Unavailable):
        with pytest.raises(kind) as refused, joined_ray(address, ""):
            pass
        return str(refused.value)

    for address in ("auto", "ray://127.0.0.1:1", "127.0.0.1:65536", ":1", ""):
        assert "HOST:PORT" in refusal(address, InvalidInput)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        assert f"No Ray cluster answers at {address}" in refusal(address)
    other = grpc.server(ThreadPoolExecutor(1))
    address = f"127.0.0.1:{other.add_insecure_port('127.0.0.1:0')}"
    other.start()
    assert "does not answer as Ray's head" in refusal(address)
    other.stop(None)


def test_workers_see_only_the_gpus_that_the_kernel_granted_on_their_node(ray, up):
    # With the second setting, Ray blanks the list in every process that asks it for no GPU.
    environment = {"CUDA_VISIBLE_DEVICES": "GPU-a,GPU-b", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1"}
    node = ray.add_node(cpus=8, gpus=2, environment=environment)
    check_gpus_are_granted(up()[1], "GPU-a", "GPU-b")
    ray.kill_node(node.name)


def test_a_machine_joins_beside_the_clusters_own_nodes(ray, up, tmp_path):
    server, client = up("--tray-actors=0")
    found = myriad(tmp_path, "cluster", "discover", f"--ray-address={ray.address}", "--json")
    (pool,) = json.loads(found.stdout)["pools"]
    client.apply_cluster({"pools": [pool | {"system": "cpu"}], "allow_commands": ["default"]})
    joining = sys.executable, "-m", "myriad_ops", "join", client.cluster().address
    # It is given Myriad's token alone.
    own = {"MYRIAD_TOKEN": server.home.token_file.read_text(), "RAY_AUTH_TOKEN": ""}
    machine = JoinedMachine(tmp_path / "gpu07", [*joining, "--pool", pool["name"], "--name=n"], own)
    try:
        machine.wait_until_joined()
        job = client.wait(client.submit({"kind": "command", "command": "echo $MYRIAD_TRAY"}).id)
        assert f"{pool['name']}/n" in output(client, job)
    finally:
        machine.stop()
