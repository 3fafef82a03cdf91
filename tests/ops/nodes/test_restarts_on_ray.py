from tests.ops.nodes.test_ray_cluster import ray, up  # noqa: F401
from tests.ops.server.commands import output, pulled, started
from tests.ops.server.test_stopping import saving_once
from tests.servers import eventually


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
