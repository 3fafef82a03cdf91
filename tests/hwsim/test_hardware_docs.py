"""The examples in the hardware and collectives pages work as printed."""

import re
from pathlib import Path

import pytest
import yaml

from myriad_hwsim import load_catalog

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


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
