"""The examples in the hardware and collectives pages work as printed."""

import pytest
import yaml

from myriad_hwsim import load_catalog
from tests.manual import examples


@pytest.mark.parametrize("page", ["hardware.md", "collectives.md"])
def test_the_python_examples_run(page):
    (example,) = examples(page, "python")
    names = {}
    exec(example, names)
    assert names["pool"].chips == 1024


def test_the_system_files_load():
    catalog = load_catalog([yaml.safe_load(text) for text in examples("hardware.md", "yaml")])
    assert catalog["dgx-h100"].nic_gbps_per_chip == 200
    assert catalog["atlas-950-superpod"].fabric.bytes_per_s == 1e12
