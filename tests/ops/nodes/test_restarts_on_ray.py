import signal

from tests.databases import postgres
from tests.ops.nodes.test_ray_cluster import ray, up  # noqa: F401
from tests.ops.server.commands import output, pulled, started
from tests.ops.server.test_standby import PATIENT, stand_by, started_pair
from tests.ops.server.test_stopping import saving_once
from tests.servers import eventually, myriad


def test_a_restart_loses_no_moved_jobs_checkpoint_and_unmasks_no_replaced_secret(up, tmp_path):  # noqa: F811
    server, client = up("--speed=100")
    client.secrets.set("KEY", "swordfish")
    tell = f"(until [ -e {tmp_path}/go ]; do sleep 0.1; done; echo key $KEY) & true"
    telling = started(client, tell, secrets=["KEY"], chips=8)
    client.secrets.set("KEY", "marlin")
    moved = started(client, saving_once(tmp_path / "go"), chips=8, grace="5m")
    client.hardware.inject_fault({"target": client.job(moved.id).placement[0].tray})
    eventually(
        lambda: "saving" in output(client, moved) and client.job(moved.id).state == "running"
    )

    server.process.kill()
    server.process.wait()
    (tmp_path / "go").touch()
    _, client = up("--speed=100")
    eventually(lambda: "key" in output(client, telling))
    assert "key ***" in output(client, telling)
    assert pulled(client, moved, tmp_path / "out")["ckpt"].startswith("whole\n")


def test_a_standby_adopts_the_tasks_of_a_leader_that_was_killed_or_frozen(
    ray,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    for name, value in ray.environment.items():
        monkeypatch.setenv(name, value)
    while len(ray.nodes) < 2:
        ray.add_node()
    options = f"--ray-address={ray.address}", "--tray-actors=1"
    with (
        started_pair(tmp_path, postgres().new_database(), *options) as pair,
        pair.client(**PATIENT) as client,
    ):
        job = started(client, "echo once >> starts", chips=4)
        stand_by(pair, 1, "--takeover-after=1s")
        pair.servers[0].kill()
        eventually(lambda: pair.logged(1, "ready"))
        pair.start(0)  # On a busy machine it may take over before the pause, to the same effect.
        pair.pause(1, with_children=True)
        eventually(lambda: pair.logged(0, "ready"))
        pair.resume()
        assert pair.servers[1].wait(180) == -signal.SIGKILL and pair.logged(1, "deposed")
        assert pair.home.address_file.read_text().startswith(pair.host(0))
        assert client.exec(job.id, "cat starts").stdout == b"once\n"
        assert (client.job(job.id).attempts, output(client, job).count("up\n")) == (1, 1)
        client.cancel(job.id)
        pair.servers[0].terminate()
        pair.servers[0].wait(180)
    assert myriad(pair.home.root, "leave-ray", ray.address).returncode == 0
