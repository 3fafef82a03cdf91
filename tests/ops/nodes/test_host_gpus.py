import os

from tests import servers
from tests.builders import cluster
from tests.ops.nodes.gpus import check_gpus_are_granted


def test_workers_see_only_the_gpus_that_the_kernel_granted_on_the_host(tmp_path, monkeypatch):
    for number in range(4):
        (tmp_path / f"nvidia{number}").touch()
    (tmp_path / "sitecustomize.py").write_text(
        "import pathlib, myriad_kernel.drivers.node.hardware.gpus as gpus\n"
        "gpus._DEVICE_FILES = pathlib.Path(__file__).parent\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    allowing = cluster(32) | {"allow_commands": ["default"]}
    with servers.start(tmp_path, allowing) as server, server.client() as client:
        assert [node.gpus for node in client.cluster().nodes] == [2]
        check_gpus_are_granted(client, "3", "1")
