"""Runs benchmarks against today's product. `python -m benchmarks --quick` runs the costlier too."""

import importlib

import pytest

from benchmarks import module_of
from benchmarks.harness import Inputs
from benchmarks.harness.page import Page
from benchmarks.harness.running import Benchmark, run_all
from tests import servers
from tests.manual import ROOT

WITHOUT_A_SERVER = (
    *("simulator", "collectives", "training-estimates", "training-memory", "inference-estimates"),
    *("calibration", "diagnosis", "fidelity", "planning", "importing", "bills", "replays"),
    *("throughput", "wrong-predictions", "sizes", "reliability", "fault-trace", "autoscaling"),
    "routing",
)
WITH_A_SERVER = ("server", "queues", "large-cluster", "operations", "registry", "route-latency")


@pytest.mark.parametrize("name", WITHOUT_A_SERVER + WITH_A_SERVER)
def test_a_benchmark_gives_the_rows_that_the_page_names(name, tmp_path, monkeypatch):
    monkeypatch.setattr("benchmarks.support.servers.ChildServer", servers.Server)
    inputs = Inputs(None, tmp_path, tmp_path, quick=True)
    figures = list(importlib.import_module(module_of(name)).run(inputs))
    assert len({figure.what for figure in figures}) == len(figures) > 0
    assert Page(ROOT).lacking(name, figures) == []


def test_the_readers_limits():
    """It forks, which is not safe among this process's threads."""
    (outcome,) = run_all([Benchmark("limits", module_of("limits"))], None, Page(ROOT), quick=True)
    assert outcome.state == "ran"
