"""The pages' examples work as printed, and the library is what its page says."""

import dataclasses
import re

import pytest
import yaml

import myriad_hwsim
from myriad_hwsim import load_catalog
from tests.manual import ROOT, examples


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("hardware.md", "spine"),
        ("collectives.md", "limiting_link"),
        ("models.md", "mla"),
        ("training-estimates.md", "True"),
        ("inference-estimates.md", "calibrated"),
    ],
)
def test_the_python_example_runs(page, printed, capsys):
    (example,) = examples(page, "python")
    exec(example, {})
    assert printed in capsys.readouterr().out


def test_the_system_files_load():
    texts = examples("hardware.md", "yaml") + examples("importing.md", "yaml")
    catalog = load_catalog(map(yaml.safe_load, texts))
    assert catalog["dgx-h100"].nic_gbps_per_chip == 200
    assert catalog["dgx-h100"].corrections.network_latency > 1
    assert catalog["atlas-950-superpod"].fabric.bytes_per_s == 1e12


def test_the_public_names_and_members_are_those_that_the_page_lists():
    section = (ROOT / "docs/reference/hardware.md").read_text("utf-8").split("## The library")[1]
    listed = {}
    for names, members in re.findall(r"^\| (`.*?) \|(.*)\|$", section, re.MULTILINE):
        for name in re.findall(r"`(\w+)", names):
            listed[name] = set(re.findall(r"`(\w+)", members))
    assert sorted(listed) == myriad_hwsim.__all__
    for name, members in listed.items():
        if isinstance(kind := getattr(myriad_hwsim, name), type):
            fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
            assert members <= {*dir(kind), *kind.__annotations__, *(it.name for it in fields)}
