"""The pages' examples work as printed, and the library is what its page says."""

import dataclasses
import re

import yaml

import myriad_hwsim
from myriad_hwsim import load_catalog
from myriad_hwsim.tables import estimate_table
from tests.manual import ROOT, examples

HARDWARE = (ROOT / "docs/reference/hardware.md").read_text("utf-8")


def test_the_python_example_runs(capsys):
    (example,) = examples("hardware.md", "python")
    exec(example, {})
    collective, step, basis = capsys.readouterr().out.splitlines()
    assert "limiting_link" in collective and step.endswith("True") and basis == "calibrated"


def test_the_table_is_estimated(tmp_path):
    (table,) = examples("estimates.md", "csv")
    (tmp_path / "runs.csv").write_text(table)
    _, (row,) = estimate_table(tmp_path / "runs.csv", load_catalog(), None, [])
    assert row.estimate["fits"] and abs(row.errors["step_s"]) < 0.5


def test_the_built_in_models_that_are_named_exist():
    named = re.findall(r"`([\w.-]+)`", HARDWARE.split("names include")[1].split("\n\n")[0])
    assert named and set(named) <= set(myriad_hwsim.builtin_names())


def test_the_system_files_load():
    texts = examples("hardware.md", "yaml") + examples("importing.md", "yaml")
    catalog = load_catalog(map(yaml.safe_load, texts))
    assert catalog["dgx-h100"].nic_gbps_per_chip == 200
    assert catalog["dgx-h100"].corrections.network_latency > 1
    assert catalog["atlas-950-superpod"].fabric.bytes_per_s == 1e12


def test_the_public_names_and_members_are_those_that_the_page_lists():
    section = HARDWARE.split("### Public names")[1]
    listed = {}
    for names, members in re.findall(r"^- (`[^:\n]*)(.*)", section, re.MULTILINE):
        for name in re.findall(r"`(\w+)", names):
            listed[name] = set(re.findall(r"`(\w+)", members))
    assert sorted(listed) == myriad_hwsim.__all__
    for name, members in listed.items():
        if isinstance(kind := getattr(myriad_hwsim, name), type):
            fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
            assert members <= {*dir(kind), *kind.__annotations__, *(it.name for it in fields)}
