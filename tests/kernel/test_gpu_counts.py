import pytest

from myriad_kernel.drivers.node.hardware import gpus


@pytest.mark.parametrize(
    ("files", "environment", "count"),
    [
        (["nvidia0", "nvidia1", "nvidiactl"], {}, 2),
        (["nvidia0", "nvidia1"], {"CUDA_VISIBLE_DEVICES": "1"}, 1),
        ([], {"CUDA_VISIBLE_DEVICES": "0,1"}, 0),
        (["kfd"], {"HIP_VISIBLE_DEVICES": "0,1,3"}, 3),
        (["dxg"], {"CUDA_VISIBLE_DEVICES": "0"}, 1),
    ],
)
def test_the_host_offers_the_gpus_that_it_may_use(tmp_path, monkeypatch, files, environment, count):
    for name in files:
        (tmp_path / name).touch()
    monkeypatch.setattr(gpus, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(gpus.os, "environ", environment)
    assert gpus.count_gpus() == count
